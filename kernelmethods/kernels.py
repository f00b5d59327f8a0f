"""The kernels: each is its fields and one formula.

Where `gamma` scales a distance it may be 0, one number, or one for each feature.
"""

import math
from typing import Any, ClassVar

import numpy as np

from kernelmethods.base.validation import check_choice, check_number
from kernelmethods.kernel_algebra import Kernel, check_parameter
from kernelmethods.pairwise import (
    InnerProduct,
    ManhattanDistance,
    Quantity,
    SquaredChord,
    SquaredDistance,
)
from kernelmethods.tiles import elementwise as xp

__all__ = [
    "RBF",
    "InnerProduct",
    "Kernel",
    "Laplacian",
    "Linear",
    "ManhattanDistance",
    "Matern",
    "Periodic",
    "Polynomial",
    "RationalQuadratic",
    "Sigmoid",
    "SquaredDistance",
    "Tanimoto",
]


class Linear(Kernel):
    """x·y + coef0"""

    coef0: float = 0.0
    quantity = InnerProduct()

    def profile(self, product: Any) -> Any:
        return product + self.coef0

    def check(self, features: int | None = None) -> None:
        check_parameter("coef0", self.coef0)


class Polynomial(Kernel):
    """(gamma x·y + coef0)^degree"""

    degree: int = 3
    gamma: float = 1.0
    coef0: float = 0.0
    static = ("degree",)
    quantity = InnerProduct()

    def profile(self, product: Any) -> Any:
        return (self.gamma * product + self.coef0) ** int(self.degree)

    def may_be_indefinite(self) -> bool:
        return self.coef0 < 0

    def check(self, features: int | None = None) -> None:
        check_number("degree", self.degree, at_least=0, whole=True)
        check_parameter("gamma", self.gamma, at_least=0)
        check_parameter("coef0", self.coef0)


class Sigmoid(Kernel):
    """tanh(gamma x·y + coef0). Its Gram matrices can be indefinite."""

    gamma: float = 1.0
    coef0: float = 0.0
    quantity = InnerProduct()

    def profile(self, product: Any) -> Any:
        return xp.tanh(self.gamma * product + self.coef0)

    def may_be_indefinite(self) -> bool:
        return True

    def check(self, features: int | None = None) -> None:
        check_parameter("gamma", self.gamma, at_least=0)
        check_parameter("coef0", self.coef0)


class _Radial(Kernel):
    """A function of gamma times a distance. One gamma for each feature weights the distance."""

    gamma: Any = 1.0
    quantity: ClassVar[Quantity] = SquaredDistance()

    def quantities(self) -> tuple[Quantity, ...]:
        return (type(self.quantity)(self.gamma) if self._per_feature() else self.quantity,)

    def scaled(self, distance: Any, by: Any = 1.0) -> Any:
        return by * distance if self._per_feature() else (by * self.gamma) * distance

    def check(self, features: int | None = None) -> None:
        check_parameter("gamma", self.gamma, features, at_least=0)

    def _per_feature(self) -> bool:
        return bool(getattr(self.gamma, "ndim", 0))


class RBF(_Radial):
    """exp(-gamma |x - y|²), the Gaussian. For a length scale ℓ, gamma is 1 / (2 ℓ²)."""

    def profile(self, squared_distance: Any) -> Any:
        return xp.exp(self.scaled(squared_distance, -1.0))


class Laplacian(_Radial):
    """exp(-gamma Σ |xₖ - yₖ|)"""

    quantity = ManhattanDistance()

    def profile(self, distance: Any) -> Any:
        return xp.exp(self.scaled(distance, -1.0))


class Matern(_Radial):
    """The Matérn kernel of smoothness nu = 0.5, 1.5, ..., 9.5, with length scale 1 / √(2 gamma).

    It tends to `RBF(gamma)` as nu grows, and `nu=inf` is that limit.
    """

    nu: float = 1.5
    static = ("nu",)

    def profile(self, squared_distance: Any) -> Any:
        if self.nu == math.inf:
            return xp.exp(self.scaled(squared_distance, -1.0))
        # For nu = p + 1/2 the Bessel function is exp(-t) times a polynomial of degree p.
        t, p = _sqrt_with_finite_slope(self.scaled(squared_distance, 4 * self.nu)), int(self.nu)
        coefficients = [2**i * math.comb(p, i) / math.perm(2 * p, i) for i in range(p + 1)]
        polynomial: Any = coefficients.pop()
        while coefficients:
            polynomial = polynomial * t + coefficients.pop()
        return polynomial * xp.exp(-t)

    def check(self, features: int | None = None) -> None:
        super().check(features)
        check_choice("nu", self.nu, [*np.arange(0.5, 10).tolist(), math.inf])


class RationalQuadratic(_Radial):
    """(1 + gamma |x - y|² / alpha)^-alpha. It tends to `RBF(gamma)` as alpha grows."""

    alpha: float = 1.0

    def profile(self, squared_distance: Any) -> Any:
        return xp.exp(-self.alpha * xp.log1p(self.scaled(squared_distance, 1 / self.alpha)))

    def check(self, features: int | None = None) -> None:
        super().check(features)
        check_parameter("alpha", self.alpha, above=0)


class Periodic(Kernel):
    """exp(-gamma Σ sin²(π (xₖ - yₖ) / period)), with one period or one for each feature."""

    gamma: float = 1.0
    period: Any = 1.0

    def quantities(self) -> tuple[Quantity, ...]:
        return (SquaredChord(period=self.period),)

    def profile(self, squared_chord: Any) -> Any:
        return xp.exp(-self.gamma * squared_chord)

    def check(self, features: int | None = None) -> None:
        check_parameter("gamma", self.gamma, at_least=0)
        check_parameter("period", self.period, features, above=0)


class Tanimoto(Kernel):
    """x·y / (|x|² + |y|² - x·y): on 0/1 data, the Jaccard index. Two rows of zeros give 1."""

    def quantities(self) -> tuple[Quantity, ...]:
        return InnerProduct(), SquaredDistance()

    def profile(self, product: Any, squared_distance: Any) -> Any:
        union = product + squared_distance
        return xp.where(union > 0, product / xp.where(union > 0, union, 1.0), 1.0)


def _sqrt_with_finite_slope(x: Any) -> Any:
    positive = x > 0
    return xp.where(positive, xp.sqrt(xp.where(positive, x, 1.0)), 0.0)
