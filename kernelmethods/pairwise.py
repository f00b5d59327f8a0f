"""Pairwise quantities: the inner products and distances that kernels are functions of.

Each is a sum over features. JAX takes that sum directly, so that it can be differentiated. The
tile engine instead maps each row once (`embed`), after which only three terms remain.
"""

from __future__ import annotations

import dataclasses
import enum
import functools
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from kernelmethods.base.deferred import jax, jit, jnp
from kernelmethods.base.types import Floats, Matrix


class Term(enum.IntEnum):
    """What one feature adds to the quantity for a pair of rows."""

    PRODUCT = 0  # x y
    SQUARE = 1  # (x - y)²
    ABSOLUTE = 2  # |x - y|


@dataclasses.dataclass(frozen=True, eq=False)
class Quantity:
    """Σₖ weightsₖ term(xₖ, yₖ), over `columns` or over all features."""

    term: ClassVar[Term]
    weights: Any = None
    columns: tuple[int, ...] | None = None

    def on(self, columns: tuple[int, ...]) -> Self:
        chosen = columns if self.columns is None else tuple(columns[c] for c in self.columns)
        return dataclasses.replace(self, columns=chosen)

    def between(self, X: jax.Array, Y: jax.Array) -> jax.Array:
        """For every row of X with every row of Y."""
        return sum_of_terms(self.term, self._mapped(X), self._mapped(Y), self._weights_for(X))

    def with_itself(self, X: jax.Array) -> jax.Array:
        if self.term != Term.PRODUCT:
            return jnp.zeros(len(X), X.dtype)
        return jnp.square(self._mapped(X)) @ self._weights_for(X)

    def embed(self, X: Matrix, origin: Floats | None) -> Matrix:
        """Rows whose plain sum of terms is this quantity. Distances are taken from `origin`."""
        if origin is not None and self.term != Term.PRODUCT:
            X = X - origin
        X = self._mapped(X)
        if self.weights is None:
            return X
        factors = np.asarray(self.weights, float) ** (1 if self.term == Term.ABSOLUTE else 0.5)
        return X @ sparse.diags_array(factors) if sparse.issparse(X) else X * factors

    def _mapped(self, X: Matrix) -> Matrix:
        return X if self.columns is None else X[:, np.array(self.columns)]

    def _weights_for(self, X: jax.Array) -> jax.Array:
        if self.weights is None:
            return jnp.ones(self._mapped(X).shape[1], X.dtype)
        return jnp.asarray(self.weights, X.dtype)


class InnerProduct(Quantity):
    """x · y"""

    term = Term.PRODUCT


class SquaredDistance(Quantity):
    """Σ (xₖ - yₖ)²"""

    term = Term.SQUARE


class ManhattanDistance(Quantity):
    """Σ |xₖ - yₖ|"""

    term = Term.ABSOLUTE


@dataclasses.dataclass(frozen=True, eq=False)
class SquaredChord(Quantity):
    """Σ sin²(π (xₖ - yₖ) / period): squared distance with each feature wound on a circle."""

    term = Term.SQUARE
    period: Any = 1.0

    def _mapped(self, X: Matrix) -> Matrix:
        X = super()._mapped(X)
        if not sparse.issparse(X):
            xp = X.__array_namespace__()
            return xp.concat(
                _on_circle(X, xp.reshape(xp.asarray(self.period, dtype=X.dtype), (1, -1))), axis=1
            )
        parts = _on_circle(X.data, np.broadcast_to(self.period, X.shape[1])[X.indices])
        return sparse.hstack([sparse.csr_array((p, X.indices, X.indptr), X.shape) for p in parts])


def _on_circle(x: Any, period: Any) -> list[Any]:
    """A point on the circle of diameter 1 through the origin, so that zeros stay zeros."""
    xp = x.__array_namespace__()
    angle = np.pi * xp.fmod(x, period) / period  # fmod is exact, however many periods lie in x
    return [xp.sin(angle) ** 2, xp.sin(2 * angle) / 2]


@jit(0)
def sum_of_terms(term: Term, X: jax.Array, Y: jax.Array, weights: jax.Array) -> jax.Array:
    if term == Term.PRODUCT:
        return jnp.matmul(X * weights[None], Y.T, precision="highest")

    # Direct differences, since |x|² + |y|² - 2 x·y cancels. One feature at a time, recomputed in
    # the backward pass, so that no rows x rows x features array is ever held.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def add_feature(sums: jax.Array, feature: Any) -> tuple[jax.Array, None]:
        x, y, weight = feature
        difference = x[:, None] - y[None, :]
        return sums + weight * (difference**2 if term == Term.SQUARE else abs(difference)), None

    start = jnp.zeros((len(X), len(Y)), X.dtype)
    return jax.lax.scan(add_feature, start, (X.T, Y.T, weights), unroll=8)[0]
