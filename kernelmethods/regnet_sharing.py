"""Held-out answers of networks: one factorisation for a path of alphas, and for leave-one-out."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from kernelmethods.base.errors import BudgetError, ConvergenceError
from kernelmethods.base.sharing import Job, Outcome, Task
from kernelmethods.base.types import Floats
from kernelmethods.base.validation import take_rows
from kernelmethods.kernel_groups import KernelGroup, refit_cells
from kernelmethods.ridge.leave_one_out import residual_path
from kernelmethods.ridge.methods import choose_method, factorise, solve
from kernelmethods.ridge.problem import Problem

_FITS_PER_PATH = 10  # Cholesky factorisations that cost as much as one for all alphas
SET_UP = ("class_weight", "fit_intercept", "solver", "tol", "n_centers", "random_state")


def jobs_of(task: Task, group: KernelGroup) -> list[Job]:
    jobs, singles, folds = [], [], group.by_fold()
    closed_form = len(folds) > 1 and _has_closed_form(group.cells[0].model)
    for fold, cells in folds.items():
        if not group.targets.all_present(task.training_weights(fold, group.weights)):
            jobs += refit_cells(task, cells)
        elif closed_form and _leaves_one_out(task, fold, group.weights):
            singles += cells
        else:
            jobs.append(_job(_one_fold, task, group._replace(cells=cells)))
    return [*jobs, _job(_leave_one_out, task, group._replace(cells=singles))] if singles else jobs


def _has_closed_form(model: Any) -> bool:
    """Centres and balanced weights change with the row that is left out."""
    return model.n_centers is None and not isinstance(getattr(model, "class_weight", None), str)


def _leaves_one_out(task: Task, fold: int, weights: Floats) -> bool:
    train, test = task.folds[fold]
    if len(test) != 1 or not weights[test[0]]:
        return False
    return bool((np.bincount(np.append(train, test), minlength=len(weights)) == 1).all())


def _job(
    values_of: Callable[[Task, KernelGroup], Sequence[Any]], task: Task, group: KernelGroup
) -> Job:
    """`values_of` gives each cell's function on its test rows, or the error that prevents it."""

    def run() -> Iterator[Outcome]:
        try:
            found = values_of(task, group)
        except ValueError as error:
            found = [error] * len(group.cells)
        for (candidate, fold, model), values in zip(group.cells, found, strict=True):
            failed = isinstance(values, ValueError)
            yield Outcome(
                candidate,
                fold,
                values if failed else model._respond(task, group.targets, [values.T]),
            )

    return Job(run)


def _problem(group: KernelGroup, weights: Floats) -> Problem:
    model, targets = group.cells[0].model, group.targets
    penalties = model._penalties(targets, weights)
    return Problem(group.kernel, group.X, model._coded(targets), penalties, model.fit_intercept)


def _leave_one_out(task: Task, group: KernelGroup) -> list[Floats]:
    cells, model = group.cells, group.cells[0].model
    problem, coded = _problem(group, group.weights), model._coded(group.targets)
    alphas, which = np.unique([float(cell.model.alpha) for cell in cells], return_inverse=True)
    path = residual_path(factorise(problem, alphas, model._settings()), alphas)
    residuals = np.concatenate([values / slack[..., None] for values, slack in path], axis=1)
    rows = np.array([task.folds[cell.fold].test[0] for cell in cells])
    places = problem.rows.searchsorted(rows)
    return list((coded[rows] - residuals[places, which] / problem.roots[places, None])[:, None])


def _one_fold(task: Task, group: KernelGroup) -> list[Floats | ValueError]:
    cells, (_, fold, model) = group.cells, group.cells[0]
    problem = _problem(group, task.training_weights(fold, group.weights))
    settings, queries = model._settings(), take_rows(group.X, task.folds[fold].test)
    alphas, outputs = (
        np.array([float(cell.model.alpha) for cell in cells]),
        problem.targets.shape[1],
    )
    method = choose_method(problem, settings)
    if method != "cg" and len(cells) > (_FITS_PER_PATH if method == "cholesky" else 1):
        # One at a time takes less memory, and fails only the alphas that are at fault.
        with contextlib.suppress(BudgetError, ConvergenceError):
            system = factorise(problem, alphas, settings)
            path = system.fit(alphas.repeat(outputs), np.tile(np.arange(outputs), len(alphas)))
            return list(np.split(path.expansion(queries), len(alphas), axis=1))
    found: list[Floats | ValueError] = []
    for alpha in alphas:
        try:
            found.append(solve(problem, alpha, settings).expansion(queries))
        except ValueError as error:
            found.append(error.with_traceback(None))
    return found
