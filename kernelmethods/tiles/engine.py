"""Kernel values between rows and packed columns, in bounded pieces of work on all cores."""

import abc
from typing import Any

import numpy as np
from scipy import sparse

from kernelmethods.base.memory import aligned_empty
from kernelmethods.base.parallel import core_count, parallel_map
from kernelmethods.base.simd import LANES
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.tiles.features import Features, with_themselves
from kernelmethods.tiles.loop import Weights, run_elementwise, run_tiles
from kernelmethods.tiles.panels import Panels, has_many_rare, pack
from kernelmethods.tiles.program import Program

# Work is counted in terms, about 15 to the nanosecond.
_TERMS_PER_FORMULA = 20
_WORTH_A_THREAD = 3e6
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

    def diagonal(self, features: Features) -> Floats:
        return self.profile(with_themselves(features))


class CompiledEngine(Engine):
    """Runs the kernel's program in the compiled tile loop."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        panels = columns.panels

        def run(part: slice) -> None:
            run_tiles(
                self.program, left, rows[part], columns.features, panels,
                0, len(columns), _KEEP_MATRIX, out[part],
            )  # fmt: skip

        _share_out(run, len(rows), 2, len(columns) * terms_per_entry(left))

    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        panels, listed = columns.panels, _listed(weights)
        out = aligned_empty(weights.shape[1], len(panels.dense) * LANES)
        out.fill(0)

        def run(part: slice) -> None:
            run_tiles(
                self.program, left, rows, columns.features, panels,
                part.start, part.stop, listed, out,
            )  # fmt: skip

        step = LANES
        if has_many_rare(panels):  # as few pieces as possible, for the sake of wide chunks
            step *= min(-(-len(panels.dense) // core_count()), 256)
        _share_out(run, len(columns), step, len(rows) * terms_per_entry(left) + len(listed.values))
        return out[:, : len(columns)]

    def profile(self, values: Floats) -> Floats:
        out = np.empty(values.shape[1])
        run_elementwise(self.program, values, out)
        return out


def terms_per_entry(features: Features) -> float:
    """Roughly what one kernel value costs."""
    stored = len(features.values) / max(1, len(features.starts) - 1)
    return _TERMS_PER_FORMULA + features.dense.shape[1] + 2 * stored


def _share_out(run: Any, size: int, step: int, cost_per_item: float) -> None:
    """Calls `run` on slices of range(size) that start at multiples of `step`."""
    cost = size * cost_per_item
    if cost < 2 * _WORTH_A_THREAD:
        run(slice(0, size))
        return
    pieces = max(min(4 * core_count(), int(cost / _WORTH_A_THREAD / 4)), int(cost / _LONGEST_CALL))
    pieces = max(pieces, min(core_count(), int(cost / _WORTH_A_THREAD)))
    length = -(-size // (pieces * step)) * step
    parallel_map(run, [slice(at, min(at + length, size)) for at in range(0, size, length)])


def _listed(weights: Matrix) -> Weights:
    if sparse.issparse(weights):
        starts, targets = weights.indptr.astype(np.int64), weights.indices.astype(np.int64)
        return Weights(starts, targets, weights.data.copy())
    rows, targets = weights.shape
    starts = np.arange(0, (rows + 1) * targets, targets)
    return Weights(starts, np.arange(rows * targets) % targets, weights.flatten())
