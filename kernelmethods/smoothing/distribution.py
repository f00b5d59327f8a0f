"""The distribution function of a one-dimensional density, exact in both tails, and its inverse."""

import math

import numpy as np
from scipy.optimize import elementwise

from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.types import Floats
from kernelmethods.smoothing.density import Density
from kernelmethods.smoothing.domain import Domain

_ENTRIES = 2**17
_LAST_GAUSSIAN_MASS = 39.0  # radii
_UP, _DOWN = 1, -1


class _MassBelow:
    """Before any reflection. Facing down, it is the mass above."""

    def __init__(self, density: Density, facing: int) -> None:
        points = facing * density.sample.points[:, 0]
        order, radius = np.argsort(points), density.widths[0] * density.shape.radius(1)
        factors = np.ones(len(order)) if density.factors is None else density.factors
        self.points, self.shares = points[order], density.sample.shares[order]
        self.radii, self.below = radius * factors[order], np.append(0, self.shares.cumsum())
        self.shape = density.shape
        # Beyond the lowest point, a wider kernel further in can still have the most mass.
        fixed = density.factors is None
        self.reach = density.radii[0] * (density.reach if fixed else _LAST_GAUSSIAN_MASS)

    def __call__(self, t: Floats) -> Floats:
        order, out = np.argsort(t), np.empty(len(t))
        step = int(np.clip(_ENTRIES // len(self.points), 1, 256))

        def run(start: int) -> None:
            chunk = t[places := order[start : start + step]]
            first = self.points.searchsorted(chunk[0] - self.reach)
            last = self.points.searchsorted(max(chunk[-1], self.points[0]) + self.reach, "right")
            near = slice(first, last)
            terms = self.shape.cdf((chunk[:, None] - self.points[near]) / self.radii[near])
            out[places] = self.below[first] + np.einsum("ij,j->i", terms, self.shares[near])

        parallel_map(run, range(0, len(t), step))
        return out


class Distribution:
    def __init__(self, density: Density) -> None:
        self.domain, self.density = (density.domains or [Domain()])[0], density
        self.below = {facing: _MassBelow(density, facing) for facing in (_UP, _DOWN)}

    def tail(self, x: Floats, upper: bool) -> Floats:
        out = np.asarray((x <= self.domain.low) if upper else (x >= self.domain.high), float)
        inside = (self.domain.low < x) & (x < self.domain.high)
        out[inside] = self._folded(self.domain.forward(x[inside]), _DOWN if upper else _UP)
        return out

    def _folded(self, t: Floats, facing: int) -> Floats:
        """The mass of all the stretches that fold onto those below t."""
        t, (low, high) = facing * t, sorted(facing * end for end in self.domain.mirrors)
        if math.isinf(low):
            beyond = 0 if math.isinf(high) else self.below[-facing](t - 2 * high)
            return np.asarray(np.minimum(self.below[facing](t) + beyond, 1))
        images = self.density.images[0]
        shifts = {side * shift for sign, shift in images if sign > 0 for side in (1, -1)}
        shifts |= set() if math.isinf(high) else {max(shifts) + 2 * (high - low)}
        masses = (self._between(2 * low - t + shift, t + shift, facing) for shift in sorted(shifts))
        return np.asarray(np.clip(sum(masses), 0, 1))

    def _between(self, start: Floats, stop: Floats, facing: int) -> Floats:
        """From the nearer tail, so that nothing cancels against 1."""
        before = self.below[facing](start)
        late, out = before > 0.5, np.empty(len(start))
        out[~late] = self.below[facing](stop[~late]) - before[~late]
        out[late] = self.below[-facing](-start[late]) - self.below[-facing](-stop[late])
        return out

    def ppf(self, levels: Floats) -> Floats:
        """At 0 and 1, the ends of the support."""
        (low, high), compact = self.domain.mirrors, self.density.shape.is_compact
        points, radii = self.below[_UP].points, self.below[_UP].radii
        reach = radii * (1 if compact else _LAST_GAUSSIAN_MASS)
        ends = max(low, (points - reach).min()), min(high, (points + reach).max())
        t = np.where(levels < 0.5, *(ends if compact else (low, high)))
        lower, upper = (levels > 0) & (levels <= 0.5), (levels > 0.5) & (levels < 1)
        t[lower] = self._solve(levels[lower], _UP, ends)
        t[upper] = self._solve(1 - levels[upper], _DOWN, ends)
        return self.domain.backward(t)

    def _solve(self, masses: Floats, facing: int, ends: tuple[float, float]) -> Floats:
        def excess(t: Floats, mass: Floats) -> Floats:
            return self._folded(np.ravel(t), facing).reshape(np.shape(t)) - mass

        if not masses.size:
            return masses
        tolerances = {"xatol": 1e-14 * self.density.widths[0], "fatol": 0.0}
        found = elementwise.find_root(excess, ends, args=(masses,), tolerances=tolerances).x
        return np.where(np.isnan(found), ends[facing == _DOWN], found)
