"""A density on a grid: the rows binned finely, convolved by FFT, and read off along each axis."""

import dataclasses
import math
from typing import Any

import numpy as np
from scipy import sparse

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.binning import bin_linearly, convolve
from kernelmethods.smoothing.density import Density, root_of
from kernelmethods.smoothing.domain import Domain
from kernelmethods.smoothing.sample import Sample
from kernelmethods.smoothing.sums import profile_values

MOST_POINTS = 2**26
_MARGIN = 4.5  # of a Gaussian kernel beyond the data, in sd
_CLEAR = 8.0  # radii from the data, where a long gap can start
_TRUNCATION = 7.0
_CELLS_PER_SD = {1: (64, 8), 2: (6, 3), 3: (3, 1.5)}  # wanted, and the least that will do
_MOST_CELLS = 2**22


def axes_of(density: Density, counts: list[int], limits: Any) -> list[Floats]:
    if limits is None:
        return [_default_axis(density, column, count) for column, count in enumerate(counts)]
    ends = np.asarray(limits, np.float64)
    if (
        ends.shape not in ((2,), (len(counts), 2))
        or not (np.diff(ends) > 0).all()
        or np.isinf(ends).any()
    ):
        raise ValueError(
            f"limits must be finite (low, high), or one such pair for each column; got {limits!r}."
        )
    pairs = zip(np.broadcast_to(ends, (len(counts), 2)), counts, strict=True)
    return [np.linspace(low, high, count) for (low, high), count in pairs]


def _default_axis(density: Density, column: int, count: int) -> Floats:
    """Even on the smoothing scale. Where that would step over the kernels, denser at the data."""
    domain = density.domains[column] if density.domains else Domain()
    margin = density.radii[column] * min(density.reach, _MARGIN)
    (least, most), (low, high) = density.sample.ends[:, column], domain.mirrors
    ends = np.array([max(low, least - margin), min(high, most + margin)])
    t, width = np.linspace(ends[0], ends[1], count), density.widths[column]
    if t[1] - t[0] > width:
        t = _uneven(density.sample.column(column), t, width, _CLEAR * density.radii[column])
    return domain.backward(t)


def _uneven(sample: Sample, even: Floats, width: float, clear: float) -> Floats:
    """Skips the empty stretches; or if too much is left, thins out away from the median."""
    x = np.concatenate([even[:1], sample.distinct.points[:, 0], even[-1:]])
    wide = np.flatnonzero(np.diff(x) > 2 * clear)
    starts, stops = np.append(x[0], x[wide + 1] - clear), np.append(x[wide] + clear, x[-1])
    lengths = np.append(0, (stops - starts).cumsum())
    if lengths[-1] <= 1.5 * width * len(even):
        places = np.linspace(0, lengths[-1], len(even))
        piece = lengths[1:-1].searchsorted(places)
        t = starts[piece] + places - lengths[piece]
    else:
        lower, centre, upper = sample.quantiles([0.25, 0.5, 0.75])
        scale = np.clip(upper - lower, width, 10 * width)
        if even[-1] - even[0] < 16 * (upper - lower):
            return even
        first, last = np.arcsinh((even[[0, -1]] - centre) / scale)
        t = centre + scale * np.sinh(np.linspace(first, last, len(even)))
    t[[0, -1]] = even[[0, -1]]
    return np.asarray(t)


def on_grid(density: Density, axes: list[Floats]) -> Floats:
    domains = density.domains or [Domain()] * len(axes)
    steps = _steps(density, axes)
    if steps is None or density.factors is not None:
        mesh = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        logs = dataclasses.replace(density, rtol=1e-6).logpdf(mesh.reshape(-1, len(axes)))
        return np.exp(logs).reshape(mesh.shape[:-1])
    origin = density.sample.ends[0]
    values = bin_linearly(density.sample.points, density.sample.weights, origin, steps)
    kernel = _kernel(density, steps)
    values, origin = convolve(values, kernel), origin - steps * (np.array(kernel.shape) // 2)
    for j, (axis, domain) in enumerate(zip(axes, domains, strict=True)):
        reader = _reader(axis, domain, density.images[j], origin[j], steps[j], len(values))
        read = reader @ values.reshape(len(values), -1)
        values = read.T.reshape(*values.shape[1:], len(axis))  # the next axis comes first
    return np.maximum(values, 0, order="C")


def _steps(density: Density, axes: list[Floats]) -> Floats | None:
    """None if no affordable grid resolves the kernel."""
    d, root = len(axes), density.root
    narrowest = root if root.ndim == 1 else 1 / np.linalg.norm(np.linalg.inv(root), axis=0)
    wanted, least = np.array(_CELLS_PER_SD[d]) * (2 if density.shape.is_compact else 1)
    lengths = np.ptp(density.sample.ends, axis=0) + 2 * density.radii * min(
        density.reach, _TRUNCATION
    )
    steps = narrowest / wanted
    if density.shape.is_compact:  # corners converge slowly, so follow a fine grid down
        steps = np.minimum(steps, lengths / [(4 if d == 1 else 1.5) * len(axis) for axis in axes])
    with np.errstate(over="ignore"):
        steps = steps * max(1.0, (np.prod(lengths / steps) / _MOST_CELLS) ** (1 / d))
    return np.asarray(steps) if (steps <= narrowest / least).all() else None


def _kernel(density: Density, steps: Floats) -> Floats:
    """On the nodes, and narrower by the variance that binning adds."""
    root = np.diag(density.root) if density.root.ndim == 1 else density.root
    scaled = root / steps[:, None]
    own = dataclasses.replace(
        density, root=root_of(scaled @ scaled.T - np.eye(len(root)) / 6, len(root))
    )
    sides = np.ceil(own.radii * min(own.reach, _TRUNCATION)).astype(int)
    offsets = own.in_radii(np.moveaxis(np.indices(2 * sides + 1), 0, -1) - 1.0 * sides)
    values = profile_values(density.kernel, np.einsum("...i,...i->...", offsets, offsets))
    return np.asarray(values / values.sum() / math.prod(steps))


def _reader(
    axis: Floats,
    domain: Domain,
    images: list[tuple[float, float]],
    origin: float,
    step: float,
    size: int,
) -> sparse.csr_array:
    """(axis, nodes): cubic interpolation at each image, times the slope of the transform."""
    rows = np.flatnonzero(domain.has_density(axis))
    t, slopes = domain.forward(axis[rows]), np.exp(domain.log_slope(axis[rows]))
    places = np.array([(sign * t + shift - origin) / step for sign, shift in images])
    below, u = np.divmod(np.clip(places, -4, size + 4), 1)
    weights = slopes * np.array([
        -u * (u - 1) * (u - 2) / 6, (u + 1) * (u - 1) * (u - 2) / 2,
        -(u + 1) * u * (u - 2) / 2, (u + 1) * u * (u - 1) / 6,
    ])  # fmt: skip
    nodes = below.astype(int) + np.arange(-1, 3)[:, None, None]
    kept = (nodes >= 0) & (nodes < size)
    entries = weights[kept], (np.broadcast_to(rows, nodes.shape)[kept], nodes[kept])
    return sparse.csr_array(entries, (len(axis), size))
