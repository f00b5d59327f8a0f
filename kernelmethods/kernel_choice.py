"""From an estimator's `kernel`, `gamma`, `degree` and `coef0` to the kernel that it fits with."""

from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np
from scipy import sparse

from kernelmethods import kernels
from kernelmethods.base.types import Floats, Matrix
from kernelmethods.base.validation import check_number
from kernelmethods.kernels import Kernel

KernelLike: TypeAlias = str | Kernel | Callable[[Any, Any], Any]
FittedKernel: TypeAlias = Literal["precomputed"] | Kernel | Callable[[Any, Any], Any]

DEFAULTS: dict[str, Any] = {"gamma": "scale", "degree": 3, "coef0": 0.0}
# Each name's kernel, and the estimator's parameters that it reads.
NAMED: dict[str, tuple[type[Kernel], tuple[str, ...]]] = {
    "linear": (kernels.Linear, ()),
    "poly": (kernels.Polynomial, ("degree", "gamma", "coef0")),
    "rbf": (kernels.RBF, ("gamma",)),
    "sigmoid": (kernels.Sigmoid, ("gamma", "coef0")),
    "laplacian": (kernels.Laplacian, ("gamma",)),
    "matern": (kernels.Matern, ("gamma",)),
    "rational_quadratic": (kernels.RationalQuadratic, ("gamma",)),
    "periodic": (kernels.Periodic, ("gamma",)),
    "tanimoto": (kernels.Tanimoto, ()),
}


def is_precomputed(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel == "precomputed"


def reads_gamma(kernel: Any) -> bool:
    return isinstance(kernel, str) and kernel in NAMED and "gamma" in NAMED[kernel][1]


def is_function(kernel: Any) -> bool:
    return callable(kernel) and not isinstance(kernel, Kernel)


def may_be_indefinite(kernel: KernelLike) -> bool:
    return isinstance(kernel, Kernel) and kernel.may_be_indefinite()


def choose_kernel(kernel: KernelLike, X: Matrix, weights: Floats, **params: Any) -> FittedKernel:
    """`params` are gamma, degree and coef0. A width taken from the data follows the weights."""
    if isinstance(kernel, Kernel):
        _check_nothing_is_ignored(kernel, params)
        kernel.check(X.shape[1])
        return kernel
    check_kernel_params(**params)
    if is_precomputed(kernel):
        return "precomputed"
    if callable(kernel) and not isinstance(kernel, type):
        return kernel
    if not (isinstance(kernel, str) and kernel in NAMED):
        raise ValueError(
            f"kernel must be a Kernel such as RBF(gamma=0.1), a function f(X, Y), or one of "
            f"{', '.join(map(repr, [*NAMED, 'precomputed']))}; got kernel={kernel!r}."
        )
    if reads_gamma(kernel) and isinstance(params["gamma"], str):
        params["gamma"] = _gamma_by_rule(params["gamma"], kernel, X, weights)
    chosen = named_kernel(kernel, params)
    if np.ndim(params["gamma"]):
        chosen.check(X.shape[1])
    return chosen


def named_kernel(name: str, params: dict[str, Any]) -> Kernel:
    kind, reads = NAMED[name]
    return kind(**{read: params[read] for read in reads})


def _check_nothing_is_ignored(kernel: Kernel, params: dict[str, Any]) -> None:
    for name, value in params.items():
        if np.ndim(value) or value != DEFAULTS[name]:
            raise ValueError(
                f"{name}={value!r} would be ignored, because kernel={kernel!r} has its own "
                f"parameters. Set it on the kernel, or tune it as 'kernel__{name}'."
            )


def check_kernel_params(gamma: Any, degree: Any, coef0: Any) -> None:
    check_number("degree", degree, at_least=0, whole=True)
    check_number("coef0", coef0)
    if isinstance(gamma, str):
        if gamma not in ("scale", "auto"):
            raise ValueError(f"gamma must be 'scale', 'auto' or a number; got gamma={gamma!r}.")
    elif not np.ndim(gamma):
        check_number("gamma", gamma, at_least=0)


def _gamma_by_rule(rule: str, name: str, X: Matrix, weights: Floats) -> float:
    if rule == "auto" or name == "periodic":  # its sines have no units
        return float(1 / X.shape[1])
    with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
        variance = _variance_of_entries(X, weights / weights.sum())
        spread = np.sqrt(variance) if name == "laplacian" else variance
        gamma = 1 / (X.shape[1] * spread) if spread else 1.0
    if not 0 < gamma < np.inf:
        raise ValueError(
            f"gamma='scale' is out of float64's range for values as large as {abs(X).max():.3g}. "
            "Scale the features."
        )
    return float(gamma)


def _variance_of_entries(X: Matrix, shares: Floats) -> np.float64:
    """Of all entries together, with each row's share of the weight. Exactly 0 for equal entries."""
    if sparse.issparse(X):
        stored = np.diff(X.indptr)
        zeros, each = shares @ (1 - stored / X.shape[1]), np.repeat(shares / X.shape[1], stored)
        mean = each @ X.data
        variance = each @ (X.data - mean) ** 2 + zeros * mean**2
        return np.float64(0 if variance <= (1e-13 * mean) ** 2 < np.inf else variance)
    # In blocks, to stay in cache, and about a value from the data, so that little cancels.
    origin, step = X[shares.argmax()].mean(), max(1, 2**15 // X.shape[1])
    moments = np.zeros(2)
    for start in range(0, len(X), step):
        block, part = X[start : start + step] - origin, shares[start : start + step]
        moments += (part @ block).sum(), part @ np.einsum("ij,ij->i", block, block)
    mean, mean_square = moments / X.shape[1]
    variance = mean_square - mean**2
    return np.float64(0 if variance <= 1e-14 * mean_square < np.inf else variance)
