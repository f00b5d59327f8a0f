"""The one dual solver. It knows a quadratic program, not estimators:

    minimise ½ xᵀ Q x + linearᵀ x,  with lower ≤ x ≤ upper and a fixed sum of x in each group,

where Q[i, j] is the Gram matrix at (column[i], column[j]).

A problem whose rows are cached goes to the compiled rounds of `descent`. Any other is solved a
part at a time, each part by this same method: a working set, or, once most variables have settled
on a bound, all the others (shrinking).
"""

import copy
import dataclasses
import enum
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram, LinearGram
from kernelmethods.svm.descent import PAUSE_AFTER, Memory, Stop, descend, is_finished, new_memory
from kernelmethods.svm.row_cache import RowCache, SharedRowCache
from kernelmethods.svm.variables import ROUNDING, Survey, Variables, snap, survey
from kernelmethods.svm.variations import Run
from kernelmethods.svm.working_sets import Sizes, unsettled, working_set

_ALWAYS_CACHED = 2000  # rows; past this, storing a cheap kernel value costs more than making it
_COSTLY_ENTRY = 100
_SMALLEST_CACHE = 64**2
_MOST_ROWS = 0.6
_NESTED_FROM = 2**16  # rows


class Problem(NamedTuple):
    linear: Floats
    lower: Floats
    upper: Floats
    column: Indices
    sums: tuple[float, ...]  # one group, or two
    split: int  # where the second group starts


class Settings(NamedTuple):
    tol: float
    max_iter: int  # -1 for none of the user's own
    shrinking: bool
    cache_entries: int

    def limits(self, unit: float, gap: float = 0.0) -> tuple[float, float]:
        """The tolerance, and the rounding past which the problem is given up."""
        return self.tol * max(0.0, min(1.0, unit)), max(self.tol, 1e-3) * max(unit, gap)


class Start(NamedTuple):
    """A coefficient for each column, feasible or not; and K times them, if that is known."""

    coef: Floats
    outputs: Floats | None = None

    def times(self, factor: float) -> "Start":
        return Start(factor * self.coef, None if self.outputs is None else factor * self.outputs)


class Status(enum.Enum):
    CONVERGED = enum.auto()
    USER_LIMIT = enum.auto()
    TOO_MANY_STEPS = enum.auto()
    LOST_IN_ROUNDING = enum.auto()


class Solution(NamedTuple):
    coef: Floats  # the sum of each column's variables
    outputs: Floats  # K coef
    state: Survey
    objective: float
    steps: int
    status: Status


class _Role(enum.Enum):
    WHOLE = enum.auto()  # all that is unsettled, so its gap is the problem's
    WORKING_SET = enum.auto()
    SLICE = enum.auto()  # it leaves free variables out, so only a short spell on it is worthwhile


@dataclasses.dataclass
class _Level:
    """One problem in the nest of parts."""

    v: Variables
    gram: Gram
    cache: RowCache | None
    memory: Memory
    room: int  # cache entries, for this level and those inside it
    entries_computed: int = 0
    pauses: int = 0

    def spare_room(self) -> int:
        return self.room - (self.cache.filled * len(self.gram.columns) if self.cache else 0)


