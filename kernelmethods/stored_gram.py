"""Distances once: the Gram matrices of many kernels from one stored pairwise quantity."""

from typing import Any, Self

import numpy as np

from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.gram import Gram, KernelGram, look_up
from kernelmethods.kernels import Kernel
from kernelmethods.pairwise import Quantity

_BLOCK_ENTRIES = 2**15  # so that a block stays in the CPU's cache between look-up and formula
_BLOCKS_PER_PIECE = 32


class _Bare(Kernel):
    """The quantity itself."""

    kind: type[Quantity]
    static = ("kind",)

    def quantities(self) -> tuple[Quantity, ...]:
        return (self.kind(),)

    def profile(self, value: Any) -> Any:
        return value


def plain_quantity(kernel: Kernel) -> type[Quantity] | None:
    """The kind of the kernel's quantity, if it has just one, with no parameters."""
    first, *others = kernel.quantities()
    plain = not others and all(value is None for value in vars(first).values())
    return type(first) if plain else None


def quantity_matrix(kind: type[Quantity], X: Matrix) -> Floats:
    matrix: Floats = _Bare(kind)(X)
    matrix.flags.writeable = False
    return matrix


class ProfiledGram(Gram):
    """Rows come from the stored quantity. Products still come from the tile loop."""

    def __init__(self, gram: KernelGram, stored: Floats) -> None:
        self.direct, self.stored = gram, stored
        self.columns, self.diagonal = gram.columns, gram.diagonal
        self.entry_cost = gram.entry_cost

    def over(self, columns: Indices) -> Self:
        view = super().over(columns)
        view.direct = self.direct.over(columns)
        return view

    def fill(self, rows: Indices, out: Floats) -> None:
        width = len(self.columns)
        step = max(1, _BLOCK_ENTRIES // width)
        starts = np.arange(0, len(rows), step)

        def run(first: int) -> None:
            for at in starts[first : first + _BLOCKS_PER_PIECE]:
                block = look_up(self.stored, rows[at : at + step], self.columns)
                values = self.direct.engine.profile(block.reshape(1, -1))
                out[at : at + len(block), :width] = values.reshape(block.shape)

        parallel_map(run, range(0, len(starts), _BLOCKS_PER_PIECE))

    def combine(self, rows: Indices, weights: Matrix) -> Floats:
        return self.direct.combine(rows, weights)
