"""Minimise Σ wᵢ (yᵢ - f(xᵢ) - b)² + alpha ‖f‖², and what every way to solve it offers.

With S = √W and u the unit vector along S 1, the weights and the intercept leave the plain system

    (P S K S P + alpha I) c = P S y,    P = I - u uᵀ,    f = Σ (S c)ᵢ k(xᵢ, ·).

Without an intercept, u is 0. Rows of weight 0 take no part.
"""

import abc
import functools
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.errors import ConvergenceError
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import take_rows
from kernelmethods.expansion import Expansion, centred_if_linear, expansion_of, less_origin
from kernelmethods.gram import Gram, call_kernel, diagonal_of, gram_of
from kernelmethods.kernel_choice import FittedKernel
from kernelmethods.kernels import Kernel

EPS = float(np.finfo(np.float64).eps)
_DELIBERATE_ALPHA = 1e-6


class Problem:
    def __init__(
        self, kernel: FittedKernel, X: Data, y: Floats, weights: Floats, intercept: bool
    ) -> None:
        """y is (rows, targets)."""
        self.kernel, self.intercept = kernel, intercept
        self.X, self.origin = centred_if_linear(kernel, X) if intercept else (X, None)
        self.rows = np.flatnonzero(weights)
        self.weights, y = weights[self.rows], y[self.rows]
        self.roots = np.sqrt(self.weights)
        self.shares = self.weights / self.weights.sum() * intercept  # a mean's weights, or zeros
        self.unit = np.sqrt(self.shares)
        self.y_mean = y[0] * intercept + self.shares @ (y - y[0])  # exact for a constant y
        self.targets = self.roots[:, None] * (y - self.y_mean)

    def __len__(self) -> int:
        return len(self.rows)

    @functools.cached_property
    def gram(self) -> Gram:
        return gram_of(self.kernel, self.X).over(self.rows)

    @functools.cached_property
    def diagonal(self) -> Floats:
        """Of S K S."""
        return self.weights * self.gram.diagonal[self.rows]

    def project(self, vectors: Floats) -> Floats:
        return vectors - np.outer(self.unit, self.unit @ vectors)

    def against(self, X: Data, rows: Indices) -> Floats:
        """The kernel between new rows and some training rows."""
        if not callable(self.kernel):
            return np.asarray(X[:, rows])
        centres = take_rows(self.X, rows)
        if isinstance(self.kernel, Kernel):
            return np.asarray(self.kernel(less_origin(X, self.origin), centres))
        return call_kernel(self.kernel, X, centres)

    def self_kernel(self, X: Data) -> Floats:
        """k(x, x) for new rows."""
        if isinstance(self.kernel, Kernel):
            return np.asarray(self.kernel.diag(less_origin(X, self.origin)))
        if callable(self.kernel):
            return diagonal_of(self.kernel, X)
        diagonal = self.X.diagonal()
        if np.ptp(diagonal) > 1e-9 * abs(diagonal).max():
            raise ValueError(
                "This needs k(x, x) for the new rows, which a precomputed matrix lacks unless its "
                "diagonal is constant. Pass the kernel as a Kernel or a function."
            )
        return np.full(len(X), diagonal[0])

    def expansion(self, rows: Indices, coef: Floats, intercept: Floats) -> Expansion:
        every = (
            isinstance(self.kernel, Kernel) and rows is self.rows and len(rows) == self.X.shape[0]
        )
        centres: Any = slice(None) if every else rows  # which spares a copy of the data
        return expansion_of(self.kernel, self.X, centres, coef, intercept, self.origin)


class Fit(NamedTuple):
    expansion: Expansion
    rows: Indices | None = None  # the rows with a coefficient; None for the primal form
    coef: Floats | None = None
    iterations: int = 1
    residual: float | None = None  # relative, of an iterative solve


class Residuals(NamedTuple):
    """Leave-one-out residuals are values / slack, whatever the common factor in the two."""

    values: Floats  # (rows, alphas, targets), times √weight
    slack: Floats  # (rows, alphas): 1 - leverage


def check_resolved(alpha: float, floor: float, scale: float) -> None:
    """A tiny alpha asks for least squares. Any other must not vanish in the matrix's rounding."""
    if _DELIBERATE_ALPHA <= alpha <= floor:
        raise ConvergenceError(
            f"alpha={alpha:g} is lost in float64's rounding, because the weighted kernel's values "
            f"reach {scale:.3g}, and the fit would miss all but the largest features. Scale the "
            "features (StandardScaler), lower gamma or the degree, or even out the weights."
        )


class System(abc.ABC):
    """A factorised problem."""

    floor: float  # an alpha below this is lost in rounding

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abc.abstractmethod
    def fit(self, alphas: Floats, targets: Indices | slice) -> Fit:
        """One function for each alpha and the target at the same position."""

    @abc.abstractmethod
    def residuals(self, alphas: Floats) -> Residuals: ...

    @abc.abstractmethod
    def variance(self, X: Data, alphas: Floats) -> Floats:
        """(rows, alphas): of the centred f at new rows, as a Gaussian process of amplitude 1."""
