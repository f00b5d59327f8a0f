"""Finite bases for the primal form: the features themselves, or kernels on some centres."""

import abc

import numpy as np
from scipy.linalg import blas, solve_triangular

from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import dense
from kernelmethods.expansion import LinearExpansion, less_origin
from kernelmethods.ridge.low_rank import pivoted_cholesky
from kernelmethods.ridge.problem import EPS, Fit, Problem, check_resolved


class Basis(abc.ABC):
    """Functions that are orthonormal in the kernel's space: `raw` values times `mixing`."""

    size: int

    def __init__(self, problem: Problem) -> None:
        self.problem = problem

    @abc.abstractmethod
    def raw(self, rows: Indices) -> Floats:
        """A new C-ordered array (training rows, size)."""

    @abc.abstractmethod
    def raw_of(self, X: Data) -> Floats: ...

    def mix(self, raw: Floats) -> Floats:
        """raw @ mixing"""
        return raw

    def unexplained(self, values: Floats, own: Floats) -> Floats:
        """What the basis lacks of k(x, x)."""
        return np.zeros(len(values))

    @abc.abstractmethod
    def fit(self, coef: Floats, intercept: Floats) -> Fit: ...


class LinearBasis(Basis):
    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        self.size = problem.X.shape[1]

    def raw(self, rows: Indices) -> Floats:
        return dense(self.problem.X[rows])

    def raw_of(self, X: Data) -> Floats:
        return dense(less_origin(X, self.problem.origin)).copy()

    def fit(self, coef: Floats, intercept: Floats) -> Fit:
        origin = self.problem.origin
        shift = 0 if origin is None else origin @ coef
        return Fit(LinearExpansion(np.ascontiguousarray(coef.T), intercept - shift))


class CentreBasis(Basis):
    """k(x, centres) L⁻ᵀ, where L Lᵀ is the centres' Gram matrix: Nyström's approximation.

    Whitening each row would double the cost, and whitening their summed products afterwards would
    amplify rounding. So the rows are whitened along the leading pivots only, as many as it takes to
    keep that rounding negligible.
    """

    def __init__(self, problem: Problem, count: int, alpha: float, seed: int) -> None:
        super().__init__(problem)
        # The same draw as scikit-learn's Nystroem, so that results can be compared.
        centres = problem.rows[np.random.RandomState(seed).permutation(len(problem))[:count]]
        matrix = np.empty((len(centres), len(centres)))
        problem.gram.over(centres).fill(centres, matrix)
        scale = abs(matrix).max()
        factor, order = pivoted_cholesky(matrix, 1e-13 * scale)
        left = matrix.diagonal()[order] - np.einsum("ij,ij->i", factor, factor)
        if left.min() < -1e-6 * scale:
            raise ValueError(
                f"n_centers needs a positive semidefinite kernel, and {problem.kernel!r} is "
                "indefinite on this data. Choose another kernel, or leave n_centers out."
            )
        if factor.shape[1] < len(centres):
            weighted = scale * problem.weights.mean()
            check_resolved(alpha, 1e-11 * weighted, weighted)
        if not factor.size:  # the kernel is zero, and any basis will do
            factor = np.ones((1, 1))
        self.size = factor.shape[1]
        self.centres, self.factor = centres[order[: self.size]], factor[: self.size]
        self.columns = problem.gram.over(self.centres)
        pivots = self.factor.diagonal() ** 2
        total = problem.weights.sum()
        rounding = EPS * total * pivots**2 / pivots[-1]
        weakest = (
            alpha + 0.1 * total / self.size * pivots[-1]
        )  # about the system's least eigenvalue
        self.leading = int(np.count_nonzero(rounding > 1e-7 * weakest))

    def raw(self, rows: Indices) -> Floats:
        values = np.empty((len(rows), self.size))
        self.columns.fill(rows, values)
        return self._whiten_leading(values)

    def raw_of(self, X: Data) -> Floats:
        return self._whiten_leading(np.array(self.problem.against(X, self.centres), order="C"))

    def _whiten_leading(self, values: Floats) -> Floats:
        k = self.leading
        if k:
            values[:, :k] = blas.dtrsm(1.0, self.factor[:k, :k], values[:, :k].T, lower=True).T
            values[:, k:] -= blas.dgemm(1.0, self.factor[k:, :k], values[:, :k].T).T
        return values

    def mix(self, raw: Floats) -> Floats:
        k = self.leading
        rest = solve_triangular(self.factor[k:, k:], raw[:, k:].T, lower=True, check_finite=False)
        return np.hstack([raw[:, :k], rest.T])

    def unexplained(self, values: Floats, own: Floats) -> Floats:
        return np.asarray(np.maximum(own - np.einsum("ij,ij->i", values, values), 0))

    def fit(self, coef: Floats, intercept: Floats) -> Fit:
        weights = solve_triangular(self.factor, coef, lower=True, trans="T", check_finite=False)
        return Fit(self.problem.expansion(self.centres, weights, intercept), self.centres, weights)
