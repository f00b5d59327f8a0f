"""Systems that hold the n x n matrix: Cholesky, and eigenvalues where that fails."""

import numpy as np
from scipy import linalg
from scipy.linalg import blas, lapack

from kernelmethods.base.lapack import cholesky
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.gram import row_blocks
from kernelmethods.ridge.problem import EPS, Fit, Problem, Residuals, System, check_resolved

_STRIP = 256


def lower_triangle(problem: Problem, dtype: type, lift: float = 0.0) -> np.ndarray:
    """S K S + lift, in Fortran order. The other triangle may hold anything."""
    size, rows, roots = len(problem), problem.rows, problem.roots
    matrix: np.ndarray = np.zeros((size, size), dtype, order="F")
    weighted = (roots != 1).any()

    def fill(first: int) -> None:
        strip = slice(first, first + _STRIP)
        columns = problem.gram.over(rows[strip])
        for part in row_blocks(size - first, 8 * _STRIP):
            down = slice(first + part.start, first + part.stop)
            values = np.empty((part.stop - part.start, len(columns.columns)))
            columns.fill(rows[down], values)
            if weighted:
                values *= np.outer(roots[down], roots[strip])
            matrix[down, strip] = values + lift if lift else values

    if dtype is np.float64 and problem.gram.entry_cost > size and not (weighted or lift):
        problem.gram.fill(rows, matrix.T)  # strips would waste values; this mirrors them
    else:
        parallel_map(fill, range(0, size, _STRIP))
    return matrix


class DenseSystem(System):
    """Factorises P S K S P + shift u uᵀ. The shift only keeps u out of the null space."""

    def _centred_matrix(self) -> Floats:
        problem, u = self.problem, self.problem.unit
        matrix = lower_triangle(problem, np.float64)
        self.shift = float(abs(problem.diagonal).mean()) or 1.0
        self.entry_noise = 4 * EPS * np.sqrt(len(problem)) * (abs(problem.diagonal).max() or 1.0)
        self.pull = np.zeros(len(u))  # S K S u
        if problem.intercept:
            self.pull = blas.dsymv(1.0, matrix, u, lower=True)
            update = self.pull - (u @ self.pull + self.shift) / 2 * u
            blas.dsyr2(-1.0, u, update, lower=True, a=matrix, overwrite_a=True)
        return matrix

    def _fit_from(self, c: Floats, targets: Indices | slice) -> Fit:
        return dual_fit(self.problem, self.problem.project(c), self.pull, targets)

    def _residuals_from(self, c: Floats, inverse_diagonal: Floats, alphas: Floats) -> Residuals:
        """From the solutions (rows, alphas, targets) and the inverse's diagonal (rows, alphas)."""
        scale = np.maximum(alphas, self.floor)
        of_the_shift = np.outer(self.problem.unit**2, 1 / (self.shift + alphas))
        return Residuals(scale[:, None] * c, scale * (inverse_diagonal - of_the_shift))

    def _centred_rows(self, X: Data) -> tuple[Floats, Floats]:
        """k(x, x) and P S k(X, x), about the training rows' mean in feature space."""
        problem = self.problem
        cross = problem.against(X, problem.rows)
        root_total = np.sqrt(problem.weights.sum())
        own = problem.self_kernel(X) - 2 * cross @ problem.shares
        centred = problem.project((cross * problem.roots - self.pull / root_total).T)
        return own + problem.unit @ self.pull / root_total**2, centred


def dual_fit(problem: Problem, c: Floats, pull: Floats, targets: Indices | slice) -> Fit:
    """From the solution of the plain system, and pull = S K S u."""
    intercept = problem.y_mean[targets] - pull @ c / np.sqrt(problem.weights.sum())
    coef = problem.roots[:, None] * c
    return Fit(problem.expansion(problem.rows, coef, intercept), problem.rows, coef)


