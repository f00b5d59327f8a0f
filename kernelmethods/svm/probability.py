"""From decision values to probabilities: Platt's sigmoid for a pair, and coupling for many."""

import contextlib
import math
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from kernelmethods.base.compiling import compiled, internal, lean
from kernelmethods.base.errors import ConvergenceError
from kernelmethods.base.parallel import parallel_map, slices
from kernelmethods.base.simd import dot
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.duals import Duals, Pairs
from kernelmethods.svm.reductions import Machine

_FOLDS = 5
_ROWS_PER_CALL = 2**14
_LEAST_SLOPE = 1e-3  # in log-odds for each standard deviation of the decisions
_SUREST_PAIR = 1e-7


def calibration_folds(pairs: Pairs, rows: int, seed: int) -> Indices:
    """Each row's fold, stratified. The only row of a class gets -1, and is never held out."""
    sizes, folds = pairs.class_sizes, np.full(rows, -1)
    keys = np.arange(len(sizes)).repeat(sizes) + np.random.default_rng(seed).random(sizes.sum()) / 2
    ranks = np.arange(len(keys)) - (sizes.cumsum() - sizes).repeat(sizes)
    folds[pairs.members[keys.argsort()]] = ranks % _FOLDS - (sizes == 1).repeat(sizes)
    return folds


def held_out_decisions(
    full: Machine, folds: Indices, weights: Floats, refit: Callable[[Floats], Machine]
) -> Floats:
    """A fold with no solution, as when a small nu leaves it no margin, keeps the full fit's."""
    decisions = full.outputs + full.intercept
    for fold in range(folds.max() + 1):
        with contextlib.suppress(ConvergenceError):
            machine = refit(weights * (folds != fold))
            decisions[folds == fold] = (machine.outputs + machine.intercept)[folds == fold]
    return decisions


def fit_sigmoids(pairs: Duals, decisions: Floats, penalties: Floats) -> Floats:
    """(2, pairs): the slope and the offset of each pair's log-odds."""
    weights, positives = penalties[pairs.rows], np.ascontiguousarray(pairs.targets)
    out, step = np.empty((2, len(pairs))), math.ceil(_ROWS_PER_CALL / pairs.sizes.max())

    def run(part: slice) -> None:
        _fit_each(decisions, weights, pairs.edges, positives, part.start, part.stop, out)

    parallel_map(run, list(slices(len(pairs), step)))
    return out


@compiled
def _fit_each(
    decisions: Floats, weights: Floats, edges: Indices, positives: Indices, first: int, last: int,
    out: Floats,
) -> None:  # fmt: skip
    for pair in range(first, last):
        part = slice(edges[pair], edges[pair + 1])
        out[0, pair], out[1, pair] = _sigmoid(decisions[part], positives[pair], weights[part])


@internal
def _sigmoid(decisions: Floats, positives: int, weights: Floats) -> tuple[float, float]:
    """By weighted likelihood of Platt's softened labels."""
    size, whole = len(weights), weights.sum()
    centre, variance = dot(weights, decisions) / whole, 0.0
    for i in range(size):
        variance += weights[i] * (decisions[i] - centre) ** 2 / whole
    spread = math.sqrt(variance) if variance > (1e-12 * centre) ** 2 else 1.0
    rows = np.empty((size, 3))
    for i in range(size):
        target = (positives + 1) / (positives + 2) if i < positives else 1 / (size - positives + 2)
        rows[i, 0], rows[i, 1] = (decisions[i] - centre) / spread, target
        rows[i, 2] = weights[i] / whole
    slope, offset = _logistic_fit(rows, 0.0, 1.0)
    if slope < _LEAST_SLOPE:  # the loss is convex, so the best allowed slope is the least
        slope, offset = _logistic_fit(rows, _LEAST_SLOPE, 0.0)
    return slope / spread, offset - slope * centre / spread


@lean
def _logistic_fit(rows: Floats, slope: float, freedom: float) -> tuple[float, float]:
    """Newton's method with halving, on rows of (x, target, share). `freedom` 0 fixes the slope."""
    offset = slope_step = offset_step = 0.0
    least = np.inf
    for _ in range(200):
        loss = g_slope = g_offset = h_both = 0.0
        h_slope = h_offset = 1e-12
        for i in range(len(rows)):
            x, target, share = rows[i, 0], rows[i, 1], rows[i, 2]
            log_odds = (slope - slope_step) * x + offset - offset_step
            odds = math.exp(-abs(log_odds))
            p, x = (1.0 if log_odds > 0 else odds) / (1 + odds), freedom * x
            loss += share * (max(log_odds, 0.0) + math.log1p(odds) - target * log_odds)
            error, bend = share * (p - target), share * p * (1 - p)
            g_slope, g_offset = g_slope + error * x, g_offset + error
            h_slope, h_both, h_offset = h_slope + bend * x * x, h_both + bend * x, h_offset + bend
        if loss > least:
            slope_step, offset_step = slope_step / 2, offset_step / 2
            continue
        least, slope, offset = loss, slope - slope_step, offset - offset_step
        determinant = h_slope * h_offset - h_both**2
        slope_step = (h_offset * g_slope - h_both * g_offset) / determinant
        offset_step = (h_slope * g_offset - h_both * g_slope) / determinant
        if not slope_step * g_slope + offset_step * g_offset >= 1e-14:
            break
    return slope, offset


def couple(log_odds: Floats, classes: int) -> Floats:
    """Log-probabilities (rows, classes), from the log-odds (pairs, rows) of i against j > i.

    With r[i, j] the pairwise probabilities, p minimises Σ (r[j, i] pᵢ - r[i, j] pⱼ)² and sums to 1
    (Wu, Lin and Weng, 2004), which is one linear system for each row.
    """
    first, second = np.triu_indices(classes, 1)
    wins = np.clip(expit(log_odds.T), _SUREST_PAIR, 1 - _SUREST_PAIR)
    r = np.zeros((len(wins), classes, classes))
    r[:, first, second], r[:, second, first] = wins, 1 - wins
    system = 1 - r * r.transpose(0, 2, 1)  # the added ones carry the constraint
    system[:, range(classes), range(classes)] += (r**2).sum(axis=1)
    p = np.linalg.solve(system, np.ones((len(wins), classes, 1)))[..., 0]
    p = np.maximum(p, _SUREST_PAIR**2)
    return np.asarray(np.log(p / p.sum(axis=1, keepdims=True)))
