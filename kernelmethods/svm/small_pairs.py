"""Pairs of small classes, solved many at a time in compiled code, where Python would cost more.

Each kernel value is computed once for all the pairs: a class with itself is kept throughout, and
classes with those after them a band at a time. A pair that is slow, infeasible or troubled by
rounding is left to the solver proper.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled, internal, lean
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.simd import aligned_lines, padded
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram
from kernelmethods.svm.descent import new_memory, steps_taken
from kernelmethods.svm.duals import Pairs
from kernelmethods.svm.solver import Settings
from kernelmethods.svm.variables import Variables, survey
from kernelmethods.svm.variations import Run, settle_for_nu, widen

_LARGEST_CLASS = 300  # past this, most of a pair's rows are never needed
_BAND_ENTRIES, _ENTRIES_PER_CALL, _ENTRIES_PER_PAIR = 2**21, 2**18, 3000


class Answers(NamedTuple):
    intercepts: Floats  # (folds, path, pairs); NaN is left where a pair is unsolved
    coefs: Floats  # (the first few folds, path, rows end to end)
    reports: Floats  # (3, pairs): objective, gap and steps, on the first fold
    held_out: Floats  # each row's decision by the last fold that lacks it, else the first; or empty


class _Blocks(NamedTuple):
    """Rows are in the order of their classes: class c is edges[c]:edges[c + 1]."""

    edges: Indices
    within: Floats  # each row with its own class
    band: Floats  # some rows from `top` on, with all the rows from there on
    top: int


class _Job(NamedTuple):
    penalties: Floats  # (folds, rows in the order of their classes)
    path: Floats  # rising values of C, or of nu
    by_nu: bool
    tol: float
    ceiling: float


def solve_small_pairs(
    gram: Gram, pairs: Pairs, settings: Settings, penalties: Floats, path: Floats, by_nu: bool,
    answers: Answers,
) -> None:  # fmt: skip
    """For each fold's `penalties` on the training rows, at each value on the path."""
    is_small = pairs.class_sizes <= _LARGEST_CLASS
    sizes, members = pairs.class_sizes * is_small, pairs.members[is_small.repeat(pairs.class_sizes)]
    largest, room = (
        int(sizes.max()),
        min(_BAND_ENTRIES, budget_entries() // 4, 2**17 + len(members) ** 2 // 8),
    )
    chosen = np.flatnonzero(is_small[pairs.sides].all(axis=1))
    if not chosen.size or path[-1] == math.inf or 4 * largest * len(members) > budget_entries():
        return
    job = _Job(penalties.take(members, axis=1), path, by_nu, *settings.limits(1.0))
    edges, within = np.concatenate([[0], sizes.cumsum()]), np.empty((len(members), largest))
    memory = np.empty(min(len(members) ** 2, max(room, largest * len(members))))
    listed = np.column_stack([chosen, pairs.edges[chosen], pairs.sides[chosen]])
    earlier_class = listed[:, 2:].min(axis=1)
    work = ((pairs.sizes[chosen] ** 2 + _ENTRIES_PER_PAIR) * len(penalties)).cumsum()

    def solve(blocks: _Blocks, start: int, stop: int) -> None:
        def run(part: Indices) -> None:
            with portion(len(part) / len(pairs)):
                _solve_listed(blocks, part, job, answers)

        cuts = np.diff(work[start:stop] // _ENTRIES_PER_CALL).nonzero()[0] + 1
        parallel_map(run, np.split(listed[start:stop], cuts) if cuts.size else [listed[start:stop]])

    for first, last in _bands(edges.tolist(), len(memory)):
        top, bottom = edges[first], edges[last]
        band = memory[: (bottom - top) * (len(members) - top)].reshape(bottom - top, -1)
        gram.over(members[top:]).fill(members[top:bottom], band)
        _keep_within(blocks := _Blocks(edges, within, band, top), first, last)
        solve(blocks, *earlier_class.searchsorted([first, last]))


def _bands(edges: list[int], room: int) -> Iterator[tuple[int, int]]:
    """Ranges of classes, from the last to the first."""
    last = len(edges) - 1
    while edges[last]:
        first = last - 1
        while first and (edges[last] - edges[first - 1]) * (edges[-1] - edges[first - 1]) <= room:
            first -= 1
        yield first, last
        last = first


@compiled
def _keep_within(blocks: _Blocks, first: int, last: int) -> None:
    edges, within, band, top = blocks
    for c in range(first, last):
        for i in range(edges[c], edges[c + 1]):
            _copy(band[i - top, edges[c] - top : edges[c + 1] - top], within[i])


@lean
def _copy(source: Floats, target: Floats) -> None:
    """Slice assignment takes seconds to compile."""
    for i in range(len(source)):
        target[i] = source[i]


@internal
def _matrix(blocks: _Blocks, positive: int, negative: int) -> Floats:
    edges, within, band, top = blocks
    split, rest = edges[positive + 1] - edges[positive], edges[negative + 1] - edges[negative]
    K = aligned_lines(split + rest, padded(split + rest) + 8)
    early, late = min(positive, negative), max(positive, negative)
    down, across = (0, split) if positive < negative else (split, 0)
    height, width = edges[early + 1] - edges[early], edges[late + 1] - edges[late]
    row, column = edges[early] - top, edges[late] - top
    for i in range(height):
        _copy(within[edges[early] + i, :height], K[down + i, down:])
        _copy(band[row + i, column : column + width], K[down + i, across:])
    for j in range(width):
        _copy(within[edges[late] + j, :width], K[across + j, across:])
        line, source = K[across + j, down:], np.uint64(across + j)
        for i in range(height):
            line[i] = K[np.uint64(down + i), source]
    K[:, split + rest :] = 0
    return K


@compiled
def _solve_listed(blocks: _Blocks, listed: Indices, job: _Job, answers: Answers) -> None:
    """A row of `listed` has a pair's number, its first entry, and its two classes."""
    edges, count = blocks.edges, len(job.path)
    growths, multipliers = np.empty(count), np.empty(count)
    for k in range(count):
        growths[k] = job.path[k] / (job.path[k - 1] if k else 1.0)
    for at in range(len(listed)):
        pair, first, positive, negative = listed[at, 0], listed[at, 1], listed[at, 2], listed[at, 3]
        K = _matrix(blocks, positive, negative)
        coefs, outputs = np.empty((count, len(K))), np.empty((count, len(K)))
        for fold in range(len(job.penalties)):
            weights = job.penalties[fold]
            run = _run(
                K, weights[edges[positive] : edges[positive + 1]],
                weights[edges[negative] : edges[negative + 1]], job,
            )  # fmt: skip
            if job.by_nu:
                done, margin = _each_nu(run, job.path, coefs, outputs, multipliers)
            else:
                done, margin = widen(run, growths, coefs, outputs, multipliers), 1.0
            for k in range(done):
                answers.intercepts[fold, k, pair] = -multipliers[k]
                if fold < len(answers.coefs):
                    _copy(coefs[k], answers.coefs[fold, k, first:])
            for i in range(len(K) if len(answers.held_out) and done else 0):
                if not fold or run.v.lower[i] == run.v.upper[i]:
                    answers.held_out[first + i] = outputs[0, i] - multipliers[0]
            if done and not fold:
                _report(run, margin, answers.reports, pair)


@internal
def _run(K: Floats, positive: Floats, negative: Floats, job: _Job) -> Run:
    """The problem of `reductions.classification` at C = 1, or that of `nu_classifier`."""
    size, split = len(K), len(positive)
    linear, lower, upper, length = np.zeros(size), np.zeros(size), np.zeros(size), np.empty(size)
    for i in range(size):
        if i < split:
            upper[i] = positive[i]
        else:
            lower[i] = -negative[i - split]
        linear[i] = 0.0 if job.by_nu else -1.0 if i < split else 1.0
        length[i] = np.sqrt(abs(K[i, i])) * (upper[i] > lower[i])
    places, edges = np.arange(size), np.array([0, split if job.by_nu else size, size])
    v = Variables(np.zeros(size), linear.copy(), lower, upper, length, places, edges)
    return Run(v, linear, K, places, job.tol, job.ceiling, new_memory(size, 64))


@internal
def _each_nu(
    run: Run, path: Floats, coefs: Floats, outputs: Floats, multipliers: Floats
) -> tuple[int, float]:
    """As `widen`; and the last margin."""
    margin = 1.0
    for k, nu in enumerate(path):
        margin, middle = settle_for_nu(run, nu)
        if np.isnan(margin):
            return k, margin
        multipliers[k] = middle / margin
        for i in range(len(run.v.x)):
            coefs[k, i], outputs[k, i] = run.v.x[i] / margin, run.v.gradient[i] / margin
    return len(path), margin


@internal
def _report(run: Run, margin: float, reports: Floats, pair: int) -> None:
    v, objective = run.v, 0.0
    for i in range(len(v.x)):
        objective += v.x[i] * (v.gradient[i] + run.linear[i]) / 2
    reports[0, pair], reports[1, pair] = objective / margin**2, survey(v).gap / abs(margin)
    reports[2, pair] = steps_taken(run.memory)
