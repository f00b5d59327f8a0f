"""Kernel values between rows and packed columns, in bounded pieces of work on all cores."""

import abc
from typing import Any

import numpy as np
from scipy import sparse

from kernelmethods.base.compiling import compiled
from kernelmethods.base.memory import aligned_empty
from kernelmethods.base.parallel import core_count, parallel_map, slices
from kernelmethods.base.simd import LANES
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.tiles.features import Features, with_themselves
from kernelmethods.tiles.loop import BLOCK, CHUNK, Weights, run_elementwise, run_tiles
from kernelmethods.tiles.panels import Panels, has_many_rare, pack
from kernelmethods.tiles.program import Program
from kernelmethods.tiles.sums import ROWS_AT_A_TIME

# Work is counted in terms, about 30 to the nanosecond.
_TERMS_PER_FORMULA, _TERMS_PER_COPY = 20, 100
_FEW_QUERIES, _FEW_CENTRES = 64, 2**16
_MIRRORED = 256  # rows at a time
_WORTH_A_THREAD = 5e6
_LONGEST_CALL = 1e9  # Ctrl-C waits for a compiled call to end
_KEEP_MATRIX = Weights(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))


class Columns:
    """Some rows of `features`, ready to be the columns of a Gram matrix."""

    def __init__(self, features: Features, members: Indices) -> None:
        self.features, self.members = features, members
        self._panels: Panels | None = None

    def __len__(self) -> int:
        return len(self.members)

    @property
    def panels(self) -> Panels:
        if self._panels is None:
            self._panels = pack(self.features, self.members)
        return self._panels


class Engine(abc.ABC):
    """Evaluates one kernel. K[i, j] is its value for row `rows[i]` of `left` and column j."""

    @abc.abstractmethod
    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        """Writes K to the first columns of the C-ordered `out`."""

    @abc.abstractmethod
    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        """weightsᵀ K, for dense or CSR weights (rows, targets). K is never held."""

    @abc.abstractmethod
    def profile(self, values: Floats) -> Floats:
        """The kernel's formula on each column of `values` (quantities, n)."""

    def weigh(self, centres: Columns, weights: Matrix, turned: Matrix, queries: Columns) -> Floats:
        """`combine`, with the centres as rows. `turned` is the transpose of the weights."""
        if len(queries) >= (_FEW_QUERIES if len(centres) <= _FEW_CENTRES else LANES):
            return self.combine(centres.features, centres.members, weights, queries)
        matrix = np.empty((len(queries), len(centres)))  # too few to fill a tile: swap the roles
        self.fill(queries.features, queries.members, centres, matrix)
        if sparse.issparse(turned):
            return np.asarray(turned @ matrix.T)
        return np.asarray(np.einsum("tc,qc->tq", turned, matrix))

    def diagonal(self, features: Features) -> Floats:
        return self.profile(with_themselves(features))


class CompiledEngine(Engine):
    """Runs the kernel's program in the compiled tile loop."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        panels, cost = columns.panels, len(columns) * terms_per_entry(left)
        mirrors = _is_worth_mirroring(left, rows, columns)

        def run(part: slice) -> None:
            run_tiles(
                self.program, left, rows[part], columns.features, panels,
                part.start * mirrors, len(columns), _KEEP_MATRIX, out[part],
            )  # fmt: skip

        if not mirrors:
            return _share_out(run, len(rows), ROWS_AT_A_TIME, cost)
        step = BLOCK * int(max(1, min(len(rows) / 24, _LONGEST_CALL / cost) / BLOCK))
        step = LANES if len(rows) < 4 * BLOCK else step
        parallel_map(run, list(slices(len(rows), step)))
        parallel_map(lambda top: _mirror(out, top, len(rows)), range(0, len(rows), _MIRRORED))

    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        panels, listed = columns.panels, _listed(weights)
        out = aligned_empty(weights.shape[1], len(panels.dense) * LANES)
        out.fill(0)

        cost = len(rows) * terms_per_entry(left) + len(listed.values)

        def run(part: slice) -> None:
            calls = 1 + int(cost * (part.stop - part.start) / _LONGEST_CALL)
            for down in slices(len(rows), len(rows) // calls + 1):
                some = Weights(listed.starts[down.start : down.stop + 1], *listed[1:])
                run_tiles(
                    self.program, left, rows[down], columns.features, panels,
                    part.start, part.stop, some, out,
                )  # fmt: skip

        step = LANES
        if has_many_rare(panels):  # as few pieces as possible, for the sake of wide chunks
            step *= min(-(-len(panels.dense) // core_count()), 256)
        _share_out(run, len(columns), step, min(cost, _LONGEST_CALL / CHUNK))
        return out[:, : len(columns)]

    def profile(self, values: Floats) -> Floats:
        out = np.empty(values.shape[1])
        run_elementwise(self.program, values, out)
        return out


def terms_per_entry(features: Features) -> float:
    """Roughly what one kernel value costs."""
    stored = len(features.values) / max(1, len(features.starts) - 1)
    return _TERMS_PER_FORMULA + features.dense.shape[1] + 2 * stored


def _is_worth_mirroring(left: Features, rows: Indices, columns: Columns) -> bool:
    """Whether the rows are the first columns, and copying a value is cheaper than making it."""
    if left is not columns.features or not len(rows) <= len(columns) <= 3 * len(rows):
        return False
    terms = terms_per_entry(left)
    worth_it = terms >= _TERMS_PER_COPY and terms * len(rows) ** 2 >= 2 * _WORTH_A_THREAD
    return worth_it and np.array_equal(rows, columns.members[: len(rows)])


@compiled
def _mirror(matrix: Floats, top: int, size: int) -> None:
    """Fills some rows of the lower triangle from the upper."""
    for first in range(0, min(top + _MIRRORED, size), 8):  # a cache line of each row at a time
        for i in range(max(top, first), min(top + _MIRRORED, size)):
            for j in range(first, min(first + 8, i)):
                matrix[i, j] = matrix[np.uint64(j), np.uint64(i)]


def _share_out(run: Any, size: int, step: int, cost_per_item: float) -> None:
    """Calls `run` on slices of range(size) that start at multiples of `step`."""
    cost = size * cost_per_item
    if cost < 2 * _WORTH_A_THREAD:
        run(slice(0, size))
        return
    pieces = max(min(4 * core_count(), int(cost / _WORTH_A_THREAD / 4)), int(cost / _LONGEST_CALL))
    pieces = max(pieces, min(core_count(), int(cost / _WORTH_A_THREAD)))
    length = -(-size // (pieces * step)) * step
    parallel_map(run, list(slices(size, length)))


def _listed(weights: Matrix) -> Weights:
    if sparse.issparse(weights):
        starts, targets = weights.indptr.astype(np.int64), weights.indices.astype(np.int64)
        return Weights(starts, targets, weights.data.copy())
    rows, targets = weights.shape
    starts = np.arange(0, (rows + 1) * targets, targets)
    return Weights(starts, np.arange(rows * targets) % targets, weights.flatten())
