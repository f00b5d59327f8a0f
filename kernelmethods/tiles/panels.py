"""The columns of a Gram matrix, laid out so that one vector load reads sixteen of them."""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.compiling import compiled, either
from kernelmethods.base.memory import aligned_empty
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.simd import LANES, padded
from kernelmethods.base.types import Floats, Indices
from kernelmethods.tiles.features import (
    NO_INDICES,
    NO_ROWS,
    NO_VALUES,
    Features,
    entries_of,
    term_of,
)

# A sparse feature that more than this share of the rows have is cheaper to treat as dense.
_COMMON = 1 / 10
_VALUES_PER_CALL = 2**18


class Panels(NamedTuple):
    """Column j is row `members[j]` of the features. The last fields serve sparse data only."""

    members: Indices
    dense: Floats  # [j // LANES, slot, j % LANES], zero past the last column
    slots: Indices  # each feature's slot in `dense`, or -1 if it is rare
    starts: Indices  # this and the next two list, for each rare feature, the columns that have it
    columns: Indices
    values: Floats
    from_zero: Floats  # (quantities, columns): each quantity between a column and a row of zeros


@either
def has_many_rare(panels: Panels) -> bool:
    return len(panels.columns) > 8 * len(panels.members)


def pack(features: Features, members: Indices) -> Panels:
    count = -(-len(members) // LANES)
    if not len(features.starts):
        dense = aligned_empty(count, features.dense.shape[1], LANES)
        step = max(1, _VALUES_PER_CALL // dense[0].size) if count else 1

        def run(at: int) -> None:
            _pack_dense(features.dense, members[at * LANES :], dense[at : at + step])

        parallel_map(run, range(0, count, step))
        return Panels(members, dense, NO_INDICES, NO_INDICES, NO_INDICES, NO_VALUES, NO_ROWS)
    slots, starts = (
        np.zeros(features.edges[-1] + 1, np.int64),
        np.zeros(features.edges[-1] + 2, np.int64),
    )
    dense = aligned_empty(count, _assign_slots(features, members, slots, starts), LANES)
    dense.fill(0)
    rare = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    from_zero = np.zeros((len(features.terms), count * LANES))
    panels = Panels(members, dense, slots, starts, *rare, from_zero)
    _pack_sparse(features, panels, starts.copy())
    return panels


@compiled
def _pack_dense(X: Floats, members: Indices, out: Floats) -> None:
    for panel in range(len(out)):
        for first in range(0, X.shape[1], 128):  # so that the part being written stays in cache
            for lane in range(LANES):
                j = panel * LANES + lane
                row, is_real = members[min(j, len(members) - 1)], j < len(members)
                for feature in range(np.uint64(first), np.uint64(min(first + 128, X.shape[1]))):
                    out[panel, feature, lane] = X[row, feature] if is_real else 0.0


@compiled
def _assign_slots(features: Features, members: Indices, slots: Indices, starts: Indices) -> int:
    """Fills `slots` and `starts`, which come as zeros, and returns how many features are common."""
    for row in members:
        for entry in range(features.starts[row], features.starts[row + 1]):
            slots[features.indices[entry]] += 1
    common = 0
    for feature, count in enumerate(slots):
        is_common = count > _COMMON * padded(len(members))
        slots[feature] = common if is_common else -1
        starts[feature + 1] = starts[feature] + (0 if is_common else count)
        common += is_common
    return common


@compiled
def _pack_sparse(features: Features, out: Panels, ends: Indices) -> None:
    for j, row in enumerate(out.members):
        for quantity, term in enumerate(features.terms):
            for entry in range(*entries_of(features, row, quantity)):
                feature, value = features.indices[entry], features.values[entry]
                out.from_zero[quantity, j] += term_of(term, value, 0.0)
                if out.slots[feature] >= 0:
                    out.dense[j // LANES, out.slots[feature], j % LANES] = value
                else:
                    out.columns[ends[feature]], out.values[ends[feature]] = j, value
                    ends[feature] += 1
