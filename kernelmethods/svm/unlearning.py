"""Where a solution moves as one row's coefficient is taken to 0: a start for leave-one-out.

While no variable meets or leaves a bound, that move is linear (Cauwenberghs and Poggio, 2001).
Border K with the sum constraint, and sweep it on the free variables and the border. The result T
maps changes of (r of the free, x of the bounded) to changes of (-x of the free, r of the bounded),
where r is the gradient less the multiplier. One T serves every row: a variable that changes sides
has its output held at 0 by its input, which is a system of the size of those few.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from kernelmethods.base.compiling import inlined, internal
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.simd import LANES, padded
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import look_up
from kernelmethods.svm.row_cache import weigh_lines
from kernelmethods.svm.variables import Variables, moved, survey

_SPARE = 200  # variables at 0 that take part, beyond as many as there are free ones
_MOST_SWAPS = 256
_SPANNED = 1e-8  # of k(x, x): a row this close to the span of the free rows lies in it


class Tableau(NamedTuple):
    members: Indices  # the variables that take part, the free ones first
    free: int
    r: Floats
    T: Floats


def tableau_of(v: Variables, K: Floats, slots: Indices) -> Tableau:
    """It has no members if nothing is free or it would not fit the budget."""
    r, matrix = v.gradient - survey(v).levels[0][1], K.view()
    matrix.flags.writeable = False
    free = np.flatnonzero((v.lower < v.x) & (v.x < v.upper))
    idle = np.flatnonzero((v.x == 0) & (v.lower < v.upper))
    near = idle[np.argsort(abs(r[idle]), kind="stable")[: len(free) + _SPARE]]
    if not len(free) or 4 * (np.count_nonzero(v.x) + len(near)) ** 2 > budget_entries():
        return Tableau(free[:0], 0, r[:0], np.empty((0, LANES)))
    # A free row that the others span, such as a duplicate, is held still like a bounded one.
    scale = float(np.mean(v.length[free] ** 2)) or 1.0
    lifted = look_up(matrix, slots[v.column[free]], v.column[free]) + scale
    _, pivots, count, _ = lapack.dpstrf(lifted, tol=_SPANNED * scale)
    free = free[pivots[:count] - 1]
    members = np.concatenate([free, np.setdiff1d(np.flatnonzero(v.x), free), near])
    A = look_up(matrix, slots[v.column[members]], v.column[members])
    corner = np.pad(A[:count, :count], (0, 1), constant_values=scale)
    corner[-1, -1] = 0
    side = np.pad(A[:count, count:], ((0, 1), (0, 0)), constant_values=scale)
    inverse = np.linalg.inv(corner)
    pulled, size = inverse @ side, len(members)
    T = np.zeros((size, padded(size)))
    T[:count, :count], T[count:, count:size] = (
        -inverse[:-1, :-1],
        A[count:, count:] - side.T @ pulled,
    )
    T[:count, count:size], T[count:, :count] = pulled[:-1], pulled[:-1].T
    return Tableau(members, count, r[members], T)


@internal
def unlearn(v: Variables, tableau: Tableau, leaving: int) -> Floats:
    """The members' values once member `leaving` is at 0, or as far towards that as is safe."""
    members, T, size = tableau.members, tableau.T, len(tableau.members)
    x, r, lower, upper = np.empty(size), tableau.r.copy(), np.empty(size), np.empty(size)
    for a, i in enumerate(members):
        x[a], lower[a], upper[a] = v.x[i], v.lower[i], v.upper[i]
    is_free, ignored = np.arange(size) < tableau.free, np.arange(size) == leaving
    # The first line is the one that drives the move. The others have changed sides.
    lines, inputs, count = np.full(_MOST_SWAPS + 1, leaving), np.ones(_MOST_SWAPS + 1), 0
    inverse = np.empty((_MOST_SWAPS, _MOST_SWAPS))
    for _ in range(4 * _MOST_SWAPS):
        _solve(inverse, count, T[leaving], lines[1:], inputs[1:], -1.0)
        change = weigh_lines(T, lines[: count + 1], inputs)
        for a in range(tableau.free):
            change[a] = -change[a]
        for k in range(1 if is_free[leaving] else 0, count + 1):
            change[lines[k]] = inputs[k]
        if not abs(change[leaving]) > 0 or count == _MOST_SWAPS:
            break
        rate = -x[leaving] / change[leaving]
        creep = _SPANNED * abs(x[leaving]) * v.length[members[leaving]] ** 2
        length, blocking = _first_event(x, r, lower, upper, change, rate, creep, is_free, ignored)
        for a in range(size):
            if is_free[a]:
                x[a] = min(
                    max(moved(x[a], length * rate * change[a], lower[a], upper[a]), lower[a]),
                    upper[a],
                )
            else:
                r[a] += length * rate * change[a]
        x[leaving] += 0 if is_free[leaving] else length * rate
        if blocking < 0:
            break
        least = _SPANNED * v.length[members[blocking]] ** 2 if blocking >= tableau.free else 0.0
        swapped = _swap(inverse, count, T, lines[1:], blocking, least)
        if swapped != count:
            is_free[blocking], count = not is_free[blocking], swapped
        elif is_free[blocking]:
            break
        else:  # the free rows span it already
            ignored[blocking] = True
    return x


