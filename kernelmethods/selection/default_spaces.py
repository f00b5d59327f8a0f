"""What to search when the user does not say."""

from typing import Any

import numpy as np
from scipy.stats import loguniform
from sklearn.base import is_regressor

from kernelmethods.base.sharing import Task, final_step
from kernelmethods.base.validation import as_matrix
from kernelmethods.kernel_choice import choose_kernel, reads_gamma
from kernelmethods.kernels import Kernel
from kernelmethods.regnet import RegularizationNetwork, RegularizationNetworkClassifier
from kernelmethods.selection.spaces import Grid
from kernelmethods.svm import SVC, SVR, NuSVC, NuSVR

NETWORKS = RegularizationNetwork, RegularizationNetworkClassifier


def powers(base: float, first: float, last: float, unit: float = 1.0) -> list[float]:
    return [unit * float(base) ** power for power in np.arange(first, last + 0.5).tolist()]


def target_sd(task: Task) -> float:
    return float(np.sqrt(np.cov(task.y.T, aweights=task.weights, ddof=0).mean())) or 1.0


def default_grid(estimator: Any, task: Task) -> Grid:
    """LIBSVM's grid for classes. For regression, C and epsilon are in units of the target's sd."""
    prefix, model = final_step(estimator)
    if isinstance(model, SVC):
        grid = {"C": powers(4, -2.5, 7.5)}
    elif isinstance(model, SVR | NuSVR):
        grid = {"C": powers(4, -1.5, 4.5, target_sd(task))}
        grid |= {"epsilon": powers(4, -3, -1, target_sd(task))} if isinstance(model, SVR) else {}
    elif isinstance(model, NuSVC):
        grid = {"nu": powers(2, -6, -1)}
    elif isinstance(model, NETWORKS):
        grid = {"alpha": powers(10, -12 if is_regressor(model) else -8, 2)}
    else:
        raise ValueError(
            f"There is no default space for {type(model).__name__}. Give one, as in "
            "{'parameter': [1, 10, 100]}."
        )
    grid |= _widths(model, None if prefix else task)
    return {prefix + name: values for name, values in grid.items()}


def _widths(model: Any, task: Task | None) -> Grid:
    """LIBSVM's range, stretched if the features' scale lies outside it."""
    kernel = model.kernel
    if isinstance(kernel, Kernel):
        name, tunable = "kernel__gamma", isinstance(getattr(kernel, "gamma", None), float)
    else:
        name, tunable = "gamma", reads_gamma(kernel)
    if not tunable:
        return {}
    first, last = -7.5, 1.5
    if task is not None:
        X = as_matrix(task.X)
        typical: Any = choose_kernel(
            "rbf", X, np.ones(X.shape[0]), gamma="scale", degree=3, coef0=0
        )
        power = float(np.floor(np.log(typical.gamma) / np.log(4)) + 0.5)
        first, last = min(first, power - 2), max(last, power + 1)
        first, last = max(first, power - 12), min(last, power + 9)
    return {name: powers(4, first, last)}


def default_space(estimator: Any, task: Task) -> dict[str, Any]:
    grid = default_grid(estimator, task)
    return {name: loguniform(values[0], values[-1]) for name, values in grid.items()}
