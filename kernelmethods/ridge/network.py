"""A fitted network: its function at once, and leave-one-out results when first asked for."""

import contextlib
import threading
from typing import Any

import numpy as np

from kernelmethods.base.parallel import one_blas_thread
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import take_rows
from kernelmethods.kernel_choice import FittedKernel
from kernelmethods.ridge.leave_one_out import Diagnostics, best_alpha, path_errors
from kernelmethods.ridge.methods import Settings, choose_method, factorise, solve
from kernelmethods.ridge.problem import Problem, System

# NumPy and SciPy each bring a BLAS, whose idle threads spin in the other's way between short calls.
_SMALL = 1300
_first_use = threading.RLock()


class Network:
    """Keeps its data but no factorisation, which is as large as the Gram matrix, until needed."""

    def __init__(
        self,
        kernel: FittedKernel,
        X: Data,
        y: Floats,
        weights: Floats,
        intercept: bool,
        settings: Settings,
    ) -> None:
        self.kernel, self.X, self.y, self.weights = kernel, X, y, weights
        self.intercept, self.settings = intercept, settings
        self.errors: Floats | None = None
        self._diagnostics: Diagnostics | None = None

    def _problem(self) -> Problem:
        return Problem(self.kernel, self.X, self.y, self.weights, self.intercept)

    def _threads(self) -> Any:
        return one_blas_thread() if len(self.y) <= _SMALL else contextlib.nullcontext()

    def fit_one(self, alpha: float) -> None:
        problem = self._problem()
        self.method = choose_method(problem, self.settings)
        self.alphas = self.tried = np.full(self.y.shape[1], alpha)
        self.fit = solve(problem, alpha, self.settings)

    def fit_best(self, alphas: Floats, criterion: str, per_target: bool) -> None:
        if self.settings.solver == "cg":
            raise ValueError(
                "Several alphas are scored by exact leave-one-out, which solver='cg' cannot do. "
                "Choose one by k-fold (GridSearch with cv=5), or set n_centers."
            )
        problem = self._problem()
        self.method = choose_method(problem, self.settings)
        self.tried = alphas
        with self._threads():
            system = factorise(problem, alphas, self.settings)
            self.errors = path_errors(system, alphas, criterion)
            columns = self.errors.T if per_target else [self.errors.mean(axis=1)]
            best = [best_alpha(alphas, column) for column in columns]
            self.alphas = np.resize(best, self.y.shape[1])
            self.fit = system.fit(self.alphas, slice(None))
            self._diagnose(system)

    def _diagnose(self, system: System) -> Diagnostics:
        self._diagnostics = Diagnostics(system, self.alphas)
        return self._diagnostics

    @property
    def diagnostics(self) -> Diagnostics:
        """After loading they are made again as the fit made them, and so come out identical."""
        with _first_use, self._threads():
            return self._diagnostics or self._diagnose(
                factorise(self._problem(), self.tried, self.settings)
            )

    def held_out_values(self) -> Floats:
        """A row of weight 0 is held out already."""
        values, unused = self.y.copy(), np.flatnonzero(self.weights == 0)
        values[self.weights > 0] -= self.diagnostics.residuals
        if unused.size:
            values[unused] = self.fit.expansion(take_rows(self.X, unused))
        return values

    def leverages(self) -> Floats:
        leverages = np.zeros(self.y.shape)
        leverages[self.weights > 0] = self.diagnostics.leverages
        return leverages

    def dual_coef(self) -> Floats:
        if self.fit.coef is None:
            if not self.alphas.all():
                raise AttributeError("The primal form has no dual_coef_ at alpha=0. Use coef_.")
            return np.asarray(
                self.weights[:, None] * (self.y - self.fit.expansion(self.X)) / self.alphas
            )
        if self.method == "nystrom":
            return self.fit.coef
        coef = np.zeros(self.y.shape)
        coef[self.fit.rows] = self.fit.coef
        return coef

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_diagnostics": None}
