"""Tiles computed by XLA: on an accelerator, or for a formula that the compiled loop cannot run."""

import functools
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.pairwise import Term, sum_of_terms
from kernelmethods.tiles.engine import Columns, CompiledEngine, Engine
from kernelmethods.tiles.features import Features
from kernelmethods.tiles.program import identity_program

# Every array is padded to a power of this, so that a run of fits meets only a few shapes.
_GROWTH = 8
_SMALLEST_SIDE, _LARGEST_SIDE = 64, 4096


class XlaEngine(Engine):
    """With `sums_on_device`, dense quantities are summed there too; otherwise on the host."""

    def __init__(self, kernel: Any, device: Any, sums_on_device: bool) -> None:
        self.kernel = jax.tree.map(lambda leaf: np.asarray(leaf, np.float64), kernel)
        self.device, self.sums_on_device = device, sums_on_device

    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        for down, across, tile in self._tiles(left, rows, columns):
            out[down, across] = np.asarray(tile)[: _length(down), : _length(across)]

    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        out = np.zeros((weights.shape[1], len(columns)))
        for down, across, tile in self._tiles(left, rows, columns):
            part = weights[down].toarray() if sparse.issparse(weights) else weights[down]
            if isinstance(tile, np.ndarray):
                out[:, across] += part.T @ tile
            else:
                part = np.pad(part, [(0, len(tile) - len(part)), (0, 0)])
                out[:, across] += np.asarray(self._run(_weigh, part, tile))[:, : _length(across)]
        return out

    def profile(self, values: Floats) -> Floats:
        size = values.shape[1]
        width = _padded_size(size, _SMALLEST_SIDE**2)
        padded = np.pad(values, [(0, 0), (0, width - size)], mode="edge")
        return np.array(np.asarray(self._run(_profile, self.kernel, tuple(padded)))[:size])

    def _tiles(self, left: Features, rows: Indices, columns: Columns) -> Iterator[Any]:
        on_device = self.sums_on_device and not len(left.starts)
        side = _LARGEST_SIDE if on_device else _LARGEST_SIDE // _GROWTH
        while side > _SMALLEST_SIDE and 4 * len(left.terms) * side**2 > budget_entries():
            side //= _GROWTH
        tile_of = self._device_tile if on_device else self._host_tile
        for first in range(0, len(columns), side):
            across = slice(first, min(first + side, len(columns)))
            chunk = Columns(columns.features, columns.members[across])
            for top in range(0, len(rows), side):
                stop_if_asked()
                down = slice(top, min(top + side, len(rows)))
                yield down, across, tile_of(left, rows[down], chunk)

    def _host_tile(self, left: Features, rows: Indices, columns: Columns) -> Floats:
        values = np.empty((len(left.terms), len(rows), len(columns)))
        for quantity, out in enumerate(values):
            CompiledEngine(identity_program(quantity, len(values))).fill(left, rows, columns, out)
        return self.profile(values.reshape(len(values), -1)).reshape(values.shape[1:])

    def _device_tile(self, left: Features, rows: Indices, columns: Columns) -> jax.Array:
        terms = tuple(map(Term, left.terms))
        operands = _operands(left, rows), _operands(columns.features, columns.members)
        return self._run(_tile, terms, self.kernel, *operands)

    def _run(self, function: Any, *args: Any) -> Any:
        with jax.enable_x64(True), jax.default_device(self.device), jax.ensure_compile_time_eval():
            return function(*args)


def _length(part: slice) -> int:
    return int(part.stop - part.start)


def _padded_size(size: int, smallest: int, growth: int = _GROWTH) -> int:
    while smallest < size:
        smallest *= growth
    return smallest


def _operands(features: Features, rows: Indices) -> list[Floats]:
    """Each quantity's features. Padding repeats rows, which keeps the formula finite."""
    chosen = features.dense[np.resize(rows, _padded_size(len(rows), _SMALLEST_SIDE))]
    parts = np.split(chosen, features.edges[1:-1], axis=1)
    widths = [_padded_size(part.shape[1], 8, growth=2) - part.shape[1] for part in parts]
    return [np.pad(part, [(0, 0), (0, more)]) for part, more in zip(parts, widths, strict=True)]


@jax.jit
def _profile(kernel: Any, values: tuple[jax.Array, ...]) -> jax.Array:
    return jnp.broadcast_to(kernel.profile(*values), values[0].shape).astype(values[0].dtype)


@functools.partial(jax.jit, static_argnums=0)
def _tile(terms: tuple[Term, ...], kernel: Any, left: Any, right: Any) -> jax.Array:
    parts = zip(terms, left, right, strict=True)
    return _profile(kernel, tuple(sum_of_terms(t, X, Y, jnp.ones(X.shape[1])) for t, X, Y in parts))


@jax.jit
def _weigh(weights: jax.Array, tile: jax.Array) -> jax.Array:
    return jnp.matmul(weights.T, tile, precision="highest")
