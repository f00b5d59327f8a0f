"""Σᵢⱼ shareᵢ shareⱼ φ⁽ʳ⁾(xᵢ - xⱼ), for derivatives of a Gaussian φ, in linear time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.polynomial import hermite_e

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.binning import bin_linearly, close_gaps, convolve
from kernelmethods.smoothing.sample import Sample

_REACH = 9.0  # widths
_SPAN = 8  # the ratio of the widths that one table of differences serves, in one dimension
_STEPS_PER_WIDTH = {1: 16, 2: 5, 3: 2.5}
_MOST_CELLS = 2**21
MOST_EXACT_ROWS = 1500


class Differences(NamedTuple):
    """xᵢ - xⱼ up to its sign, and the share of all pairs with that difference."""

    lags: Floats
    masses: Floats
    blur: float = 0.0  # the variance that binning has added to each lag

    def functionals(self, orders: Sequence[Sequence[int]], width: float) -> Floats:
        """For each order, an even number of derivatives in all: so many along each axis."""
        width, dimensions = math.sqrt(width**2 - self.blur), self.lags.shape[1]
        squared = np.einsum("ij,ij->i", self.lags, self.lags) / width**2
        near = squared < _REACH**2
        lags, terms = self.lags[near].T / width, self.masses[near] * np.exp(-squared[near] / 2)
        hermite = hermite_e.hermevander(lags, int(np.max(orders)))
        sums = [
            math.prod((hermite[axis, :, r] for axis, r in enumerate(order) if r), start=terms).sum()
            for order in orders
        ]
        powers = dimensions + np.sum(orders, axis=1)
        return np.asarray(sums / width**powers / (2 * math.pi) ** (dimensions / 2))


class Pairs:
    """Of one column, at any width. Each range of widths gets a table that resolves it."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.tables = sample, dict[int, Differences]()

    def functional(self, order: int, width: float) -> float:
        level = math.floor(math.log(width, _SPAN))
        if level not in self.tables:
            self.tables[level] = self._table(float(_SPAN) ** level)
        return float(self.tables[level].functionals([[order]], width)[0])

    def _table(self, least: float) -> Differences:
        """The sample is sorted and distinct."""
        reach, step = _REACH * _SPAN * least, least / _STEPS_PER_WIDTH[1]
        x = _closed_up(self.sample.points[:, 0], reach)
        if (cells := (x[-1] - x[0]) / step) > max(2**14, len(x)):
            partners = x.searchsorted(x + reach) - np.arange(len(x))
            if partners.sum() < cells:
                first = np.arange(len(x)).repeat(partners)
                second = first + np.arange(len(first)) - (partners.cumsum() - partners)[first]
                return _listed(self.sample.points, self.sample.shares, first, second)
        return _binned(x[:, None], self.sample.weights, step, reach)


def differences(sample: Sample, width: float) -> Differences | None:
    """In several dimensions, for one width. None if that would take too long."""
    points, shares, dimensions = sample.points, sample.shares, sample.dimensions
    if len(points) > MOST_EXACT_ROWS / 5 and dimensions in _STEPS_PER_WIDTH:
        step, reach = width / _STEPS_PER_WIDTH[dimensions], 7 * width
        for close_up in False, True:
            columns = [_in_any_order(x, reach) if close_up else x - x.min() for x in points.T]
            if math.prod(x.max() / step + 2 for x in columns) < _MOST_CELLS:
                return _binned(np.column_stack(columns), shares, step, reach)
    if len(points) > MOST_EXACT_ROWS:
        return None
    return _listed(points, shares, *np.triu_indices(len(points)))


def _closed_up(ordered: Floats, reach: float) -> Floats:
    """With every gap cut to the reach, so that outliers cost few cells."""
    return ordered if ordered[-1] - ordered[0] < 20 * reach else close_gaps(ordered, 1.01 * reach)


def _in_any_order(x: Floats, reach: float) -> Floats:
    order, out = np.argsort(x), np.empty(len(x))
    out[order] = close_gaps(x[order], 1.01 * reach)
    return out


def _listed(points: Floats, shares: Floats, first: np.ndarray, second: np.ndarray) -> Differences:
    masses = shares[first] * shares[second] * (1 + (first != second))
    return Differences(points[second] - points[first], masses)


def _binned(points: Floats, weights: Floats | None, step: float, reach: float) -> Differences:
    dimensions = points.shape[1]
    origin = points[0] if dimensions == 1 else np.zeros(dimensions)
    cells = bin_linearly(points, weights, origin, np.full(dimensions, step))
    sides = [min(size - 1, math.ceil(reach / step)) for size in cells.shape]
    middle = [slice(n - 1 - side, n + side) for n, side in zip(cells.shape, sides, strict=True)]
    masses = convolve(cells, np.flip(cells))[tuple(middle)]
    lags = step * (np.indices(masses.shape).reshape(dimensions, -1).T - sides)
    half = masses.size // 2
    return Differences(
        lags[half:], np.append(masses.flat[half], 2 * masses.flat[half + 1 :]), step**2 / 3
    )
