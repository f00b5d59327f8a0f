"""A fitted kernel machine's function: f(x) = Σᵢ weights[i] k(centreᵢ, x) + intercept."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from kernelmethods import tiles
from kernelmethods.base.types import Data, Floats, Indices, Matrix
from kernelmethods.base.validation import dense, row_count, take_rows
from kernelmethods.gram import call_kernel, row_blocks
from kernelmethods.kernel_choice import FittedKernel
from kernelmethods.kernels import Kernel, Linear


class Expansion:
    """`weights` is dense or CSR, (centres, targets). For "precomputed", centres are row numbers."""

    def __init__(
        self, kernel: FittedKernel, centres: Data, weights: Matrix, intercept: Floats
    ) -> None:
        if weights.shape != (row_count(centres), len(intercept)):  # compiled code trusts this
            raise ValueError(f"Weights of shape {weights.shape} do not match their centres.")
        self.kernel, self.centres = kernel, centres
        self.weights, self.intercept = weights, intercept

    def __call__(self, X: Data, finish: Callable[[Floats], Any] = np.transpose) -> Any:
        """`finish` gets f for a block of rows, as (targets, rows), and returns an item a row."""
        rows = row_count(X)
        blocks = list(row_blocks(rows, self._block_width(X)))
        if len(blocks) == 1:
            return finish(self._values(X))
        return np.concatenate([finish(self._values(take_rows(X, block))) for block in blocks])

    def _block_width(self, X: Data) -> int:
        """How many numbers are held for each row of a block."""
        if not isinstance(self.kernel, Kernel):
            return int(sum(self.weights.shape))
        stays_sparse = sparse.issparse(X) and sparse.issparse(self.centres)
        return int(self.weights.shape[1] + (X.nnz // X.shape[0] if stays_sparse else X.shape[1]))

    def _values(self, X: Data) -> Floats:
        if not self.weights.shape[0]:
            sums = np.zeros((len(self.intercept), row_count(X)))
        elif isinstance(self.kernel, Kernel):
            sums = self._kernel_sums(X)
        elif callable(self.kernel):
            sums = self._transposed @ call_kernel(self.kernel, X, self.centres).T
        else:
            sums = self._transposed @ X[:, self.centres].T
        return _finished(sums, self.intercept)

    def _kernel_sums(self, X: Matrix) -> Floats:
        if X.shape[1] != self.centres.shape[1]:
            raise ValueError(f"X has {X.shape[1]} features; the model has {self.centres.shape[1]}.")
        engine, embed, centres = self._prepared
        queries = tiles.Columns(embed(X), np.arange(X.shape[0]))
        return engine.weigh(centres, self.weights, self._transposed, queries)

    @functools.cached_property
    def _prepared(self) -> tuple[tiles.Engine, tiles.Embedding, tiles.Columns]:
        engine, embed = tiles.prepare(self.kernel, self.centres)
        return engine, embed, tiles.Columns(embed(self.centres), np.arange(self.centres.shape[0]))

    @functools.cached_property
    def _transposed(self) -> Matrix:
        turned = self.weights.T
        return turned.tocsr() if sparse.issparse(turned) else np.ascontiguousarray(turned)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_")}


class LinearExpansion(Expansion):
    """f(x) = coef x + intercept, with coef (targets, features)."""

    def __init__(self, coef: Floats, intercept: Floats) -> None:
        self.coef, self.intercept = coef, intercept

    def _block_width(self, X: Data) -> int:
        return len(self.coef)

    def _values(self, X: Data) -> Floats:
        sums = (X @ self.coef.T).T if sparse.issparse(X) else self.coef @ X.T
        return _finished(sums, self.intercept)


def centred_if_linear(kernel: FittedKernel, X: Matrix) -> tuple[Matrix, Floats | None]:
    """X less an origin, and that origin. A free intercept makes up for the shift exactly.

    Far from zero, inner products would round away the differences between rows.
    """
    origin = tiles.typical_row(X) if type(kernel) is Linear else None
    return less_origin(X, origin), origin


def less_origin(X: Matrix, origin: Floats | None) -> Matrix:
    if origin is None or not origin.any():
        return X
    if not sparse.issparse(X):
        return X - origin
    return X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(origin[None])


def expansion_of(
    kernel: FittedKernel,
    X: Data,
    rows: Indices,
    weights: Matrix,
    intercept: Floats,
    origin: Floats | None = None,
) -> Expansion:
    """The function centred on some training rows. A linear kernel's X may be less an `origin`."""
    if type(kernel) is Linear:
        coef = dense(weights.T @ X[rows])
        if origin is not None:
            return LinearExpansion(coef, intercept - coef @ origin)
        return LinearExpansion(coef, intercept + kernel.coef0 * weights.sum(axis=0))
    return Expansion(kernel, take_rows(X, rows) if callable(kernel) else rows, weights, intercept)


def _finished(sums: Floats, intercept: Floats) -> Floats:
    values = np.add(sums, intercept[:, None], order="C")
    if not np.isfinite(values).all():
        raise ValueError(
            "The kernel overflows on these rows. Scale them as the training rows were scaled."
        )
    return values
