"""A network's kernel and alpha by the gradient of its exact leave-one-out loss."""

import dataclasses
import math
from typing import Any

import numpy as np

from kernelmethods.base.deferred import jax, jit, jnp
from kernelmethods.base.errors import BudgetError
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import EachRowOut, with_params
from kernelmethods.base.types import Floats
from kernelmethods.base.validation import as_matrix, check_flags, check_number, dense, row_count
from kernelmethods.kernel_choice import DEFAULTS
from kernelmethods.kernels import Kernel
from kernelmethods.ridge.differentiable import traced_loss
from kernelmethods.selection.default_spaces import NETWORKS, default_grid
from kernelmethods.selection.search import Search
from kernelmethods.selection.spaces import Space, combinations, grid_size
from kernelmethods.selection.study import Study

_MATRICES = 8  # of the Gram matrix's size, at the peak of one gradient
_LEAST_ALPHA = 1e-11  # of the Gram matrix's trace: below it, rounding would steer the descent
_PATIENCE = 10


@parameters
class GradientSearch(Search):
    """Descends a network's exact leave-one-out squared error, from the best of a space.

    Every positive number of the kernel moves, on a log scale, and so does alpha. `loss_curve_` has
    the error at each step, and the last row of `cv_results_` is the result.

    Parameters
    ----------
    per_feature : bool
        Give each feature a gamma of its own, where the kernel allows that.
    steps : int
        Of Adam, at the most.
    learning_rate : float
        About the largest change of a parameter's logarithm in one step.
    """

    _: dataclasses.KW_ONLY
    cv: Any = "loo"
    per_feature: bool = True
    steps: int = 60
    learning_rate: float = 0.25

    def _check_params(self) -> None:
        super()._check_params()
        check_flags(per_feature=self.per_feature)
        check_number("steps", self.steps, at_least=1, at_most=10**6, whole=True)
        check_number("learning_rate", self.learning_rate, above=0)
        if not isinstance(self.estimator, NETWORKS) or self.estimator.n_centers is not None:
            raise ValueError(
                f"GradientSearch needs a regularization network without n_centers; got "
                f"{self.estimator!r}. To scale the features first, end a Pipeline with the search."
            )
        if self.select != "best":
            raise ValueError(f"GradientSearch has one result, so drop select={self.select!r}.")

    def _explore(self, study: Study) -> None:
        task, rows = study.task, row_count(study.task.X)
        if task.groups is not None or not isinstance(task.folds, EachRowOut):
            raise ValueError(
                "GradientSearch leaves single rows out, so it takes cv='loo' and no groups. For "
                "other folds, use AnnealingSearch."
            )
        if rows > (most := math.isqrt(budget_entries() // _MATRICES)):
            raise BudgetError(
                f"GradientSearch takes up to {most:,} rows within the memory budget; got {rows:,}. "
                "Search on a sample, or raise the budget with kernelmethods.gram.memory_budget."
            )
        space = default_grid(self.estimator, task) if self.space is None else self.space
        grids = Space(space).grids()
        with self._progress(sum(map(grid_size, grids)) + 10 * self.steps):
            study.evaluate(candidate for grid in grids for candidate in combinations(grid))
            start = study.candidates[study.best()]
            if study.evaluations[study.best()].failure is None:
                network = with_params(self.estimator, start).fit(task.X, task.y, task.weights)
                kernel, alpha = self._descend(network, study)
                rest = {name: value for name, value in start.items() if "kernel__" not in name}
                self._result = rest | DEFAULTS | {"kernel": kernel, "alpha": alpha}
                study.evaluate([self._result])

    def _choose(self, study: Study) -> int:
        result = study.position(self._result)
        return result if study.evaluations[result].failure is None else study.best()

    def _descend(self, network: Any, study: Study) -> tuple[Kernel, float]:
        import optax

        kernel, X = network.kernel_, as_matrix(study.task.X)
        if not isinstance(kernel, Kernel):
            raise ValueError(f"GradientSearch needs a Kernel or a kernel's name; got {kernel!r}.")
        kernel = _with_feature_widths(kernel, X.shape[1]) if self.per_feature else kernel
        weights = np.ones(X.shape[0]) if study.task.weights is None else study.task.weights.copy()
        targets = network._check_targets(study.task.y, weights)
        data = (
            dense(X),
            network._coded(targets),
            network._penalties(targets, weights),
        )
        optimiser, losses = optax.adam(self.learning_rate, b1=0.7, b2=0.9, eps=1e-12), list[float]()
        start = kernel, float(np.mean(network.alpha_))
        with jax.enable_x64(True), jax.numpy_dtype_promotion("standard"):
            best = logs = jax.tree.map(lambda leaf: jnp.zeros(np.shape(leaf)), start)
            state, update = optimiser.init(logs), jax.jit(optimiser.update)
            while len(losses) < self.steps and not _has_settled(losses):
                with portion(10):
                    log_loss, gradient = _log_loss_and_gradient(
                        logs, start, *data, network.fit_intercept
                    )
                    if not math.isfinite(log_loss):
                        break
                    best = logs if math.exp(log_loss) < min(losses, default=math.inf) else best
                    losses.append(math.exp(log_loss))
                    change, state = update(gradient, state)
                    logs = optax.apply_updates(logs, change)
            kernel, alpha = jax.tree.map(np.asarray, _moved(best, start, data[0], data[2]))
        self.loss_curve_ = np.array(losses)
        return _rebuilt(kernel), float(alpha)


def _has_settled(losses: list[float]) -> bool:
    return len(losses) > _PATIENCE and min(losses) > min(losses[:-_PATIENCE]) * (1 - 1e-3)


def _with_feature_widths(kernel: Kernel, features: int) -> Kernel:
    changes: dict[str, Any] = {}
    for name, value in kernel.get_params(deep=False).items():
        if isinstance(value, Kernel):
            columns = getattr(kernel, "columns", range(features))
            changes[name] = _with_feature_widths(value, len(columns))
    kernel = kernel.replace(**changes)
    try:
        wide = kernel.replace(gamma=np.full(features, getattr(kernel, "gamma", None), float))
        wide.check(features)
    except ValueError:  # it has no gamma, or takes only one
        return kernel
    return wide


def _rebuilt(kernel: Kernel) -> Kernel:
    """Through its constructors, which unflattening passes by."""
    parts = kernel.get_params(deep=False).items()
    return kernel.replace(**{name: _rebuilt(v) for name, v in parts if isinstance(v, Kernel)})


def _moved(logs: Any, start: Any, X: Floats, weights: Floats) -> Any:
    kernel, alpha = jax.tree.map(lambda log, leaf: leaf * jnp.exp(log), logs, start)
    return kernel, jnp.maximum(alpha, _LEAST_ALPHA * (weights @ jnp.abs(kernel.diag(X))))


@jit(5)
def _log_loss_and_gradient(
    logs: Any, start: Any, X: Floats, y: Floats, weights: Floats, intercept: bool
) -> Any:
    def log_loss(logs: Any) -> Any:
        kernel, alpha = _moved(logs, start, X, weights)
        return jnp.log(traced_loss(kernel, alpha, X, y, weights, intercept))

    return jax.value_and_grad(log_loss)(logs)
