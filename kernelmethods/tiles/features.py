"""Rows as the tile loops read them: embedded, side by side for each quantity, dense or sparse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from kernelmethods.base.compiling import inlined, lean
from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.pairwise import Quantity, Term

# Dense data this large, and this full of one value in each column, runs faster as sparse.
_SPARSE_FROM_ROWS, _SPARSE_FROM_FEATURES = 1000, 40
_SPARSE_BELOW_DENSITY = 0.2
NO_INDICES, NO_VALUES, NO_ROWS = np.empty(0, np.int64), np.empty(0), np.empty((0, 0))


class Features(NamedTuple):
    """Quantity q sums terms[q] over the features edges[q]:edges[q + 1]."""

    terms: Indices
    edges: Indices
    dense: Floats  # (rows, features); empty if sparse
    starts: Indices  # this and the next two are CSR; empty if dense
    indices: Indices
    values: Floats


class Embedding:
    """Turns data into `Features`, in the layout that suits the reference rows."""

    def __init__(
        self, quantities: Sequence[Quantity], reference: Matrix, may_compress: bool
    ) -> None:
        self.quantities = quantities
        self.terms = np.array([quantity.term for quantity in quantities], np.int64)
        self.takes_sparse = self.gives_sparse = sparse.issparse(reference)
        self.origin: Floats | None = None
        self.vocabulary: Indices | None = None
        if not self.takes_sparse:
            self._choose_dense_layout(reference, may_compress)
        elif reference.shape[1] > max(reference.nnz, 2**16):
            features = self(reference)
            self.vocabulary = np.union1d(features.indices, features.edges)

    def _choose_dense_layout(self, reference: Floats, may_compress: bool) -> None:
        rows, features = reference.shape
        large = may_compress and rows >= _SPARSE_FROM_ROWS and features >= _SPARSE_FROM_FEATURES
        weighted = any(quantity.weights is not None for quantity in self.quantities)
        if not (large or weighted):
            return
        origin = typical_row(reference)
        if large:
            sample = _some_rows(reference)
            embedded = np.hstack([quantity.embed(sample, origin) for quantity in self.quantities])
            self.gives_sparse = np.count_nonzero(embedded) < _SPARSE_BELOW_DENSITY * embedded.size
        if weighted or self.gives_sparse:  # weighting far from the origin would round differences
            self.origin = origin

    def __call__(self, X: Matrix) -> Features:
        if sparse.issparse(X) and not self.takes_sparse:
            X = X.toarray()
        parts = [quantity.embed(X, self.origin) for quantity in self.quantities]
        edges = np.array([0] + [part.shape[1] for part in parts]).cumsum()
        if sparse.issparse(X):
            joined = parts[0].tocsr() if len(parts) == 1 else sparse.hstack(parts, format="csr")
            joined.sort_indices()
            csr = (
                joined.indptr.astype(np.int64),
                joined.indices.astype(np.int64),
                joined.data.copy(),
            )
        else:
            joined = np.require(
                parts[0] if len(parts) == 1 else np.hstack(parts), float, ["C", "W", "A"]
            )
            if not self.gives_sparse:
                return Features(self.terms, edges, joined, NO_INDICES, NO_INDICES, NO_VALUES)
            csr = _compress(joined)
        starts, indices, values = csr
        return Features(
            self.terms, self._renumber(edges), NO_ROWS, starts, self._renumber(indices), values
        )

    def _renumber(self, features: Indices) -> Indices:
        """Very wide data: odd numbers for the reference's features, even ones for those between."""
        if self.vocabulary is None:
            return features
        return self.vocabulary.searchsorted(features) + self.vocabulary.searchsorted(
            features, "right"
        )


def _some_rows(X: Matrix) -> Matrix:
    """About a hundred, or fewer where they are very wide."""
    return X[:: max(1, X.shape[0] // (100 if X.shape[1] < 1000 else 15))]


def typical_row(X: Matrix) -> Floats:
    """Each column's median over a sample of the rows: its commonest value, if one dominates."""
    sample = _some_rows(X)
    if not sparse.issparse(sample):
        return np.sort(sample, axis=0)[len(sample) // 2]
    row = np.zeros(X.shape[1])
    filled = np.flatnonzero(2 * np.bincount(sample.indices) > sample.shape[0])
    row[filled] = typical_row(sample[:, filled].toarray())
    return row


def _compress(dense: Floats) -> tuple[Indices, Indices, Floats]:
    """SciPy's conversion costs more than a one-row prediction."""
    nonzero = np.flatnonzero(dense != 0)
    starts = nonzero.searchsorted(np.arange(len(dense) + 1) * dense.shape[1])
    return starts, nonzero % dense.shape[1], dense.ravel()[nonzero]


@inlined
def is_sparse(features: Features) -> bool:
    return len(features.starts) > 0


@inlined
def term_of(term: int, x: float, y: float) -> float:
    if term == Term.PRODUCT:
        return x * y
    return (x - y) ** 2 if term == Term.SQUARE else abs(x - y)


@inlined
def entries_of(features: Features, row: int, quantity: int) -> tuple[int, int]:
    """Where a sparse row's entries for one quantity start and stop."""
    start, stop = features.starts[row], features.starts[row + 1]
    while start < stop and features.indices[start] < features.edges[quantity]:
        start += 1
    while start < stop and features.indices[stop - 1] >= features.edges[quantity + 1]:
        stop -= 1
    return start, stop


@lean
def sparse_pair(left: Features, row: int, right: Features, column: int, quantity: int) -> float:
    """One quantity for one pair of sparse rows, term by term."""
    i, i_stop = entries_of(left, row, quantity)
    j, j_stop = entries_of(right, column, quantity)
    result = 0.0
    while i < i_stop or j < j_stop:
        in_left = j == j_stop or (i < i_stop and left.indices[i] <= right.indices[j])
        in_right = i == i_stop or (j < j_stop and right.indices[j] <= left.indices[i])
        x, y = left.values[i] if in_left else 0.0, right.values[j] if in_right else 0.0
        result += term_of(left.terms[quantity], x, y)
        i, j = i + in_left, j + in_right
    return result


def with_themselves(features: Features) -> Floats:
    """(quantities, rows): each quantity between a row and itself."""
    rows = len(features.starts) - 1 if len(features.starts) else len(features.dense)
    values = np.zeros((len(features.terms), rows))
    for quantity in np.flatnonzero(features.terms == Term.PRODUCT):
        first, last = features.edges[quantity : quantity + 2]
        if len(features.starts):
            inside = (first <= features.indices) & (features.indices < last)
            owners = np.repeat(np.arange(rows), np.diff(features.starts))
            values[quantity] = np.bincount(owners, features.values**2 * inside, rows)
        else:
            part = features.dense[:, first:last]
            values[quantity] = np.einsum("ij,ij->i", part, part)
    return values
