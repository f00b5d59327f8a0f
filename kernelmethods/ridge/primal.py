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


class Primal(System):
    """Holds ΦᵀΦ and Φᵀy for the weighted, centred basis values Φ."""

    def __init__(self, basis: Basis, least_alpha: float) -> None:
        super().__init__(basis.problem)
        self.basis, self.least_alpha = basis, least_alpha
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
        """Below this, a row that alone fixes a direction would have a slack of rounding only."""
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

    def residuals(self, alphas: Floats) -> Residuals:
        problem, (spectrum, vectors, along) = self.problem, self._spectrum
        gains = self._gains(np.maximum(alphas, self.floor)) * (spectrum > 0)[:, None]
        coef = gains[:, :, None] * along[:, None]
        values = np.repeat(problem.targets[:, None], len(alphas), axis=1)
        slack, unexplained = np.empty(values.shape[:2]), np.empty(len(problem))
        for block, raw in self._blocks():
            mixed = self.basis.mix(raw)
            unexplained[block] = self.basis.unexplained(
                mixed, problem.gram.diagonal[problem.rows[block]]
            )
            rotated = (mixed - self.mean) * problem.roots[block, None] @ vectors
            values[block] -= np.tensordot(rotated, coef, 1)
            slack[block] = 1 - problem.shares[block, None] - rotated**2 @ gains
        return Residuals(values, slack, unexplained)

    def variance(self, X: Data, alphas: Floats) -> Floats:
        mixed, alphas = self.basis.mix(self.basis.raw_of(X)), np.maximum(alphas, self.floor)
        inside = ((mixed - self.mean) @ self._spectrum[1]) ** 2 @ (self._gains(alphas) * alphas)
        return np.asarray(
            inside + self.basis.unexplained(mixed, self.problem.self_kernel(X))[:, None]
        )
