"""The first step of sharing work: which candidates and folds use the same Gram matrix."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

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
    kernel: FittedKernel
    X: Data  # checked
    weights: Floats  # of all the rows
    cells: list[Cell]


def jobs_by_kernel(
    estimator: Any,
    task: Task,
    candidates: Sequence[Candidate],
    jobs_of: Callable[[KernelGroup], list[Job]],
) -> list[Job]:
    """A width taken from the data is chosen anew on each fold's training rows."""
    jobs: list[Job] = []
    groups: dict[Any, list[Cell]] = defaultdict(list)
    weights, folds = check_weights(task.weights, row_count(task.X)), range(len(task.folds))
    checked: dict[bool, Data] = {}
    kernels: dict[Hashable, list[FittedKernel]] = {}
    for index, candidate in enumerate(candidates):
        model = variant_of(estimator, candidate)
        if is_function(model.kernel) or not model._can_share(task):
            jobs += refit_jobs(model, task, index)
            continue
        kind = is_precomputed(model.kernel)
        if kind not in checked:
            checked[kind] = variant_of(model, {})._check_rows(task.X, fitting=True)
        key = tuple(id(getattr(model, name)) for name in ("kernel", *DEFAULTS))
        try:
            model._check_params()
            if key not in kernels:
                kernels[key] = _kernel_of_each_fold(model, checked[kind], task, weights)
        except ValueError as error:
            jobs.append(failed_job(error, index, folds))
            continue
        for fold, kernel in enumerate(kernels[key]):
            groups[kernel].append(Cell(index, fold, model))
    for kernel, cells in groups.items():
        jobs += jobs_of(KernelGroup(kernel, checked[is_precomputed(kernel)], weights, cells))
    return jobs


def _kernel_of_each_fold(model: Any, X: Data, task: Task, weights: Floats) -> list[FittedKernel]:
    if not (isinstance(model.gamma, str) and model.gamma == "scale"):
        return [model._choose_kernel(X, weights)] * len(task.folds)
    return [
        model._choose_kernel(X, task.training_weights(f, weights)) for f in range(len(task.folds))
    ]
