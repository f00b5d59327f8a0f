"""One tile of a pairwise quantity: a block of rows against a chunk of packed columns."""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import inlined, internal, lean
from kernelmethods.base.simd import (
    HAS_MANY_REGISTERS,
    LANES,
    Lanes,
    absolute,
    fma,
    if_greater,
    largest,
    load,
    splat,
    store,
    total,
)
from kernelmethods.base.types import Floats, Indices
from kernelmethods.pairwise import Term
from kernelmethods.tiles.features import Features, entries_of, sparse_pair, term_of
from kernelmethods.tiles.panels import Panels

# A sparse distance is a difference of sums. Below this share of them it is summed again directly.
_CANCELLED = 1e-3
ROWS_AT_A_TIME = 4 if HAS_MANY_REGISTERS else 2
_FEATURES_AT_A_TIME = 128  # so that a panel stays in the first-level cache for all of the rows


@inlined
def _add_term(term: int, x: float, y: Lanes, sums: Lanes) -> Lanes:
    if term == Term.PRODUCT:
        return fma(y, x, sums)
    difference = y - x
    return fma(difference, difference, sums) if term == Term.SQUARE else sums + absolute(difference)


@inlined
def _dense_tile(
    term: int,
    X: Floats,
    rows: Indices,
    start: int,
    stop: int,
    Y: Floats,
    panels: range,
    out: Floats,
) -> None:
    """A few rows at a time, so that their sums fill the registers and share each load."""
    last = len(rows) - 1
    for begin in range(start, stop, _FEATURES_AT_A_TIME):
        features = range(np.uint64(begin), np.uint64(min(begin + _FEATURES_AT_A_TIME, stop)))
        for panel in panels:
            column = (panel - panels.start) * LANES
            for i in range(0, len(rows), ROWS_AT_A_TIME):
                a, b = rows[i], rows[min(i + 1, last)]
                c, d = rows[min(i + 2, last)], rows[min(i + 3, last)]
                sums_a = sums_b = sums_c = sums_d = splat(0.0)
                if begin > start:
                    sums_a, sums_b = load(out, (i, column)), load(out, (i + 1, column))
                    if HAS_MANY_REGISTERS:
                        sums_c, sums_d = load(out, (i + 2, column)), load(out, (i + 3, column))
                for feature in features:
                    y = load(Y, (panel, feature, 0))
                    sums_a = _add_term(term, X[a, feature], y, sums_a)
                    sums_b = _add_term(term, X[b, feature], y, sums_b)
                    if HAS_MANY_REGISTERS:
                        sums_c = _add_term(term, X[c, feature], y, sums_c)
                        sums_d = _add_term(term, X[d, feature], y, sums_d)
                store(out, (i, column), sums_a)
                store(out, (i + 1, column), sums_b)
                if HAS_MANY_REGISTERS:
                    store(out, (i + 2, column), sums_c)
                    store(out, (i + 3, column), sums_d)


