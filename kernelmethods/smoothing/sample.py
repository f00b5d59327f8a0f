"""Weighted rows, and what the bandwidth rules need to know of them."""

import dataclasses
import functools
from typing import Any, Self

import numpy as np
from scipy import sparse

from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import as_matrix, check_weights


@dataclasses.dataclass(frozen=True, eq=False)
class Sample:
    points: Floats  # (rows, columns)
    weights: Floats | None  # positive; None if all are equal
    size: float  # the n of the formulas

    def __getstate__(self) -> dict[str, Any]:
        return {"points": self.points, "weights": self.weights, "size": self.size}

    @classmethod
    def of(cls, points: Floats, sample_weight: Data = None) -> Self:
        """Whole-number weights are counts. Others have the effective size (Σw)² / Σw²."""
        if sample_weight is None:
            return cls(points, None, len(points))
        weights = check_weights(sample_weight, len(points))
        points, weights = points[weights > 0], weights[weights > 0]
        counts = (weights == weights.round()).all()
        return cls(points, weights, float(weights.sum()) if counts else effective_size(weights))

    @functools.cached_property
    def shares(self) -> Floats:
        rows = len(self.points)
        return (
            np.full(rows, 1 / rows) if self.weights is None else self.weights / self.weights.sum()
        )

    @property
    def dimensions(self) -> int:
        return int(self.points.shape[1])

    @functools.cached_property
    def ends(self) -> Floats:
        """(2, columns): the least and the greatest."""
        return np.array([(column.min(), column.max()) for column in self.points.T]).T

    def moved(self, points: Floats) -> Self:
        return dataclasses.replace(self, points=points)

    def column(self, index: int) -> Self:
        return self if self.dimensions == 1 else self.moved(self.points[:, [index]])

    def deviations(self) -> Floats:
        """From the mean. Exactly 0 in a constant column."""
        shifted = self.points - self.points[0]
        shifted -= self._mean("ij", shifted)
        return np.asarray(shifted)

    def _mean(self, indices: str, *factors: Floats) -> Floats:
        if self.weights is None:
            return np.asarray(np.einsum(f"{indices}->j", *factors) / len(self.points))
        return np.asarray(np.einsum(f"i,{indices}->j", self.shares, *factors))

    @functools.cached_property
    def sd(self) -> Floats:
        deviations = self.deviations()
        return np.sqrt(self._mean("ij,ij", deviations, deviations) * self._unbiasing)

    @property
    def covariance(self) -> Floats:
        deviations = self.deviations()
        return (deviations.T * self.shares) @ deviations * self._unbiasing

    @property
    def _unbiasing(self) -> float:
        return self.size / (self.size - 1) if self.size > 1 else 1.0

    @functools.cached_property
    def distinct(self) -> Self:
        """Sorted, with identical rows joined."""
        if self.dimensions == 1 and self.weights is None:
            points, weights = np.sort(self.points, axis=0), None
        else:
            order = np.lexsort(self.points.T[::-1])
            points, weights = (
                self.points[order],
                None if self.weights is None else self.weights[order],
            )
        if not (new := (points[1:] != points[:-1]).any(axis=1)).all():
            starts = np.append(0, 1 + np.flatnonzero(new))
            weights = np.add.reduceat(np.ones(len(points)) if weights is None else weights, starts)
            points = points[starts]
        return type(self)(points, weights, self.size)

    def quantiles(self, levels: list[float]) -> Floats:
        """Of a single column. With counts, NumPy's and R's default on the repeated rows."""
        distinct = self.distinct
        below, part = np.divmod(np.array(levels) * (self.size - 1), 1)
        places = below + np.array([[0.5], [1.5]])
        if distinct.weights is not None:
            places = (self.size * distinct.shares.cumsum()).searchsorted(places)
        low, high = distinct.points[:, 0].take(places.astype(int), mode="clip")
        return np.asarray(low + part * (high - low))

    def spread(self, quartiles_apart: float = 1.349) -> Floats:
        """Each column's sd, or the one that its quartiles imply if that is smaller and not 0."""
        ranges = [np.ptp(self.column(j).quantiles([0.25, 0.75])) for j in range(self.dimensions)]
        implied = np.array(ranges) / quartiles_apart
        return np.where(implied > 0, np.minimum(implied, self.sd), self.sd)

    def thinned(self, most: int) -> Self:
        """Up to so many of the distinct rows, whatever their order or repeats were."""
        whole = self.distinct
        if len(whole.points) <= most:
            return whole
        kept = np.sort(np.random.default_rng(0).choice(len(whole.points), most, replace=False))
        return type(self)(
            whole.points[kept], whole.shares[kept], self.size * most / len(whole.points)
        )


def effective_size(weights: Floats) -> float:
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def as_points(X: Data, name: str = "X") -> Floats:
    """(rows, columns). A 1-D array is one column."""
    if sparse.issparse(X):
        raise TypeError(f"{name} is sparse, and a density needs dense rows. Pass {name}.toarray().")
    if not hasattr(X, "ndim"):
        X = np.asarray(X)
    if X.ndim == 1:
        X = X.to_frame() if hasattr(X, "to_frame") else np.asarray(X)[:, None]
    return np.asarray(as_matrix(X, name))
