"""Runs of problems that differ little, each solved from its neighbour in compiled code.

They need every row cached. A run stops at a problem that is slow or troubled by
rounding, and leaves that one to the solver proper.
"""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled, compiled_lean, internal, lean
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.descent import Memory, Stop, descend, move_to, restart
from kernelmethods.svm.unlearning import Tableau, unlearn
from kernelmethods.svm.variables import Variables, moved, snap, survey

# Coefficients on their bound grow with C. Below this share of them, a solution stays much the same.
GROWS_WITH_C = 0.25
_MOST_STAGES = 12  # each divides the gap by 100, unless rounding stops it


class Run(NamedTuple):
    v: Variables  # the latest point
    linear: Floats
    K: Floats
    slots: Indices
    tol: float
    ceiling: float
    memory: Memory


@compiled_lean
def bounded_share(x: Floats, lower: Floats, upper: Floats) -> float:
    """Of the variables that are not 0."""
    support = bounded = 0
    for i in range(len(x)):
        support += x[i] != 0
        bounded += (x[i] != 0) & ((x[i] <= lower[i]) | (x[i] >= upper[i]))
    return bounded / max(1, support)


@compiled_lean
def widen(run: Run, growths: Floats, coefs: Floats, outputs: Floats, multipliers: Floats) -> int:
    """Multiplies the bounds by each growth in turn, none below 1. Returns how many were solved."""
    v = run.v
    for k, growth in enumerate(growths):
        share = bounded_share(v.x, v.lower, v.upper)
        if share > GROWS_WITH_C:
            for i in range(len(v.x)):
                v.x[i] *= growth
                v.gradient[i] = (v.gradient[i] - run.linear[i]) * growth + run.linear[i]
        for i in range(len(v.x)):
            v.lower[i] *= growth
            v.upper[i] *= growth
        multipliers[k] = _settle(run) if share or not k else multipliers[k - 1]
        for j in range(coefs.shape[1]):
            coefs[k, j], outputs[k, j] = 0.0, v.gradient[j] - run.linear[j]
        for i in range(len(v.x)):
            coefs[k, v.column[i]] += v.x[i]
        if np.isnan(multipliers[k]):
            return k
    return len(growths)


@internal
def settle_for_nu(run: Run, nu: float) -> tuple[float, float]:
    """The margin and the multipliers' middle, or NaN. The tolerance follows the margin."""
    v, x = run.v, np.empty(len(run.v.x))
    positive, negative = v.upper.sum(), -v.lower.sum()
    rise = fall = nu * (positive + negative) / 2
    if rise > min(positive, negative):
        return np.nan, np.nan
    for i in range(len(x)):
        x[i] = min(rise, v.upper[i]) + max(-fall, v.lower[i])
        rise, fall = rise - max(x[i], 0.0), fall + min(x[i], 0.0)
    move_to(v, np.arange(len(x)), x, run.K, run.slots)
    for _ in range(_MOST_STAGES):
        state = survey(v)
        margin = (state.levels[0][1] - state.levels[1][1]) / 2
        tol = run.tol * min(1.0, abs(margin))
        if state.gap <= tol:
            return (margin if state.noise < tol / 100 else np.nan), state.levels[1][1] + margin
        stage = Run(
            v, run.linear, run.K, run.slots, max(tol, state.gap / 100), run.ceiling, run.memory
        )
        if np.isnan(_settle(stage)):
            break
    return np.nan, np.nan


@compiled
def leave_out(run: Run, full: Variables, tableau: Tableau, columns: Indices, values: Floats) -> int:
    """The output less the multiplier at each column, solved without it. Returns how many were."""
    v = run.v
    for k, column in enumerate(columns):
        for i in range(len(v.x)):
            kept = v.column[i] != column
            v.x[i], v.gradient[i] = full.x[i], full.gradient[i]
            v.lower[i], v.upper[i] = full.lower[i] * kept, full.upper[i] * kept
        for a, i in enumerate(tableau.members):
            if v.column[i] == column and v.x[i]:
                move_to(v, tableau.members, unlearn(full, tableau, a), run.K, run.slots)
                break
        _hand_over(run, column)
        multiplier = _settle(run)
        if np.isnan(multiplier):
            return k
        values[k] = v.gradient[column] - run.linear[column] - multiplier
    return len(columns)


@lean
def _settle(run: Run) -> float:
    """The multiplier at the optimum, or NaN if that was not reached cleanly."""
    restart(run.memory)
    stop, _, _ = descend(run.v, run.K, run.slots, run.tol, run.ceiling, 2**62, run.memory)
    snap(run.v)
    state = survey(run.v)
    clean = stop == Stop.DONE.value and state.noise <= run.tol / 100
    return state.levels[0][1] if clean else np.nan


@internal
def _hand_over(run: Run, column: int) -> None:
    """Clears what is left of a column, and restores the sum where that costs the least."""
    v, line = run.v, run.K[run.slots[column]]
    chosen, x, count = np.empty(len(v.x), np.int64), np.empty(len(v.x)), 0
    lack = size = 0.0
    for i in range(len(v.x)):
        if v.column[i] == column:
            chosen[count], x[count], count = i, 0.0, count + 1
        else:
            lack, size = lack - v.x[i], size + abs(v.x[i])
    rise = np.empty(len(v.x) if abs(lack) > 1e-12 * size else 0)
    for i in range(len(rise)):
        usable = v.x[i] < v.upper[i] if lack > 0 else v.x[i] > v.lower[i]
        distance = v.length[i] ** 2 - 2 * line[v.column[i]]
        rise[i] = distance * lack**2 / 2 + lack * v.gradient[i]
        rise[i] = rise[i] if usable and v.column[i] != column else np.inf
    while lack and len(rise) and rise.min() < np.inf:
        i = int(rise.argmin())
        step = min(max(lack, v.lower[i] - v.x[i]), v.upper[i] - v.x[i])
        chosen[count], x[count] = i, moved(v.x[i], step, v.lower[i], v.upper[i])
        count, lack, rise[i] = count + 1, lack - step, np.inf
    move_to(v, chosen[:count], x, run.K, run.slots)
