"""The five SVMs as problems for the dual solver.

Coefficients carry their sign: f(x) = Σ coefᵢ k(xᵢ, x) + intercept. In a two-class problem the
positive rows come first. A row of weight 0 has a coefficient fixed at 0.
"""

import math
from typing import NamedTuple

import numpy as np

from kernelmethods.base.errors import ConvergenceError, TooSlowError
from kernelmethods.base.types import Floats
from kernelmethods.svm.solver import Problem, Solution, Solver, Start, Status
from kernelmethods.svm.variables import Survey


class Machine(NamedTuple):
    """One fitted function, on the solver's columns."""

    coef: Floats
    intercept: float
    outputs: Floats  # K coef
    objective: float  # the minimised dual, as LIBSVM prints it
    gap: float  # the remaining violation, which `tol` bounds
    steps: int
    converged: bool


class Formulation(NamedTuple):
    """A problem whose variables sum to 0, and in which C only sets the bounds."""

    problem: Problem
    unit: float  # the size of the gradients that matter
    centre: float  # the intercept is this less the multiplier


def classification(positives: int, weights: Floats, C: float) -> Formulation:
    signs = _signs(positives, len(weights))
    problem = Problem(-signs, *box(signs, weights, C), np.arange(len(signs)), (0.0,), len(signs))
    return Formulation(problem, 1.0, 0.0)


def c_classifier(
    solver: Solver, positives: int, weights: Floats, C: float, start: Start | None
) -> Machine:
    problem, unit, _ = classification(positives, weights, C)
    solution = solver.solve(problem, start, unit)
    _check(solver, solution, C, "The classes cannot be separated")
    return _machine(solution, -_multiplier(solution.state, 0))


def nu_classifier(
    solver: Solver, positives: int, weights: Floats, nu: float, start: Start | None
) -> Machine:
    """Solved for fixed sums, then divided by the margin that results, so that it becomes 1."""
    signs, half = _signs(positives, len(weights)), nu * weights.sum() / 2
    bounds, column = box(signs, weights, 1.0), np.arange(len(signs))
    problem = Problem(np.zeros(len(signs)), *bounds, column, (half, -half), positives)
    # An indefinite kernel can give a negative margin. LIBSVM divides by that too.
    solution = solver.solve(
        problem, _with_total(start, 2 * half), lambda state: abs(_margin(state))
    )
    margin = _margin(solution.state)
    swamped = solution.status is Status.LOST_IN_ROUNDING and math.isfinite(margin)
    if solution.status is not Status.USER_LIMIT and (swamped or not margin):
        raise ConvergenceError(
            f"nu={nu:g} is too small: with this kernel, more than that share of the rows overlap "
            "the other class, so no margin is left. Raise nu, scale the features, choose a more "
            "flexible kernel, or use SVC."
        )
    _check(solver, solution)
    return _machine(solution, -_middle(solution.state), margin or 1.0)


def largest_nu(positive_weight: float, negative_weight: float) -> float:
    return 2 * min(positive_weight, negative_weight) / (positive_weight + negative_weight)


def regression(y: Floats, weights: Floats, C: float, epsilon: float) -> Formulation:
    """Two variables a row: one pulls the function up to y - epsilon, one down to y + epsilon."""
    centre, spread = _centre_and_spread(y, weights)
    return Formulation(_two_sided(y - centre, weights, C, epsilon), spread, centre)


def epsilon_regressor(
    solver: Solver, y: Floats, weights: Floats, C: float, epsilon: float, start: Start | None
) -> Machine:
    problem, spread, centre = regression(y, weights, C, epsilon)
    solution = solver.solve(problem, start, spread)
    _check(
        solver,
        solution,
        C,
        f"No function passes within epsilon={epsilon:g} of every target",
        spread,
    )
    return _machine(solution, centre - _multiplier(solution.state, 0))


def nu_regressor(
    solver: Solver, y: Floats, weights: Floats, C: float, nu: float, start: Start | None
) -> Machine:
    """The two sides get fixed sums, and the difference of their multipliers is twice epsilon."""
    (centre, spread), half = _centre_and_spread(y, weights), C * nu * weights.sum() / 2
    problem = _two_sided(y - centre, weights, C, 0.0)._replace(sums=(half, -half), split=len(y))
    solution = solver.solve(problem, start, spread)
    _check(solver, solution, C, spread=spread)
    return _machine(solution, centre - _middle(solution.state))


