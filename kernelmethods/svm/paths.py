"""Many solutions of one dual: along a path of parameters, and without each row in turn."""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.classes import Targets
from kernelmethods.base.errors import TooSlowError
from kernelmethods.base.parallel import parallel_map, stop_if_asked
from kernelmethods.base.progress import portion
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm import variations
from kernelmethods.svm.duals import Dual
from kernelmethods.svm.solver import Solver, Start
from kernelmethods.svm.unlearning import tableau_of

_ROWS_PER_CALL = 32


class Point(NamedTuple):
    """A solution, as far as held-out answers need it."""

    coef: Floats
    outputs: Floats  # K coef
    intercept: float

    @property
    def start(self) -> Start:
        return Start(self.coef, self.outputs)


def follow(
    solver: Solver,
    dual: Dual,
    models: Sequence[Any],
    targets: Targets,
    penalties: Floats,
    start: Start | None,
) -> list[Point | ValueError]:
    """The solution of each model, which come in the order of their `_path_position`."""
    found: list[Point | ValueError] = []
    for _, leg in itertools.groupby(models, _leg):
        points = _along(solver, dual, list(leg), targets, penalties, start)
        start = points[0].start if isinstance(points[0], Point) else start
        found += points
    return found


def _leg(model: Any) -> Any:
    """Equal for models that differ in their last parameter alone: C, or else nu."""
    return model._path_position()[:-1] if hasattr(model, "C") else None


def _along(
    solver: Solver,
    dual: Dual,
    models: list[Any],
    targets: Targets,
    penalties: Floats,
    start: Start | None,
) -> list[Point | ValueError]:
    weights, found = penalties[dual.rows], list[Point | ValueError]()
    prices = np.array([getattr(model, "C", 1.0) for model in models], float)
    last = prices[0]  # the C that `start` belongs to
    while len(found) < len(models):
        stop_if_asked()
        ahead = prices[len(found) :][prices[len(found) :] < math.inf]
        if solver.has_every_row and hasattr(models[0], "_formulate") and ahead.size:
            points, unfinished = _widen(solver, dual, models[0], weights, last, ahead, start)
            found += points
            if len(found) == len(models):
                break
            start = unfinished or points[-1].start
            last = ahead[min(len(points), len(ahead) - 1)]
        model, C = models[len(found)], prices[len(found)]
        try:
            model._check_feasible(targets, penalties)
            machine = model._solve(solver, dual, weights, _rescaled(start, weights, C, last))
        except TooSlowError as error:  # a larger C would stall for longer still
            found += [error] * (len(models) - len(found) if hasattr(model, "C") else 1)
        except ValueError as error:
            found.append(error)
            start = None
        else:
            found.append(Point(machine.coef, machine.outputs, machine.intercept))
            start, last = Start(machine.coef, machine.outputs), C
    return found


def _widen(
    solver: Solver,
    dual: Dual,
    model: Any,
    weights: Floats,
    last: float,
    prices: Floats,
    start: Start | None,
) -> tuple[list[Point], Start | None]:
    """The points that compiled code reaches, and how far it came with the next one."""
    problem, unit, centre = model._formulate(dual, weights, last)
    growths = prices / np.append(last, prices[:-1])
    (coefs, outputs), multipliers = np.empty((2, len(prices), len(weights))), np.empty(len(prices))
    done = variations.widen(solver.run(problem, start, unit), growths, coefs, outputs, multipliers)
    points = [Point(coefs[k], outputs[k], centre - multipliers[k]) for k in range(done)]
    if done == len(prices):
        return points, None
    # The gradient is not passed on if it may have gathered rounding.
    return points, Start(coefs[done], outputs[done] if solver.is_clean(coefs[done], unit) else None)


def _rescaled(start: Start | None, weights: Floats, C: float, last: float) -> Start | None:
    if start is None or last == C:
        return start
    if math.inf == C:
        return None
    bounds = last * weights
    grows = variations.bounded_share(start.coef, -bounds, bounds) > variations.GROWS_WITH_C
    return start.times(C / last) if grows else start


def left_out_values(
    solver: Solver, dual: Dual, model: Any, weights: Floats, full: Point, columns: Indices
) -> Floats:
    """The function at each of those columns when fitted without it, for SVC and SVR."""
    values = full.outputs[columns] + full.intercept
    size = abs(full.coef)
    # With no free coefficient, any row can be the one that holds the intercept in place.
    pinned = ((size > 0) & (size < model.C * np.where(weights, weights, 1))).any()
    needed = np.flatnonzero(size[columns] > 0) if pinned else np.arange(len(columns))
    problem, unit, centre = model._formulate(dual, weights, float(model.C))
    quick = solver.has_every_row and math.inf > model.C
    whole = solver.run(problem, full.start, unit) if quick else None
    tableau = whole and tableau_of(whole.v, whole.K, whole.slots)

    def solve(places: Indices) -> None:
        own = solver.twin()
        while places.size:
            if whole is not None:
                found = np.empty(len(places))
                done = variations.leave_out(
                    own.fork(whole), whole.v, tableau, columns[places], found
                )
                values[places[:done]], places = centre + found[:done], places[done:]
            if places.size:
                column = columns[places[0]]
                others = weights * (np.arange(len(weights)) != column)
                machine = model._solve(own, dual, others, full.start)
                values[places[0]], places = machine.outputs[column] + machine.intercept, places[1:]

    pieces = [needed[at : at + _ROWS_PER_CALL] for at in range(0, len(needed), _ROWS_PER_CALL)]

    def solve_piece(places: Indices) -> None:
        with portion(1 / len(pieces)):
            solve(places)

    parallel_map(solve_piece, pieces, solver.threads)
    return np.asarray(values)
