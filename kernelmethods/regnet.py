"""Regularization networks: f(x) = Σ wᵢ k(x, xᵢ) + b, with (K + alpha I) w = y - b."""

import abc
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, MultiOutputMixin, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from kernelmethods import kernel_sharing, regnet_sharing
from kernelmethods.base.classes import Targets, check_classes
from kernelmethods.base.deferred import is_traced
from kernelmethods.base.intervals import Interval, covering_error
from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import Outcome, Task
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import (
    check_choice,
    check_flags,
    check_number,
    check_targets,
    check_weights,
    row_count,
    seed_of,
    unchanged_on_error,
)
from kernelmethods.kernel_algebra import Kernel
from kernelmethods.machine import KernelMachine
from kernelmethods.ridge.differentiable import traced_loss
from kernelmethods.ridge.leave_one_out import CRITERIA
from kernelmethods.ridge.methods import SOLVERS, Settings
from kernelmethods.ridge.network import Network

__all__ = ["RegularizationNetwork", "RegularizationNetworkClassifier", "leave_one_out_loss"]


@parameters
class _Network(KernelMachine):
    """Kernel ridge regression on numbers or on coded labels.

    Parameters
    ----------
    alpha : float or sequence of floats
        The regularisation; 0 interpolates. From a sequence, the best becomes `alpha_`.
    fit_intercept : bool
        Add a constant that is not penalised.
    criterion : "loo" or "gcv"
        Scores a sequence of alphas: exact leave-one-out, or generalised cross-validation.
    solver : "auto", "cholesky", "primal" or "cg"
        All are exact. "auto" takes the primal form for a linear kernel on tall data, Cholesky while
        the Gram matrix fits the memory budget, and otherwise conjugate gradients.
    tol : float
        The relative residual at which conjugate gradients stop.
    n_centers : int or None
        Approximate, with kernels on at most so many training rows (Nyström).
    random_state : int, RandomState or None
        Seeds the choice of centres. None acts as 0.
    """

    _: dataclasses.KW_ONLY
    alpha: Any = 1.0
    fit_intercept: bool = True
    criterion: str = "loo"
    solver: str = "auto"
    tol: float = 1e-10
    n_centers: int | None = None
    random_state: Any = None

    if TYPE_CHECKING:
        _single_output: bool = dataclasses.field(init=False)

    @abc.abstractmethod
    def _coded(self, targets: Targets) -> Floats:
        """(rows, outputs)"""

    def _check_params(self) -> None:
        if np.ndim(self.alpha) > 1 or not np.size(self.alpha):
            raise ValueError(f"alpha must be a number or a list of them; got alpha={self.alpha!r}.")
        for alpha in np.ravel(self.alpha).tolist():
            check_number("alpha", alpha, at_least=0)
        check_flags(fit_intercept=self.fit_intercept)
        check_choice("criterion", self.criterion, CRITERIA)
        check_choice("solver", self.solver, SOLVERS)
        check_number("tol", self.tol, above=0, at_most=0.5)
        if self.n_centers is not None:
            check_number("n_centers", self.n_centers, at_least=1, whole=True)

    def _settings(self) -> Settings:
        seed = 0 if self.n_centers is None else seed_of(self.random_state)
        return Settings(self.solver, float(self.tol), self.n_centers, seed)

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fits the model. If that fails or is interrupted, the estimator stays as it was."""
        with unchanged_on_error(self):
            self._check_params()
            X = self._check_rows(X, fitting=True)
            X = (
                X.copy() if hasattr(X, "copy") else X
            )  # later results must not follow the caller's edits
            weights = check_weights(sample_weight, row_count(X))
            targets = self._check_targets(y, weights)
            kernel, penalties = self._choose_kernel(X, weights), self._penalties(targets, weights)
            coded = self._coded(targets)
            network = Network(kernel, X, coded, penalties, self.fit_intercept, self._settings())
            per_target = getattr(self, "alpha_per_target", False) and np.ndim(self.alpha) > 0
            if np.ndim(self.alpha):
                network.fit_best(np.asarray(self.alpha, np.float64), self.criterion, per_target)
            else:
                network.fit_one(float(self.alpha))
            self._keep(kernel, network.fit.expansion)
            self._adopt(targets)
            self._store(network, per_target and not self._single_output)
        return self

    def _store(self, network: Network, per_target: bool) -> None:
        self._network, self._per_target = network, per_target
        self.X_fit_, self.solver_ = network.X, network.method
        self.alpha_ = self._by_alpha(network.alphas)
        self.intercept_ = self._by_output(network.fit.expansion.intercept * network.intercept)
        self.n_iter_, self.residual_ = network.fit.iterations, network.fit.residual
        self.center_indices_ = network.fit.rows if network.method == "nystrom" else None
        errors = network.errors
        self.alpha_errors_: Any = errors if errors is None or per_target else errors.mean(axis=1)

    def _by_output(self, values: Floats) -> Any:
        """Drops the last axis, that of the outputs, if y had none."""
        return values[..., 0][()] if self._single_output else values

    def _by_alpha(self, values: Floats) -> Any:
        """Drops it unless each target has its own alpha."""
        return values if self._per_target else values[..., 0][()]

    @property
    def _fitted(self) -> Network:
        check_is_fitted(self)
        return self._network

    @property
    def dual_coef_(self) -> Floats:
        """A coefficient for each training row, or with `n_centers` for each centre."""
        return np.asarray(self._by_output(self._fitted.dual_coef()))

    @property
    def coef_(self) -> Floats:
        """The weight of each feature, for a linear kernel."""
        return np.asarray(self._by_output(self._linear_coef().T).T)

    @property
    def loo_predictions_(self) -> np.ndarray:
        """For each training row, the prediction of a fit without it, with the same kernel."""
        return np.asarray(self._labels(self._fitted.held_out_values().T))

    @property
    def leverages_(self) -> Floats:
        """The hat matrix's diagonal: how far each fitted value follows its own y."""
        return np.asarray(self._by_alpha(self._fitted.leverages()))

    @property
    def degrees_of_freedom_(self) -> Any:
        """The hat matrix's trace, which counts the intercept."""
        return self.leverages_.sum(axis=0)

    @property
    def leverage_threshold_(self) -> Any:
        """About 5% of new rows that are like the training rows have a `leverage` above this."""
        return self._by_alpha(self._fitted.diagnostics.threshold)

    def leverage(self, X: Data) -> Floats:
        """How far rows lie from what the model has seen. It has no upper limit for new rows."""
        X = self._check_rows(X, fitting=False)
        return np.asarray(self._by_alpha(self._network.diagnostics.leverage(X)))

    @abc.abstractmethod
    def _labels(self, values: Floats) -> np.ndarray:
        """Predictions, from the function's values (outputs, rows)."""

    def sharing_key(self, task: Task) -> Hashable | None:
        return None if np.ndim(self.alpha) else self._sharing_key(task, regnet_sharing.SET_UP)

    def held_out(self, task: Task, models: Sequence[Any], folds: range) -> Iterator[Outcome]:
        return kernel_sharing.held_out(task, models, folds, regnet_sharing.held_out)


