"""A low-rank factor of a Gram matrix, by randomly pivoted Cholesky in blocks.

Pivots are drawn in proportion to what is left of the diagonal (Chen, Epperly, Tropp and Webber),
which covers dense regions and outliers alike.
"""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import Gram

_BLOCK = 192


def pivoted_cholesky(matrix: Floats, tol: float) -> tuple[Floats, Indices]:
    """(L, order), where L Lᵀ ≈ matrix[order][:, order], with a column for each pivot above tol."""
    factor, order, rank, _ = lapack.dpstrf(matrix, tol, lower=True)
    rank *= matrix.diagonal().max() > tol  # LAPACK takes its first pivot whatever the tol
    return np.tril(factor[:, :rank]), order.astype(np.int64) - 1


def grow_factor(gram: Gram, roots: Floats, most: int) -> Iterator[tuple[Floats, Floats]]:
    """Yields F (rank, columns), with FᵀF ≈ S K S, and its newest rows, after each block.

    It ends when the rank is `most` or only rounding is left.
    """
    size = len(gram.columns)
    left = np.maximum(roots**2 * gram.diagonal[gram.columns], 0)
    factor, rank, noise, rng = np.empty((most, size)), 0, 1e-13 * left, np.random.default_rng(0)
    while rank < most and (candidates := np.flatnonzero(left > noise)).size:
        stop_if_asked()
        keys = rng.exponential(size=len(candidates)) / left[candidates]
        drawn = candidates[np.argsort(keys)[: min(_BLOCK, most - rank)]]
        block = factor[rank : rank + len(drawn)]
        gram.fill(gram.columns[drawn], block)
        block *= roots
        block *= roots[drawn, None]
        if rank:
            blas.dgemm(-1.0, factor[:rank].T, factor[:rank, drawn], 1.0, block.T, overwrite_c=True)
        # A pivot far below the block's best would amplify rounding; it can be drawn again later.
        square, order = pivoted_cholesky(block[:, drawn], 1e-4 * left[drawn].max())
        kept = order[: square.shape[1]]
        if not kept.size:
            return
        solved = blas.dtrsm(1.0, square[: len(kept)], block[kept].T, side=1, lower=True, trans_a=1)
        block[: len(kept)] = solved.T
        left -= np.einsum("ij,ij->i", solved, solved)
        left[drawn[kept]] = 0
        rank += len(kept)
        yield factor[:rank], block[: len(kept)]
