"""The columns of a Gram matrix, laid out so that one vector load reads sixteen of them."""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.simd import LANES, compiled, padded
from kernelmethods.base.types import Floats, Indices
from kernelmethods.tiles.features import Features, entries_of, is_sparse, term_of

# A sparse feature that more than this share of the rows have is cheaper to treat as dense.
_COMMON = 1 / 10


class Panels(NamedTuple):
    """Column j is row `members[j]` of the features. The last fields serve sparse data only."""

    members: Indices
    dense: Floats  # [j // LANES, slot, j % LANES], zero past the last column
    slots: Indices  # each feature's slot in `dense`, or -1 if it is rare
    starts: Indices  # this and the next two list, for each rare feature, the columns that have it
    columns: Indices
    values: Floats
    from_zero: Floats  # (quantities, columns): each quantity between a column and a row of zeros


@compiled
def has_many_rare(panels: Panels) -> bool:
    return len(panels.columns) > 8 * len(panels.members)


@compiled
def pack(features: Features, members: Indices) -> Panels:
    if is_sparse(features):
        return _pack_sparse(features, members)
    width = features.dense.shape[1]
    dense = np.zeros((padded(len(members)) // LANES, width, LANES))
    for j, row in enumerate(members):
        for feature in range(width):
            dense[j // LANES, feature, j % LANES] = features.dense[row, feature]
    none = np.empty(0, np.int64)
    return Panels(members, dense, none, none, none, np.empty(0), np.empty((0, 0)))


@compiled
def _pack_sparse(features: Features, members: Indices) -> Panels:
    slots, starts, common = _assign_slots(features, members)
    dense = np.zeros((padded(len(members)) // LANES, common, LANES))
    columns, values = np.empty(starts[-1], np.int64), np.empty(starts[-1])
    from_zero = np.zeros((len(features.terms), padded(len(members))))
    ends = starts.copy()
    for j, row in enumerate(members):
        for quantity, term in enumerate(features.terms):
            for entry in range(*entries_of(features, row, quantity)):
                feature, value = features.indices[entry], features.values[entry]
                from_zero[quantity, j] += term_of(term, value, 0.0)
                if slots[feature] >= 0:
                    dense[j // LANES, slots[feature], j % LANES] = value
                else:
                    columns[ends[feature]], values[ends[feature]] = j, value
                    ends[feature] += 1
    return Panels(members, dense, slots, starts, columns, values, from_zero)


@compiled
def _assign_slots(features: Features, members: Indices) -> tuple[Indices, Indices, int]:
    width = features.edges[-1] + 1
    counts = np.zeros(width, np.int64)
    for row in members:
        for entry in range(features.starts[row], features.starts[row + 1]):
            counts[features.indices[entry]] += 1
    slots, starts = np.empty(width, np.int64), np.zeros(width + 1, np.int64)
    common = 0
    for feature in range(width):
        is_common = counts[feature] > _COMMON * padded(len(members))
        slots[feature] = common if is_common else -1
        starts[feature + 1] = starts[feature] + (0 if is_common else counts[feature])
        common += is_common
    return slots, starts, common
