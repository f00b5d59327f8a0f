"""Sequential minimal optimisation on a small dense matrix, with second-order choice of pairs.

Each step moves weight from a variable j to a variable i of the same group. i has the least
gradient of those that can rise; j gains the most with it (Fan, Chen and Lin, 2005).
"""

import numpy as np

from kernelmethods.base.compiling import inlined, internal
from kernelmethods.base.simd import (
    LANES,
    aligned_lines,
    fma,
    if_greater,
    lane_numbers,
    largest,
    load,
    maximum,
    padded,
    position_of_largest,
    splat,
    store,
)
from kernelmethods.base.types import Floats, Indices
from kernelmethods.svm.variables import GROUPS, Variables, group_of, moved

_RISE, _FALL = 0, 1


@internal
def smo(
    v: Variables, chosen: Indices, K: Floats, slots: Indices, tol: float, limit: int
) -> tuple[Floats, int, int]:
    """New values for the chosen variables, the steps taken, and the rows that were gathered.

    Most of the variables never move, so a row of their matrix is gathered when first needed.
    """
    size, width = len(chosen), padded(len(chosen))
    x, work = np.empty(size), aligned_lines(2 + 2 * GROUPS, width)
    # A mask is added to a score: 0 where a variable of its group may move that way, else -inf.
    gradient, diagonal, masks = work[0], work[1], work[2:]
    work[:2], work[2:] = 0.0, -np.inf
    places = np.empty((2, size), np.int64)
    columns, lines = places[0], places[1]  # of K; and of Q, or -1 until gathered
    groups, flat, is_all_of_K = 1, 1e-150, size == len(slots)
    for a, i in enumerate(chosen):
        x[a], gradient[a], columns[a] = v.x[i], v.gradient[i], v.column[i]
        diagonal[a], is_all_of_K = K[slots[columns[a]], columns[a]], is_all_of_K and columns[a] == a
        _set_masks(masks, a, x[a], v, i)
        groups, flat = max(groups, group_of(v, i) + 1), max(flat, 1e-18 * abs(diagonal[a]))
    for a in range(size):
        lines[a] = slots[a] if is_all_of_K else -1
    Q = K if is_all_of_K else aligned_lines(size, width)

    steps = settled_groups = group = a = b = 0
    step, rows = 0.0, _gather(K, slots, columns, 0, Q, lines, 0)
    while steps < limit and settled_groups < groups:
        group = (group + 1) % groups
        a, least = _update_and_find_riser(gradient, Q, lines[a], lines[b], step, masks, group)
        rows = _gather(K, slots, columns, a, Q, lines, rows)
        b, greatest = _find_partner(gradient, Q[lines[a]], diagonal, a, least, flat, masks, group)
        if not greatest - least > tol:
            settled_groups, step, b = settled_groups + 1, 0.0, a
            continue
        i, j, rows = chosen[a], chosen[b], _gather(K, slots, columns, b, Q, lines, rows)
        curvature = max(diagonal[a] + diagonal[b] - 2 * Q[lines[a], b], flat)
        step = min((gradient[b] - least) / curvature, v.upper[i] - x[a], x[b] - v.lower[j])
        x[a] = moved(x[a], step, v.lower[i], v.upper[i])
        x[b] = moved(x[b], -step, v.lower[j], v.upper[j])
        _set_masks(masks, a, x[a], v, i)
        _set_masks(masks, b, x[b], v, j)
        steps, settled_groups = steps + 1, 0
    return x, steps, rows


@inlined
def _gather(
    K: Floats, slots: Indices, columns: Indices, a: int, Q: Floats, lines: Indices, count: int
) -> int:
    """Gives variable a the next line of Q if it has none. Returns the new count of lines."""
    if lines[a] >= 0:
        return count
    source, line, lines[a] = K[slots[columns[a]]], Q[count], count
    for b in range(len(columns)):
        line[b] = source[np.uint64(columns[b])]
    for b in range(len(columns), len(line)):
        line[b] = 0
    return count + 1


@inlined
def _set_masks(masks: Floats, a: int, value: float, v: Variables, i: int) -> None:
    masks[2 * group_of(v, i) + _RISE, a] = 0.0 if value < v.upper[i] else -np.inf
    masks[2 * group_of(v, i) + _FALL, a] = 0.0 if value > v.lower[i] else -np.inf


@inlined
def _update_and_find_riser(
    gradient: Floats, Q: Floats, a: int, b: int, step: float, masks: Floats, group: int
) -> tuple[int, float]:
    """Applies the last step to the gradient, and finds its least value that can rise."""
    best, where = splat(-np.inf), splat(0.0)
    for k in range(0, len(gradient), LANES):
        updated = fma(load(Q, (a, k)) - load(Q, (b, k)), step, load(gradient, k))
        store(gradient, k, updated)
        score = load(masks, (2 * group + _RISE, k)) - updated
        where = if_greater(score, best, k, where)
        best = maximum(score, best)
    top = largest(best)
    return position_of_largest(best, where + lane_numbers()) * (top > -np.inf), -top


@inlined
def _find_partner(
    gradient: Floats,
    row: Floats,
    diagonal: Floats,
    a: int,
    least: float,
    flat: float,
    masks: Floats,
    group: int,
) -> tuple[int, float]:
    """The variable whose fall gains the most, and the greatest gradient that can fall."""
    best, where, greatest = splat(-np.inf), splat(0.0), splat(-np.inf)
    own = diagonal[a]
    for k in range(0, len(gradient), LANES):
        falling = load(gradient, k) + load(masks, (2 * group + _FALL, k))
        greatest = maximum(falling, greatest)
        curvature = maximum(fma(load(row, k), -2.0, load(diagonal, k) + own), flat)
        slope = maximum(falling - least, 0.0)
        gain = slope * slope / curvature
        where = if_greater(gain, best, k, where)
        best = maximum(gain, best)
    return position_of_largest(best, where + lane_numbers()), largest(greatest)
