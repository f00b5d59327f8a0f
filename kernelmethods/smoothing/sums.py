"""Σᵢ wᵢ profile(|q - xᵢ|²) at many queries q: through the tile loop, and exact in the far tails."""

import functools
import math
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from kernelmethods import tiles
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.types import Floats, Indices
from kernelmethods.gram import row_blocks
from kernelmethods.kernels import Kernel
from kernelmethods.pairwise import InnerProduct, Quantity, SquaredDistance
from kernelmethods.smoothing.shapes import SHAPES
from kernelmethods.tiles import elementwise as xp

GAUSSIAN_REACH = 9.6  # where the profile is 1e-20
_ROUNDING = 1e-14
_UNDERFLOW = 1e-290
_SORT_FROM_PAIRS, _SORT_UP_TO_DIMENSIONS = 2**23, 4
_BLOCK, _CHUNK = 32, 512  # points and queries that share a bounding box


class _Profile(Kernel):
    """With `narrowed`, a last column holds 1 / factor² for a point, and 1 for a query."""

    shape: str | None  # None for the bare squared distance
    narrowed: int  # the number of the other columns; or 0
    skips_equal: bool
    static = ("shape", "narrowed", "skips_equal")

    def quantities(self) -> tuple[Quantity, ...]:
        if not self.narrowed:
            return (SquaredDistance(),)
        return SquaredDistance().on(tuple(range(self.narrowed))), InnerProduct().on(
            (self.narrowed,)
        )

    def profile(self, squared: Any, narrowing: Any = None) -> Any:
        scaled = squared if narrowing is None else squared * narrowing
        if self.shape is None:
            return scaled
        value = SHAPES[self.shape].profile(scaled)
        return xp.where(squared > 0, value, 0.0) if self.skips_equal else value


_profile = functools.cache(_Profile)


def profile_values(shape: str, squared: Floats) -> Floats:
    engine, _ = tiles.prepare(_profile(shape, 0, False), np.zeros((1, 1)))
    return engine.profile(squared.reshape(1, -1)).reshape(squared.shape)


