"""Bandwidths by leave-one-out. Identical rows are held out together, so that ties cannot collapse
the width. Each rule here takes distinct rows whose columns have a spread of about 1."""

import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize, minimize_scalar

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.likelihood import Likelihood
from kernelmethods.smoothing.pairs import Pairs
from kernelmethods.smoothing.sample import Sample
from kernelmethods.smoothing.sums import Sums

_STEP = math.log(2)
_MOST_STEPS = 40
_STRAYS = 0.01  # the share of rows that the robust likelihood expects from anywhere
_ROBUST_POINTS, _ROBUST_QUERIES = 20_000, 1500


def _held_out_logs(sample: Sample, widths: Floats, queries: Sample) -> Floats:
    """The Gaussian log-density at each query, without the rows that equal it."""
    sums = Sums("gaussian", sample.points / widths, sample.shares, skips_equal=True)
    logs = sums.logs(queries.points / widths)
    return np.asarray(logs - np.log(widths * math.sqrt(2 * math.pi)).sum())


class Peak(NamedTuple):
    factor: float
    is_alone: bool  # the likelihood showed no other


def likelihood_factor(sample: Sample, near: Peak | None = None) -> Peak:
    """One width for all columns. `near` is the peak for almost the same rows."""
    likelihood, known = Likelihood(sample), dict[float, tuple[float, float]]()

    def at(log_factor: float) -> tuple[float, float]:
        if log_factor not in known:
            value, slopes = likelihood(np.full(sample.dimensions, math.exp(log_factor)))
            known[log_factor] = value, float(slopes.sum())
        return known[log_factor]

    def slope(log_factor: float) -> float:
        return at(log_factor)[1]

    if near is not None and near.is_alone:
        here = math.log(near.factor)
        step = math.copysign(max(abs(slope(here)) / sample.dimensions, 1e-6), slope(here))
        while slope(here) * slope(here + step) > 0:
            here, step = here + step, 2 * step
        return Peak(math.exp(brentq(slope, here, here + step, xtol=1e-9)), True)
    ladder = [math.log(1.5)]  # from above every peak, down to where the likelihood falls steeply
    while slope(ladder[0]) > 0:
        ladder[0] += _STEP
    while slope(ladder[-1]) < 4 * sample.dimensions and len(ladder) < _MOST_STEPS:
        ladder.append(ladder[-1] - _STEP)
    brackets = [(a, b) for a, b in itertools.pairwise(ladder) if slope(a) <= 0 < slope(b)]
    peaks = [brentq(slope, *bracket, xtol=1e-9) for bracket in brackets] or ladder[-1:]
    best = max(peaks, key=lambda peak: at(peak)[0])
    return Peak(math.exp(best), len(brackets) == 1)


def likelihood_widths(sample: Sample, floors: Floats) -> Floats:
    """A width for each column, by gradient from the best single factor."""
    likelihood, lowest = Likelihood(sample), np.log(np.maximum(floors, 1e-6))
    start = np.maximum(math.log(likelihood_factor(sample).factor), lowest)

    def objective(logs: Floats) -> tuple[float, Floats]:
        value, slopes = likelihood(np.exp(logs))
        return -value, -slopes

    bounds, options = [(low, None) for low in lowest], {"ftol": 1e-13, "gtol": 1e-7}
    return np.exp(minimize(objective, start, jac=True, bounds=bounds, options=options).x)


def robust_widths(sample: Sample, floors: Floats) -> Floats:
    """One factor, by a likelihood that a few far rows cannot sway. Many rows are sampled."""
    fewer, d = sample.thinned(_ROBUST_POINTS), sample.dimensions
    queries = fewer.thinned(_ROBUST_QUERIES)
    centred = (queries.points - np.median(fewer.points, axis=0)) / fewer.spread()
    strays = math.log(_STRAYS) - np.log(math.pi * fewer.spread() * (1 + centred**2)).sum(axis=1)

    def loss(factor: float) -> float:
        logs = _held_out_logs(fewer, np.maximum(factor, floors), queries)
        return -float(queries.shares @ np.logaddexp(logs, strays))

    factor = _least(loss, fewer.size ** (-1 / (d + 4)), floors.min(), 0.01)
    return np.maximum(factor * (fewer.size / sample.size) ** (1 / (d + 4)), floors)


def least_squares_factor(sample: Sample, floor: float) -> float:
    """Minimises ∫ f² - 2 mean f₋ᵢ(xᵢ). The sample's size says how much of a tie is a row itself."""
    n, d, shares, pairs = sample.size, sample.dimensions, sample.shares, Pairs(sample)

    def mean_kernel(width: float) -> float:
        if d == 1:
            return pairs.functional(0, width)
        z = sample.points / width
        sums = np.exp(Sums("gaussian", z, shares).logs(z))
        return float(shares @ sums / (width * math.sqrt(2 * math.pi)) ** d)

    def error(h: float) -> float:
        own = (h * math.sqrt(2 * math.pi)) ** -d / n
        return mean_kernel(math.sqrt(2) * h) - 2 * (mean_kernel(h) - own) * n / (n - 1)

    return _least(error, 1.2 * n ** (-1 / (d + 4)), floor, 1e-6, patience=5 if d == 1 else 2)


def _least(
    loss: Callable[[float], float], start: float, floor: float, tol: float, patience: int = 1
) -> float:
    """Steps out both ways until the loss stops falling, and closes in on the least."""
    step, lowest = _STEP / (2 if patience > 2 else 1), math.log(max(floor, 1e-9))
    origin = max(math.log(start), lowest)
    found = {origin: loss(math.exp(origin))}
    for direction, chances in (-step, patience), (step, 1):
        here, left = origin, chances
        while left and len(found) < _MOST_STEPS and (direction > 0 or here > lowest):
            here = max(lowest, here + direction)
            value = loss(math.exp(here))
            left, found[here] = chances if value < min(found.values()) else left - 1, value
    best = min(found, key=found.__getitem__)
    bounds, options = (max(lowest, best - step), best + step), {"xatol": tol}
    return math.exp(
        minimize_scalar(lambda at: loss(math.exp(at)), bounds=bounds, options=options).x
    )
