"""Held-out answers of networks: one factorisation for a path of alphas, and for leave-one-out."""

import contextlib
from collections.abc import Iterator

import numpy as np

from kernelmethods.base.errors import BudgetError, ConvergenceError
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import holding, stop_if_asked
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Floats, Indices
from kernelmethods.base.validation import take_rows
from kernelmethods.kernel_sharing import Family
from kernelmethods.ridge.leave_one_out import residual_path
from kernelmethods.ridge.methods import choose_method, factorise, solve
from kernelmethods.ridge.problem import Problem

_FITS_PER_PATH = 6  # Cholesky factorisations that cost as much as one for all alphas
SET_UP = ("class_weight", "fit_intercept", "solver", "tol", "n_centers", "random_state")


def held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    with holding(budget_entries()):  # one at a time: LAPACK has threads of its own
        return iter(list(_held_out(family, folds)))


def _held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    # Centres change with the row that is left out.
    if family.leaves_rows_out() and family.first.n_centers is None:
        weighted = family.weights[family.task.test_rows(folds)] > 0
        if weighted.any():
            yield from _leave_one_out(family, folds[weighted])
        folds = folds[~weighted]
    for fold in folds:
        stop_if_asked()
        with portion(1 / len(folds)):
            found = _one_fold(family, fold)
        for position, values in enumerate(found):
            blocks = values if isinstance(values, Exception) else [values.T]
            yield family.answer(position, [fold], blocks)


def _problem(family: Family, weights: Floats) -> Problem:
    model, targets = family.first, family.targets
    penalties, coded = model._penalties(targets, weights), model._coded(targets)
    return Problem(family.kernel(weights), family.X, coded, penalties, model.fit_intercept)


def _alphas(family: Family) -> Floats:
    return np.array([float(model.alpha) for model in family.models])


def _leave_one_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    problem, rows = _problem(family, family.weights_of_all_folds()), family.task.test_rows(folds)
    places, coded = problem.rows.searchsorted(rows), family.first._coded(family.targets)[rows]

    def outcomes(positions: Indices) -> list[Outcome]:
        alphas = _alphas(family)[positions]
        path = residual_path(factorise(problem, alphas, family.first._settings()), alphas)
        residuals = np.concatenate([values / slack[..., None] for values, slack in path], axis=1)
        values = coded[:, None] - residuals[places] / problem.roots[places, None, None]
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


def _one_fold(family: Family, fold: int) -> list[Floats | Exception]:
    problem = _problem(family, family.task.training_weights(fold, family.weights))
    settings, queries = family.first._settings(), take_rows(family.X, family.task.folds[fold].test)
    alphas, outputs = _alphas(family), problem.targets.shape[1]
    method = choose_method(problem, settings)
    if method != "cg" and len(alphas) > (_FITS_PER_PATH if method == "cholesky" else 1):
        # One at a time takes less memory, and fails only the alphas that are at fault.
        with contextlib.suppress(BudgetError, ConvergenceError):
            system = factorise(problem, alphas, settings)
            path = system.fit(alphas.repeat(outputs), np.tile(np.arange(outputs), len(alphas)))
            return list(np.split(path.expansion(queries), len(alphas), axis=1))
    found: list[Floats | Exception] = []
    for alpha in alphas:
        stop_if_asked()
        try:
            found.append(solve(problem, alpha, settings).expansion(queries))
        except ValueError as error:
            found.append(error)
    return found
