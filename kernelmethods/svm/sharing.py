"""Held-out answers of SVMs: one Gram matrix for all folds, each fit started from a neighbour."""

from collections.abc import Iterator

import numpy as np

from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import holding, one_blas_thread, parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram, row_blocks
from kernelmethods.kernel_sharing import Family
from kernelmethods.svm.duals import Dual, Duals, Pairs
from kernelmethods.svm.paths import Point, follow, left_out_values
from kernelmethods.svm.small_pairs import Answers
from kernelmethods.svm.solver import Solver, Start

SET_UP = ("class_weight", "tol", "shrinking", "cache_size")
_COEFFICIENTS_AT_A_TIME = 2**23
_ROWS_PER_SOLVE = 1500  # keeping every row pays if there is a solve for each so many rows
_ALWAYS_FILLED = 1500  # with more rows, each is computed when it is first needed
_SHORT_PATH = 3


def held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    order = sorted(range(len(family.models)), key=lambda i: family.models[i]._path_position())
    family = family._replace(models=[family.models[position] for position in order])
    one_by_one = family.leaves_rows_out() and hasattr(family.first, "_formulate")
    with one_blas_thread():
        outcomes = list(_leave_one_out(family, folds) if one_by_one else _by_folds(family, folds))
    return (outcome._replace(model=order[outcome.model]) for outcome in outcomes)


