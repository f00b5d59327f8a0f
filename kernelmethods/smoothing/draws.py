"""Draws from a kernel density: a row at random, plus the kernel's noise.

The numbers come from SplitMix64 (Steele, Lea and Flood, 2014), a hash of a counter, and become
normal by Box and Muller's method in vector registers. That is faster than NumPy's
generators, and any block of draws can be made anywhere from its key.
"""

import hashlib
import math

import numpy as np

from kernelmethods.base.compiling import compiled, inlined
from kernelmethods.base.simd import LANES, fma, load, log1p, splat, sqrt, store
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


def rows_at_random(key: int, table: Floats, count: int) -> Floats:
    """So many of the table's rows, with replacement."""
    out = np.empty((count, table.shape[1]))
    _take_at_random(key, np.require(table, requirements=["C", "W"]), out)
    return out


def positions_at_random(key: int, shares: Floats, count: int) -> Indices:
    ends, uniform = shares.cumsum(), np.empty(count)
    _fill_uniform(key, uniform)
    return np.asarray(ends[:-1].searchsorted(uniform * ends[-1], "right"))


def with_noise(key: int, centres: Floats, shape: Shape, root: Floats) -> Floats:
    """Adds noise to rows (..., columns). `root` is its sd in each, or a root of its covariance."""
    normal = np.empty(-(-centres.size // (2 * LANES)) * 2 * LANES)
    _fill_normal(key, normal)
    noise = shape.from_normal(normal[: centres.size].reshape(-1, centres.shape[-1]))
    noise = np.multiply(noise, root, out=noise) if root.ndim == 1 else noise @ root.T
    return np.asarray(np.add(noise, centres.reshape(noise.shape), out=noise).reshape(centres.shape))


@inlined
def _bits(key: int, position: int) -> np.uint64:
    z = np.uint64(key) + np.uint64(position) * np.uint64(_STRIDE)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@compiled
def _fill_uniform(key: int, out: Floats) -> None:
    for i in range(len(out)):
        out[i] = np.int64(_bits(key, i) >> np.uint64(11)) * 2.0**-53


@compiled
def _take_at_random(key: int, table: Floats, out: Floats) -> None:
    """Each half of a hash picks a row, so a row's chance is off by at most 2⁻³²."""
    size, half, last = np.uint64(len(table)), np.uint64(32), len(out) - 1
    for i in range(0, len(out), 2):
        bits = _bits(key, i)
        first, second = (bits >> half) * size >> half, (bits << half >> half) * size >> half
        for column in range(table.shape[1]):
            out[np.uint64(min(i + 1, last)), column] = table[second, column]
            out[np.uint64(i), column] = table[first, column]


@compiled
def _fill_normal(key: int, out: Floats) -> None:
    """Of each hash, 40 bits give the length and 24 the angle."""
    for at in range(0, len(out), 2 * LANES):
        for i in range(at, at + LANES):
            bits = _bits(key, i)
            out[np.uint64(i)] = np.int64(bits >> np.uint64(24)) * 2.0**-40
            out[np.uint64(i + LANES)] = np.int64(bits & np.uint64(2**24 - 1)) * 2.0**-24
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