@parameters
class RegularizationNetwork(MultiOutputMixin, RegressorMixin, _Network):
    """Kernel ridge regression with an intercept, exact leave-one-out and error bars.

    Parameters
    ----------
    alpha_per_target : bool
        From a sequence of alphas, choose one for each target instead of one for all.
    """

    _: dataclasses.KW_ONLY
    alpha_per_target: bool = False

    @property
    def _fits_targets_apart(self) -> bool:
        return self.alpha_per_target or not np.ndim(self.alpha)

    def _check_params(self) -> None:
        super()._check_params()
        check_flags(alpha_per_target=self.alpha_per_target)

    def _check_targets(self, y: Data, weights: Floats) -> Targets:
        return Targets(check_targets(y, len(weights), many=True))

    def _coded(self, targets: Targets) -> Floats:
        return np.asarray(targets.values.reshape(len(targets.values), -1))

    def _adopt(self, targets: Targets) -> None:
        self._single_output = targets.values.ndim == 1

    def _labels(self, values: Floats) -> Floats:
        return np.asarray(self._by_output(values.T))

    def predict(self, X: Data, return_std: bool = False) -> Any:
        """With `return_std`, also the standard deviation of a new observation, noise included."""
        X = self._check_rows(X, fitting=False)
        mean = self._expansion(X, self._labels)
        if not return_std:
            return mean
        diagnostics = self._network.diagnostics
        return mean, self._by_output(diagnostics.amplitude * diagnostics.spread(X))

    def predict_interval(self, X: Data, level: float = 0.95) -> Interval:
        """Bounds for new observations that hold `level` of the leave-one-out residuals."""
        X, diagnostics = self._check_rows(X, fitting=False), self._fitted.diagnostics
        half = self._by_output(covering_error(diagnostics.scores, level) * diagnostics.spread(X))
        mean = self._expansion(X, self._labels)
        return Interval(mean - half, mean + half)

    @property
    def amplitude_(self) -> Any:
        """The factor on the kernel's square root that the error bars assume."""
        return self._by_output(self._fitted.diagnostics.amplitude)

    @property
    def noise_(self) -> Any:
        """The standard deviation of the noise that they assume, for a row of average weight."""
        diagnostics = self._fitted.diagnostics
        return self._by_output(diagnostics.amplitude * np.sqrt(diagnostics.noise_variance))


