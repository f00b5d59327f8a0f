"""The Gram matrix of a training set, as rows and products on demand. It is never held whole
unless a user gave it, or it fits the memory budget."""

import abc
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np
from scipy import sparse

from kernelmethods import tiles
from kernelmethods.base.deferred import in_float64
from kernelmethods.base.memory import aligned_empty, budget_entries, memory_budget
from kernelmethods.base.parallel import parallel_map, stop_if_asked
from kernelmethods.base.simd import (
    LANES,
    absolute,
    compiled,
    compiled_lean,
    either,
    fma,
    largest,
    load,
    load_until,
    maximum,
    splat,
    store,
)
from kernelmethods.base.types import Data, Floats, Indices, Matrix
from kernelmethods.base.validation import row_count, take_rows
from kernelmethods.kernel_choice import FittedKernel
from kernelmethods.kernels import Kernel, Linear
from kernelmethods.tiles.engine import terms_per_entry
from kernelmethods.tiles.primal import add_rows, dot_with_rows

__all__ = ["Gram", "RowCache", "gram_of", "memory_budget"]

_BLOCK_ENTRIES = 2**22
_STRIP = 256


class Gram(abc.ABC):
    """K[i, j] = k(xᵢ, xⱼ) for every training row i, and the rows j in `columns`."""

    columns: Indices
    diagonal: Floats  # of every training row
    entry_cost: float = 20.0  # roughly what a value costs, counted in multiplications

    def over(self, columns: Indices) -> Self:
        """The same matrix with other columns. Nothing is computed or copied."""
        view = copy.copy(self)
        view.columns = columns
        return view

    def product_cost(self) -> float:
        """Of `combine`, for each of its rows."""
        return self.entry_cost * len(self.columns)

    @abc.abstractmethod
    def fill(self, rows: Indices, out: Floats) -> None:
        """Writes K[rows] to the first columns of the C-ordered `out`."""

    @abc.abstractmethod
    def combine(self, rows: Indices, weights: Matrix) -> Floats:
        """weightsᵀ K[rows], for dense or CSR weights (rows, targets), without holding K[rows]."""


class KernelGram(Gram):
    """Of a `Kernel`, from the tile engine."""

    def __init__(self, kernel: Kernel, X: Matrix) -> None:
        self.engine, embed = tiles.prepare(kernel, X)
        self.features = embed(X)
        self.columns = np.arange(X.shape[0])
        self.packed = tiles.Columns(self.features, self.columns)
        self.diagonal = self.engine.diagonal(self.features)
        self.entry_cost = terms_per_entry(self.features)

    def over(self, columns: Indices) -> Self:
        view = super().over(columns)
        view.packed = tiles.Columns(self.features, columns)
        return view

    def fill(self, rows: Indices, out: Floats) -> None:
        self.engine.fill(self.features, rows, self.packed, out)

    def combine(self, rows: Indices, weights: Matrix) -> Floats:
        return self.engine.combine(self.features, rows, weights, self.packed)


class LinearGram(KernelGram):
    """Of x·y + constant, whose products take time linear in the rows."""

    def __init__(self, kernel: Linear, X: Matrix) -> None:
        super().__init__(kernel, X)
        self.X, self.constant = X, float(kernel.coef0)

    def product_cost(self) -> float:
        return 10 * self.entry_cost

    def combine(self, rows: Indices, weights: Matrix) -> Floats:
        if weights.shape[1] > 1:
            primal = self.X[rows].T @ weights
            products = self.X[self.columns] @ (
                primal.toarray() if sparse.issparse(primal) else primal
            )
            return np.asarray((products + self.constant * weights.sum(axis=0)).T)
        column = (weights.toarray() if sparse.issparse(weights) else weights).flatten()
        primal, out = np.zeros(self.features.edges[-1]), np.empty(len(self.columns))
        add_rows(self.features, rows, column, primal)
        dot_with_rows(self.features, self.columns, primal, out)
        return out[None] + self.constant * column.sum()


class BlockGram(Gram):
    """Of a function `block(rows, columns)`: a look into a user's matrix, or a user's own code."""

    def __init__(self, block: Callable[[Indices, Indices], Floats], diagonal: Floats) -> None:
        self.block, self.diagonal, self.columns = block, diagonal, np.arange(len(diagonal))

    def fill(self, rows: Indices, out: Floats) -> None:
        for part in row_blocks(len(rows), len(self.columns)):
            out[part, : len(self.columns)] = self.block(rows[part], self.columns)

    def combine(self, rows: Indices, weights: Matrix) -> Floats:
        out = np.zeros((weights.shape[1], len(self.columns)))
        for part in row_blocks(len(rows), len(self.columns)):
            out += weights[part].T @ self.block(rows[part], self.columns)
        return out


