"""Draws from a kernel density: a row at random, plus the kernel's noise.

The numbers come from SplitMix64 (Steele, Lea and Flood, 2014), a hash of a counter, and become
normal by Box and Muller's method in vector registers. That is faster than NumPy's
generators, and any block of draws can be made anywhere from its key.
"""

import hashlib
import math

import numpy as np

from kernelmethods.base.simd import LANES, compiled, fma, inlined, load, log1p, splat, sqrt, store
from kernelmethods.base.types import Floats, Indices
from kernelmethods.smoothing.shapes import Shape

_STRIDE = 0x9E3779B97F4A7C15
_SINE_SERIES = tuple((-1) ** k / math.factorial(2 * k + 1) for k in range(7, -1, -1))


def subkey(key: int, *numbers: int) -> int:
    """The key of an independent stream."""
    for number in numbers:
        hashed = hashlib.blake2b(f"{key} {number}".encode(), digest_size=8).digest()
        key = int.from_bytes(hashed) // 2
    return key


def rows_at_random(
    key: int, shape: tuple[int, ...], count: int, shares: Floats | None = None
) -> Indices:
    if shares is not None:
        ends, places = shares.cumsum(), rows_at_random(key, shape, 2**53)
        return np.asarray(ends[:-1].searchsorted(places * (ends[-1] / 2**53), "right"))
    rows = np.empty(shape, np.int64)
    _fill_whole_numbers(key, count, rows.reshape(-1))
    return rows


def with_noise(key: int, centres: Floats, shape: Shape, root: Floats) -> Floats:
    """Adds noise to rows (..., columns). `root` is its sd in each, or a root of its covariance."""
    normal = np.empty(-(-centres.size // (2 * LANES)) * 2 * LANES)
    _fill_normal(key, normal)
    noise = shape.from_normal(normal[: centres.size].reshape(-1, centres.shape[-1]))
    noise = np.multiply(noise, root, out=noise) if root.ndim == 1 else noise @ root.T
    return np.asarray(np.add(noise, centres.reshape(noise.shape), out=noise).reshape(centres.shape))


@inlined
def _uniform(key: int, position: int) -> float:
    z = np.uint64(key) + np.uint64(position) * np.uint64(_STRIDE)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return float(np.int64((z ^ (z >> np.uint64(31))) >> np.uint64(11))) * 2.0**-53


@compiled
def _fill_whole_numbers(key: int, count: int, out: Indices) -> None:
    for i in range(len(out)):
        out[i] = int(_uniform(key, i) * count)


@compiled
def _fill_normal(key: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = _uniform(key, i)
    for at in range(0, len(out), 2 * LANES):
        length = sqrt(log1p(0.0 - load(out, at)) * -2.0)
        quarter = (load(out, at + LANES) - 0.5) * (math.pi / 2)  # of the angle
        series = splat(_SINE_SERIES[0])
        for power in range(1, len(_SINE_SERIES)):
            series = fma(series, quarter * quarter, _SINE_SERIES[power])
        small = series * quarter
        sine, cosine = small * sqrt(1.0 - small * small) * 2.0, 1.0 - small * small * 2.0
        store(out, at, length * sine * cosine * 2.0)
        store(out, at + LANES, length * (1.0 - sine * sine * 2.0))
