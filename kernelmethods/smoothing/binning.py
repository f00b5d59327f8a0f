"""Weights shared out linearly to the nodes of an even grid, in one to three dimensions."""

import numpy as np
from scipy import fft

from kernelmethods.base.compiling import compiled
from kernelmethods.base.parallel import core_count
from kernelmethods.base.types import Floats

_EQUAL_WEIGHTS = np.empty(0)


def bin_linearly(points: Floats, weights: Floats | None, origin: Floats, steps: Floats) -> Floats:
    """Shares of the weight, on as many nodes as the points need. None may lie below `origin`."""
    tops = np.array([column.max() for column in points.T])
    out = np.zeros(((tops - origin) * (1 / steps)).astype(int) + 2)
    own = _EQUAL_WEIGHTS if weights is None else weights / weights.sum()
    points = np.require(points, requirements=["C", "W"])
    if out.ndim == 1:
        _bin_on_a_line(points.ravel(), own, float(origin[0]), float(1 / steps[0]), out)
    else:
        _bin(points, own, origin.copy(), 1 / steps, np.atleast_3d(out))
    return out


@compiled
def _bin_on_a_line(x: Floats, weights: Floats, origin: float, rate: float, out: Floats) -> None:
    """A run of values in one cell, as sorted data has, is summed in registers."""
    cell, mass, upper, equal = 0, 0.0, 0.0, 1 / len(x)
    for row in range(len(x) + 1):
        place = (x[row] - origin) * rate if row < len(x) else -1.0
        if int(place) != cell:
            out[np.uint64(cell)] += mass - upper
            out[np.uint64(cell + 1)] += upper
            cell, mass, upper = int(place), 0.0, 0.0
        weight = weights[min(row, len(x) - 1)] if len(weights) else equal
        mass, upper = mass + weight, upper + weight * (place - cell)


@compiled
def _bin(points: Floats, weights: Floats, origin: Floats, rates: Floats, out: Floats) -> None:
    dimensions, equal = points.shape[1], 1 / len(points)
    for row in range(len(points)):
        weight = weights[row] if len(weights) else equal
        x = (points[row, 0] - origin[0]) * rates[0]
        i = int(x)
        for at, share in ((i, weight * (i + 1 - x)), (i + 1, weight * (x - i))):
            y = (points[row, 1] - origin[1]) * rates[1]
            j = int(y)
            if dimensions == 2:
                out[at, j, 0] += share * (j + 1 - y)
                out[at, j + 1, 0] += share * (y - j)
                continue
            z = (points[row, 2] - origin[2]) * rates[2]
            k = int(z)
            for to, part in ((j, share * (j + 1 - y)), (j + 1, share * (y - j))):
                out[at, to, k] += part * (k + 1 - z)
                out[at, to, k + 1] += part * (z - k)


def convolve(first: Floats, second: Floats) -> Floats:
    """In full."""
    shape = np.add(first.shape, second.shape) - 1
    padded = [fft.next_fast_len(int(size), real=True) for size in shape]
    with fft.set_workers(core_count() if first.ndim > 1 and first.size > 2**16 else 1):
        product = fft.rfftn(first, padded) * fft.rfftn(second, padded)
        return np.asarray(fft.irfftn(product, padded, overwrite_x=True)[tuple(map(slice, shape))])


def close_gaps(ordered: Floats, longest: float) -> Floats:
    """The values from 0 on, with no gap longer than that, so that outliers cost few cells."""
    return np.append(0, np.minimum(np.diff(ordered), longest).cumsum())