class _Solutions:
    """Of every model on some folds, each given by its penalties."""

    def __init__(self, family: Family, gram: Gram, duals: Duals, penalties: list[Floats]) -> None:
        self.family, self.gram, self.duals, self.penalties = family, gram, duals, penalties
        shape = len(penalties), len(family.models)
        self.coefs = np.zeros((*shape, len(duals.rows)))
        self.intercepts = np.full((*shape, len(duals)), np.nan)
        # The solver keeps them up to date, also on rows of weight 0.
        alone = len(duals) == 1 and len(duals.rows) == len(gram.columns)
        self.outputs = np.empty(self.coefs.shape) if alone else None
        self.failures: dict[tuple[int, int], dict[int, ValueError]] = {}

    def solve(self, earlier: "_Solutions | None") -> None:
        duals, first = self.duals, self.family.first
        if isinstance(duals, Pairs) and len(duals) > 1:
            answers = Answers(self.intercepts, self.coefs, np.empty((3, len(duals))), np.empty(0))
            with holding(min(len(self.gram.columns) ** 2, budget_entries() // 2)):
                first._solve_in_bulk(self.gram, duals, self.penalties, self.family.models, answers)

        def solve_dual(index: int) -> None:
            dual = duals[index]
            start = None if earlier is None else Start(earlier.coefs[0, 0, duals.part(index)])
            with holding(_cache_entries(self.family, dual)), portion(1 / len(left)):
                solves = self.intercepts[..., index].size
                self.follow(index, _solver(self.family, self.gram, dual, solves), start)

        left = np.flatnonzero(np.isnan(self.intercepts).any(axis=(0, 1)))
        parallel_map(solve_dual, left.tolist())

    def follow(self, index: int, solver: Solver, start: Start | None) -> list[Point | ValueError]:
        """Solves one dual, and returns the first fold's path. Its first point starts the others."""
        models, targets, dual = self.family.models, self.family.targets, self.duals[index]
        if len(self.penalties) > 1 and (
            len(models) <= _SHORT_PATH or len(dual.rows) > _ALWAYS_FILLED
        ):
            (lead,) = follow(solver, dual, models[:1], targets, self.penalties[0], start)
            start = lead.start if isinstance(lead, Point) else None

        def solve_fold(fold: int) -> list[Point | ValueError]:
            with portion(1 / len(self.penalties)):
                path = follow(solver.twin(), dual, models, targets, self.penalties[fold], start)
            for position, point in enumerate(path):
                self.record(fold, position, index, point)
            return path if fold == 0 else []

        return parallel_map(solve_fold, range(len(self.penalties)), solver.threads)[0]

    def record(self, fold: int, position: int, index: int, point: Point | ValueError) -> None:
        if isinstance(point, ValueError):
            self.failures.setdefault((fold, position), {})[index] = point
            self.coefs[fold, position, self.duals.part(index)] = 0
            return
        self.coefs[fold, position, self.duals.part(index)] = point.coef
        self.intercepts[fold, position, index] = point.intercept
        if self.outputs is not None:
            self.outputs[fold, position, self.duals.rows] = point.outputs

    def values(self, fold: int, test: Indices) -> list[list[Floats] | Exception]:
        """For each model, its machines' values (duals, rows) on blocks of the test rows."""
        intercepts = self.intercepts[fold][..., None]
        if self.outputs is not None:
            blocks = [self.outputs[fold][:, None, test] + intercepts]
        else:
            weights = self.duals.weights(self.coefs[fold], len(self.gram.columns))
            support = np.flatnonzero(np.diff(weights.indptr))
            weights = weights[support]
            parts = (self.gram.over(test[part]) for part in row_blocks(len(test), intercepts.size))
            sums = (part.combine(support, weights) for part in parts)
            blocks = [each.reshape(*intercepts.shape[:2], -1) + intercepts for each in sums]
        found: list[list[Floats] | Exception] = []
        for position in range(len(intercepts)):
            errors = self.failures.get((fold, position))
            own = [np.ascontiguousarray(block[position]) for block in blocks]
            found.append(errors[min(errors)] if errors else own)
        return found


def _gram(family: Family, weights: Floats) -> Gram:
    kernel = family.kernel(weights)
    return family.gram(kernel, family.first._shifted(kernel, family.X)[0])


def _solver(family: Family, gram: Gram, dual: Dual, solves: int) -> Solver:
    solver, size = Solver(gram.over(dual.rows), family.first._settings(), True), len(dual.rows)
    if size**2 <= budget_entries() and size <= _ROWS_PER_SOLVE * solves:
        solver.share_rows(all_at_once=size <= max(_ALWAYS_FILLED, solves))
    return solver


def _cache_entries(family: Family, dual: Dual) -> int:
    whole = len(dual.rows) ** 2
    return whole if whole <= budget_entries() else int(family.first._settings().cache_entries)


def _by_folds(family: Family, folds: Indices) -> Iterator[Outcome]:
    task, duals, solved = family.task, family.first._duals(family.targets, family.weights), None
    most = _COEFFICIENTS_AT_A_TIME // (len(family.models) * len(duals.rows))
    step = max(1, most) if family.has_one_kernel() else 1
    for chosen in (folds[at : at + step] for at in range(0, len(folds), step)):
        weights = [task.training_weights(fold, family.weights) for fold in chosen]
        penalties = [family.first._penalties(family.targets, each) for each in weights]
        earlier, solved = solved, _Solutions(family, _gram(family, weights[0]), duals, penalties)
        with portion(len(chosen) / len(folds)):
            solved.solve(earlier)
        for place, fold in enumerate(chosen):
            for position, blocks in enumerate(solved.values(place, task.folds[fold].test)):
                yield family.answer(position, [fold], blocks)


def _leave_one_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    """A row changes only the machines of its own class, and only if it supports them."""
    weights, test = family.weights_of_all_folds(), family.task.test_rows(folds)
    duals, penalties = (
        family.first._duals(family.targets, weights),
        family.first._penalties(family.targets, weights),
    )
    solved = _Solutions(family, _gram(family, weights), duals, [penalties])
    place_of = np.full(len(weights), -1)
    place_of[test] = np.arange(len(test))
    left_out = np.empty((len(family.models), len(duals.rows)))

    def solve(index: int) -> None:
        dual = duals[index]
        columns = np.flatnonzero(place_of[dual.rows] >= 0)
        with holding(_cache_entries(family, dual)):
            solver = _solver(family, solved.gram, dual, len(weights))
            with portion(0):
                path = solved.follow(index, solver, None)
            for position, (model, point) in enumerate(zip(family.models, path, strict=True)):
                try:
                    if isinstance(point, Point):
                        with portion(1 / len(path) / len(duals)):
                            values = left_out_values(
                                solver, dual, model, penalties[dual.rows], point, columns
                            )
                        left_out[position, duals.edges[index] + columns] = values
                except ValueError as error:
                    solved.record(0, position, index, error)

    parallel_map(solve, range(len(duals)))
    tested = np.flatnonzero(place_of[duals.rows] >= 0)
    for position, blocks in enumerate(solved.values(0, test)):
        if not isinstance(blocks, Exception):
            blocks = [np.concatenate(blocks, axis=1)]
            blocks[0][duals.owners[tested], place_of[duals.rows[tested]]] = left_out[
                position, tested
            ]
        yield family.answer(position, folds, blocks)
