"""A formula that the compiled loop cannot run: the loop makes the sums, and XLA does the rest."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from kernelmethods.base.deferred import jax, jit, jnp
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import slices
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.tiles.engine import Columns, CompiledEngine, Engine
from kernelmethods.tiles.features import Features
from kernelmethods.tiles.program import identity_program

# Arrays are padded to a power of this, so that a run of fits meets only a few shapes.
GROWTH, SMALLEST_SIDE = 8, 64


class XlaEngine(Engine):
    def __init__(self, kernel: Any, device: Any) -> None:
        self.kernel = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), kernel)
        self.device = device

    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        for down, across, tile in self._tiles(left, rows, columns):
            out[down, across] = tile

    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        out = np.zeros((weights.shape[1], len(columns)))
        for down, across, tile in self._tiles(left, rows, columns):
            out[:, across] += weights[down].T @ tile
        return out

    def profile(self, values: Floats) -> Floats:
        size = values.shape[1]
        width = padded_size(size, SMALLEST_SIDE**2)
        padded = np.pad(values, [(0, 0), (0, width - size)], mode="edge")
        return np.array(np.asarray(self.run(profile_of, self.kernel, tuple(padded)))[:size])

    def run(self, function: Any, *args: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(self.device), jax.ensure_compile_time_eval():
            return function(*args)

    def _tiles(self, left: Features, rows: Indices, columns: Columns) -> Iterator[Any]:
        count = len(left.terms)
        side = SMALLEST_SIDE * GROWTH
        side = side if 4 * count * side**2 <= budget_entries() else SMALLEST_SIDE
        for across in slices(len(columns), side):
            chunk = Columns(columns.features, columns.members[across])
            for down in slices(len(rows), side):
                values = np.empty((count, len(rows[down]), len(chunk)))
                for quantity, out in enumerate(values):
                    sums = CompiledEngine(identity_program(quantity, count))
                    sums.fill(left, rows[down], chunk, out)
                yield down, across, self.profile(values.reshape(count, -1)).reshape(values[0].shape)


def padded_size(size: int, smallest: int = SMALLEST_SIDE, growth: int = GROWTH) -> int:
    while smallest < size:
        smallest *= growth
    return smallest


@jit()
def profile_of(kernel: Any, values: tuple[jax.Array, ...]) -> jax.Array:
    return jnp.broadcast_to(kernel.profile(*values), values[0].shape).astype(values[0].dtype)
