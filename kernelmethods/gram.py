"""The Gram matrix of a training set, as rows and products on demand. It is never held whole
unless a user gave it, or it fits the memory budget."""

import abc
import copy
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, Self

import numpy as np

from kernelmethods import tiles
from kernelmethods.base.compiling import compiled
from kernelmethods.base.deferred import in_float64
from kernelmethods.base.memory import budget_entries, memory_budget
from kernelmethods.base.parallel import parallel_map, slices
from kernelmethods.base.simd import (
    LANES,
    absolute,
    largest,
    load_until,
    maximum,
    splat,
)
from kernelmethods.base.types import Data, Floats, Indices, Matrix
from kernelmethods.base.validation import dense, row_count, take_rows
from kernelmethods.kernel_choice import FittedKernel
from kernelmethods.kernels import Kernel, Linear
from kernelmethods.tiles.engine import terms_per_entry
from kernelmethods.tiles.primal import add_rows, dot_with_rows

__all__ = ["Gram", "gram_of", "memory_budget"]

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
            products = self.X[self.columns] @ dense(primal)
            return np.asarray((products + self.constant * weights.sum(axis=0)).T)
        column = dense(weights).flatten()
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
    matrix = np.asarray(dense(matrix), np.float64)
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
    return slices(rows, step)
