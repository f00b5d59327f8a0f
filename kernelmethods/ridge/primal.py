"""Ridge regression on a finite basis, streamed over the rows: memory is the basis size squared."""

import functools
from collections.abc import Iterator

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.gram import row_blocks
from kernelmethods.ridge.bases import Basis, LinearBasis
from kernelmethods.ridge.problem import EPS, Fit, Residuals, System

_TIGHT = 1e-3  # 1 - leverage, below which its direct form loses digits


class Primal(System):
    """Holds ΦᵀΦ and Φᵀy for the weighted, centred basis values Φ."""

    def __init__(self, basis: Basis, least_alpha: float) -> None:
        super().__init__(basis.problem)
        self.basis, self.least_alpha = basis, least_alpha
        self._reach = 0.0  # the most that the basis lacks of a training row
        problem, size = self.problem, basis.size
        # Sums are taken about a guess of the mean, so that correcting them cancels little.
        some = slice(None, None, max(1, len(problem) // 256))
        guess = problem.intercept * np.average(
            basis.raw(problem.rows[some]), 0, problem.weights[some]
        )
        products = np.zeros((size, size), order="F")
        sides = np.column_stack([problem.targets, problem.unit])
        moments = np.zeros((size, sides.shape[1]), order="F")
        for block, raw in self._blocks():
            raw -= guess
            raw *= problem.roots[block, None]
            blas.dsyrk(1.0, raw.T, 1.0, products, overwrite_c=True)
            blas.dgemm(1.0, raw.T, sides[block], 1.0, moments, overwrite_c=True)
        pull = moments[:, -1]
        products += np.triu(products, 1).T - np.outer(pull, pull)
        self.products = basis.mix(basis.mix(products).T)
        self.moments = basis.mix(moments[:, :-1].T).T
        self.mean = basis.mix((guess + pull / np.sqrt(problem.weights.sum()))[None])[0]

    def _blocks(self) -> Iterator[tuple[slice, Floats]]:
        with Progress("Streaming rows", len(self.problem)) as progress:
            for block in row_blocks(len(self.problem), self.basis.size):
                yield block, self.basis.raw(self.problem.rows[block])
                progress.advance(block.stop - block.start)

    @functools.cached_property
    def _spectrum(self) -> tuple[Floats, Floats, Floats]:
        """Eigenvalues of ΦᵀΦ (0 if lost in rounding), its vectors, and Φᵀy along them."""
        values, vectors = linalg.eigh(self.products, driver="evd", check_finite=False)
        along, noise = vectors.T @ self.moments, 8 * EPS * values[-1]
        if isinstance(self.basis, LinearBasis) and values[0] + self.least_alpha < 1e-6 * values[-1]:
            values, vectors, along = self._spectrum_by_qr()
            noise = (len(self.problem) * EPS) ** 2 * values.max()
        return np.where(values > noise, values, 0), vectors, along * (values > noise)[:, None]

    def _spectrum_by_qr(self) -> tuple[Floats, Floats, Floats]:
        """Products square the condition number: too much for unscaled or collinear features."""
        size, problem = self.basis.size, self.problem
        triangle = np.zeros((size, size + problem.targets.shape[1]))
        for block, raw in self._blocks():
            rows = np.hstack(
                [(raw - self.mean) * problem.roots[block, None], problem.targets[block]]
            )
            triangle = np.asarray(np.linalg.qr(np.vstack([triangle, rows]), "r"))[:size]
        left, singular, right = linalg.svd(triangle[:, :size], check_finite=False)
        return singular**2, right.T, singular[:, None] * (left.T @ triangle[:, size:])

    @property
    def floor(self) -> float:  # type: ignore[override]
        """It stands in for alpha 0, where a row that alone fixes a direction has no slack."""
        values = self._spectrum[0]
        return 1e-9 * float(values[values > 0].min(initial=values.max() or 1.0))

    def _gains(self, alphas: Floats) -> Floats:
        shifted = self._spectrum[0][:, None] + alphas
        return np.divide(1, shifted, out=np.zeros_like(shifted), where=shifted > 0)

    def fit(self, alphas: Floats, targets: Indices | slice) -> Fit:
        alpha, moments = alphas[0], self.moments[:, targets]
        if (
            (alphas == alpha).all()
            and alpha > 1e-9 * self.products.trace()
            and self.basis.size > 500
        ):
            shifted = self.products + alpha * np.eye(len(moments))  # no need for eigenvalues
            coef = linalg.cho_solve(linalg.cho_factor(shifted, overwrite_a=True), moments)
        else:
            _, vectors, along = self._spectrum
            coef = vectors @ (self._gains(alphas) * along[:, targets])
        return self.basis.fit(coef, self.problem.y_mean[targets] - self.mean @ coef)

    def _orthonormal_blocks(self) -> Iterator[tuple[slice, Floats]]:
        """Rows of U, an orthonormal basis of what the model can fit, with the intercept last."""
        problem, (spectrum, vectors, _) = self.problem, self._spectrum
        directions = vectors[:, spectrum > 0] / np.sqrt(spectrum[spectrum > 0])
        for block, raw in self._blocks():
            mixed, own = self.basis.mix(raw), problem.gram.diagonal[problem.rows[block]]
            self._reach = max(self._reach, self.basis.unexplained(mixed, own).max())
            U = (mixed - self.mean) * problem.roots[block, None] @ directions
            yield block, np.column_stack([U, problem.unit[block]])

    def residuals(self, alphas: Floats) -> Residuals:
        """Those of least squares, plus what alpha adds to them."""
        problem, (spectrum, _, along) = self.problem, self._spectrum
        kept, alphas = spectrum > 0, np.maximum(alphas, self.floor)
        along = np.pad(along[kept] / np.sqrt(spectrum[kept, None]), [(0, 1), (0, 0)])
        shrinkage = np.pad((self._gains(alphas) * alphas)[kept], [(0, 1), (0, 0)])

        def with_alpha(U: Floats, free: Floats, left: Floats) -> Residuals:
            added = np.tensordot(U, shrinkage[:, :, None] * along[:, None], 1)
            return Residuals(left[:, None] + added, free[:, None] + U**2 @ shrinkage)

        values = np.empty((len(problem), len(alphas), along.shape[1]))
        slack, left, tight = np.empty(values.shape[:2]), problem.targets.copy(), []
        for block, U in self._orthonormal_blocks():
            left[block] -= U @ along
            values[block], slack[block] = with_alpha(U, 1 - (U**2).sum(axis=1), left[block])
            tight.append(U[slack[block].min(axis=1) < _TIGHT])
        if (rows := np.flatnonzero(slack.min(axis=1) < _TIGHT)).size:
            better = with_alpha(*self._from_other_rows(rows, np.vstack(tight), left))
            cancelled = slack[rows] < _TIGHT
            values[rows] = np.where(cancelled[..., None], better.values, values[rows])
            slack[rows] = np.where(cancelled, better.slack, slack[rows])
        return Residuals(values, slack)

    def _from_other_rows(
        self, rows: Indices, U_rows: Floats, left: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """U, 1 - Hᵢᵢ and the residual rᵢ of least squares, for rows where they have cancelled.

        H = U Uᵀ is a projection and H r = 0, so over j ≠ i: Hᵢᵢ (1 - Hᵢᵢ) = Σ Hᵢⱼ², and
        Hᵢᵢ rᵢ = -Σ Hᵢⱼ rⱼ. U's weak directions lose what rounding mixed in of its strong ones.
        """
        free, residuals = np.zeros(len(rows)), np.zeros((len(rows), left.shape[1]))
        overlaps = np.zeros((U_rows.shape[1],) * 2)
        for block, U in self._orthonormal_blocks():
            others = U_rows @ U.T * (rows[:, None] != np.arange(block.start, block.stop))
            free += (others**2).sum(axis=1)
            residuals -= others @ left[block]
            overlaps += U.T @ U
        strengths = np.append(self._spectrum[0][self._spectrum[0] > 0], np.inf)
        cleaned = U_rows - U_rows @ (overlaps * (strengths[:, None] > strengths))
        factors = (free > 1e-17) / (U_rows**2).sum(axis=1)  # any less is rounding: an exact fit
        return cleaned, free * factors, residuals * factors[:, None]

    def variance(self, X: Data, alphas: Floats) -> Floats:
        """Call `residuals` first. Beyond the training rows, what the basis lacks counts too."""
        mixed, alphas = self.basis.mix(self.basis.raw_of(X)), np.maximum(alphas, self.floor)
        inside = ((mixed - self.mean) @ self._spectrum[1]) ** 2 @ (self._gains(alphas) * alphas)
        own = self.problem.self_kernel(X)
        lacking = self.basis.unexplained(mixed, own)
        return np.asarray(inside + (lacking * (lacking > self._reach + 1e-12 * own))[:, None])
