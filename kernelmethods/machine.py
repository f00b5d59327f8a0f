"""What every kernel machine does alike: its kernel's parameters, its input, and its function."""

import abc
import contextlib
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from kernelmethods.base.classes import Targets, class_weights
from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import Task, variant_of
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_features, row_count
from kernelmethods.expansion import Expansion, LinearExpansion
from kernelmethods.kernel_choice import (
    DEFAULTS,
    FittedKernel,
    KernelLike,
    check_kernel_params,
    choose_kernel,
    is_function,
    is_precomputed,
    may_be_indefinite,
    named_kernel,
)
from kernelmethods.kernel_sharing import kernel_key
from kernelmethods.kernels import Kernel

_RESPONSES = {"predict": "_labels", "decision_function": "_decisions"}


@parameters
class KernelMachine(BaseEstimator, abc.ABC):
    """An estimator whose function is a weighted sum of kernels.

    Parameters
    ----------
    kernel : str, Kernel or callable
        "linear", "poly", "rbf", "sigmoid", "laplacian", "matern", "rational_quadratic", "periodic",
        "tanimoto" or "precomputed"; a `Kernel`; or a function f(X, Y) that returns the Gram matrix.
    gamma : float, "scale" or "auto"
        For a named kernel. "scale" is 1 / (features x the weighted variance of X), and "auto" is
        1 / features.
    degree : int
        For "poly".
    coef0 : float
        For "poly" and "sigmoid".
    """

    kernel: KernelLike = "rbf"
    _: dataclasses.KW_ONLY
    gamma: Any = DEFAULTS["gamma"]
    degree: int = DEFAULTS["degree"]
    coef0: float = DEFAULTS["coef0"]

    def _keep(self, kernel: FittedKernel, expansion: Expansion) -> None:
        self.kernel_, self._expansion = kernel, expansion

    def set_params(self, **params: Any) -> Self:
        """Kernels are immutable, so `kernel__gamma` binds a changed copy."""
        nested = [name for name in params if name.startswith("kernel__")]
        changes = {name.removeprefix("kernel__"): params.pop(name) for name in nested}
        super().set_params(**params)
        if changes and isinstance(self.kernel, Kernel):
            self.kernel = self.kernel.replace(**changes)
        elif changes and hasattr(self.kernel, "set_params"):
            self.kernel.set_params(**changes)
        elif changes:
            raise ValueError(
                f"{nested[0]} needs a Kernel, such as kernel=RBF(); got kernel={self.kernel!r}. "
                f"With a kernel's name, set {next(iter(changes))} on the estimator."
            )
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = is_precomputed(self.kernel)
        tags.input_tags.sparse = not is_precomputed(self.kernel)
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_expansion")

    def _check_rows(self, X: Data, *, fitting: bool) -> Data:
        if not (fitting or hasattr(self, "_expansion")):
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        kernel = self.kernel if fitting else self.kernel_
        if is_function(kernel):
            if not row_count(X):
                raise ValueError("X has 0 samples. Pass at least one row.")
            return X  # the user's function says what a row is: text, a graph, a DataFrame's row
        if is_precomputed(kernel) and sparse.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported. Pass K.toarray().")
        return check_features(self, X, fitting=fitting)

    @abc.abstractmethod
    def _check_targets(self, y: Data, weights: Floats) -> Targets: ...

    def _penalties(self, targets: Targets, weights: Floats) -> Floats:
        """What an error on each row costs: its weight, times its class's."""
        rule = getattr(self, "class_weight", None)
        return (
            weights
            if rule is None
            else weights * class_weights(rule, targets, weights)[targets.values]
        )

    def _adopt(self, targets: Targets) -> None:
        """Keeps what it takes to turn values of the function into answers."""

    def _sharing_key(self, task: Task, set_up: Sequence[str]) -> Hashable | None:
        """A user's function may depend on the rows that it is given, so it sees each fold's."""
        known = all(hasattr(self, _RESPONSES.get(str(name), "")) for name in task.responses)
        return kernel_key(self, set_up) if known and not is_function(self.kernel) else None

    def _respond(self, task: Task, targets: Targets, blocks: list[Floats]) -> list[Any]:
        """A task's responses, from the function's values (outputs, rows) on blocks of rows."""
        model = variant_of(self, {})
        model._adopt(targets)
        methods = [getattr(model, _RESPONSES[str(name)]) for name in task.responses]
        if len(blocks) == 1:
            return [method(blocks[0]) for method in methods]
        return [np.concatenate([method(block) for block in blocks]) for method in methods]

    def _kernel_params(self) -> dict[str, Any]:
        return {"gamma": self.gamma, "degree": self.degree, "coef0": self.coef0}

    def _check_kernel_params(self) -> None:
        check_kernel_params(**self._kernel_params())

    def _choose_kernel(self, X: Data, weights: Floats) -> FittedKernel:
        return choose_kernel(self.kernel, X, weights, **self._kernel_params())

    def _may_be_indefinite(self) -> bool:
        """Known before the data: a width that is taken from it is positive."""
        params = self._kernel_params() | ({"gamma": 1.0} if isinstance(self.gamma, str) else {})
        if isinstance(self.kernel, str) and self.kernel in ("poly", "sigmoid"):
            with contextlib.suppress(ValueError):
                return may_be_indefinite(named_kernel(self.kernel, params))
        return may_be_indefinite(self.kernel)

    def _evaluate(self, X: Data, finish: Any = np.transpose) -> Any:
        X = self._check_rows(X, fitting=False)
        return self._expansion(X, finish)

    def _linear_coef(self) -> Floats:
        if not isinstance(expansion := getattr(self, "_expansion", None), LinearExpansion):
            raise AttributeError("coef_ is only available after a fit with a linear kernel.")
        coef = expansion.coef.view()
        coef.flags.writeable = False
        return coef