def one_class(solver: Solver, weights: Floats, nu: float, start: Start | None) -> Machine:
    zeros, total = np.zeros(len(weights)), nu * weights.sum()
    problem = Problem(zeros, zeros, weights, np.arange(len(zeros)), (total,), len(zeros))
    scale = nu * float(weights @ solver.lengths**2) or 1.0
    solution = solver.solve(problem, _with_total(start, total), scale)
    _check(solver, solution)
    # Just below every row that is not at its bound, so that those on the boundary are inside.
    level = min(solution.state.levels[0][:2])
    return _machine(solution, 1e-12 * abs(level) + 16 * solution.state.noise - level)


def _signs(positives: int, size: int) -> Floats:
    signs = np.ones(size)
    signs[positives:] = -1
    return signs


def box(signs: Floats, weights: Floats, C: float) -> tuple[Floats, Floats]:
    bounds = signs * (C * weights if math.inf > C else np.where(weights > 0, C, 0))
    return np.minimum(bounds, 0), np.maximum(bounds, 0)


def _two_sided(y: Floats, weights: Floats, C: float, epsilon: float) -> Problem:
    signs, column = _signs(len(y), 2 * len(y)), np.arange(2 * len(y)) % len(y)
    bounds = box(signs, weights[column], C)
    return Problem(epsilon * signs - y[column], *bounds, column, (0.0,), len(signs))


def _centre_and_spread(y: Floats, weights: Floats) -> tuple[float, float]:
    origin = y[weights.argmax()]  # so that equal targets have no spread at all
    mean = weights @ (y - origin) / weights.sum()
    spread = math.sqrt(weights @ (y - origin - mean) ** 2 / weights.sum())
    return origin + mean, spread if spread > 1e-14 * abs(origin) else 1.0


def _with_total(start: Start | None, total: float) -> Start | None:
    if start is None or not start.coef.any():
        return None
    return start.times(total / abs(start.coef).sum())


def _multiplier(state: Survey, group: int) -> float:
    return float(state.levels[group][1])


def _margin(state: Survey) -> float:
    return (_multiplier(state, 0) - _multiplier(state, 1)) / 2


def _middle(state: Survey) -> float:
    return (_multiplier(state, 0) + _multiplier(state, 1)) / 2


def _machine(solution: Solution, intercept: float, divisor: float = 1.0) -> Machine:
    coef, outputs, state, objective, steps, status = solution
    return Machine(
        coef / divisor, intercept / divisor, outputs / divisor, objective / divisor**2,
        state.gap / abs(divisor), steps, status is Status.CONVERGED,
    )  # fmt: skip


def _check(
    solver: Solver,
    solution: Solution,
    C: float | None = None,
    hard: str = "",
    spread: float | None = None,
) -> None:
    """`hard` says what it means that C=inf has no solution, and `spread` is the targets' sd."""
    if solution.status in (Status.CONVERGED, Status.USER_LIMIT):
        return
    scale = f"the kernel's values reach {solver.lengths.max() ** 2:.3g}"
    if math.inf == C:
        raise ConvergenceError(
            f"{hard} with this kernel, as far as float64 can tell, so the hard margin, C=inf, has "
            f"no solution. Use a finite C or another kernel, or scale the features: {scale}."
        )
    if lost := solution.status is Status.LOST_IN_ROUNDING:
        fault = "rounding in float64 would swamp the solution"
    else:
        fault = f"the gap is still {solution.state.gap:.3g} after {solution.steps:,} steps"
    scale += f" and C={C:g}" if C else ""
    scale += f", while the sd of y is {spread:.3g}" if spread else ""
    raise (ConvergenceError if lost else TooSlowError)(
        f"The SVM cannot converge: {fault}, because {scale}. Scale the features"
        f"{' and y' if spread else ''} (StandardScaler), or lower gamma{', C' if C else ''} or the "
        "degree."
    )