@parameters
class RegularizationNetworkClassifier(ClassifierMixin, _Network):
    """A network on labels coded as -1 and +1: one output for two classes, else one for each.

    Parameters
    ----------
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class's rows.
    """

    _: dataclasses.KW_ONLY
    class_weight: Any = None

    def _check_targets(self, y: Data, weights: Floats) -> Targets:
        return check_classes(y, weights, self.class_weight, "RegularizationNetwork")

    def _coded(self, targets: Targets) -> Floats:
        outputs = [1] if len(targets.classes) == 2 else np.arange(len(targets.classes))
        return np.where(targets.values[:, None] == outputs, 1.0, -1.0)

    def _adopt(self, targets: Targets) -> None:
        self.classes_, self._single_output = targets.classes, len(targets.classes) == 2

    def _decisions(self, values: Floats) -> Floats:
        return np.asarray(self._by_output(values.T))

    def _labels(self, values: Floats) -> np.ndarray:
        return np.asarray(
            self.classes_.take(values[0] > 0 if len(values) == 1 else values.argmax(axis=0))
        )

    def decision_function(self, X: Data) -> Floats:
        """For two classes, positive means the later one. For more, a score for each class."""
        return np.asarray(self._evaluate(X, self._decisions))

    def predict(self, X: Data) -> np.ndarray:
        return np.asarray(self._evaluate(X, self._labels))

    @property
    def loo_decisions_(self) -> Floats:
        """The decisions behind `loo_predictions_`."""
        return self._decisions(self._fitted.held_out_values().T)


def leave_one_out_loss(
    kernel: Kernel,
    alpha: Any,
    X: Data,
    y: Data,
    sample_weight: Data = None,
    fit_intercept: bool = True,
) -> Any:
    """The weighted mean squared leave-one-out error of a network, averaged over the targets.

    Under `jit`, `grad` or `vmap` it follows the caller's precision and inverts K + alpha I, so
    alpha must be well above that precision's rounding of K.
    """
    if not isinstance(kernel, Kernel) or np.ndim(alpha):
        raise ValueError(
            f"The loss takes a Kernel, such as RBF(gamma=0.1), and one alpha; got {kernel!r} and "
            f"alpha={alpha!r}."
        )
    if is_traced(kernel, alpha, X, y, sample_weight):
        return traced_loss(kernel, alpha, X, y, sample_weight, fit_intercept)
    network = RegularizationNetwork(kernel, alpha=[float(alpha)], fit_intercept=fit_intercept)
    return float(network.fit(X, y, sample_weight).alpha_errors_[0])
