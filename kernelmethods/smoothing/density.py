"""A kernel density estimate as arrays: its log-density and its draws."""

import dataclasses
import functools
import math
from typing import Any

import numpy as np
from scipy.special import logsumexp

from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.types import Floats
from kernelmethods.gram import row_blocks
from kernelmethods.smoothing.domain import Domain
from kernelmethods.smoothing.draws import positions_at_random, rows_at_random, subkey, with_noise
from kernelmethods.smoothing.lattice import LEAST_RTOL, LatticeSums
from kernelmethods.smoothing.sample import Sample
from kernelmethods.smoothing.shapes import SHAPES, Shape
from kernelmethods.smoothing.sums import GAUSSIAN_REACH, Sums

_NEGLIGIBLE = 37  # in logarithms
_LATTICE_FROM_PAIRS = 2**24


@dataclasses.dataclass(eq=False)
class Density:
    sample: Sample  # on the scale of the domains
    kernel: str
    root: Floats  # the kernel's sd in each column, or the Cholesky factor of its covariance
    domains: list[Domain] | None = None
    factors: Floats | None = None  # on each row's bandwidth
    rtol: float = 0.0

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    @property
    def shape(self) -> Shape:
        return SHAPES[self.kernel]

    @property
    def widths(self) -> Floats:
        """The kernel's sd in each column."""
        return self.root if self.root.ndim == 1 else np.linalg.norm(self.root, axis=1)

    @functools.cached_property
    def radii(self) -> Floats:
        """The widest kernel's radius along each column."""
        widest = 1.0 if self.factors is None else self.factors.max()
        return np.asarray(self.widths * widest * self.shape.radius(self.sample.dimensions))

    @property
    def reach(self) -> float:
        """In radii."""
        return 1.0 if self.shape.is_compact else GAUSSIAN_REACH

    @functools.cached_property
    def _whitener(self) -> Floats:
        inverse = 1 / self.root if self.root.ndim == 1 else np.linalg.inv(self.root).T
        return np.asarray(inverse / self.shape.radius(self.sample.dimensions))

    def in_radii(self, offsets: Floats) -> Floats:
        return offsets * self._whitener if self.root.ndim == 1 else offsets @ self._whitener

    @functools.cached_property
    def _log_peak(self) -> float:
        diagonal = self._whitener if self.root.ndim == 1 else self._whitener.diagonal()
        return float(np.log(diagonal).sum()) - self.shape.log_mass(self.sample.dimensions)

    @functools.cached_property
    def _origin(self) -> Floats:
        points = self.sample.points
        return np.sort(points[:: max(1, len(points) // 9)], axis=0)[min(len(points), 9) // 2]

    @functools.cached_property
    def _sums(self) -> Sums:
        shares = self.sample.shares
        weights = shares if self.factors is None else shares / self.factors**self.sample.dimensions
        points = self.in_radii(self.sample.points - self._origin)
        return Sums(self.kernel, points, weights, self.factors)

    @functools.cached_property
    def _lattice(self) -> LatticeSums:
        return LatticeSums(self._sums, min(self.rtol, 0.01))

    def unbounded_logs(self, t: Floats) -> Floats:
        """On the scale of the domains, before reflection."""
        queries = self.in_radii(t - self._origin)
        plain = self.factors is None and not self.shape.is_compact and t.shape[1] <= 2
        if (
            plain
            and self.rtol >= LEAST_RTOL
            and len(t) * len(self._sums.points) > _LATTICE_FROM_PAIRS
        ):
            return self._lattice.logs(queries) + self._log_peak
        return self._sums.logs(queries) + self._log_peak

    def logpdf(self, x: Floats) -> Floats:
        if self.domains is None and abs(x).max(initial=0) < 1e150:
            return self.unbounded_logs(x)
        pairs = list(zip(self.domains or [Domain()] * x.shape[1], x.T, strict=True))
        inside = np.all(
            [d.has_density(column) & (abs(column) < 1e150) for d, column in pairs], axis=0
        )
        logs = np.full(len(x), -np.inf)
        t = np.column_stack([domain.forward(column[inside]) for domain, column in pairs])
        logs[inside] = self._reflected_logs(t) + sum(
            d.log_slope(column[inside]) for d, column in pairs
        )
        return logs

    @functools.cached_property
    def images(self) -> list[list[tuple[float, float]]]:
        domains = self.domains or [Domain()] * self.sample.dimensions
        return [d.images(self.reach * r) for d, r in zip(domains, self.radii, strict=True)]

    @property
    def reflected_columns(self) -> int:
        return sum(len(images) > 1 for images in self.images)

    @property
    def is_a_product(self) -> bool:
        return self.root.ndim == 1 and not self.shape.is_compact

    def _logs_by_axis(self, t: Floats) -> Floats:
        """Images multiply with the axes, but a product kernel can fold each axis on its own."""
        points, logs = self.sample.points, np.empty(len(t))
        factors = np.ones(len(points)) if self.factors is None else self.factors
        weights = np.log(self.sample.shares) - t.shape[1] * np.log(factors) + self._log_peak

        def run(part: slice) -> None:
            terms = weights
            for j, images in enumerate(self.images):
                moved = np.array([sign * t[part, j] + shift for sign, shift in images])
                exponents = (
                    -0.5 * ((moved[..., None] - points[:, j]) / (factors * self.root[j])) ** 2
                )
                top = exponents.max(axis=0)
                terms = terms + top + np.log(np.exp(exponents - top).sum(axis=0))
            logs[part] = logsumexp(terms, axis=1)

        parallel_map(run, list(row_blocks(len(t), 200 * len(points))))
        return logs

    def _reflected_logs(self, t: Floats) -> Floats:
        if self.reflected_columns > 2 and self.is_a_product:
            return self._logs_by_axis(t)
        logs, (lows, highs) = self.unbounded_logs(t), self.sample.ends
        peak = self._log_peak + math.log(self._sums.total)

        def visit(axis: int, rows: Any, moved: Floats, gap: Floats) -> None:
            """Adds each image that also moves along that axis or a later one, where it matters."""
            moves = [(k, *move) for k in range(axis, t.shape[1]) for move in self.images[k][1:]]
            for j, sign, shift in moves:
                column = sign * moved[:, j] + shift
                apart = np.maximum(
                    0, np.maximum(lows[j] - column, column - highs[j]) / self.radii[j]
                )
                apart = np.hypot(gap, apart) if self.root.ndim == 1 else np.maximum(gap, apart)
                far = (
                    apart > 1
                    if self.shape.is_compact
                    else peak - apart**2 / 2 < logs[rows] - _NEGLIGIBLE
                )
                if not far.all():
                    image, near = moved[~far], rows[~far]
                    image[:, j] = column[~far]
                    with portion(0):
                        logs[near] = np.logaddexp(logs[near], self.unbounded_logs(image))
                    visit(j + 1, near, image, apart[~far])

        visit(0, np.arange(len(t)), t, np.zeros(len(t)))
        return logs

    def draw(self, key: int, count: int) -> Floats:
        sample = self.sample
        if sample.weights is None and self.factors is None:
            centres = rows_at_random(key, sample.points, count)
        else:
            centres = sample.points[rows := positions_at_random(key, sample.shares, count)]
        t = with_noise(subkey(key, 0), centres, self.shape, self.root)
        t = t if self.factors is None else centres + self.factors[rows, None] * (t - centres)
        for j, domain in enumerate(self.domains or ()):
            t[:, j] = domain.backward(domain.folded(t[:, j]))
        return np.asarray(t)

    def adapted(self, sensitivity: float) -> "Density":
        """Abramson's factors: (pilot density / its geometric mean)^-sensitivity."""
        pilot = dataclasses.replace(self, rtol=1e-10)._reflected_logs(self.sample.points)
        factors = np.exp(-sensitivity * (pilot - self.sample.shares @ pilot))
        return dataclasses.replace(self, factors=factors)


def root_of(bandwidth: Any, dimensions: int) -> Floats:
    if np.ndim(bandwidth) == 2:
        return np.asarray(np.linalg.cholesky(bandwidth), np.float64)
    return np.full(dimensions, bandwidth, np.float64)
