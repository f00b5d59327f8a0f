"""The contract that every kernel keeps, as a check that users can run on their own."""

import pickle
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import as_matrix, dense
from kernelmethods.kernels import Kernel


def check_kernel(kernel: Kernel, X: Data = None, *, positive_semidefinite: bool = True) -> None:
    """Raises an AssertionError that names the first rule that the kernel breaks.

    X is a few rows of the data that it is meant for. The default has 3 features, some zeros and
    a repeated row.
    """
    rows: Any = _default_rows() if X is None else as_matrix(X)[:200]
    rows = dense(rows)
    K = kernel(rows)

    def require(rule: str, holds: Any) -> None:
        if not holds:
            raise AssertionError(f"{kernel!r} breaks the kernel contract: {rule}.")

    def same(found: Any, expected: Floats) -> bool:
        return bool(np.allclose(found, expected, rtol=1e-9, atol=1e-11 * abs(K).max()))

    require("its values must be finite", np.isfinite(K).all())
    require("k(x, y) must equal k(y, x)", same(K.T, K))
    require("diag(X) must be the diagonal of k(X)", same(kernel.diag(rows), K.diagonal()))
    require(
        "a value must depend on its own two rows only", same(kernel(rows[:1], rows[1:]), K[:1, 1:])
    )
    require("sparse rows must give the same values", same(kernel(sparse.csr_array(rows)), K))
    if positive_semidefinite:
        eigenvalues = np.linalg.eigvalsh(K)
        rule = f"it must be positive semidefinite, but has the eigenvalue {eigenvalues[0]:.3g}"
        require(rule, eigenvalues[0] >= -1e-10 * abs(eigenvalues).max())
    require("replace() must keep it as it is", kernel.replace() == kernel)
    if "<locals>" not in type(kernel).__qualname__:
        require("it must survive pickle", pickle.loads(pickle.dumps(kernel)) == kernel)

    with jax.enable_x64(True):
        try:
            jitted = jax.jit(lambda k, X: (k(X), k.diag(X)))(kernel, rows)
        except jax.errors.JAXTypeError as error:
            require(f"it must work under jax.jit, so use jax.numpy or `static` ({error})", False)
        require(
            "jax.jit must give the same values",
            same(jitted[0], K) and same(jitted[1], K.diagonal()),
        )
        mapped = jax.jit(jax.vmap(lambda x: kernel(x[None], rows)[0]))(rows)
        require("jax.vmap must give the same values", same(mapped, K))
        gradients = jax.jit(jax.grad(lambda k, X: jnp.sum(k(X)), (0, 1)))(kernel, rows)
        finite = all(np.isfinite(leaf).all() for leaf in jax.tree.leaves(gradients))
        require("its gradients must be finite, also where two rows coincide", finite)


def _default_rows() -> Floats:
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(24, 3)) * (rng.random((24, 3)) < 0.8)
    rows[-1] = rows[0]
    return rows
