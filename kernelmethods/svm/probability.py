"""From decision values to probabilities: Platt's sigmoid for a pair, and coupling for many."""

import contextlib
from collections.abc import Callable

import numpy as np
from scipy.special import expit

from kernelmethods.base.errors import ConvergenceError
from kernelmethods.base.types import Floats
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.solver import Start

_FOLDS = 5
_LEAST_SLOPE = 1e-3  # in log-odds for each standard deviation of the decisions
_SUREST_PAIR = 1e-7


def held_out_decisions(
    full: Machine,
    positives: int,
    weights: Floats,
    refit: Callable[[Floats, Start], Machine],
    seed: int,
) -> Floats:
    """From stratified folds. The only row of a class is never held out.

    A fold with no solution, as when a small nu leaves it no margin, keeps the full fit's decisions.
    """
    rng = np.random.default_rng(seed)
    sizes = positives, len(weights) - positives
    folds = np.concatenate([rng.permutation(size) % _FOLDS - (size == 1) for size in sizes])
    decisions = full.outputs + full.intercept
    for fold in range(folds.max() + 1):
        with contextlib.suppress(ConvergenceError):
            machine = refit(weights * (folds != fold), Start(full.coef, full.outputs))
            decisions[folds == fold] = (machine.outputs + machine.intercept)[folds == fold]
    return decisions


def fit_sigmoid(decisions: Floats, positives: int, weights: Floats) -> tuple[float, float]:
    """(slope, offset) of the log-odds, by weighted likelihood of Platt's softened labels."""
    targets = np.full(len(weights), 1 / (len(weights) - positives + 2))
    targets[:positives] = (positives + 1) / (positives + 2)
    shares = weights / weights.sum()
    centre = shares @ decisions
    spread = float(np.sqrt(shares @ (decisions - centre) ** 2))
    spread = spread if spread > 1e-12 * abs(centre) else 1.0
    design = np.column_stack([(decisions - centre) / spread, np.ones(len(weights))])
    slope, offset = _logistic_fit(design, 0.0, targets, shares)
    if slope < _LEAST_SLOPE:  # the loss is convex, so the best allowed slope is the least
        slope = _LEAST_SLOPE
        (offset,) = _logistic_fit(design[:, 1:], slope * design[:, 0], targets, shares)
    return slope / spread, offset - slope * centre / spread


def _logistic_fit(design: Floats, fixed: Floats | float, targets: Floats, shares: Floats) -> Floats:
    """Newton's method with halving."""

    def loss(params: Floats) -> float:
        log_odds = design @ params + fixed
        return float(shares @ (np.logaddexp(0, log_odds) - targets * log_odds))

    params = np.zeros(design.shape[1])
    current = loss(params)
    for _ in range(100):
        p = expit(design @ params + fixed)
        gradient = (shares * (p - targets)) @ design
        hessian = design.T * (shares * p * (1 - p)) @ design + 1e-12 * np.eye(len(params))
        step = np.linalg.solve(hessian, gradient)
        if step @ gradient < 1e-14:
            break
        while (trial := loss(params - step)) > current:
            step /= 2
        params, current = params - step, trial
    return params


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