class Solver:
    """Solves problems on one Gram matrix. With `repeated`, rows are kept from each for the next."""

    def __init__(self, gram: Gram, settings: Settings, repeated: bool = False) -> None:
        self.gram, self.settings = gram, settings
        self.lengths = np.sqrt(abs(gram.diagonal[gram.columns]))
        self.on_progress: Callable[[float], None] | None = None  # gets the share done
        self._room = max(settings.cache_entries, _SMALLEST_CACHE)
        size = len(gram.columns)
        costly = gram.entry_cost >= _COSTLY_ENTRY and size**2 <= 3 * self._room
        wanted = costly or (size**2 <= self._room and (repeated or size <= _ALWAYS_CACHED))
        self._cache = RowCache(gram, self._room) if wanted else None
        self.has_every_row = False

    def share_rows(self, all_at_once: bool) -> None:
        """Keeps every row that is computed, beside the usual room, for twins in any thread."""
        self._cache, self.has_every_row = SharedRowCache(self.gram), all_at_once
        if all_at_once:
            self._cache.load(np.arange(len(self.gram.columns)))

    @property
    def threads(self) -> int | None:
        """How many twins may run at once; None for any number."""
        return None if isinstance(self._cache, SharedRowCache) else 1

    def twin(self) -> "Solver":
        """A solver on the same cache."""
        twin = copy.copy(self)
        if isinstance(self._cache, SharedRowCache):
            twin._cache = self._cache.twin()
        return twin

    def run(self, problem: Problem, start: Start | None, unit: float) -> Run:
        """The state from which `variations` work. It needs every row."""
        assert self._cache is not None
        v, cached = self._feasible_start(problem, start), (self._cache.values, self._cache.slots)
        return Run(v, problem.linear, *cached, *self.settings.limits(unit), self._new_memory(v))

    def fork(self, run: Run) -> Run:
        v = Variables._make(field.copy() for field in run.v)
        return run._replace(v=v, memory=self._new_memory(v))

    def is_clean(self, coef: Floats, unit: float) -> bool:
        """Whether rounding in the outputs of these coefficients is far below the tolerance."""
        noise = ROUNDING * np.linalg.norm(coef * self.lengths) * self.lengths.max()
        return bool(noise <= self.settings.limits(unit)[0] / 100)

    def solve(
        self, problem: Problem, start: Start | None, unit: float | Callable[[Survey], float]
    ) -> Solution:
        """`unit` is the size of the gradients that matter. Below 1, the tolerance follows it.

        A unit that depends on the solution is approached in stages, as early guesses are poor.
        """
        v = self._feasible_start(problem, start)
        self._steps, self._peak_noise, self._peak_gap = 0, 0.0, 0.0
        user_limit = self.settings.max_iter >= 0
        self._limit = self.settings.max_iter if user_limit else 20_000_000 + 20_000 * len(v.x)
        state, refreshed = survey(v), False
        while True:
            size = unit(state) if callable(unit) else unit
            self._tol, self._ceiling = self.settings.limits(size, state.gap * callable(unit))
            if not self._is_finished(state, self._tol):
                target = max(self._tol, state.gap / 100 * callable(unit))
                state = self._minimise(self._top_level(v), target, _Role.WHOLE)
            elif self._peak_noise > self._tol / 100 and not refreshed:
                v.gradient[:] = problem.linear + self._outputs(self._coef(v))[v.column]
                state, refreshed = survey(v), True
            else:
                return self._solution(problem, v, survey(v) if snap(v) else state, size)

    def _feasible_start(self, problem: Problem, start: Start | None) -> Variables:
        linear, lower, upper, column, sums, split = problem
        lengths = self.lengths[column] * (upper > lower)
        edges = np.array([0, split, len(linear)])
        v = Variables(np.zeros(len(linear)), linear.copy(), lower, upper, lengths, column, edges)
        if start is not None:
            np.clip(start.coef[column], lower, upper, out=v.x)
            known = start.outputs is not None
            outputs = self._outputs(self._coef(v) - start.coef * known)
            v.gradient[:] += (outputs if start.outputs is None else outputs + start.outputs)[column]
        if start is not None or any(sums):
            before = self._coef(v)
            for group, wanted in enumerate(sums):
                _repair_sum(v, slice(*edges[group : group + 2]), wanted)
            v.gradient[:] += self._outputs(self._coef(v) - before)[column]
        return v

    def _coef(self, v: Variables) -> Floats:
        return np.asarray(np.bincount(v.column, v.x, len(self.lengths)), float)

    def _outputs(self, coef: Floats) -> Floats:
        changed = np.flatnonzero(coef)
        return _effect(self.gram, self._cache, changed, coef[changed])

    def _solution(self, problem: Problem, v: Variables, state: Survey, unit: float) -> Solution:
        if not state.noise <= max(self.settings.tol, 1e-3) * unit:
            status = Status.LOST_IN_ROUNDING
        else:
            status = Status.CONVERGED
        if self._steps >= self._limit and state.gap > max(self._tol, state.noise):
            status = Status.USER_LIMIT if self.settings.max_iter >= 0 else Status.TOO_MANY_STEPS
        outputs = (v.gradient - problem.linear)[: len(self.lengths)]
        with np.errstate(over="ignore", invalid="ignore"):  # the status reports an overflow
            objective = float(v.x @ (v.gradient + problem.linear)) / 2
        return Solution(self._coef(v), outputs, state, objective, self._steps, status)

    def _is_finished(self, state: Survey, tol: float) -> bool:
        self._peak_noise = max(self._peak_noise, state.noise)
        return self._steps >= self._limit or is_finished(state, tol, self._ceiling)

    def _top_level(self, v: Variables) -> _Level:
        return _Level(v, self.gram, self._cache, self._new_memory(v), self._room)

    def _new_memory(self, v: Variables) -> Memory:
        return new_memory(len(v.x), 32 if self.gram.entry_cost >= _COSTLY_ENTRY else 64)

    def _minimise(self, level: _Level, tol: float, role: _Role) -> Survey:
        while True:
            stop_if_asked()
            if level.cache is not None:
                self._descend(level, level.cache, tol)
            state = survey(level.v)
            self._report(state.gap if role is _Role.WHOLE else math.inf)
            if self._is_finished(state, tol) or role is _Role.SLICE:
                return state
            if self.settings.shrinking and self._shrink(level, state, tol, role):
                continue
            size = len(level.gram.columns)
            if level.cache is None and size**2 <= min(level.room, level.entries_computed):
                level.cache = RowCache(level.gram, level.room)  # the same rows keep coming back
            if level.cache is None:
                sizes = _sizes(level)
                part = _Part(level, working_set(level.v, state, level.memory.entered, sizes))
                is_slice = state.free > sizes.kept and len(part.columns) ** 2 <= level.room
                inner = _Role.SLICE if is_slice else _Role.WORKING_SET
                self._solve_part(level, part, max(tol, state.gap / 10), inner)

    def _descend(self, level: _Level, cache: RowCache, tol: float) -> None:
        while True:
            stop, steps, missing = descend(
                level.v, cache.values, cache.slots, tol, self._ceiling,
                self._limit - self._steps, level.memory,
            )  # fmt: skip
            self._steps += steps
            if stop != Stop.NEEDS_ROWS:
                level.pauses += 1
                return
            stop_if_asked()
            if _will_need_most_rows(level, cache):
                cache.load_the_rest()
            elif not cache.load(level.memory.missing[:missing]):
                cache.clear()
                level.cache = None
                return

    def _shrink(self, level: _Level, state: Survey, tol: float, role: _Role) -> bool:
        chosen = unsettled(level.v, state.levels)
        if 2 * len(chosen) > len(level.v.x):
            return False
        part = _Part(level, chosen)
        size, before = len(part.columns), len(level.gram.columns)
        if size > 0.7 * before or (level.cache and (2 * size > before or size**2 > level.room)):
            return False
        if level.cache and size**2 > level.spare_room():
            refill = (level.room - level.spare_room()) * level.gram.entry_cost / 15  # nanoseconds
            shared = isinstance(level.cache, SharedRowCache)
            if shared or level.pauses * PAUSE_AFTER < refill:
                return False
            level.cache.clear()
        self._solve_part(level, part, max(tol, state.gap / 30), role)
        return True

    def _solve_part(self, level: _Level, part: "_Part", tol: float, role: _Role) -> None:
        gram = level.gram.over(level.gram.columns[part.columns])
        room = level.spare_room()
        cache = RowCache(gram, room) if len(part.columns) ** 2 <= room else None
        self._minimise(_Level(part.v, gram, cache, self._new_memory(part.v), room), tol, role)
        change = np.asarray(np.bincount(part.v.column, part.v.x - level.v.x[part.chosen]), float)
        changed = np.flatnonzero(change)
        effect = _effect(level.gram, level.cache, part.columns[changed], change[changed])
        level.v.x[part.chosen] = part.v.x
        level.v.gradient[:] += effect[level.v.column]
        level.entries_computed += len(changed) * len(effect)

    def _report(self, gap: float) -> None:
        """The gap falls about geometrically from its peak, so progress is counted in its log."""
        if self.on_progress is not None:
            self._peak_gap = max(self._peak_gap, gap if gap < math.inf else 0)
            goal = max(self._tol, 1e-300)
            known = goal < gap < self._peak_gap
            done = math.log(self._peak_gap / gap) / math.log(self._peak_gap / goal) if known else 0
            self.on_progress(done)


