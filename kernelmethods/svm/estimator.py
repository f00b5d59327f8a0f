"""The fit that all five SVMs share: choose the kernel, solve each dual, store the result."""

import abc
import dataclasses
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

from kernelmethods import kernel_sharing
from kernelmethods.base.classes import Targets
from kernelmethods.base.memory import MEGABYTE, budget_entries
from kernelmethods.base.parallel import one_blas_thread, parallel_map
from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import Progress, portion, reporter
from kernelmethods.base.sharing import Outcome, Task
from kernelmethods.base.types import Data, Floats, Indices, Matrix
from kernelmethods.base.validation import (
    check_flags,
    check_number,
    check_weights,
    row_count,
    unchanged_on_error,
)
from kernelmethods.expansion import centred_if_linear, expansion_of
from kernelmethods.gram import Gram, gram_of
from kernelmethods.kernel_choice import FittedKernel, may_be_indefinite
from kernelmethods.kernels import Kernel
from kernelmethods.machine import KernelMachine
from kernelmethods.svm import sharing
from kernelmethods.svm.duals import Dual, Duals, Machines
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.solver import Settings, Solver, Start

_TOO_SMALL_FOR_THREADS = 50  # rows


@parameters
class SVM(KernelMachine):
    """A kernel machine fitted by the dual solver.

    Parameters
    ----------
    tol : float
        The largest violation of the optimality conditions that may remain. It shrinks in proportion
        where the targets, the margin or the coefficients are smaller than 1.
    shrinking : bool
        Set aside the rows that have settled. It changes the time, not the answer.
    cache_size : float
        Megabytes of kernel rows to keep for each pair of classes in progress.
    verbose : bool
        Show the progress bar at once, even in a log.
    max_iter : int
        Stop after so many steps, with a warning. With -1 a fit converges or raises an error.
    warm_start : bool
        Start from the last fit's coefficients. It changes the time, not the answer.
    """

    _: dataclasses.KW_ONLY
    tol: float = 1e-3
    shrinking: bool = True
    cache_size: float = 200
    verbose: bool = False
    max_iter: int = -1
    warm_start: bool = False
    _has_free_intercept: ClassVar[bool] = True

    @abc.abstractmethod
    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        """`weights` are those of the dual's rows."""

    def _duals(self, targets: Targets, weights: Floats) -> Duals:
        rows = np.flatnonzero(weights)
        values = None if targets.values is None else targets.values[rows]
        return Duals(rows, np.array([0, len(rows)]), [values])

    def _check_feasible(self, targets: Targets, penalties: Floats) -> None:
        """Raises if the parameters rule out every solution."""

    def _check_params(self) -> None:
        check_number("tol", self.tol, above=0)
        check_number("cache_size", self.cache_size, above=0)
        check_number("max_iter", self.max_iter, at_least=-1, whole=True)
        check_flags(shrinking=self.shrinking, warm_start=self.warm_start)

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None) -> Self:
        """Fits the model. If that fails or is interrupted, the estimator stays as it was."""
        with unchanged_on_error(self):
            self._check_params()
            X = self._check_rows(X, fitting=True)
            weights = check_weights(sample_weight, row_count(X))
            targets = self._check_targets(y, weights)
            with one_blas_thread() if len(weights) > _TOO_SMALL_FOR_THREADS else nullcontext():
                self._fit(X, targets, weights)
        if self.fit_status_:
            warnings.warn(
                f"The solver stopped at max_iter={self.max_iter}, with a gap of "
                f"{np.max(self.gap_):.3g} against tol={self.tol:g}. Raise it, or set it to -1.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _fit(self, X: Data, targets: Targets, weights: Floats) -> None:
        kernel, penalties = self._choose_kernel(X, weights), self._penalties(targets, weights)
        self._check_feasible(targets, penalties)
        duals = self._duals(targets, penalties)
        shifted, origin = self._shifted(kernel, X)
        starts = None if may_be_indefinite(kernel) else self._warm_starts(len(weights), len(duals))
        with Progress(type(self).__name__, 1, self.verbose):
            machines = self._solve_all(gram_of(kernel, shifted), duals, penalties, starts)
        support, coef = duals.support(machines.coef, self._row_order(targets, len(weights)))
        intercept = machines.intercept
        self._keep(kernel, expansion_of(kernel, shifted, support, coef, intercept, origin))
        self._coef = coef
        self.shape_fit_ = getattr(X, "shape", (len(weights),))
        self.support_ = support.astype(np.int32)
        self.support_vectors_ = self._support_vectors(X, support)
        self.intercept_ = intercept if origin is None else self._expansion.intercept
        self.fit_status_ = int(not machines.converged)
        self._adopt(targets)
        self._store(targets, weights, penalties, machines)
        if sparse.issparse(self.support_vectors_):
            self.dual_coef_: Matrix = type(X)(self.dual_coef_)

    def _shifted(self, kernel: FittedKernel, X: Data) -> tuple[Data, Floats | None]:
        return centred_if_linear(kernel, X) if self._has_free_intercept else (X, None)

    def _support_vectors(self, X: Data, support: Indices) -> Matrix:
        if not isinstance(self.kernel_, Kernel):
            return np.empty((0, 0))
        return self._expansion.centres if hasattr(self._expansion, "centres") else X[support]

    def _settings(self) -> Settings:
        entries = min(int(self.cache_size * MEGABYTE / 8), budget_entries())
        return Settings(float(self.tol), int(self.max_iter), bool(self.shrinking), entries)

    def _solve_all(
        self, gram: Gram, duals: Any, penalties: Floats, starts: Matrix | None
    ) -> Machines:
        return self._solve_rest(gram, Machines(duals, calibrates=False), penalties, starts)

    def _solve_rest(
        self,
        gram: Gram,
        machines: Machines,
        penalties: Floats,
        starts: Matrix | None,
        calibrate: Callable[[int, Solver, Machine], None] | None = None,
    ) -> Machines:
        """Those that are unsolved, the largest first, and as many at once as their caches fit."""
        settings, duals = self._settings(), machines.duals

        def solve(index: int) -> None:
            dual = duals[index]
            solver = Solver(gram.over(dual.rows), settings, repeated=calibrate is not None)
            start = None if starts is None else Start(starts[:, [index]].toarray()[dual.rows, 0])
            with portion(len(dual.rows) / len(duals.rows)):
                solver.on_progress = reporter()
                machines.record(
                    index, machine := self._solve(solver, dual, penalties[dual.rows], start)
                )
                if calibrate is not None:
                    calibrate(index, solver, machine)

        left = np.isnan(machines.intercept).nonzero()[0].tolist()
        left.sort(key=lambda index: -duals.sizes[index])
        if left:
            largest = min(settings.cache_entries, int(duals.sizes[left[0]]) ** 2)
            parallel_map(solve, left, max(1, budget_entries() // max(1, largest)))
        return machines

    def _warm_starts(self, rows: int, duals: int) -> Matrix | None:
        """The last fit's coefficients by row number. Any start gives the same answer."""
        if not (self.warm_start and hasattr(self, "_coef") and self._coef.shape[1] == duals):
            return None
        last = sparse.coo_array(self._coef)
        places = self.support_[last.row], last.col
        return sparse.csc_array((last.data, places), (max(rows, self.shape_fit_[0]), duals))

    def _row_order(self, targets: Targets, rows: int) -> Indices:
        return np.arange(rows)

    def _store(
        self, targets: Targets, weights: Floats, penalties: Floats, machines: Machines
    ) -> None:
        self.dual_coef_ = self._coef.T
        self.n_support_ = np.array([len(self.support_)], np.int32)
        self.n_iter_: Any = int(machines.steps[0])
        self.dual_objective_: Any = float(machines.objective[0])
        self.gap_: Any = float(machines.gap[0])

    def sharing_key(self, task: Task) -> Hashable | None:
        """A warm start would change the answer of a fit that is cut short or not convex."""
        own_limit = not np.isscalar(self.max_iter) or self.max_iter != -1
        if own_limit or getattr(self, "probability", False) or self._may_be_indefinite():
            return None
        return self._sharing_key(task, sharing.SET_UP)

    def held_out(self, task: Task, models: Sequence[Any], folds: range) -> Iterator[Outcome]:
        return kernel_sharing.held_out(task, models, folds, sharing.held_out)

    def _path_position(self) -> tuple[float, ...]:
        return tuple(getattr(self, name, 0.0) for name in ("epsilon", "nu", "C"))

    @property
    def coef_(self) -> Matrix:
        """The weight of each feature, for a linear kernel. Sparse if the training data was."""
        coef = self._linear_coef()
        return type(self.dual_coef_)(coef) if sparse.issparse(self.dual_coef_) else coef
