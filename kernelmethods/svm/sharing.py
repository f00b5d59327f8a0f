"""Held-out answers of SVMs: one cache of kernel rows for all folds, and warm starts along C."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.parallel import one_blas_thread, parallel_map
from kernelmethods.base.sharing import Job, Outcome, Task, refit_jobs, variant_of
from kernelmethods.base.types import Floats
from kernelmethods.gram import Gram, gram_of, row_blocks
from kernelmethods.kernel_groups import Cell, KernelGroup
from kernelmethods.svm.duals import Dual, Targets, coefficient_matrix
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.solver import Solver, Start

RESPONSES = {"predict": "_labels", "decision_function": "_decisions"}


class _Chain(NamedTuple):
    """Cells of one fold that differ little, each started from the one before."""

    cells: list[Cell]
    penalties: Floats


def jobs_of(task: Task, group: KernelGroup) -> list[Job]:
    """A job for the cells whose duals are built alike, which is nearly always all of them."""
    alike: dict[Any, list[Cell]] = defaultdict(list)
    for cell in group.cells:
        alike[id(getattr(cell.model, "class_weight", None)), cell.model._settings()].append(cell)
    return [job for cells in alike.values() for job in _jobs(task, group, cells)]


def _jobs(task: Task, group: KernelGroup, cells: list[Cell]) -> list[Job]:
    model, weights = cells[0].model, group.weights.copy()
    by_fold: dict[int, list[Cell]] = defaultdict(list)
    for cell in sorted(cells, key=lambda cell: cell.model._path_position()):
        by_fold[cell.fold].append(cell)
    jobs, chains = [], []
    targets = model._check_targets(task.y, weights)
    for fold, members in by_fold.items():
        fold_weights = task.training_weights(fold, weights)
        if model._is_complete(targets, fold_weights):
            chains.append(_Chain(members, model._penalties(targets, fold_weights)))
        else:  # a missing class changes the pairs
            jobs += [job for c in members for job in refit_jobs(c.model, task, c.candidate, [fold])]
    duals = model._duals(targets, weights)
    entries = min(model._settings().cache_entries, max(len(dual.rows) for dual in duals) ** 2)
    run = functools.partial(_run, task, group, targets, duals, chains)
    return [Job(run, entries), *jobs] if chains else jobs


def _run(
    task: Task, group: KernelGroup, targets: Targets, duals: list[Dual], chains: list[_Chain]
) -> Iterator[Outcome]:
    model = chains[0].cells[0].model
    try:
        gram = gram_of(group.kernel, model._shifted(group.kernel, group.X)[0])
    except ValueError as error:
        yield from (Outcome(c.candidate, c.fold, error) for chain in chains for c in chain.cells)
        return

    def solve(dual: Dual) -> list[list[Machine | ValueError]]:
        solver = Solver(gram.over(dual.rows), model._settings(), repeated=True)
        return [list(_follow(solver, dual, targets, chain)) for chain in chains]

    with one_blas_thread():
        solved = parallel_map(solve, duals, model._concurrent_duals(duals))
    for position, chain in enumerate(chains):
        results = zip(*(by_chain[position] for by_chain in solved), strict=True)
        for cell, machines in zip(chain.cells, results, strict=True):
            failure = next((m for m in machines if isinstance(m, ValueError)), None)
            result = failure or _respond(task, cell, gram, targets, duals, machines)
            yield Outcome(cell.candidate, cell.fold, result)


def _follow(
    solver: Solver, dual: Dual, targets: Targets, chain: _Chain
) -> Iterator[Machine | ValueError]:
    weights, start, last = chain.penalties[dual.rows], None, 1.0
    for cell in chain.cells:
        C = getattr(cell.model, "C", 1.0)
        try:
            cell.model._check_feasible(targets, chain.penalties)
            machine = cell.model._solve(
                solver, dual, weights, _rescaled(start, weights * last, C / last)
            )
        except ValueError as error:
            yield error.with_traceback(None)
        else:
            start, last = Start(machine.coef, machine.outputs), C
            yield machine


def _rescaled(start: Start | None, bounds: Floats, growth: float) -> Start | None:
    """Coefficients on their bound grow with C. Where most are free, they stay much the same."""
    if start is None or not np.isfinite(growth):
        return None
    support = np.count_nonzero(start.coef)
    bounded = np.count_nonzero((abs(start.coef) >= bounds) & (bounds > 0))
    return start.times(growth) if 4 * bounded > support else start


def _respond(
    task: Task, cell: Cell, gram: Gram, targets: Targets, duals: list[Dual], machines: Any
) -> list[Any]:
    test = task.folds[cell.fold].test
    intercepts = np.array([[machine.intercept] for machine in machines])
    if len(duals) == 1 and len(duals[0].rows) == len(gram.columns):
        outputs = np.empty(len(gram.columns))
        outputs[duals[0].rows] = machines[0].outputs  # the solver kept these up to date
        blocks = [outputs[None, test] + intercepts]
    else:
        coef = coefficient_matrix(duals, [machine.coef for machine in machines], len(gram.columns))
        support = np.flatnonzero(np.diff(coef.indptr))
        parts = (gram.over(test[part]) for part in row_blocks(len(test), len(duals)))
        blocks = [
            np.add(part.combine(support, coef[support]), intercepts, order="C") for part in parts
        ]
    model = variant_of(cell.model, {})
    model._adopt(targets)
    methods = [getattr(model, RESPONSES[str(response)]) for response in task.responses]
    return [np.concatenate([method(block) for block in blocks]) for method in methods]
