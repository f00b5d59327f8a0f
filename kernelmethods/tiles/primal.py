"""The two halves of X (Xᵀ v), which is all that a linear kernel's products need."""

import numpy as np

from kernelmethods.base.compiling import compiled
from kernelmethods.base.simd import dot
from kernelmethods.base.types import Floats, Indices
from kernelmethods.tiles.features import Features, is_sparse


@compiled
def add_rows(X: Features, rows: Indices, weights: Floats, out: Floats) -> None:
    for i, row in enumerate(rows):
        if is_sparse(X):
            for entry in range(X.starts[row], X.starts[row + 1]):
                out[X.indices[entry]] += weights[i] * X.values[entry]
        else:
            for feature in range(len(out)):
                out[feature] += weights[i] * X.dense[row, feature]


@compiled
def dot_with_rows(X: Features, rows: Indices, vector: Floats, out: Floats) -> None:
    if not is_sparse(X):
        for i, row in enumerate(rows):
            out[i] = dot(X.dense[row], vector)
        return
    for i, row in enumerate(rows):
        result = 0.0
        for entry in range(np.uint64(X.starts[row]), np.uint64(X.starts[row + 1])):
            result += X.values[entry] * vector[np.uint64(X.indices[entry])]
        out[i] = result
