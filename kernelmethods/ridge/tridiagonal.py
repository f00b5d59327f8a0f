"""A path of alphas from the tridiagonal form Q T Qᵀ: half the work of eigenvalues, in one matrix.

T + alpha = L D Lᵀ takes linear time for each alpha, and the inverse's diagonal then quadratic time.
"""

import numpy as np
from scipy.linalg import eigvalsh_tridiagonal, lapack

from kernelmethods.base.compiling import compiled
from kernelmethods.base.lapack import tridiagonalise
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.ridge.dense import DenseSystem
from kernelmethods.ridge.problem import EPS, Fit, Problem, Residuals


class Tridiagonal(DenseSystem):
    """Raises LinAlgError unless the matrix plus `least_alpha` is clearly positive definite."""

    def __init__(self, problem: Problem, least_alpha: float) -> None:
        super().__init__(problem)
        size = len(problem)
        if size < 3 or not least_alpha:
            raise np.linalg.LinAlgError
        matrix, self.middle, self.side = self._centred_matrix(), np.empty(size), np.empty(size - 1)
        self.scales = np.zeros(size)
        tridiagonalise(matrix.T, self.middle, self.side, self.scales[1:])
        lowest, highest = (
            eigvalsh_tridiagonal(self.middle, self.side, "i", (end, end))[0]
            for end in (0, size - 1)
        )
        self.floor = self.entry_noise + 8 * EPS * abs(highest)
        if lowest + least_alpha <= self.floor:
            raise np.linalg.LinAlgError
        # One column to the right, the reflectors are those of a QR factorisation.
        flat = matrix.ravel("F")
        flat[size:] = flat[:-size]
        self.matrix, self.is_formed = matrix, False
        self.along_targets = self._times_Q(problem.targets, "T")

    def _form_Q(self) -> Floats:
        """In the reflectors' place. Only the inverse's diagonal needs it."""
        if not self.is_formed:
            lapack.dorgqr(self.matrix, self.scales, 128 * len(self.matrix), overwrite_a=True)
            self.is_formed = True
        return self.matrix

    def _times_Q(self, vectors: Floats, how: str = "N") -> Floats:
        if self.is_formed:
            return (self.matrix if how == "N" else self.matrix.T) @ vectors
        work = 64 * vectors.shape[1] + 65 * 64
        return np.asarray(lapack.dormqr("L", how, self.matrix, self.scales, vectors, work)[0])

    def _solve(self, alpha: float, vectors: Floats) -> Floats:
        return np.asarray(lapack.dptsv(self.middle + alpha, self.side, vectors)[2])

    def _quadratic_forms(self, rows: Floats, alphas: Floats) -> Floats:
        """(rows, alphas): q (T + alpha)⁻¹ qᵀ for each row q."""
        factors = [lapack.dpttrf(self.middle + alpha, self.side) for alpha in alphas]
        pivots, links = (np.array([factor[part] for factor in factors]) for part in (0, 1))
        sums = np.zeros((len(alphas), len(rows)))
        _add_whitened_squares(np.ascontiguousarray(rows.T), pivots, links, sums)
        return sums.T

    def fit(self, alphas: Floats, targets: Indices | slice) -> Fit:
        along = self.along_targets[:, targets].copy()
        for alpha in np.unique(alphas):
            along[:, alphas == alpha] = self._solve(alpha, along[:, alphas == alpha])
        return self._fit_from(self._times_Q(along), targets)

    def residuals(self, alphas: Floats) -> Residuals:
        solved = np.stack([self._solve(alpha, self.along_targets) for alpha in alphas], axis=1)
        Q = self._form_Q()
        c, inverse_diagonal = np.tensordot(Q, solved, 1), self._quadratic_forms(Q, alphas)
        return self._residuals_from(c, inverse_diagonal, alphas)

    def variance(self, X: Data, alphas: Floats) -> Floats:
        own, centred = self._centred_rows(X)
        return own[:, None] - self._quadratic_forms(self._times_Q(centred, "T").T, alphas)


@compiled
def _add_whitened_squares(columns: Floats, pivots: Floats, links: Floats, sums: Floats) -> None:
    """Σₖ zₖ² / pivotₖ with z = L⁻¹ column, for each L and column. One pass over the columns."""
    size, count = columns.shape
    z = np.zeros(sums.shape)
    for first in range(0, count, 512):
        block = range(np.uint64(first), np.uint64(min(first + 512, count)))
        for k in range(size):
            for a in range(len(pivots)):
                link, weight = links[a, k - 1] if k else 0.0, 1 / pivots[a, k]
                for j in block:
                    z[a, j] = columns[k, j] - link * z[a, j]
                    sums[a, j] += weight * z[a, j] ** 2