class _Part:
    """Some of a level's variables, as a problem on their own columns."""

    def __init__(self, level: _Level, chosen: Indices) -> None:
        self.chosen, self.v = chosen, level.v.take(chosen)
        used = np.zeros(len(level.gram.columns), bool)
        used[self.v.column] = True
        self.columns = np.flatnonzero(used)
        self.v.column[:] = self.columns.searchsorted(self.v.column)


def _will_need_most_rows(level: _Level, cache: RowCache) -> bool:
    """Whether rows are costly, and most of those that are not cached yet violate."""
    size = len(level.gram.columns)
    is_ripe = type(cache) is RowCache and cache.capacity == size and cache.filled >= size / 8
    if not is_ripe or level.gram.entry_cost < 2 * _COSTLY_ENTRY:
        return False
    v, levels = level.v, survey(level.v).levels
    excess = v.gradient - np.repeat([levels[0][1], levels[1][1]], np.diff(v.edges))
    violates = np.where(excess < 0, v.x < v.upper, v.x > v.lower) & (cache.slots[v.column] < 0)
    return bool(violates.sum() > _MOST_ROWS * (size - cache.filled))


def _sizes(level: _Level) -> Sizes:
    """Of a working set that will have a cache of its own.

    Each set costs a pass over the rows. A linear kernel would spend its time on those passes, so
    there a large problem takes a share of its rows, which is solved in parts again.
    """
    size = len(level.gram.columns)
    half = min(256 if size < 8000 else 512, (math.isqrt(level.room) - 4) // 5)
    if isinstance(level.gram, LinearGram) and size > _NESTED_FROM:
        half = size // 24
    return Sizes(2 * half, 2 * half, half)


def _effect(gram: Gram, cache: RowCache | None, positions: Indices, weights: Floats) -> Floats:
    """The weighted sum of the rows at those positions among the columns."""
    if not len(positions):
        return np.zeros(len(gram.columns))
    effect = None if cache is None else cache.combine(positions, weights)
    return gram.combine(gram.columns[positions], weights[:, None])[0] if effect is None else effect


def _repair_sum(v: Variables, group: slice, wanted: float) -> None:
    """Moves the group's most willing variables, as few as possible, until they sum to `wanted`."""
    x = v.x[group]
    lack = wanted - x.sum()
    if abs(lack) <= 1e-15 * abs(x).sum():
        return
    bound = v.upper[group] if lack > 0 else v.lower[group]
    order = np.argsort(np.sign(lack) * v.gradient[group], kind="stable")
    room = abs(bound - x)[order]
    filled = np.searchsorted(np.cumsum(room), abs(lack) * (1 + 1e-13), "right")
    rest = abs(lack) - room[:filled].sum()
    x[order[:filled]] = bound[order[:filled]]
    if filled < len(x) and rest > 1e-13 * abs(lack):
        x[order[filled]] += math.copysign(min(rest, room[filled]), lack)
