"""`svm()`, for scripts written for esProc, which pass LIBSVM's parameters by position."""

import dataclasses
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import is_classifier

from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_choice, check_number
from kernelmethods.svm.models import SVC, SVR, NuSVC, NuSVR, OneClassSVM

_TYPES = (SVC, NuSVC, OneClassSVM, SVR, NuSVR)
_KERNELS = ("linear", "poly", "rbf", "sigmoid")


class Param(NamedTuple):
    """The 13 positions, with their defaults."""

    type: int = 0
    kernel: int = 2
    degree: int = 3
    cache_size: float = 100
    tol: float = 0.001
    C: float = 1
    gamma: float = 0  # 1 / features
    coef0: float = 0
    nu: float = 0.5
    epsilon: float = 0.1
    class_weight: Any = 1
    shrinking: int = 1
    probability: int = 0


@dataclasses.dataclass(frozen=True, eq=False)
class Model(Sequence[Any]):
    """A fitted model, which also reads as a sequence of its first eight fields.

    Decisions are Σ coefficients k - rho, with the signs and the layout of the `estimator`.
    """

    coefficients: Any
    labels: np.ndarray  # sorted; empty outside classification
    n_classes: int  # 2 outside classification, as in LIBSVM
    n_support: int
    n_support_per_class: np.ndarray
    rho: np.ndarray
    support_vectors: Any
    param: Param
    estimator: Any

    def __len__(self) -> int:
        return 8

    def __getitem__(self, index: Any) -> Any:
        return tuple(getattr(self, field.name) for field in dataclasses.fields(self))[:8][index]


def svm(X: Data, Y: Data, param: Any = None, X_new: Data = None) -> Any:
    """`svm(X, Y, param)` fits, `svm(model, X_new)` predicts, `svm(X, Y, param, X_new)` does both.

    `param` lists the fields of `Param` in order. Missing trailing ones take their defaults.
    """
    if isinstance(X, Model):
        if param is not None or X_new is not None:
            raise TypeError("svm(model, X_new) takes two arguments. The model holds its param.")
        return X.estimator.predict(Y)
    model = _fit(X, Y, _read(() if param is None else param))
    return model if X_new is None else svm(model, X_new)


def _read(values: Any) -> Param:
    listed = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
    if not listed or len(values) > len(Param._fields):
        raise ValueError(
            f"param must list at most 13 values ({', '.join(Param._fields)}); got {values!r}."
        )
    param = Param(*values)
    check_choice("type", param.type, range(len(_TYPES)))
    check_choice("kernel", param.kernel, range(len(_KERNELS)))
    check_choice("shrinking", param.shrinking, (0, 1))
    check_choice("probability", param.probability, (0, 1))
    check_number("gamma", param.gamma, at_least=0)
    weight = param.class_weight
    if not (isinstance(weight, Mapping) or (isinstance(weight, Real) and weight in (0, 1))):
        raise ValueError(
            "The class weight (position 11) must be 0 or 1, which change nothing, or a mapping "
            f"from class to weight, such as {{1: 5}}; got {weight!r}."
        )
    return param


def _fit(X: Data, Y: Data, param: Param) -> Model:
    estimator = _TYPES[int(param.type)]()
    is_whole = isinstance(param.degree, Real) and param.degree % 1 == 0  # 3.0, from a float array
    settings = param._asdict() | {
        "kernel": _KERNELS[int(param.kernel)],
        "degree": int(param.degree) if is_whole else param.degree,
        "gamma": param.gamma or "auto",
        "class_weight": param.class_weight if isinstance(param.class_weight, Mapping) else None,
        "shrinking": bool(param.shrinking),
        "probability": bool(param.probability),
        "break_ties": False,
    }
    estimator.set_params(
        **{name: settings[name] for name in estimator.get_params().keys() & settings}
    )
    fitted: Any = estimator.fit(X, Y)
    labels = fitted.classes_ if is_classifier(fitted) else np.empty(0)
    return Model(
        fitted.dual_coef_, labels, len(labels) or 2, len(fitted.support_), fitted.n_support_,
        -fitted.intercept_, fitted.support_vectors_, param, fitted,
    )  # fmt: skip
