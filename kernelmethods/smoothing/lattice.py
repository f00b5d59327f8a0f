"""Gaussian sums within a relative error, in time linear in the points and the queries.

A Gaussian is the convolution of two of half its variance. The trapezoid rule for that integral has
a relative error of 2 exp(-π² / (2 step²)) on each axis, for every pair of points alike. So the
points are summed on a lattice, and the lattice at the queries.
"""

import math

import numpy as np

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.sums import Sums

LEAST_RTOL = 1e-12
_LEAST_SHARE = 1e-8  # of the total weight: a smaller sum is computed exactly


class LatticeSums:
    def __init__(self, exact: Sums, rtol: float) -> None:
        self.exact, dimensions = exact, exact.points.shape[1]
        step = math.pi / math.sqrt(2 * math.log(8 * dimensions / rtol))
        # Cutting each half off at a distance T loses less than exp(-T²) of a point's weight.
        cut = math.sqrt(-math.log(rtol * _LEAST_SHARE / 16))
        nodes = _nodes_near(exact.points, step, cut)
        self.reach, self.halves = math.sqrt(2) * cut, None
        if nodes is not None:
            first = Sums("gaussian", math.sqrt(2) * exact.points, exact.weights)
            on_nodes = first.within(math.sqrt(2) * nodes, self.reach)
            volume, used = (step * math.sqrt(2 / math.pi)) ** dimensions, on_nodes > 0
            self.halves = Sums("gaussian", math.sqrt(2) * nodes[used], volume * on_nodes[used])

    def logs(self, queries: Floats) -> Floats:
        if self.halves is None:
            return self.exact.logs(queries)
        values = self.halves.within(math.sqrt(2) * queries, self.reach)
        least = _LEAST_SHARE * self.exact.total
        logs = np.log(np.maximum(values, least))
        if (unsure := np.flatnonzero(values < least)).size:
            logs[unsure] = self.exact.logs(queries[unsure])
        return np.asarray(logs)


def _nodes_near(points: Floats, step: float, distance: float) -> Floats | None:
    """Whole cells of the lattice, around those with points. None if that would not pay."""
    dimensions, side = points.shape[1], math.ceil(distance / step)
    if abs(points).max() > 1e6:  # the nodes would round
        return None
    cells = _distinct(np.floor(points / (side * step)))
    cells = _distinct((cells[:, None] + _cube(3, dimensions) - 1).reshape(-1, dimensions))
    if len(cells) * side**dimensions > 8 * len(points):
        return None
    return step * (side * cells[:, None] + _cube(side, dimensions)).reshape(-1, dimensions)


def _distinct(cells: Floats) -> Floats:
    """Of one or two columns. Complex numbers sort much faster than rows."""
    keys = np.ascontiguousarray(cells).view(complex if cells.shape[1] == 2 else float)
    return np.unique(keys).view(float).reshape(-1, cells.shape[1])


def _cube(side: int, dimensions: int) -> Floats:
    return np.indices((side,) * dimensions, float).reshape(dimensions, -1).T
