"""The leave-one-out loss as a JAX function, for learning a kernel's parameters by gradient."""

import contextlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from kernelmethods import tiles
from kernelmethods.base.types import Data
from kernelmethods.kernel_algebra import is_traced
from kernelmethods.kernels import Kernel


def leave_one_out_loss(
    kernel: Kernel,
    alpha: Any,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    fit_intercept: bool = True,
) -> Any:
    """The weighted mean squared leave-one-out error of a network, averaged over the targets.

    Under `jit`, `grad` or `vmap` it follows the caller's precision; use `jax.enable_x64(True)` for
    a small alpha. Called directly, it returns a float64 number.
    """
    traced = is_traced(kernel, alpha, X, y, sample_weight)
    with contextlib.nullcontext() if traced else tiles.float64():
        K = jnp.asarray(kernel(X))
        weights = np.ones(len(K)) if sample_weight is None else sample_weight
        y, weights, alpha = (jnp.asarray(a, K.dtype) for a in (y, weights, alpha))
        if y.shape[:1] != K.shape[:1] or weights.shape != K.shape[:1] or alpha.ndim:
            raise ValueError(
                f"y and sample_weight need one entry for each of the {len(K)} rows, and alpha is "
                f"one number; got shapes {y.shape}, {weights.shape} and {alpha.shape}."
            )
        loss = _loss(K, alpha, y.reshape(len(K), -1), weights, fit_intercept)
    return loss if traced else float(loss)


@jax.jit(static_argnums=4)
def _loss(K: jax.Array, alpha: jax.Array, y: jax.Array, weights: jax.Array, intercept: bool) -> Any:
    """With G the inverse of the plain system's matrix, the weighted residual is (G y)ᵢ / Gᵢᵢ."""
    with jax.default_matmul_precision("highest"):
        roots = jnp.sqrt(weights)
        G = jnp.linalg.inv(jnp.outer(roots, roots) * K + alpha * jnp.eye(len(K), dtype=K.dtype))
        if intercept:
            pulled, y = G @ roots, y - y.mean(axis=0, keepdims=True)
            G = G - jnp.outer(pulled, pulled) / (roots @ pulled)
        residuals = G @ (roots[:, None] * y) / jnp.diag(G)[:, None]
        return (residuals**2).sum() / (weights.sum() * y.shape[1])
