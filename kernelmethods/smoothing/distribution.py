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


class _Tail:
    """The mass below t. With a sign of -1 the axis is turned round, to give the mass above."""

    def __init__(self, density: Density, sign: float) -> None:
        points = sign * density.sample.points[:, 0]
        order, radius = np.argsort(points), density.widths[0] * density.shape.radius(1)
        factors = np.ones(len(order)) if density.factors is None else density.factors
        self.points, self.shares = points[order], density.sample.shares[order]
        self.radii, self.below = radius * factors[order], np.append(0, self.shares.cumsum())
        self.shape, self.sign = density.shape, sign
        # Beyond the lowest point, a wider kernel further in can still have the most mass.
        self.reach = density.radii[0] * (
            density.reach if density.factors is None else _LAST_GAUSSIAN_MASS
        )
        mirrors = (density.domains or [Domain()])[0].mirrors
        self.line = Domain(*sorted(sign * end for end in mirrors))
        self.images = self.line.images(density.reach * density.radii[0])

    def __call__(self, t: Floats) -> Floats:
        """In pairs, the images enclose the stretches that fold onto those below t."""
        t = self.sign * t
        mass = sum(sign * self._unbounded(sign * t + shift) for sign, shift in self.images)
        return np.asarray(np.clip(mass + math.isfinite(self.line.high), 0, 1))

    def _unbounded(self, t: Floats) -> Floats:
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
        self.lower, self.upper = _Tail(density, 1.0), _Tail(density, -1.0)

    def tail(self, x: Floats, upper: bool) -> Floats:
        out = np.asarray((x <= self.domain.low) if upper else (x >= self.domain.high), float)
        inside = (self.domain.low < x) & (x < self.domain.high)
        out[inside] = (self.upper if upper else self.lower)(self.domain.forward(x[inside]))
        return out

    def ppf(self, levels: Floats) -> Floats:
        """At 0 and 1, the ends of the support."""
        density, (low, high) = self.density, self.domain.mirrors
        if density.shape.is_compact:
            least, most = (
                (self.lower.points - self.lower.radii).min(),
                (self.lower.points + self.lower.radii).max(),
            )
        else:
            least, most = density.sample.ends[:, 0] + _LAST_GAUSSIAN_MASS * density.radii[
                0
            ] * np.array([-1, 1])
        ends = max(low, least), min(high, most)
        t = np.where(levels < 0.5, *(ends if density.shape.is_compact else (low, high)))
        tolerances = {"xatol": 1e-14 * density.widths[0], "fatol": 0.0}
        for tail, chosen, masses in (
            (self.lower, (levels > 0) & (levels <= 0.5), levels),
            (self.upper, (levels > 0.5) & (levels < 1), 1 - levels),
        ):
            if chosen.any():
                found = elementwise.find_root(
                    lambda at, mass, tail=tail: tail(np.ravel(at)).reshape(np.shape(at)) - mass,
                    ends, args=(masses[chosen],), tolerances=tolerances,
                )  # fmt: skip
                t[chosen] = np.where(np.isnan(found.x), ends[tail is self.upper], found.x)
        return self.domain.backward(t)
