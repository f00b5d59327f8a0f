"""Held-out answers of SVMs: one Gram matrix for all folds, each fit started from a neighbour."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np

from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import holding, one_blas_thread, parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram, row_blocks
from kernelmethods.kernel_sharing import Family
from kernelmethods.svm.duals import Dual, coefficient_matrix
from kernelmethods.svm.paths import Point, follow, left_out_values
from kernelmethods.svm.solver import Solver, Start

SET_UP = ("class_weight", "tol", "shrinking", "cache_size")
_FOLDS_AT_A_TIME = 10
_ROWS_PER_SOLVE = 400  # filling in every row pays if there is a solve for each so many rows
_SHORT_PATH = 3

Path: TypeAlias = list[Point | ValueError]


def held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    order = sorted(range(len(family.models)), key=lambda i: family.models[i]._path_position())
    family = family._replace(models=[family.models[position] for position in order])
    one_by_one = family.leaves_rows_out() and hasattr(family.first, "_formulate")
    with one_blas_thread():
        outcomes = list(_leave_one_out(family, folds) if one_by_one else _by_folds(family, folds))
    return (outcome._replace(model=order[outcome.model]) for outcome in outcomes)


def _gram(family: Family, weights: Floats) -> Gram:
    kernel = family.kernel(weights)
    return family.gram(kernel, family.first._shifted(kernel, family.X)[0])


def _solver(family: Family, gram: Gram, dual: Dual, solves: int) -> Solver:
    solver, size = Solver(gram.over(dual.rows), family.first._settings(), True), len(dual.rows)
    if size**2 <= budget_entries() and size <= _ROWS_PER_SOLVE * solves:
        solver.keep_every_row()
    return solver


def _cache_entries(family: Family, dual: Dual) -> int:
    whole = len(dual.rows) ** 2
    return whole if whole <= budget_entries() else int(family.first._settings().cache_entries)


def _by_folds(family: Family, folds: Indices) -> Iterator[Outcome]:
    task, first, targets = family.task, family.first, family.targets
    step = _FOLDS_AT_A_TIME if family.has_one_kernel() else 1
    duals = first._duals(targets, family.weights)
    starts: list[Floats | None] = [None] * len(duals)
    for at in range(0, len(folds), step):
        chosen = folds[at : at + step]
        weights = [task.training_weights(fold, family.weights) for fold in chosen]
        gram = _gram(family, weights[0])
        penalties = [first._penalties(targets, fold_weights) for fold_weights in weights]

        def solve(index: int, gram: Gram = gram, penalties: Any = penalties) -> list[Path]:
            share = len(penalties) / len(folds) / len(duals)
            with holding(_cache_entries(family, duals[index])), portion(share):
                paths = _paths(family, gram, duals[index], penalties, starts[index])
            starts[index] = paths[0][0].coef if isinstance(paths[0][0], Point) else None
            return paths

        solved = parallel_map(solve, range(len(duals)))
        for place, fold in enumerate(chosen):
            paths = [by_fold[place] for by_fold in solved]
            for position, blocks in enumerate(_values(gram, duals, paths, task.folds[fold].test)):
                yield family.answer(position, [fold], blocks)


def _paths(
    family: Family, gram: Gram, dual: Dual, penalties: list[Floats], coef: Floats | None
) -> list[Path]:
    """One dual on some folds. The first fold's first solution starts the others."""
    models, targets = family.models, family.targets
    solver = _solver(family, gram, dual, len(models) * len(penalties))
    start = None if coef is None else Start(coef)
    if len(penalties) > 1 and (len(models) <= _SHORT_PATH or len(dual.rows) > 2000):
        (lead,) = follow(solver, dual, models[:1], targets, penalties[0], start)
        start = lead.start if isinstance(lead, Point) else None

    def solve(fold_penalties: Floats) -> Path:
        with portion(1 / len(penalties)):
            return follow(solver.twin(), dual, models, targets, fold_penalties, start)

    return parallel_map(solve, penalties, None if solver.has_every_row else 1)


def _values(
    gram: Gram, duals: list[Dual], paths: list[Path], test: Indices
) -> list[list[Floats] | Exception]:
    """For each model, its machines' values (duals, rows) on blocks of the test rows."""
    by_model = list(zip(*paths, strict=True))
    found: list[Any] = [
        next((p for p in each if not isinstance(p, Point)), []) for each in by_model
    ]
    solved = [position for position, blocks in enumerate(found) if blocks == []]
    points: list[Any] = [point for position in solved for point in by_model[position]]
    if not solved:
        return found
    if len(duals) == 1:  # the solver kept the outputs on its rows up to date
        places = np.full(len(gram.columns), -1)
        places[duals[0].rows] = np.arange(len(duals[0].rows))
        if ((places := places[test]) >= 0).all():
            for position, point in zip(solved, points, strict=True):
                found[position].append(point.outputs[None, places] + point.intercept)
            return found
    coef = coefficient_matrix(duals * len(solved), [p.coef for p in points], len(gram.columns))
    support = np.flatnonzero(np.diff(coef.indptr))
    intercepts = np.array([[point.intercept] for point in points])
    for part in row_blocks(len(test), len(points)):
        values = np.add(
            gram.over(test[part]).combine(support, coef[support]), intercepts, order="C"
        )
        for position, block in zip(solved, np.split(values, len(solved)), strict=True):
            found[position].append(block)
    return found


def _leave_one_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    """A row changes only the machines of its own class, and only if it supports them."""
    weights, targets = family.weights_of_all_folds(), family.targets
    gram, penalties = _gram(family, weights), family.first._penalties(targets, weights)
    duals, test = family.first._duals(targets, weights), family.task.test_rows(folds)
    place_of = np.full(len(weights), -1)
    place_of[test] = np.arange(len(test))

    def solve(dual: Dual) -> tuple[Path, list[Floats | None], Indices]:
        solver = _solver(family, gram, dual, len(test))
        path = follow(solver, dual, family.models, targets, penalties, None)
        columns = np.flatnonzero(place_of[dual.rows] >= 0)
        values: list[Floats | None] = [None] * len(path)
        for position, (model, point) in enumerate(zip(family.models, path, strict=True)):
            try:
                if isinstance(point, Point):
                    own = penalties[dual.rows]
                    with portion(1 / len(path) / len(duals)):
                        values[position] = left_out_values(solver, dual, model, own, point, columns)
            except ValueError as error:
                path[position] = error
        return path, values, place_of[dual.rows[columns]]

    def solve_in_turn(dual: Dual) -> tuple[Path, list[Floats | None], Indices]:
        with holding(_cache_entries(family, dual)):
            return solve(dual)

    solved = parallel_map(solve_in_turn, duals)
    for position in range(len(family.models)):
        (blocks,) = _values(
            gram, duals, [path[position : position + 1] for path, *_ in solved], test
        )
        if not isinstance(blocks, Exception):
            blocks = [np.concatenate(blocks, axis=1)]
            for line, (_, values, places) in zip(blocks[0], solved, strict=True):
                line[places] = values[position]
        yield family.answer(position, folds, blocks)
