"""Held-out answers of networks: one factorisation for a path of alphas, and for leave-one-out."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelmethods.base.errors import BudgetError, ConvergenceError
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import holding, one_blas_thread, parallel_map, stop_if_asked
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import take_rows
from kernelmethods.kernel_sharing import Family
from kernelmethods.ridge.leave_one_out import residual_path
from kernelmethods.ridge.methods import choose_method, factorise, solve
from kernelmethods.ridge.problem import Problem, System

_MOST_ROWS_FOR_ONE_CORE = 3000  # up to here, folds side by side beat threads within LAPACK
_FITS_PER_PATH = 4  # Cholesky factorisations that cost as much as one for all alphas
SET_UP = ("class_weight", "fit_intercept", "solver", "tol", "n_centers", "random_state")


def held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    entries = min(2 * len(family.weights) ** 2, budget_entries())
    # Centres change with the row that is left out.
    if family.leaves_rows_out() and family.first.n_centers is None and _can_factorise(family):
        with holding(budget_entries()):  # alone, with LAPACK's own threads
            found = list(_leave_one_out(family, folds))
        yield from found
        return

    def run(fold: int) -> list[Floats | Exception]:
        small = len(family.weights) <= _MOST_ROWS_FOR_ONE_CORE
        threads = one_blas_thread() if small else contextlib.nullcontext()
        with holding(entries if small else budget_entries()), threads, portion(1 / len(folds)):
            return _one_fold(family, fold)

    for fold, by_model in zip(folds, parallel_map(run, folds.tolist()), strict=True):
        for position, values in enumerate(by_model):
            blocks = values if isinstance(values, Exception) else [values.T]
            yield family.answer(position, [fold], blocks)


def _can_factorise(family: Family) -> bool:
    problem = _problem(family, family.weights_of_all_folds())
    primal = choose_method(problem, family.first._settings()) == "primal"
    return primal or len(problem) ** 2 <= budget_entries()


def _problem(family: Family, weights: Floats) -> Problem:
    model, targets = family.first, family.targets
    penalties, coded = model._penalties(targets, weights), model._coded(targets)
    return Problem(family.kernel(weights), family.X, coded, penalties, model.fit_intercept)


def _alphas(family: Family) -> Floats:
    return np.array([float(model.alpha) for model in family.models])


def _leave_one_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    problem, rows = _problem(family, family.weights_of_all_folds()), family.task.test_rows(folds)
    coded, weighted = family.first._coded(family.targets), np.isin(rows, problem.rows)
    outputs = coded.shape[1]

    def outcomes(positions: Indices) -> list[Outcome]:
        alphas = _alphas(family)[positions]
        system = factorise(problem, alphas, family.first._settings())
        path = residual_path(system, alphas)
        residuals = np.concatenate([values / slack[..., None] for values, slack in path], axis=1)
        fitted = coded[problem.rows, None] - residuals / problem.roots[:, None, None]
        values = fitted[problem.rows.searchsorted(rows).clip(max=len(problem) - 1)]
        if not weighted.all():  # a row without weight is left out of the full fit already
            others = _along_path(system, alphas, outputs, take_rows(family.X, rows[~weighted]))
            values[~weighted] = np.stack(others, axis=1)
        return [family.answer(p, folds, [values[:, a].T]) for a, p in enumerate(positions)]

    everything = np.arange(len(family.models))
    if len(everything) > 2:
        with contextlib.suppress(BudgetError, ConvergenceError):
            yield from outcomes(everything)
            return
    for position in everything.tolist():
        try:
            yield from outcomes(everything[[position]])
        except ValueError as error:
            yield family.answer(position, folds, error)


def _along_path(system: System, alphas: Floats, outputs: int, queries: Data) -> list[Any]:
    path = system.fit(alphas.repeat(outputs), np.tile(np.arange(outputs), len(alphas)))
    return list(np.split(path.expansion(queries), len(alphas), axis=1))


def _one_fold(family: Family, fold: int) -> list[Floats | Exception]:
    problem = _problem(family, family.task.training_weights(fold, family.weights))
    settings, queries = family.first._settings(), take_rows(family.X, family.task.folds[fold].test)
    alphas, outputs = _alphas(family), problem.targets.shape[1]
    method = choose_method(problem, settings)
    if method != "cg" and len(alphas) > (_FITS_PER_PATH if method == "cholesky" else 1):
        # One at a time takes less memory, and fails only the alphas that are at fault.
        with contextlib.suppress(BudgetError, ConvergenceError):
            return _along_path(factorise(problem, alphas, settings), alphas, outputs, queries)
    found: list[Floats | Exception] = []
    for alpha in alphas:
        stop_if_asked()
        try:
            found.append(solve(problem, alpha, settings).expansion(queries))
        except ValueError as error:
            found.append(error)
    return found
