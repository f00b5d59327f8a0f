"""Rows of a Gram matrix, kept for the solver."""

import copy
import threading
from typing import Self

import numpy as np

from kernelmethods.base.compiling import compiled, compiled_lean, either
from kernelmethods.base.memory import aligned_empty
from kernelmethods.base.parallel import parallel_map, slices
from kernelmethods.base.simd import LANES, fma, load, padded, store
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram

_STRIP = 256  # rows


class RowCache:
    """Rows of the square matrix on a Gram's columns, each computed when it is first needed."""

    def __init__(self, gram: Gram, entries: int) -> None:
        self.gram, self.capacity = gram, min(len(gram.columns), entries // len(gram.columns))
        self.clear()

    def clear(self) -> None:
        size = len(self.gram.columns)
        # Lines of a power of two would all fall into the same few sets of the CPU's cache.
        self.values = aligned_empty(self.capacity, padded(size) + 8)
        self.slots = np.full(size, -1)  # where in `values` each row is, or -1
        self.filled = 0

    def load(self, missing: Indices) -> bool:
        """`missing` are distinct positions among the columns. False if there is no room."""
        start, stop = self.filled, self.filled + len(missing)
        if stop > self.capacity:
            return False
        self.gram.fill(self.gram.columns[missing], self.values[start:stop])
        self.values[start:stop, len(self.slots) :] = 0
        self.slots[missing] = np.arange(start, stop)
        self.filled = stop
        return True

    def load_the_rest(self) -> None:
        """At half the cost of each row, by symmetry. There must be room for every row."""
        rest, out = np.flatnonzero(self.slots < 0), self.values[self.filled :]
        self.gram.over(self.gram.columns[rest]).fill(self.gram.columns[rest], out)
        loaded = np.flatnonzero(self.slots >= 0)

        def spread(part: slice) -> None:
            _spread(self.values, self.slots, loaded, rest, part.start, part.stop)

        parallel_map(spread, list(slices(len(rest), _STRIP)))
        self.slots[rest], self.filled = np.arange(self.filled, len(self.slots)), len(self.slots)

    def combine(self, positions: Indices, weights: Floats) -> Floats | None:
        """The weighted sum of those rows, or None if there is no room for them."""
        missing = positions[self.slots[positions] < 0]
        if missing.size and not self.load(missing):
            return None
        return weigh_lines(self.values, self.slots[positions], weights)[: len(self.slots)]


class SharedRowCache(RowCache):
    """With room for every row. Each thread takes a `twin`, as the solver writes to the slots."""

    def __init__(self, gram: Gram) -> None:
        self._whole, self._lock = RowCache(gram, len(gram.columns) ** 2), threading.Lock()
        vars(self).update(vars(self._whole), slots=self._whole.slots.copy())

    def twin(self) -> Self:
        twin = copy.copy(self)
        twin.slots = self.slots.copy()
        return twin

    def load(self, missing: Indices) -> bool:
        with self._lock:
            if (absent := missing[self._whole.slots[missing] < 0]).size:
                self._whole.load(absent)
            self.slots[:] = self._whole.slots
        return True


@compiled
def _spread(
    values: Floats, slots: Indices, loaded: Indices, rest: Indices, first: int, last: int
) -> None:
    """The last lines hold `rest` with `rest`. Moves those apart, and fills in the loaded rows."""
    for i in range(first, last):
        line, row = values[len(loaded) + i], np.uint64(rest[i])
        for j in range(len(rest)):
            source = np.uint64(len(rest) - 1 - j)
            line[np.uint64(rest[source])] = line[source]
        for column in loaded:
            line[np.uint64(column)] = values[np.uint64(slots[column]), row]
        line[len(slots) :] = 0


@either
def weigh_lines(values: Floats, lines: Indices, weights: Floats) -> Floats:
    """Σᵢ weights[i] values[lines[i]]"""
    out = np.zeros(values.shape[1] - values.shape[1] % LANES)
    _add_lines(values, lines, weights, out)
    return out


@compiled_lean
def _add_lines(values: Floats, lines: Indices, weights: Floats, out: Floats) -> None:
    """Four lines a pass, since memory is the limit here."""
    last = len(lines) - 1
    for i in range(0, len(lines), 4):
        a, b, c, d = (
            lines[i],
            lines[min(i + 1, last)],
            lines[min(i + 2, last)],
            lines[min(i + 3, last)],
        )
        wa, wb = weights[i], weights[i + 1] if i + 1 <= last else 0.0
        wc, wd = weights[i + 2] if i + 2 <= last else 0.0, weights[i + 3] if i + 3 <= last else 0.0
        for k in range(0, len(out), LANES):
            sums = fma(load(values, (b, k)), wb, fma(load(values, (a, k)), wa, load(out, k)))
            store(out, k, fma(load(values, (d, k)), wd, fma(load(values, (c, k)), wc, sums)))
