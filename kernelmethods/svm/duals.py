"""A model's dual problems, and their solutions, each with their rows laid end to end."""

import functools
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


class Duals:
    def __init__(self, rows: Indices, edges: Indices, targets: Any) -> None:
        """Dual k has rows[edges[k]:edges[k + 1]] and targets[k]."""
        self.rows, self.edges, self.targets = rows, edges, targets
        self.sizes = edges[1:] - edges[:-1]

    def __len__(self) -> int:
        return len(self.sizes)

    def __getitem__(self, index: int) -> Dual:
        return Dual(self.rows[self.part(index)], self.targets[index])

    def part(self, index: int) -> slice:
        return slice(self.edges[index], self.edges[index + 1])

    @functools.cached_property
    def owners(self) -> Indices:
        """The dual that each entry of `rows` belongs to."""
        return np.arange(len(self)).repeat(self.sizes)

    def weights(self, coefs: Floats, rows: int) -> sparse.csr_array:
        """(training rows, models x duals), from coefficients (models, rows end to end)."""
        entries = np.flatnonzero(coefs.ravel() != 0)
        firsts = self.edges[:-1] + len(self.rows) * np.arange(len(coefs))[:, None]
        starts = entries.searchsorted(np.append(firsts, coefs.size))
        columns = coefs.ravel()[entries], self.rows[entries % len(self.rows)], starts
        return sparse.csc_array(columns, (rows, len(coefs) * len(self))).tocsr()

    def support(self, coef: Floats, order: Indices) -> tuple[Indices, Matrix]:
        """The rows, in that order, that have a coefficient; and those (rows, duals)."""
        if len(self) > _MOST_DENSE_DUALS:
            matrix = self.weights(coef[None], len(order))
            support = order[np.diff(matrix.indptr)[order] > 0]
            return support, matrix[support]
        dense, used = np.zeros((len(order), len(self))), np.zeros(len(order), bool)
        dense[self.rows, self.owners], used[self.rows[coef != 0]] = coef, True
        support = order[used[order]]
        return support, dense[support]


class Pairs(Duals):
    """Of classes, each with the positive rows first."""

    def __init__(self, codes: Indices, weights: Floats, classes: int) -> None:
        used = weights.nonzero()[0]
        self.members, self.sides = used[codes[used].argsort(kind="stable")], class_pairs(classes)
        self.class_sizes = np.bincount(codes[used], minlength=classes)
        lengths = self.class_sizes[self.sides.ravel()]
        ends, class_ends = lengths.cumsum(), self.class_sizes.cumsum()[self.sides.ravel()]
        rows = self.members[np.arange(ends[-1]) + (class_ends - ends).repeat(lengths)]
        super().__init__(rows, np.concatenate([[0], ends[1::2]]), lengths[::2])


@functools.lru_cache(maxsize=4)
def class_pairs(classes: int) -> Indices:
    """(positive, negative), with scikit-learn's signs: of just two, the later is positive."""
    return np.array([[1, 0]]) if classes == 2 else np.column_stack(np.triu_indices(classes, 1))


class Machines:
    """The fitted function of each dual, with the fields of `Machine`. NaN marks the unsolved."""

    def __init__(self, duals: Duals, calibrates: bool) -> None:
        self.duals, self.coef = duals, np.zeros(len(duals.rows))
        self.held_out = np.empty(len(duals.rows) if calibrates else 0)  # decisions
        self.intercept, self.reports = np.full(len(duals), np.nan), np.empty((3, len(duals)))
        self.objective, self.gap, self.steps = self.reports
        self.converged = True

    def record(self, index: int, machine: Machine) -> None:
        self.coef[self.duals.part(index)], self.intercept[index] = machine.coef, machine.intercept
        self.reports[:, index] = machine.objective, machine.gap, machine.steps
        if not machine.converged:
            self.converged = False
