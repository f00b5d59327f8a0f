"""Which variables to work on next."""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled, inlined, internal, lean
from kernelmethods.base.simd import LANES, Lanes, if_greater, largest, load, maximum, store
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.variables import GROUPS, Levels, Survey, Variables, risers_and_fallers

# The worst violators lie close together and mostly cancel each other, so violators are drawn in
# proportion to their violation instead: the largest of violation / Exp(1). The draws are a fixed
# table of golden-ratio steps, so every run picks alike.
_DRAWS = 4099
_LUCK = -1 / np.log(np.arange(1, _DRAWS + LANES + 1) ** 2 * 0.6180339887498949 % 1)
_NEAR, _KEPT = 2 * GROUPS, 2 * GROUPS + 1


class Sizes(NamedTuple):
    """The make-up of a working set. The last two stop one set from undoing the one before."""

    violators: int  # half to rise and half to fall
    kept: int  # free variables, the latest to have come in first
    near: int  # while fewer than this are free, bounded ones that are close to coming loose


@lean
def list_free(v: Variables, out: Indices) -> int:
    """Like the other lists, it needs a spare place in `out`, and returns its length."""
    count = 0
    for i in range(len(v.x)):
        out[count] = i
        count += (v.lower[i] < v.x[i]) & (v.x[i] < v.upper[i])
    return count


def unsettled(v: Variables, levels: Levels) -> Indices:
    """All but the variables on a bound that no partner could draw away from it."""
    out = np.empty(len(v.x) + 1, np.int64)
    return out[: _list_unsettled(v, levels, out)]


@compiled
def _list_unsettled(v: Variables, levels: Levels, out: Indices) -> int:
    count = 0
    for group in range(GROUPS):
        least, _, greatest = levels[group]
        for i in range(v.edges[group], v.edges[group + 1]):
            out[count] = i
            rises = (v.x[i] < v.upper[i]) & (v.gradient[i] <= greatest)
            count += rises | ((v.x[i] > v.lower[i]) & (v.gradient[i] >= least))
    return count


def working_set(v: Variables, state: Survey, entered: Indices, sizes: Sizes) -> Indices:
    """`entered` holds the turn on which each variable last came in, and last the turn itself."""
    out = np.empty(len(v.x) + 1, np.int64)
    return out[: list_working_set(v, state, entered, sizes, out)]


@compiled
def list_working_set(
    v: Variables, state: Survey, entered: Indices, sizes: Sizes, out: Indices
) -> int:
    turn = entered[-1] = entered[-1] + 1
    # Each row of these is a heap with its least score first.
    scores = np.zeros((_KEPT + 1, max(sizes.violators // 2, sizes.kept, sizes.near)))
    members = np.full(scores.shape, -1)
    chosen = np.zeros(len(v.x) + 1, np.bool_)  # the last takes the heaps' empty places, -1
    for group in range(GROUPS):
        if state.levels[group][2] > state.levels[group][0]:
            _rank_group(v, group, state, turn, sizes, scores, members, chosen)
    for i in members.ravel():
        chosen[i] = True
        entered[i] = turn
    for i in out[: list_free(v, out)]:
        if not chosen[i] and entered[i] + 1 > scores[_KEPT, 0]:
            _replace_least(scores, members, _KEPT, sizes.kept, entered[i] + 1.0, i)
    for i in members[_KEPT]:
        chosen[i] = True
    count = 0
    for i in range(len(v.x)):
        out[count] = i
        count += chosen[i]
    return count


@internal
def _rank_group(
    v: Variables,
    group: int,
    state: Survey,
    turn: int,
    sizes: Sizes,
    scores: Floats,
    members: Indices,
    chosen: Indices,
) -> None:
    """Fills the heaps, and chooses the worst pair outright, which ensures convergence."""
    least, multiplier, greatest = state.levels[group]
    side = sizes.violators // (4 if v.edges[1] < len(v.x) else 2)
    near, stop, margin = sizes.near - state.free, v.edges[group + 1], (greatest - least) / 100
    spill, worst_riser, worst_faller = np.empty(LANES), v.edges[group], v.edges[group]
    for i in range(v.edges[group], stop, LANES):
        risers, fallers = risers_and_fallers(v, i, stop)
        up, down = risers + multiplier, fallers - multiplier
        luck = load(_LUCK, (i + 1009 * turn) % _DRAWS)
        _offer(scores, members, 2 * group, side, (up + margin) * luck, i, spill)
        _offer(scores, members, 2 * group + 1, side, (down + margin) * luck, i, spill)
        if near > 0:
            closeness = if_greater(up + down, -np.inf, 0.0, -1.0 / maximum(up, down))
            _offer(scores, members, _NEAR, near, closeness, i, spill)
    while v.gradient[worst_riser] != least or v.x[worst_riser] >= v.upper[worst_riser]:
        worst_riser += 1
    while v.gradient[worst_faller] != greatest or v.x[worst_faller] <= v.lower[worst_faller]:
        worst_faller += 1
    chosen[worst_riser] = chosen[worst_faller] = True


@inlined
def _offer(
    scores: Floats, members: Indices, heap: int, size: int, offers: Lanes, first: int, spill: Floats
) -> None:
    if largest(offers) > scores[heap, 0]:
        store(spill, 0, offers)
        for lane in range(LANES):
            if spill[lane] > scores[heap, 0]:
                _replace_least(scores, members, heap, size, spill[lane], first + lane)


@inlined
def _replace_least(
    scores: Floats, members: Indices, heap: int, size: int, score: float, member: int
) -> None:
    at, child = 0, 1
    while child < size:
        child += scores[heap, min(child + 1, size - 1)] < scores[heap, child]
        if scores[heap, child] >= score:
            break
        scores[heap, at], members[heap, at] = scores[heap, child], members[heap, child]
        at, child = child, 2 * child + 1
    scores[heap, at], members[heap, at] = score, member
