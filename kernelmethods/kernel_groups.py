"""The first step of sharing work: which candidates and folds use the same Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.classes import Targets
from kernelmethods.base.sharing import Candidate, Job, Task, failed_job, refit_jobs, variant_of
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_weights, row_count
from kernelmethods.kernel_choice import DEFAULTS, FittedKernel, is_function, is_precomputed


class Cell(NamedTuple):
    """One candidate on one fold."""

    candidate: int
    fold: int
    model: Any


class KernelGroup(NamedTuple):
    """Cells with one kernel, whose models differ only in what the solver can vary cheaply."""

    kernel: FittedKernel
    X: Data  # checked
    targets: Targets
    weights: Floats  # of all the rows
    cells: list[Cell]

    def by_fold(self) -> dict[int, list[Cell]]:
        folds: dict[int, list[Cell]] = defaultdict(list)
        for cell in self.cells:
            folds[cell.fold].append(cell)
        return folds


def jobs_by_kernel(
    estimator: Any,
    task: Task,
    candidates: Sequence[Candidate],
    set_up: Sequence[str],
    jobs_of: Callable[[Task, KernelGroup], list[Job]],
) -> list[Job]:
    """Within a group, the parameters named in `set_up` are equal too.

    A width taken from the data is chosen anew on each fold's training rows.
    """
    jobs: list[Job] = []
    groups: dict[Hashable, KernelGroup] = {}
    weights, folds = check_weights(task.weights, row_count(task.X)), range(len(task.folds))
    models = [variant_of(estimator, candidate) for candidate in candidates]
    known: dict[Hashable, Any] = {}

    def once(key: Hashable, compute: Callable[..., Any], *args: Any) -> Any:
        if key not in known:
            known[key] = compute(*args)
        return known[key]

    for index, model in enumerate(models):
        if is_function(model.kernel) or not model._can_share(task):
            jobs += refit_jobs(model, task, index)
            continue
        X = once(is_precomputed(model.kernel), _checked_rows, model, task)
        setting, naming = _identity(model, set_up), _identity(model, ("kernel", *DEFAULTS))
        try:
            model._check_params()
            targets, used = once(("targets", setting), _checked_targets, model, task, weights)
            kernels = once(("kernels", naming), _kernel_of_each_fold, model, X, task, weights)
        except ValueError as error:
            jobs.append(failed_job(error, index, folds))
            continue
        for fold, kernel in enumerate(kernels):
            group = groups.setdefault((kernel, setting), KernelGroup(kernel, X, targets, used, []))
            group.cells.append(Cell(index, fold, model))
    return jobs + [job for group in groups.values() for job in jobs_of(task, group)]


def refit_cells(task: Task, cells: list[Cell]) -> list[Job]:
    return [
        job for cell in cells for job in refit_jobs(cell.model, task, cell.candidate, [cell.fold])
    ]


def _checked_rows(model: Any, task: Task) -> Data:
    return variant_of(model, {})._check_rows(task.X, fitting=True)


def _checked_targets(model: Any, task: Task, weights: Floats) -> tuple[Targets, Floats]:
    weights = weights.copy()  # a class weight of 0 clears some
    return model._check_targets(task.y, weights), weights


def _identity(model: Any, names: Sequence[str]) -> Hashable:
    values = (getattr(model, name, None) for name in names)
    return tuple(value if np.isscalar(value) else (id(value),) for value in values)


def _kernel_of_each_fold(model: Any, X: Data, task: Task, weights: Floats) -> list[FittedKernel]:
    if not (isinstance(model.gamma, str) and model.gamma == "scale"):
        return [model._choose_kernel(X, weights)] * len(task.folds)
    return [
        model._choose_kernel(X, task.training_weights(f, weights)) for f in range(len(task.folds))
    ]
