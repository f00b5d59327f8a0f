"""The smoothing kernels: radial, and scaled so that each coordinate has variance 1."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_choice
from kernelmethods.tiles import elementwise as xp


class Shape:
    """The Gaussian. It is also what the other shapes have to offer."""

    is_compact = False

    def profile(self, squared: Any) -> Any:
        """Of the squared distance in radii. It is 1 at 0."""
        return xp.exp(-0.5 * squared)

    def radius(self, dimensions: int) -> float:
        """In standard deviations."""
        return 1.0

    def log_mass(self, dimensions: int) -> float:
        """Of the profile, in radii."""
        return dimensions / 2 * math.log(2 * math.pi)

    def cdf(self, radii: Floats) -> Floats:
        """In one dimension."""
        return np.asarray(special.ndtr(radii))

    def from_normal(self, normal: Floats) -> Floats:
        """Noise (rows, columns) of this shape, from standard normal noise."""
        return normal


@dataclasses.dataclass(frozen=True)
class _Compact(Shape):
    inside: Callable[[Any, Any], Any]  # (squared distance up to 1, NumPy or `xp`)
    below: Callable[[Floats], Floats]  # the cdf between -1 and 1
    is_compact = True

    def profile(self, squared: Any) -> Any:
        return xp.where(squared > 1, 0.0, self.inside(xp.minimum(squared, 1.0), xp))

    def radius(self, dimensions: int) -> float:
        return math.sqrt(dimensions * _moment(self, dimensions - 1) / _moment(self, dimensions + 1))

    def log_mass(self, dimensions: int) -> float:
        sphere = math.log(2) + dimensions / 2 * math.log(math.pi) - math.lgamma(dimensions / 2)
        return sphere + math.log(_moment(self, dimensions - 1))

    def cdf(self, radii: Floats) -> Floats:
        return self.below(np.clip(radii, -1, 1))

    def from_normal(self, normal: Floats) -> Floats:
        """A normal vector's direction is uniform, and its length is mapped to this shape's."""
        dimensions = normal.shape[1]
        lengths = np.sqrt(np.einsum("ij,ij->i", normal, normal))
        radii = np.interp(lengths, *_length_map(self, dimensions))
        return normal * (self.radius(dimensions) * radii / np.maximum(lengths, 1e-300))[:, None]


@functools.cache
def _moment(shape: _Compact, power: int) -> float:
    """∫ r^power profile(r) dr over [0, 1]"""
    nodes, weights = special.roots_legendre(40 + power // 2)
    r = (nodes + 1) / 2
    return float(weights @ (r**power * shape.inside(r**2, np)) / 2)


@functools.cache
def _length_map(shape: _Compact, dimensions: int) -> tuple[Floats, Floats]:
    """Equal quantiles of a normal vector's length and of the shape's, finely enough for 1e-7."""
    edges = np.linspace(0, 1, 2**14 + 1) ** (1 / math.sqrt(dimensions))
    middles = (edges[1:] + edges[:-1]) / 2
    masses = np.append(0, np.cumsum(np.diff(edges**dimensions) * shape.inside(middles**2, np)))
    shares = np.minimum(masses / masses[-1], 1 - 1e-16)
    return np.sqrt(2 * special.gammaincinv(dimensions / 2, shares)), edges


def _power(power: int) -> _Compact:
    return _Compact(
        lambda squared, _: (1 - squared) ** power if power else 0 * squared + 1,
        lambda t: special.betainc(power + 1, power + 1, (1 + t) / 2),
    )


SHAPES: dict[str, Shape] = {
    "gaussian": Shape(),
    "epanechnikov": _power(1),
    "uniform": _power(0),
    "triangular": _Compact(
        lambda squared, on: 1 - on.sqrt(squared),
        lambda t: np.where(t < 0, (1 + t) ** 2 / 2, 1 - (1 - t) ** 2 / 2),
    ),
    "biweight": _power(2),
    "triweight": _power(3),
    "cosine": _Compact(
        lambda squared, on: on.cos(math.pi / 2 * on.sqrt(squared)),
        lambda t: np.sin(math.pi / 4 * (1 + t)) ** 2,
    ),
}


def shape_of(kernel: Any) -> Shape:
    check_choice("kernel", kernel, SHAPES)
    return SHAPES[kernel]
