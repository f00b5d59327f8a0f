"""The dual's variables, and what their gradient says about how far they are from optimal."""

from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled_lean, either, inlined
from kernelmethods.base.simd import (
    LANES,
    Lanes,
    fma,
    if_greater,
    largest,
    load_until,
    maximum,
    splat,
    total,
)
from kernelmethods.base.types import Floats, Indices

GROUPS = 2
ROUNDING = 4 * np.finfo(np.float64).eps
Level = tuple[float, float, float]  # a group's least riser, multiplier and greatest faller
Levels = tuple[Level, Level]


class Variables(NamedTuple):
    """A feasible point. Steps keep lower ≤ x ≤ upper, and the sum of x within each group."""

    x: Floats
    gradient: Floats
    lower: Floats
    upper: Floats
    length: Floats  # √|k(xᵢ, xᵢ)|, which bounds the variable's effect on the gradient
    column: Indices  # its column of the Gram matrix at hand
    edges: Indices  # group g is the variables edges[g]:edges[g + 1]

    def take(self, chosen: Indices) -> "Variables":
        """`chosen` is sorted."""
        fields: list[Any] = [field[chosen] for field in self[:-1]]
        fields.append(chosen.searchsorted(self.edges))
        return Variables(*fields)


class Survey(NamedTuple):
    """At the optimum, no gradient that can rise is below one of its group that can fall."""

    gap: float  # the most by which that fails: LIBSVM's measure of violation
    noise: float  # how much of it float64's rounding could explain; NaN after an overflow
    free: int  # how many variables lie strictly inside their bounds
    levels: Levels


@inlined
def group_of(v: Variables, i: int) -> int:
    return int(i >= v.edges[1])


@inlined
def risers_and_fallers(v: Variables, i: int, stop: int) -> tuple[Lanes, Lanes]:
    """Gradients from variable i on: negated where x can rise, and as they are where it can fall.

    Lanes that cannot move that way, or lie past `stop`, hold -inf.
    """
    x, gradient = load_until(v.x, i, stop), load_until(v.gradient, i, stop)
    return (
        if_greater(load_until(v.upper, i, stop), x, 0.0 - gradient, -np.inf),
        if_greater(x, load_until(v.lower, i, stop), gradient, -np.inf),
    )


@either
def survey(v: Variables) -> Survey:
    gap, noise, free, levels = _survey(v)
    return Survey(gap, noise, free, levels)


@compiled_lean
def _survey(v: Variables) -> tuple[float, float, int, Levels]:
    first, free = _survey_group(v, v.edges[0], v.edges[1])
    second, more = _survey_group(v, v.edges[1], v.edges[2])
    gap = max(0.0, first[2] - first[0], second[2] - second[0])
    size = max(0.0, abs(first[1]), abs(second[1]))
    squares, longest = splat(0.0), splat(0.0)
    for i in range(0, len(v.x), LANES):
        length = load_until(v.length, i, len(v.x))
        effect = fma(
            load_until(v.gradient, i, len(v.x)), 0.0, load_until(v.x, i, len(v.x)) * length
        )
        squares, longest = fma(effect, effect, squares), maximum(length, longest)
    noise = ROUNDING * (np.sqrt(total(squares)) * largest(longest) + size)
    return gap, noise, int(free + more), (first, second)


@inlined
def _survey_group(v: Variables, start: int, stop: int) -> tuple[Level, float]:
    top_riser, top_faller, sums, counts = splat(-np.inf), splat(-np.inf), splat(0.0), splat(0.0)
    for i in range(start, stop, LANES):
        risers, fallers = risers_and_fallers(v, i, stop)
        top_riser, top_faller = maximum(risers, top_riser), maximum(fallers, top_faller)
        sums = sums + if_greater(risers + fallers, -np.inf, fallers, 0.0)
        counts = counts + if_greater(risers + fallers, -np.inf, 1.0, 0.0)
    least, greatest, count = -largest(top_riser), largest(top_faller), total(counts)
    if count:
        multiplier = total(sums) / count
    elif least == np.inf:
        multiplier = greatest if greatest > -np.inf else 0.0
    else:
        multiplier = (least + greatest) / 2 if greatest > -np.inf else least
    return (least, multiplier, greatest), count


@inlined
def moved(x: float, step: float, lower: float, upper: float) -> float:
    """x + step, exactly on a bound if only rounding would keep it off."""
    bound = upper if step > 0 else lower
    return bound if abs(bound - x) <= abs(step) * (1 + 1e-13) and step != 0 else x + step


@compiled_lean
def snap(v: Variables) -> int:
    """Puts a group's free variables on their bounds if only rounding keeps them all off.

    With none free, its multiplier is the middle of an interval. One crumb would pin it to an end.
    Returns how many were moved.
    """
    return _snap_group(v, v.edges[0], v.edges[1]) + _snap_group(v, v.edges[1], v.edges[2])


@inlined
def _snap_group(v: Variables, start: int, stop: int) -> int:
    size, count = 0.0, 0
    for i in range(start, stop):
        size += abs(v.x[i])
    for i in range(start, stop):
        room = min(v.x[i] - v.lower[i], v.upper[i] - v.x[i])
        if room > 1e-12 * size:
            return 0
        count += room > 0
    for i in range(start, stop if count else start):
        v.x[i] = v.lower[i] if v.x[i] - v.lower[i] < v.upper[i] - v.x[i] else v.upper[i]
    return count
