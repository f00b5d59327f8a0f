"""A model's dual problems, and their coefficients put together."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from kernelmethods.base.types import Floats, Indices, Matrix
from kernelmethods.svm.reductions import Machine

_MOST_DENSE_DUALS = 10


class Dual(NamedTuple):
    """One of a model's problems: all of it, or a pair of classes."""

    rows: Indices
    targets: Any  # how many of the rows are positive; or y; or None


def coefficient_matrix(duals: list[Dual], coefs: list[Floats], rows: int) -> sparse.csr_array:
    """(training rows, duals), from each dual's coefficients on its own rows."""
    kept = [np.flatnonzero(coef) for coef in coefs]
    values = np.concatenate([coef[at] for coef, at in zip(coefs, kept, strict=True)])
    indices = np.concatenate([dual.rows[at] for dual, at in zip(duals, kept, strict=True)])
    starts = np.cumsum([0, *map(len, kept)])
    return sparse.csc_array((values, indices, starts), (rows, len(duals))).tocsr()


def gather_support(
    duals: list[Dual], machines: list[Machine], order: Indices
) -> tuple[Indices, Matrix]:
    """The rows, in that order, that have a coefficient; and those coefficients (rows, duals)."""
    if len(duals) > _MOST_DENSE_DUALS:
        coef = coefficient_matrix(duals, [machine.coef for machine in machines], len(order))
        support = order[np.diff(coef.indptr)[order] > 0]
        return support, coef[support]
    dense = np.zeros((len(order), len(duals)))
    for index, (dual, machine) in enumerate(zip(duals, machines, strict=True)):
        dense[dual.rows, index] = machine.coef
    support = order[dense[order].any(axis=1)]
    return support, dense[support]