@lean
def dense_tile(
    left: Features, rows: Indices, quantity: int, Y: Floats, first: int, last: int, out: Floats
) -> None:
    """out[i, j - first] = quantity(row rows[i], column j), for first ≤ j < last."""
    term, start, stop = left.terms[quantity], left.edges[quantity], left.edges[quantity + 1]
    panels = range(first // LANES, last // LANES)
    if term == Term.PRODUCT:  # a constant term compiles to a loop with no branch in it
        _dense_tile(Term.PRODUCT, left.dense, rows, start, stop, Y, panels, out)
    elif term == Term.SQUARE:
        _dense_tile(Term.SQUARE, left.dense, rows, start, stop, Y, panels, out)
    else:
        _dense_tile(Term.ABSOLUTE, left.dense, rows, start, stop, Y, panels, out)


class SparseBlock(NamedTuple):
    """A block's entries: for each quantity and row, the common features and then the rare."""

    bounds: Indices  # (quantities, rows, 3): where the common start, the rare start, and they stop
    places: Indices  # a common feature's slot; for a rare one, its next unread column
    ends: Indices  # where a rare feature's columns end
    values: Floats
    from_zero: Floats  # (quantities, rows)


@internal
def split_block(left: Features, rows: Indices, right: Panels, first: int) -> SparseBlock:
    size = 0
    for row in rows:
        size += left.starts[row + 1] - left.starts[row]
    bounds = np.empty((len(left.terms), len(rows), 3), np.int64)
    places, ends, values = np.empty(size, np.int64), np.empty(size, np.int64), np.empty(size)
    from_zero = np.zeros((len(left.terms), len(rows)))
    filled = 0
    for quantity, term in enumerate(left.terms):
        for i, row in enumerate(rows):
            start, stop = entries_of(left, row, quantity)
            common, rare = filled, filled + stop - start
            for entry in range(start, stop):
                feature, value = left.indices[entry], left.values[entry]
                from_zero[quantity, i] += term_of(term, value, 0.0)
                if right.slots[feature] >= 0:
                    places[common], values[common] = right.slots[feature], value
                    common += 1
                else:
                    rare -= 1
                    begin, ends[rare] = right.starts[feature], right.starts[feature + 1]
                    places[rare] = _first_from(right.columns, begin, ends[rare], first)
                    values[rare] = value
            bounds[quantity, i, 0], bounds[quantity, i, 1] = filled, common
            filled += stop - start
            bounds[quantity, i, 2] = filled
    return SparseBlock(bounds, places, ends, values, from_zero)


@inlined
def _first_from(ordered: Indices, low: int, high: int, value: int) -> int:
    while low < high and ordered[low] < value:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if ordered[middle] < value else (low, middle)
    return low


@inlined
def _add_overlap(term: int, x: float, y: Lanes, sums: Lanes) -> Lanes:
    if term == Term.ABSOLUTE:
        return sums + (absolute(y - x) - absolute(y) - abs(x))
    return fma(y, x, sums)


@inlined
def _common_overlaps(
    term: int, block: SparseBlock, quantity: int, Y: Floats, panels: range, out: Floats
) -> None:
    """Two panels at a time, so that their sums fill the registers and share each entry."""
    bounds, places, values = block.bounds, block.places, block.values
    for panel in range(panels.start, panels.stop, 2):
        column, other = (panel - panels.start) * LANES, min(panel + 1, panels.stop - 1)
        for i in range(bounds.shape[1]):
            sums, other_sums = splat(0.0), splat(0.0)
            for entry in range(
                np.uint64(bounds[quantity, i, 0]), np.uint64(bounds[quantity, i, 1])
            ):
                x, slot = values[entry], places[entry]
                sums = _add_overlap(term, x, load(Y, (panel, slot, 0)), sums)
                other_sums = _add_overlap(term, x, load(Y, (other, slot, 0)), other_sums)
            store(out, (i, column), sums)
            store(out, (i, column + LANES), other_sums)


@inlined
def _rare_overlaps(
    term: int, block: SparseBlock, quantity: int, right: Panels, first: int, last: int, out: Floats
) -> None:
    bounds, places, ends, xs = block.bounds, block.places, block.ends, block.values
    columns, ys = right.columns, right.values
    for i in range(bounds.shape[1]):
        for entry in range(np.uint64(bounds[quantity, i, 1]), np.uint64(bounds[quantity, i, 2])):
            x, place, end = xs[entry], np.uint64(places[entry]), np.uint64(ends[entry])
            while place < end and columns[place] < last:
                y = ys[place]
                overlap = abs(x - y) - abs(x) - abs(y) if term == Term.ABSOLUTE else x * y
                out[i, np.uint64(columns[place] - first)] += overlap
                place += np.uint64(1)
            places[entry] = place


@lean
def sparse_tile(
    term: int, block: SparseBlock, quantity: int, right: Panels, first: int, last: int, out: Floats
) -> None:
    """Sums over the features that both rows have: x y, or |x - y| - |x| - |y| for Manhattan.

    Chunks must come in order, as the block remembers how far it has read.
    """
    panels = range(first // LANES, last // LANES)
    if term == Term.ABSOLUTE:
        _common_overlaps(Term.ABSOLUTE, block, quantity, right.dense, panels, out)
        _rare_overlaps(Term.ABSOLUTE, block, quantity, right, first, last, out)
    else:
        _common_overlaps(Term.PRODUCT, block, quantity, right.dense, panels, out)
        _rare_overlaps(Term.PRODUCT, block, quantity, right, first, last, out)


@lean
def overlaps_to_distances(
    left: Features,
    rows: Indices,
    block: SparseBlock,
    quantity: int,
    right: Features,
    panels: Panels,
    first: int,
    last: int,
    out: Floats,
) -> None:
    factor = -2.0 if left.terms[quantity] == Term.SQUARE else 1.0
    from_zero = panels.from_zero
    for i, row in enumerate(rows):
        own, suspects, cancelled = block.from_zero[quantity, i], splat(0.0), splat(0.0)
        for j in range(0, last - first, LANES):
            apart = load(from_zero, (quantity, first + j)) + own
            distances = fma(load(out, (i, j)), factor, apart)
            store(out, (i, j), distances)
            cancelled = cancelled + if_greater(apart * _CANCELLED, distances, 1.0, 0.0)
            suspects = if_greater(apart * _CANCELLED, distances, j, suspects)
        left_to_mend, j = total(cancelled), first + int(largest(suspects)) + LANES
        while left_to_mend and j > first:  # mostly just the row itself
            j -= 1
            if (from_zero[quantity, j] + own) * _CANCELLED > out[i, j - first]:
                left_to_mend -= 1
                if j < len(panels.members):
                    out[i, j - first] = sparse_pair(left, row, right, panels.members[j], quantity)