class Cholesky(DenseSystem):
    """Raises LinAlgError if the matrix is indefinite, or singular as far as float64 can tell."""

    def __init__(self, problem: Problem, alpha: float) -> None:
        super().__init__(problem)
        matrix = self._centred_matrix()
        matrix[np.diag_indices(len(matrix))] += alpha
        trace, self.floor = float(matrix.trace()), self.entry_noise
        self.factor, failed = matrix, not cholesky(matrix.T)
        # The trace bounds the largest eigenvalue; dpocon estimates 1 / ‖inverse‖.
        doubt = self.entry_noise + len(matrix) * EPS * trace
        if failed or (alpha < doubt and lapack.dpocon(self.factor, 1.0, "L")[0] < doubt):
            raise np.linalg.LinAlgError

    def _solve(self, vectors: Floats) -> Floats:
        return np.asarray(lapack.dpotrs(self.factor, vectors, lower=True)[0])

    def fit(self, alphas: Floats, targets: Indices | slice) -> Fit:
        return self._fit_from(self._solve(self.problem.targets[:, targets]), targets)

    def residuals(self, alphas: Floats) -> Residuals:
        c = self._solve(self.problem.targets)
        return self._residuals_from(c[:, None], self._inverse_diagonal()[:, None], alphas[:1])

    def _inverse_diagonal(self) -> Floats:
        """The factor's inverse is made in the unused triangle, so that one matrix still serves."""
        matrix, pivots = self.factor, self.factor.diagonal().copy()
        strips = [(at, slice(at, at + _STRIP)) for at in range(0, len(matrix), _STRIP)]
        for first, strip in strips:
            square = np.tril(matrix[strip, strip])
            matrix[:first, strip] = matrix[strip, :first].T
            matrix[strip, strip] = square + np.tril(square, -1).T
        lapack.dtrtri(matrix, lower=False, overwrite_c=True)
        sums = np.zeros(len(matrix))
        for first, strip in strips:
            part = np.triu(matrix[: strip.stop, strip], -first)
            sums[: strip.stop] += np.einsum("ij,ij->i", part, part)
        np.fill_diagonal(matrix, pivots)
        return sums

    def variance(self, X: Data, alphas: Floats) -> Floats:
        own, centred = self._centred_rows(X)
        whitened = blas.dtrsm(1.0, self.factor, centred, lower=True)
        return np.asarray(own - np.einsum("ij,ij->j", whitened, whitened))[:, None]


class Spectral(DenseSystem):
    """Directions in which the matrix plus alpha is lost in rounding are left out: least squares."""

    def __init__(self, problem: Problem) -> None:
        super().__init__(problem)
        driver = "evd" if 3 * len(problem) ** 2 <= budget_entries() else "evr"
        self.values, self.vectors = linalg.eigh(
            self._centred_matrix(), overwrite_a=True, check_finite=False, driver=driver
        )
        self.floor = self.entry_noise + 8 * EPS * abs(self.values).max()
        self.values[(self.values < 0) & (self.values > -self.floor)] = 0
        self.along_targets = self.vectors.T @ problem.targets

    def _gains(self, alphas: Floats) -> Floats:
        """(directions, alphas): 1 / (eigenvalue + alpha), or 0."""
        shifted = self.values[:, None] + alphas
        # With no alpha to damp them, directions just above the floor would amplify rounding.
        cutoff = np.where(alphas > self.floor, self.floor, 16 * self.floor)
        return np.divide(1, shifted, out=np.zeros_like(shifted), where=abs(shifted) > cutoff)

    def fit(self, alphas: Floats, targets: Indices | slice) -> Fit:
        gains = self._gains(alphas)
        for alpha in alphas[~gains.all(axis=0)]:
            check_resolved(alpha, self.floor, abs(self.problem.diagonal).max())
        c = self.vectors @ (gains * self.along_targets[:, targets])
        return self._fit_from(c, targets)

    def residuals(self, alphas: Floats) -> Residuals:
        gains = self._gains(alphas)
        values, slack = self._residuals_from(*self._filtered(gains), alphas)
        if (gains == 0).any():  # what is left out stays in the residual whole
            left_values, left_slack = self._filtered(1.0 * (gains == 0))
            touched = left_slack > 1e-12
            values, slack = values + left_values * touched[..., None], slack + left_slack * touched
        return Residuals(values, slack)

    def _filtered(self, factors: Floats) -> tuple[Floats, Floats]:
        """For each column of factors, with M = V diag(factors) Vᵀ: M targets, and M's diagonal."""
        values = np.tensordot(self.vectors, factors[:, :, None] * self.along_targets[:, None], 1)
        blocks = row_blocks(len(factors), 8 * len(factors))
        return values, np.asarray(sum(self.vectors[:, b] ** 2 @ factors[b] for b in blocks))

    def variance(self, X: Data, alphas: Floats) -> Floats:
        own, centred = self._centred_rows(X)
        return own[:, None] - (centred.T @ self.vectors) ** 2 @ self._gains(alphas)
