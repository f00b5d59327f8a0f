"""Held-out answers of SVMs: one cache of kernel rows for all folds, and warm starts along C."""

import functools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.classes import Targets
from kernelmethods.base.parallel import one_blas_thread, parallel_map
from kernelmethods.base.sharing import Job, Outcome, Task
from kernelmethods.base.types import Floats
from kernelmethods.gram import Gram, gram_of, row_blocks
from kernelmethods.kernel_choice import may_be_indefinite
from kernelmethods.kernel_groups import Cell, KernelGroup, refit_cells
from kernelmethods.svm.duals import Dual, coefficient_matrix
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.solver import Solver, Start

SET_UP = ("class_weight", "tol", "shrinking", "cache_size")


class _Chain(NamedTuple):
    """Cells of one fold that differ little, each started from the one before."""

    cells: list[Cell]
    penalties: Floats


def jobs_of(task: Task, group: KernelGroup) -> list[Job]:
    if may_be_indefinite(group.kernel):
        return refit_cells(task, group.cells)
    model, targets, weights = group.cells[0].model, group.targets, group.weights
    jobs, chains = [], []
    for fold, cells in group.by_fold().items():
        fold_weights = task.training_weights(fold, weights)
        if targets.all_present(fold_weights):
            path = sorted(cells, key=lambda cell: cell.model._path_position())
            chains.append(_Chain(path, model._penalties(targets, fold_weights)))
        else:  # a missing class changes the pairs
            jobs += refit_cells(task, cells)
    duals = model._duals(targets, weights)
    run = functools.partial(_run, task, group, duals, chains)
    return [Job(run, model._largest_cache(duals)), *jobs] if chains else jobs


def _run(
    task: Task, group: KernelGroup, duals: list[Dual], chains: list[_Chain]
) -> Iterator[Outcome]:
    model, targets = group.cells[0].model, group.targets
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
    return list(cell.model._respond(task, targets, blocks))
