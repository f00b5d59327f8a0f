"""The solver's compiled rounds, on cached rows: a working set for SMO, or a Newton step."""

import enum
from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled_lean, either, inlined, internal, lean
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.newton import newton
from kernelmethods.svm.row_cache import weigh_lines
from kernelmethods.svm.smo import smo
from kernelmethods.svm.variables import Survey, Variables, survey
from kernelmethods.svm.working_sets import Sizes, list_free, list_working_set

# Costs are estimates in nanoseconds, never clock readings, so that results repeat exactly.
PAUSE_AFTER = 2e7  # then Python gets control back, for Ctrl-C, progress and shrinking
_LONGEST_NEWTON_PATH = 3e8
_MOST_FREE = 3600  # a larger factorisation would hold up Ctrl-C
_NEWTON_SHARE = 2  # of what SMO spends
_ONE_WORKING_SET = 512


class Stop(enum.IntEnum):
    DONE = 0
    NEEDS_ROWS = 1
    PAUSED = 2


class Memory(NamedTuple):
    """What the rounds carry from one call to the next."""

    entered: Indices  # see `working_set`
    plan: Indices  # the next round's variables
    missing: Indices  # the rows that they lack
    counts: Indices  # at the positions below


_VIOLATORS, _PLANNED, _IS_NEWTON, _CREDIT, _SPENT, _STEPS = range(6)


@either
def new_memory(size: int, violators: int) -> Memory:
    """`violators` is how many come in at a time, at the least. Each may cost a row."""
    plan, missing = np.empty(size + 1, np.int64), np.empty(size, np.int64)
    return Memory(np.zeros(size + 1, np.int64), plan, missing, np.array([violators, 0, 0, 0, 0, 0]))


@inlined
def restart(memory: Memory) -> None:
    """For another problem on the same variables."""
    memory.counts[_PLANNED] = memory.counts[_IS_NEWTON] = memory.counts[_SPENT] = 0


@inlined
def steps_taken(memory: Memory) -> int:
    return int(memory.counts[_STEPS])


@either
def is_finished(state: Survey, tol: float, ceiling: float) -> bool:
    """The gap is within `tol` or within rounding; or the rounding has passed `ceiling`."""
    return not (state.gap > max(tol, state.noise) and state.noise <= ceiling)


@compiled_lean
def descend(
    v: Variables, K: Floats, slots: Indices, tol: float, ceiling: float, limit: int, memory: Memory
) -> tuple[int, int, int]:
    """Returns why it stopped, the steps taken (at most `limit`), and how many rows are missing."""
    counts, steps = memory.counts, 0
    while counts[_SPENT] < PAUSE_AFTER and steps < limit:
        state = survey(v)
        if is_finished(state, tol, ceiling):
            return Stop.DONE.value, steps, 0
        if not counts[_PLANNED]:
            _plan(v, state, len(slots), memory)
        chosen = memory.plan[: counts[_PLANNED]]
        missing = _list_missing(v, chosen, slots, memory.missing)
        if missing:
            return Stop.NEEDS_ROWS.value, steps, missing
        if counts[_IS_NEWTON]:
            taken, cost = _newton_round(v, chosen, K, slots, limit - steps)
            counts[_CREDIT] -= int(cost)
        else:
            inner_tol = max(tol, state.noise, state.gap / 30 * (len(chosen) < len(v.x)))
            taken, cost = _smo_round(v, chosen, K, slots, inner_tol, limit - steps)
            counts[_CREDIT] += int(_NEWTON_SHARE * cost)
        counts[_PLANNED], steps = 0, steps + max(1, taken)
        counts[_SPENT], counts[_STEPS] = counts[_SPENT] + int(cost), counts[_STEPS] + max(1, taken)
    counts[_SPENT] = 0
    return Stop.PAUSED.value, steps, 0


@inlined
def _newton_cost(free: int, columns: int) -> float:
    return free**3 / 70 + 2 * free**2 + 0.3 * free * columns + 3000


@lean
def _plan(v: Variables, state: Survey, columns: int, memory: Memory) -> None:
    """Newton gets its turn when SMO has earned it, so it can never add much to the time."""
    counts = memory.counts
    earned = counts[_CREDIT] >= _newton_cost(state.free, columns)
    counts[_IS_NEWTON] = earned and 1 < state.free <= _MOST_FREE and not counts[_IS_NEWTON]
    if counts[_IS_NEWTON]:
        counts[_PLANNED] = list_free(v, memory.plan)
    elif len(v.x) <= _ONE_WORKING_SET:
        counts[_PLANNED] = len(v.x)
        for i in range(len(v.x)):
            memory.plan[i] = i
    else:
        sizes = Sizes(counts[_VIOLATORS] * min(512, max(128, state.free)) // 128, 384, 32)
        counts[_PLANNED] = list_working_set(v, state, memory.entered, sizes, memory.plan)


@internal
def _smo_round(
    v: Variables, chosen: Indices, K: Floats, slots: Indices, tol: float, limit: int
) -> tuple[int, float]:
    size = len(chosen)
    x, taken, rows = smo(v, chosen, K, slots, tol, min(2 * size + 8, limit))
    cost = taken * (60 + 0.7 * size) + rows * size + 5.0 * len(v.x)
    return taken, cost + move_to(v, chosen, x, K, slots)


@internal
def _newton_round(
    v: Variables, free: Indices, K: Floats, slots: Indices, limit: int
) -> tuple[int, float]:
    start_cost, step_cost = _newton_cost(len(free), len(slots)), 0.3 * len(free) ** 2 + 500
    limit = min(limit, 1 + int(min(8 * start_cost, _LONGEST_NEWTON_PATH) / step_cost))
    x, taken = newton(v, free, _upper_triangle(v, free, K, slots), limit)
    move_to(v, free, x, K, slots)
    return taken, start_cost + taken * step_cost


@lean
def _list_missing(v: Variables, chosen: Indices, slots: Indices, out: Indices) -> int:
    count = 0
    for i in chosen:
        if slots[v.column[i]] == -1:
            out[count], slots[v.column[i]] = v.column[i], -2  # two variables can share a row
            count += 1
    for column in out[:count]:
        slots[column] = -1
    return count


@internal
def _upper_triangle(v: Variables, chosen: Indices, K: Floats, slots: Indices) -> Floats:
    Q, columns = np.empty((len(chosen), len(chosen))), np.empty(len(chosen), np.uint64)
    for a, i in enumerate(chosen):
        columns[a] = v.column[i]
    for a in range(len(chosen)):
        slot = slots[columns[a]]
        for b in range(np.uint64(a), np.uint64(len(chosen))):
            Q[a, b] = K[slot, columns[b]]
    return Q


@internal
def move_to(v: Variables, chosen: Indices, x: Floats, K: Floats, slots: Indices) -> float:
    """Sets the chosen variables, brings every gradient up to date, and returns the cost."""
    lines, changes, count = np.empty(len(chosen), np.int64), np.empty(len(chosen)), 0
    for a, i in enumerate(chosen):
        lines[count], changes[count] = slots[v.column[i]], x[a] - v.x[i]
        count += x[a] != v.x[i]
        v.x[i] = x[a]
    effect = weigh_lines(K, lines[:count], changes)
    for i in range(len(v.x)):
        v.gradient[i] += effect[np.uint64(v.column[i])]
    return 0.3 * count * len(slots)
