"""What tied values mean for a bandwidth: rounding, replicates, or a spike."""

from typing import NamedTuple

import numpy as np

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.sample import Sample, effective_size

_LEAST_WIDTH = 0.6  # of the rounding step: the ripple that is left is 0.2%
_EVEN_GAPS = 0.35  # of neighbouring gaps are alike in rounded data; by chance 0.11 are
_SAME = 1e-4  # of the mean gap
_MOST = 0.77
_BLOCK = 2**14  # values that stay in cache
_SPIKE = 5  # times as common as the values on either side


class Ties(NamedTuple):
    """Of one column."""

    sample: Sample  # without spikes, and with replicates counted as fewer rows
    floor: float  # a narrower kernel would only show the rounding
    spikes: dict[float, float]  # the share of its weight that each keeps


def snapped(column: Sample) -> Sample:
    """Distinct, with values joined that differ only as float arithmetic makes equal ones differ."""
    distinct = column.distinct
    x = distinct.points[:, 0]
    least = _SAME * (x[-1 - len(x) // 10] - x[len(x) // 10]) / len(x)
    blocks = (x[at : at + _BLOCK + 1] for at in range(0, len(x), _BLOCK))
    if 100 * sum(np.count_nonzero(np.diff(block) < least) for block in blocks) < len(x):
        return distinct
    starts = np.append(0, 1 + np.flatnonzero(np.diff(x) >= least))
    return Sample(distinct.points[starts], np.add.reduceat(distinct.shares, starts), column.size)


def ties_of(column: Sample) -> Ties:
    distinct = snapped(column)
    if distinct.weights is None or effective_size(distinct.weights) > 0.999 * column.size:
        return Ties(column, 0.0, {})
    x = distinct.points[:, 0]
    counts, gaps = distinct.shares * column.size, np.diff(x)
    beside = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
    kept = np.minimum(counts, _SPIKE * np.maximum(beside, 1))
    spikes = dict(zip(x[kept < counts].tolist(), (kept / counts)[kept < counts], strict=True))
    alike = abs(np.log(gaps[1:] / gaps[:-1])) < 0.22
    if len(x) > 3 and np.average(alike, weights=kept[1:-1]) < _EVEN_GAPS:
        return Ties(Sample(distinct.points, kept, max(2.0, effective_size(kept))), 0.0, spikes)
    # Where most values are rounded more coarsely than the rest, that is the step.
    order = np.argsort(-counts.round(6), kind="stable")
    common = np.sort(order[: counts[order].cumsum().searchsorted(_MOST * column.size) + 1])
    common = common if len(common) > 3 else np.arange(len(x))
    step = gap_to_nearest(x[common], kept[common], 0.5)
    return Ties(Sample(distinct.points, kept, float(kept.sum())), _LEAST_WIDTH * step, spikes)


def gap_to_nearest(ordered: Floats, weights: Floats, level: float) -> float:
    """That quantile of each value's distance from its nearest neighbour."""
    gaps = np.diff(ordered)
    nearest = np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))
    return float(np.quantile(nearest, level, weights=weights, method="inverted_cdf"))


def without_ties(sample: Sample, ties: list[Ties]) -> Sample:
    """In several columns. Rows are replicates only as far as every column says so."""
    weights: Floats | None = sample.weights
    for x, (_, _, spikes) in zip(sample.points.T, ties, strict=True):
        if spikes:
            values, kept = np.array(list(spikes.items())).T
            at = values.searchsorted(x).clip(max=len(values) - 1)
            eased = sample.shares * np.where(values[at] == x, kept[at], 1)
            weights = eased if weights is sample.weights else np.minimum(eased, weights)  # type: ignore[arg-type]
    size = max(found.sample.size for found in ties)
    if weights is not sample.weights and weights is not None:
        size = min(size, max(2.0, sample.size * weights.sum()))
    return Sample(sample.points, weights, size)