@inlined
def _first_event(
    x: Floats, r: Floats, lower: Floats, upper: Floats, change: Floats, rate: float, creep: float,
    is_free: np.ndarray, ignored: np.ndarray,
) -> tuple[float, int]:  # fmt: skip
    """The share of the move before a member meets a bound or comes loose; and that member.

    A gradient that moves by less than `creep` does so by rounding.
    """
    length, blocking = 1.0, -1
    for a in range(len(x)):
        step = rate * change[a]
        if is_free[a]:
            room, speed = (upper[a] - x[a] if step > 0 else x[a] - lower[a]), abs(step)
        else:
            side = 1.0 if x[a] == lower[a] or (x[a] < upper[a] and step < 0) else -1.0
            room, speed = max(0.0, side * r[a]), -side * step - creep
        if room < length * speed and not ignored[a]:
            length, blocking = room / speed, a
    return length, blocking


@internal
def _solve(
    inverse: Floats, count: int, line: Floats, swapped: Indices, out: Floats, factor: float
) -> None:
    for k in range(count):
        out[k] = 0
    for m in range(count):
        weight = factor * line[swapped[m]]
        for k in range(count):
            out[k] += weight * inverse[m, k]


@internal
def _swap(
    inverse: Floats, count: int, T: Floats, swapped: Indices, member: int, least: float
) -> int:
    """Adds the member to `swapped`, or takes it out, with the inverse of T on them kept up to date.

    Returns their new count; the old one if that would be singular.
    """
    line, at = np.empty(count + 1), 0
    while at < count and swapped[at] != member:
        at += 1
    if at < count:
        for k in range(count):
            line[k] = inverse[at, k]
        pivot = -line[at]
    else:
        _solve(inverse, count, T[member], swapped, line, 1.0)
        pivot = T[member, member]
        for k in range(count):
            pivot -= line[k] * T[member, swapped[k]]
            inverse[count, k] = inverse[k, count] = 0
        line[count], inverse[count, count] = -1.0, 0.0
    if not abs(pivot) > (0 if at < count else max(least, 1e-9 * abs(T[member, member]))):
        return count
    size = count + (at == count)
    for m in range(size):
        for k in range(size):
            inverse[m, k] += line[m] / pivot * line[k]
    swapped[at] = member if at == count else swapped[count - 1]
    if at == count:
        return count + 1
    for k in range(count):
        inverse[at, k] = inverse[count - 1, k]
    for m in range(count):
        inverse[m, at] = inverse[m, count - 1]
    return count - 1
