"""Tiles on an accelerator. Dense rows are sent once; then only row numbers and weights travel."""

from __future__ import annotations

import collections
from typing import Any

import numpy as np

from kernelmethods.base.deferred import jax, jit, jnp
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import slices
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.base.validation import dense
from kernelmethods.pairwise import Term, sum_of_terms
from kernelmethods.tiles.engine import Columns, Engine, terms_per_entry
from kernelmethods.tiles.features import Features
from kernelmethods.tiles.xla import GROWTH, SMALLEST_SIDE, XlaEngine, padded_size, profile_of

WORTH_SENDING = 3e7  # terms, about a millisecond on a CPU
_TILE_ENTRIES = 2**24  # enough to occupy a large GPU
_LONGEST_SIDE = 4096  # of a tile's rows
_LOOSELY_PADDED = 2**15  # rows; past this, data is padded to a power of 2


class DeviceEngine(Engine):
    """Leaves to `host` the work that is too small to repay the trip."""

    def __init__(self, kernel: Any, device: Any, host: Engine) -> None:
        self.xla, self.host = XlaEngine(kernel, device), host
        # The training rows and the latest queries.
        self._sent: collections.deque[tuple[Features, Any]] = collections.deque(maxlen=2)

    def fill(self, left: Features, rows: Indices, columns: Columns, out: Floats) -> None:
        if _is_small(left, rows, columns):
            return self.host.fill(left, rows, columns, out)
        height, width = _tile_shape(left, rows, columns)
        operands = self._operands(left, columns.features)
        for across in slices(len(columns), width):
            members = np.resize(columns.members[across], width)
            for down in slices(len(rows), height):
                tile = self.xla.run(_tile, *operands, np.resize(rows[down], height), members)
                part = out[down, across]
                part[:] = np.asarray(tile)[: len(part), : part.shape[1]]

    def combine(self, left: Features, rows: Indices, weights: Matrix, columns: Columns) -> Floats:
        if _is_small(left, rows, columns):
            return self.host.combine(left, rows, weights, columns)
        height, width = _tile_shape(left, rows, columns)
        operands, targets = self._operands(left, columns.features), weights.shape[1]
        out, depth = np.empty((targets, len(columns))), padded_size(targets, 1, 2)
        for across in slices(len(columns), width):
            members, sums = np.resize(columns.members[across], width), np.zeros((depth, width))
            for down in slices(len(rows), height):
                part = dense(weights[down])
                part = np.pad(part, [(0, height - len(part)), (0, depth - targets)])
                places = np.resize(rows[down], height), members
                sums = self.xla.run(_add_product, *operands, *places, part, sums)
            out[:, across] = np.asarray(sums)[:targets, : across.stop - across.start]
        return out

    def profile(self, values: Floats) -> Floats:
        return self.host.profile(values)

    def _operands(self, left: Features, right: Features) -> tuple[Any, ...]:
        terms = tuple(map(Term, left.terms))
        return terms, self.xla.kernel, self._on_device(left), self._on_device(right)

    def _on_device(self, features: Features) -> Any:
        found = next((pair for pair in tuple(self._sent) if pair[0] is features), None)
        found = found or (features, self.xla.run(jax.device_put, _padded_parts(features)))
        if not self._sent or self._sent[-1] is not found:
            self._sent.append(found)
        return found[1]


def _is_small(left: Features, rows: Indices, columns: Columns) -> bool:
    return len(rows) * len(columns) * terms_per_entry(left) <= WORTH_SENDING


def _tile_shape(left: Features, rows: Indices, columns: Columns) -> tuple[int, int]:
    """A short tile is wide, so that each launch has enough to do. Padding repeats rows."""
    room = min(_TILE_ENTRIES, budget_entries() // (4 * len(left.terms)))
    height, width = min(padded_size(len(rows)), _LONGEST_SIDE), padded_size(len(columns))
    while height * width > max(room, SMALLEST_SIDE**2):
        height, width = (height, width // GROWTH) if width >= height else (height // GROWTH, width)
    return height, width


def _padded_parts(features: Features) -> list[Floats]:
    """Each quantity's features."""
    rows = len(features.dense)
    more = (padded_size(rows, 4096) if rows <= _LOOSELY_PADDED else padded_size(rows, 1, 2)) - rows
    return [
        np.pad(part, [(0, more), (0, padded_size(part.shape[1], 8, 2) - part.shape[1])])
        for part in np.split(features.dense, features.edges[1:-1], axis=1)
    ]


@jit(0)
def _tile(
    terms: tuple[Term, ...], kernel: Any, left: Any, right: Any, rows: Any, columns: Any
) -> jax.Array:
    parts = zip(terms, left, right, strict=True)
    sums = (sum_of_terms(t, X[rows], Y[columns], jnp.ones(X.shape[1])) for t, X, Y in parts)
    return profile_of(kernel, tuple(sums))


@jit(0)
def _add_product(terms: tuple[Term, ...], *arguments: Any) -> jax.Array:
    *operands, weights, sums = arguments
    return sums + jnp.matmul(weights.T, _tile(terms, *operands), precision="highest")
