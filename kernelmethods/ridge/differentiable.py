"""The leave-one-out loss as a JAX function, for learning a kernel's parameters by gradient."""

from __future__ import annotations

from typing import Any

import numpy as np

from kernelmethods.base.deferred import jax, jit, jnp
from kernelmethods.base.types import Data
from kernelmethods.kernels import Kernel, Linear


def traced_loss(
    kernel: Kernel, alpha: Any, X: Data, y: Data, weights: Data, intercept: bool
) -> Any:
    if intercept and type(kernel) is Linear and isinstance(X, np.ndarray | jax.Array):
        X = X - X.mean(axis=0, keepdims=True)  # far from zero, inner products would round
    K = jnp.asarray(kernel(X))
    weights = np.ones(len(K)) if weights is None else weights
    y, weights, alpha = (jnp.asarray(a, K.dtype) for a in (y, weights, alpha))
    if y.shape[:1] != K.shape[:1] or weights.shape != K.shape[:1] or len(K) < 2:
        raise ValueError(
            f"X needs at least 2 rows, and y and sample_weight an entry for each; got {len(K)} "
            f"rows and shapes {y.shape} and {weights.shape}."
        )
    return _loss(K, alpha, y.reshape(len(K), -1), weights, intercept)


@jit(4)
def _loss(K: jax.Array, alpha: jax.Array, y: jax.Array, weights: jax.Array, intercept: bool) -> Any:
    """With G the inverse of the plain system's matrix, the weighted residual is (G y)ᵢ / Gᵢᵢ."""
    with jax.default_matmul_precision("highest"):
        roots = jnp.sqrt(weights)
        G = jnp.linalg.inv(
            jnp.outer(roots, roots) * K + jnp.diag(jnp.where(weights > 0, alpha, 1.0))
        )
        if intercept:
            pulled, y = G @ roots, y - y.mean(axis=0, keepdims=True)
            G = G - jnp.outer(pulled, pulled) / (roots @ pulled)
        residuals = G @ (roots[:, None] * y) / jnp.diag(G)[:, None]
        return (residuals**2).sum() / (weights.sum() * y.shape[1])
