"""Newton steps on the free variables, which end the crawl of SMO on ill-conditioned problems.

With Q + ridge = UᵀU, the step is -U⁻¹ P U⁻ᵀ g, where P projects out each constraint a, seen as
U⁻ᵀ a. A variable that reaches its bound becomes one more constraint, so one factorisation serves
a whole path. The ridge makes the model an upper bound of the objective, so every step descends,
and on a singular Q it follows flat directions up to a bound.
"""

import numpy as np

from kernelmethods.base.compiling import internal, lean
from kernelmethods.base.lapack import cholesky, solve_triangular
from kernelmethods.base.simd import dot
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.variables import GROUPS, Variables, group_of, moved


@internal
def newton(v: Variables, free: Indices, Q: Floats, limit: int) -> tuple[Floats, int]:
    """New values for the free variables, and the steps taken.

    Q is their Gram matrix, whose upper triangle is overwritten.
    """
    size = len(free)
    x, live = np.empty(size), np.ones(size, np.bool_)
    residual, constraints = np.empty(size), np.zeros((min(limit, size) + GROUPS, size))
    for a, i in enumerate(free):
        x[a], residual[a] = v.x[i], v.gradient[i]
        constraints[group_of(v, i), a] = 1
    if not _factorise(Q):
        return x, 0
    _remove_group_means(residual, v, free, live)
    solve_triangular(Q, residual, True, 0)
    for group in range(GROUPS):
        _add_constraint(Q, constraints, group, 0, residual)

    for count in range(GROUPS, len(constraints)):
        direction = residual.copy()
        solve_triangular(Q, direction, False, 0)
        _remove_group_means(direction, v, free, live)
        length, blocking = _longest_step(v, free, x, direction)
        for a, i in enumerate(free):
            x[a] = moved(x[a], -length * direction[a], v.lower[i], v.upper[i])
            residual[a] *= 1 - length
        if blocking < 0:
            return x, count - GROUPS + 1
        live[blocking], constraints[count, blocking] = False, 1
        _add_constraint(Q, constraints, count, blocking, residual)
    return x, len(constraints) - GROUPS


@lean
def _factorise(Q: Floats) -> bool:
    """False for an indefinite Q, which is left to SMO."""
    mean = 0.0
    for a in range(len(Q)):
        mean += abs(Q[a, a]) / len(Q)
    for a in range(len(Q)):
        Q[a, a] += 2e-15 * len(Q) * (Q[a, a] + 1e-3 * mean)
    return bool(cholesky(Q))


@internal
def _remove_group_means(values: Floats, v: Variables, free: Indices, live: Floats) -> None:
    """Exactly, since rounding in the projection must not change a sum or move a fixed variable."""
    sums, counts = np.zeros(GROUPS), np.zeros(GROUPS)
    for a, i in enumerate(free):
        sums[group_of(v, i)] += values[a] * live[a]
        counts[group_of(v, i)] += live[a]
    for a, i in enumerate(free):
        values[a] = values[a] - sums[group_of(v, i)] / counts[group_of(v, i)] if live[a] else 0.0


@internal
def _add_constraint(
    U: Floats, constraints: Floats, count: int, start: int, residual: Floats
) -> None:
    """Makes row `count`, which is zero before `start`, orthonormal to the earlier rows."""
    new = constraints[count]
    solve_triangular(U, new, True, start)
    for _ in range(2):  # once leaves too much behind when U is nearly singular
        for earlier in range(count):
            _project_out(new, constraints[earlier])
    norm = np.sqrt(dot(new, new))
    for a in range(len(new)):
        new[a] = new[a] / norm if norm > 0 else 0.0
    _project_out(residual, new)


@lean
def _project_out(vector: Floats, unit: Floats) -> None:
    overlap = dot(vector, unit)
    for a in range(len(vector)):
        vector[a] -= overlap * unit[a]


@lean
def _longest_step(v: Variables, free: Indices, x: Floats, direction: Floats) -> tuple[float, int]:
    """Against the direction, up to 1; and the variable that stops it sooner, or -1."""
    length, blocking = 1.0, -1
    for a, i in enumerate(free):
        room = x[a] - v.lower[i] if direction[a] > 0 else v.upper[i] - x[a]
        if room < length * abs(direction[a]):
            length, blocking = room / abs(direction[a]), a
    return length, blocking