def gram_of(kernel: FittedKernel, X: Data) -> Gram:
    """For "precomputed", X is the Gram matrix."""
    if isinstance(kernel, Kernel):
        gram = LinearGram(kernel, X) if type(kernel) is Linear else KernelGram(kernel, X)
        if not np.isfinite(gram.diagonal).all():
            raise ValueError(
                f"{kernel!r} is not finite on this data, whose values reach {abs(X).max():.3g}. "
                "Scale the features, or lower gamma or the degree."
            )
        return gram
    size = row_count(X)
    if callable(kernel) and size**2 > budget_entries():
        block = functools.partial(_call_on_rows, kernel, X, threading.Lock())
        return BlockGram(block, diagonal_of(kernel, X))
    matrix = _symmetric(call_kernel(kernel, X, X) if callable(kernel) else X)
    return BlockGram(functools.partial(look_up, matrix), matrix.diagonal())


def _call_on_rows(kernel: Any, X: Data, lock: Any, rows: Indices, columns: Indices) -> Floats:
    with lock:  # a user's function need not be safe in threads
        return call_kernel(kernel, take_rows(X, rows), take_rows(X, columns))


def call_kernel(function: Callable[[Any, Any], Any], X: Data, Y: Data) -> Floats:
    """A user's function, with its answer checked."""
    matrix = in_float64(function, X, Y)
    matrix = np.asarray(matrix.toarray() if sparse.issparse(matrix) else matrix, np.float64)
    if matrix.shape != (shape := (row_count(X), row_count(Y))):
        raise ValueError(
            f"A kernel function f(X, Y) must return one value for each row of X with each row of "
            f"Y, here shape {shape}; it returned shape {matrix.shape}."
        )
    if not np.isfinite(matrix).all():
        raise ValueError("The kernel function returned NaN or infinity. Check it, and the data.")
    return matrix


def diagonal_of(function: Callable[[Any, Any], Any], X: Data) -> Floats:
    parts = (take_rows(X, slice(start, start + 64)) for start in range(0, row_count(X), 64))
    return np.concatenate([call_kernel(function, part, part).diagonal() for part in parts])


def _symmetric(matrix: Floats) -> Floats:
    """Rounding is averaged away, as solvers can cycle on it. More than that is refused."""
    if matrix.shape[0] != matrix.shape[1]:
        raise ValueError(
            f"Precomputed matrix must be a square matrix, k(X, X); got shape {matrix.shape}."
        )
    matrix = np.ascontiguousarray(matrix).view()
    matrix.flags.writeable = False  # one compiled signature, whatever the caller's array allows
    tops = range(0, len(matrix), _STRIP)
    skew, scale = np.max(parallel_map(functools.partial(_skew_and_scale, matrix), tops), axis=0)
    if skew > 1e-4 * scale:
        raise ValueError(
            f"The Gram matrix must be symmetric, but K[i, j] and K[j, i] differ by up to "
            f"{skew:.3g}. Pass k(X, X), or (K + K.T) / 2."
        )
    return matrix if skew <= 1e-13 * scale else (matrix + matrix.T) / 2


@compiled
def _skew_and_scale(matrix: Floats, top: int) -> tuple[float, float]:
    """Of a strip of rows, from the diagonal on."""
    skew = scale = splat(0.0)
    turned, size = np.zeros((LANES, _STRIP)), len(matrix)
    for first in range(top, size, _STRIP):
        for down in range(top, min(top + _STRIP, size), LANES):
            height, width = min(LANES, size - down), min(_STRIP, size - first)
            for j in range(width):
                for i in range(height):
                    turned[i, j] = matrix[np.uint64(first + j), np.uint64(down + i)]
            for i in range(height):
                line, other = matrix[down + i, first:], turned[i]
                for j in range(0, width, LANES):
                    values = load_until(line, j, width)
                    skew = maximum(absolute(values - load_until(other, j, width)), skew)
                    scale = maximum(absolute(values), scale)
    return largest(skew), largest(scale)


def look_up(matrix: Floats, rows: Indices, columns: Indices) -> Floats:
    out = np.empty((len(rows), len(columns)))
    _copy_block(matrix, rows, columns, out)
    return out


@compiled
def _copy_block(matrix: Floats, rows: Indices, columns: Indices, out: Floats) -> None:
    for i, row in enumerate(rows):
        for j in range(len(columns)):
            out[i, j] = matrix[row, np.uint64(columns[j])]


def row_blocks(rows: int, columns: int) -> Iterator[slice]:
    """Slices of the rows, each small enough to hold with all its columns."""
    step = max(1, min(_BLOCK_ENTRIES, budget_entries() // 2) // max(1, columns))
    for start in range(0, rows, step):
        stop_if_asked()
        yield slice(start, min(start + step, rows))


class RowCache:
    """Rows of the square matrix on a Gram's columns, each computed when it is first needed."""

    def __init__(self, gram: Gram, entries: int) -> None:
        self.gram, self.capacity = gram, min(len(gram.columns), entries // len(gram.columns))
        self.clear()

    def clear(self) -> None:
        size = len(self.gram.columns)
        # Lines of a power of two would all fall into the same few sets of the CPU's cache.
        self.values = aligned_empty(self.capacity, -(-size // LANES) * LANES + 8)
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

        def spread(first: int) -> None:
            _spread(self.values, self.slots, loaded, rest, first, min(first + _STRIP, len(rest)))

        parallel_map(spread, range(0, len(rest), _STRIP))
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