class Sums:
    """Points are in units of the shape's radius.

    `factors` widen each point's kernel. With `skips_equal`, a point at a query does not count.
    """

    def __init__(
        self,
        shape: str,
        points: Floats,
        weights: Floats,
        factors: Floats | None = None,
        skips_equal: bool = False,
    ) -> None:
        if weights.shape != points.shape[:1]:  # compiled code trusts this
            raise ValueError(f"Weights of shape {weights.shape} do not match their points.")
        self.shape, self.points, self.weights, self.factors = shape, points, weights, factors
        self.is_compact, self.total = SHAPES[shape].is_compact, float(weights.sum())
        self.profile = _profile(shape, 0 if factors is None else points.shape[1], skips_equal)
        self.rows, self.everything = self._rows(points, factors), np.arange(len(points))
        self.engine, self.embed = tiles.prepare(self.profile, self.rows)
        self.features = self.embed(self.rows)
        self.packed = tiles.Columns(self.features, self.everything)

    def _rows(self, points: Floats, factors: Floats | None = None) -> Floats:
        if self.factors is None:
            return points
        return np.column_stack([points, np.ones(len(points)) if factors is None else factors**-2])

    def logs(self, queries: Floats) -> Floats:
        features = self.embed(self._rows(queries))
        many = len(queries) * len(self.points) >= _SORT_FROM_PAIRS and len(queries) >= _CHUNK
        if many and queries.shape[1] <= _SORT_UP_TO_DIMENSIONS and self._are_mostly_apart(queries):
            sums = self._nearby(queries, features, GAUSSIAN_REACH)
            left_out = 0 if self.is_compact else math.exp(-(GAUSSIAN_REACH**2) / 2) * self.total
            if (unsure := np.flatnonzero(_ROUNDING * sums < left_out)).size:
                sums[unsure] = self._from_all(features, unsure)
        else:
            sums = self._from_all(features, np.arange(len(queries)))
        if sums.min(initial=1) > _UNDERFLOW:
            return np.log(sums)
        with np.errstate(divide="ignore"):
            logs, far = np.log(sums), np.flatnonzero(~(sums > _UNDERFLOW))
            if not self.is_compact:
                logs[far] = self._far_logs(features, far)
        return np.asarray(logs)

    def _are_mostly_apart(self, queries: Floats) -> bool:
        some, others = (rows[:: len(rows) // 40 + 1] for rows in (queries, self.points))
        reach = 1 if self.is_compact else GAUSSIAN_REACH
        return bool(
            np.mean(np.linalg.norm(some[:, None] - others, axis=-1) < reach) < 0.7 / some.shape[1]
        )

    def within(self, queries: Floats, reach: float) -> Floats:
        """The sums over the points within that distance, and perhaps a few more."""
        return self._nearby(queries, self.embed(self._rows(queries)), reach)

    def _from_all(self, features: tiles.Features, columns: Indices) -> Floats:
        weights, queries = self.weights[:, None], tiles.Columns(features, columns)
        return np.asarray(self.engine.weigh(self.packed, weights, weights.T, queries)[0])

    def _from(self, rows: Indices, features: tiles.Features, columns: Indices) -> Floats:
        weights, packed = self.weights[rows, None], tiles.Columns(features, columns)
        return np.asarray(self.engine.combine(self.features, rows, weights, packed)[0])

    @functools.cached_property
    def _blocks(self) -> tuple[Indices, Floats, Floats, Floats]:
        """The points in an order that keeps neighbours together; each block's box and factor."""
        order = _neighbourly_order(self.points)
        starts, ordered = np.arange(0, len(order), _BLOCK), self.points[order]
        factors = np.ones(len(order)) if self.factors is None else self.factors[order]
        boxes = np.minimum.reduceat(ordered, starts), np.maximum.reduceat(ordered, starts)
        return order, *boxes, np.maximum.reduceat(factors, starts)

    def _nearby(self, queries: Floats, features: tiles.Features, reach: float) -> Floats:
        order, lows, highs, factors = self._blocks
        limits = ((1 + 1e-9 if self.is_compact else reach) * factors) ** 2
        out, turns = np.zeros(len(queries)), _neighbourly_order(queries)

        def run(start: int) -> None:
            chunk = turns[start : start + _CHUNK]
            box = queries[chunk]
            gaps = np.maximum(0, np.maximum(lows - box.max(axis=0), box.min(axis=0) - highs))
            near = np.einsum("ij,ij->i", gaps, gaps) <= limits
            with portion(len(chunk) / len(queries)):
                if near.any():
                    rows = order[near.repeat(_BLOCK)[: len(order)]]
                    out[chunk] = self._from(rows, features, chunk)

        parallel_map(run, range(0, len(queries), _CHUNK))
        return out

    def _far_logs(self, features: tiles.Features, far: Indices) -> Floats:
        """Each of those Gaussian sums again, relative to its nearest point's term."""
        engine, _ = tiles.prepare(_profile(None, self.profile.narrowed, False), self.rows)
        logs = np.empty(len(far))
        for part in row_blocks(len(far), 8 * len(self.points)):
            squared = np.empty((len(far[part]), len(self.points)))
            engine.fill(features, far[part], self.packed, squared)
            if self.profile.skips_equal:
                squared[squared == 0] = np.inf
            nearest = np.minimum(squared.min(axis=1), np.finfo(float).max)
            terms = np.exp((nearest[:, None] - squared) / 2)
            logs[part] = np.log(np.einsum("ij,j->i", terms, self.weights)) - nearest / 2
        return logs


def _neighbourly_order(points: Floats) -> Indices:
    if points.shape[1] == 1:
        return np.argsort(points[:, 0])
    return np.asarray(cKDTree(points, _BLOCK, compact_nodes=False).indices, np.int64)
