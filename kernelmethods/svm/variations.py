"""Runs of problems that differ little, each solved from its neighbour in compiled code.

They need every row cached and sums of 0. A run stops at a problem that is slow or troubled by
rounding, and leaves that one to the solver proper.
"""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.simd import compiled, either, internal
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.descent import Memory, Stop, descend, move_to, restart
from kernelmethods.svm.variables import Variables, moved, survey


class Run(NamedTuple):
    v: Variables  # the latest point
    linear: Floats
    K: Floats
    slots: Indices
    tol: float
    ceiling: float
    memory: Memory


@either
def grows_with_bounds(coef: Floats, bounds: Floats) -> bool:
    """Coefficients on their bound grow with C. Where most are free, they stay much the same."""
    return bool(4 * ((np.abs(coef) >= bounds) & (coef != 0)).sum() > (coef != 0).sum())


@compiled
def widen(run: Run, growths: Floats, coefs: Floats, outputs: Floats, multipliers: Floats) -> int:
    """Multiplies the bounds by each growth in turn, none below 1. Returns how many were solved."""
    v = run.v
    for k, growth in enumerate(growths):
        if grows_with_bounds(v.x, v.upper - v.lower):
            for i in range(len(v.x)):
                v.x[i] *= growth
                v.gradient[i] = (v.gradient[i] - run.linear[i]) * growth + run.linear[i]
        for i in range(len(v.x)):
            v.lower[i] *= growth
            v.upper[i] *= growth
        multipliers[k] = _settle(run)
        for j in range(coefs.shape[1]):
            coefs[k, j], outputs[k, j] = 0.0, v.gradient[j] - run.linear[j]
        for i in range(len(v.x)):
            coefs[k, v.column[i]] += v.x[i]
        if np.isnan(multipliers[k]):
            return k
    return len(growths)


@compiled
def leave_out(run: Run, full: Variables, columns: Indices, values: Floats) -> int:
    """The output less the multiplier at each column, solved without it. Returns how many were."""
    v = run.v
    for k, column in enumerate(columns):
        for i in range(len(v.x)):
            kept = v.column[i] != column
            v.x[i], v.gradient[i] = full.x[i], full.gradient[i]
            v.lower[i], v.upper[i] = full.lower[i] * kept, full.upper[i] * kept
        _hand_over(run, column)
        multiplier = _settle(run)
        if np.isnan(multiplier):
            return k
        values[k] = v.gradient[column] - run.linear[column] - multiplier
    return len(columns)


@internal
def _settle(run: Run) -> float:
    """The multiplier at the optimum, or NaN if that was not reached cleanly."""
    restart(run.memory)
    stop, _, _ = descend(run.v, run.K, run.slots, run.tol, run.ceiling, 2**62, run.memory)
    state = survey(run.v)
    clean = stop == Stop.DONE.value and state.noise <= run.tol / 100
    return state.levels[0, 1] if clean else np.nan


@internal
def _hand_over(run: Run, column: int) -> None:
    """Passes a column's coefficient to the variables that are most like it and have room."""
    v, line = run.v, run.K[run.slots[column]]
    chosen, x, count, lack = np.empty(len(v.x), np.int64), np.empty(len(v.x)), 0, 0.0
    likeness = np.empty(len(v.x))
    for i in range(len(v.x)):
        if v.column[i] == column:
            chosen[count], x[count], count, lack = i, 0.0, count + 1, lack + v.x[i]
    for i in range(len(v.x)):
        room = v.x[i] < v.upper[i] if lack > 0 else v.x[i] > v.lower[i]
        distance = v.length[i] ** 2 - 2 * line[v.column[i]]
        usable = room and v.column[i] != column
        likeness[i] = -distance * lack**2 / 2 - lack * v.gradient[i] if usable else -np.inf
    while lack:
        i = int(likeness.argmax())
        if likeness[i] == -np.inf:
            break
        step = min(max(lack, v.lower[i] - v.x[i]), v.upper[i] - v.x[i])
        chosen[count], x[count] = i, moved(v.x[i], step, v.lower[i], v.upper[i])
        count, lack, likeness[i] = count + 1, lack - step, -np.inf
    move_to(v, chosen[:count], x, run.K, run.slots)
