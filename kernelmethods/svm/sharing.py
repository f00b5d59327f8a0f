"""Held-out answers of SVMs: one Gram matrix for all folds, each fit started from a neighbour."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse

from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import holding, one_blas_thread, parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram, row_blocks
from kernelmethods.kernel_sharing import Family
from kernelmethods.svm.duals import Dual
from kernelmethods.svm.paths import Point, follow, left_out_values, widen_small_pairs
from kernelmethods.svm.solver import Solver, Start

SET_UP = ("class_weight", "tol", "shrinking", "cache_size")
_COEFFICIENTS_AT_A_TIME = 2**23
_ROWS_PER_SOLVE = 1500  # keeping every row pays if there is a solve for each so many rows
_ALWAYS_FILLED = 1500  # with more rows, each is computed when it is first needed
_SMALL_DUAL = 500  # rows, below which Python's share of a solve matters
_SHORT_PATH = 3


def held_out(family: Family, folds: Indices) -> Iterator[Outcome]:
    order = sorted(range(len(family.models)), key=lambda i: family.models[i]._path_position())
    family = family._replace(models=[family.models[position] for position in order])
    one_by_one = family.leaves_rows_out() and hasattr(family.first, "_formulate")
    with one_blas_thread():
        outcomes = list(_leave_one_out(family, folds) if one_by_one else _by_folds(family, folds))
    return (outcome._replace(model=order[outcome.model]) for outcome in outcomes)


class _Duals:
    """A model's duals, with their rows laid end to end."""

    def __init__(self, family: Family, weights: Floats) -> None:
        self.each: list[Dual] = family.first._duals(family.targets, weights)
        self.rows = np.concatenate([dual.rows for dual in self.each])
        self.edges = np.cumsum([0, *(len(dual.rows) for dual in self.each)])
        self.by_row = np.argsort(self.rows, kind="stable")
        self.owners = np.arange(len(self.each)).repeat(np.diff(self.edges))[self.by_row]

    def part(self, index: int) -> slice:
        return slice(self.edges[index], self.edges[index + 1])

    def weights(self, coefs: Floats, rows: int) -> sparse.csr_array:
        """(training rows, models x duals), from coefficients (models, rows end to end)."""
        columns = self.owners[:, None] + len(self.each) * np.arange(len(coefs))
        starts = len(coefs) * np.append(0, np.bincount(self.rows, minlength=rows).cumsum())
        entries = coefs.T.take(self.by_row, axis=0).ravel(), columns.ravel(), starts
        weights = sparse.csr_array(entries, (rows, len(coefs) * len(self.each)))
        weights.eliminate_zeros()
        return weights


class _Solutions:
    """Of every model on some folds, each given by its penalties."""

    def __init__(self, family: Family, gram: Gram, duals: _Duals, penalties: list[Floats]) -> None:
        self.family, self.gram, self.duals, self.penalties = family, gram, duals, penalties
        shape = len(penalties), len(family.models)
        self.coefs = np.zeros((*shape, len(duals.rows)))
        self.intercepts = np.full((*shape, len(duals.each)), np.nan)
        # The solver keeps them up to date, also on rows of weight 0.
        alone = len(duals.each) == 1 and len(duals.rows) == len(gram.columns)
        self.outputs = np.empty(self.coefs.shape) if alone else None
        self.failures: dict[tuple[int, int], dict[int, ValueError]] = {}

    def solve(self, earlier: "_Solutions | None") -> None:
        duals, size = self.duals, len(self.gram.columns)
        small = len(duals.rows) <= _SMALL_DUAL * len(duals.each) and 2 * size**2 <= budget_entries()
        if len(duals.each) > 1 and small and hasattr(self.family.first, "_formulate"):
            with holding(size**2):
                prices = np.array([model.C for model in self.family.models], float)
                widen_small_pairs(
                    self.gram, duals.each, self.family.first._settings(), np.array(self.penalties),
                    prices, self.coefs, self.intercepts,
                )  # fmt: skip

        def solve_dual(index: int) -> None:
            dual = duals.each[index]
            start = None if earlier is None else Start(earlier.coefs[0, 0, duals.part(index)])
            with holding(_cache_entries(self.family, dual)), portion(1 / len(left)):
                solves = self.intercepts[..., index].size
                self.follow(index, _solver(self.family, self.gram, dual, solves), start)

        left = np.flatnonzero(np.isnan(self.intercepts).any(axis=(0, 1)))
        parallel_map(solve_dual, left.tolist())

    def follow(self, index: int, solver: Solver, start: Start | None) -> list[Point | ValueError]:
        """Solves one dual, and returns the first fold's path. Its first point starts the others."""
        models, targets, dual = self.family.models, self.family.targets, self.duals.each[index]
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
    task, duals, solved = family.task, _Duals(family, family.weights), None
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
    duals, penalties = _Duals(family, weights), family.first._penalties(family.targets, weights)
    solved = _Solutions(family, _gram(family, weights), duals, [penalties])
    place_of = np.full(len(weights), -1)
    place_of[test] = np.arange(len(test))
    left_out = np.empty((len(family.models), len(duals.rows)))

    def solve(index: int) -> None:
        dual = duals.each[index]
        columns = np.flatnonzero(place_of[dual.rows] >= 0)
        with holding(_cache_entries(family, dual)):
            solver = _solver(family, solved.gram, dual, len(weights))
            with portion(0):
                path = solved.follow(index, solver, None)
            for position, (model, point) in enumerate(zip(family.models, path, strict=True)):
                try:
                    if isinstance(point, Point):
                        with portion(1 / len(path) / len(duals.each)):
                            values = left_out_values(
                                solver, dual, model, penalties[dual.rows], point, columns
                            )
                        left_out[position, duals.edges[index] + columns] = values
                except ValueError as error:
                    solved.record(0, position, index, error)

    parallel_map(solve, range(len(duals.each)))
    places = place_of[duals.rows[duals.by_row]]
    owners, sources = duals.owners[places >= 0], duals.by_row[places >= 0]
    for position, blocks in enumerate(solved.values(0, test)):
        if not isinstance(blocks, Exception):
            blocks = [np.concatenate(blocks, axis=1)]
            blocks[0][owners, places[places >= 0]] = left_out[position, sources]
        yield family.answer(position, folds, blocks)
