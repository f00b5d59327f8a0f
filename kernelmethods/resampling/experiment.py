"""A statistic on a population: its replicates, and what the intervals need besides."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelmethods.base.parallel import one_blas_thread, stop_if_asked
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Floats, Indices
from kernelmethods.base.workers import Workers
from kernelmethods.resampling.population import Population
from kernelmethods.resampling.statistics import Statistic
from kernelmethods.smoothing.draws import subkey

_BLOCK_ENTRIES = 2**16  # what is drawn at a time stays in the CPU's cache
_MOST_JOBS = 64
_LARGE_ROWS, _LARGE_COPIES = 1024, 512
_MOST_DELETIONS, _DELETED_GROUPS = 1000, 200
_STUDENTIZED_RESAMPLES, _INNER_RESAMPLES = 2000, 50
_REPLICATES, _LARGE, _INNER = range(3)


@dataclasses.dataclass(eq=False)
class Experiment:
    population: Population
    statistic: Statistic
    resamples: int
    key: int
    n_jobs: int | None

    @functools.cached_property
    def data(self) -> list[Floats]:
        return [table.numbers for table in self.population.tables]

    @functools.cached_property
    def block(self) -> int:
        """Resamples with one key. It depends on the data's size alone, and so do the draws."""
        return max(1, _BLOCK_ENTRIES // sum(table.size for table in self.data))

    def resample(self, block: int) -> list[Floats]:
        count = min(self.block, self.resamples - block * self.block)
        return self.population.draw(subkey(self.key, _REPLICATES, block), count)

    def over_resamples(self, function: Callable[["Experiment", int], Floats], count: int) -> Floats:
        """function(self, block) on the blocks of the first so many resamples."""
        blocks = range(math.ceil(count / self.block))
        step, found = math.ceil(len(blocks) / _MOST_JOBS), dict[range, Floats]()
        jobs = [blocks[at : at + step] for at in blocks[::step]]
        with Progress("smoothed_bootstrap", len(blocks)):
            run = functools.partial(_run, function)
            Workers(self, self.n_jobs).run(
                run, jobs, found.__setitem__, len, self.statistic.is_ours
            )
        return np.concatenate([found[job] for job in jobs])

    def replicates(self, statistic: Statistic | None = None) -> Floats:
        own = self if statistic is None else dataclasses.replace(self, statistic=statistic)
        return own.over_resamples(_values, self.resamples)

    def inner_errors(self) -> Floats:
        """The standard error of the first resamples, each by a bootstrap of its own."""
        return self.over_resamples(_inner_errors, min(self.resamples, _STUDENTIZED_RESAMPLES))

    @property
    def _copies(self) -> int:
        return 2 * max(2, math.ceil(_LARGE_ROWS / 2 / max(map(len, self.data))))

    @functools.cached_property
    def repeated_value(self) -> Floats:
        """The statistic of many copies of the data."""
        return self.statistic([np.tile(table, (1, self._copies, 1)) for table in self.data])[0]

    def ignores_size_and_order(self, error: Floats) -> np.ndarray:
        """A sum does not, nor does a statistic that knows which rows are which by their places."""
        if self.statistic.is_ours:
            return np.ones(error.shape, bool)
        with contextlib.suppress(Exception):
            repeated = self.statistic(
                [table.repeat(2 * self._copies, 0)[None] for table in self.data]
            )
            return np.asarray(abs(self.repeated_value - repeated[0]) <= 0.05 * error)
        return np.zeros(error.shape, bool)

    def smoothed_value(self, is_usable: np.ndarray) -> Floats:
        """The statistic of the population itself, from large samples; else the estimate."""
        if not is_usable.any():
            return self.statistic.estimate
        count = math.ceil(min(_LARGE_COPIES, self.resamples / 4) / self._copies)
        keys = (subkey(self.key, _LARGE, at) for at in range(count))
        values = [self.statistic(self.population.draw_large(key, self._copies))[0] for key in keys]
        value = values[0] + np.mean(np.subtract(values, values[0]), axis=0)
        return np.where(is_usable & np.isfinite(value), value, self.statistic.estimate)

    def acceleration(self) -> Floats:
        """From the jackknife of each stratum of each sample. NaN where that gives nothing."""
        squares = cubes = np.zeros(self.statistic.estimate.shape)
        for at, table in enumerate(self.population.tables):
            for rows in (rows for rows in table.strata if len(rows) > 1):
                values = self._jackknife(at, rows)
                finite = np.isfinite(values)
                shifted = np.where(finite, values - self.statistic.estimate, 0)
                mean = shifted.sum(axis=0) / np.maximum(1, finite.sum(axis=0))
                influence = finite * (mean - shifted) * (1 - 1 / len(values))
                influence *= np.ptp(shifted, axis=0) > 1e-14 * abs(self.statistic.estimate)
                squares, cubes = (
                    squares + (influence**2).sum(axis=0),
                    cubes + (influence**3).sum(axis=0),
                )
        return np.asarray(cubes / 6 / np.where(squares, squares, 1) ** 1.5)

    def _jackknife(self, at: int, rows: Indices) -> Floats:
        """Without each row; or, if they are many, without each of some random groups of them."""
        groups, size = rows[:, None], len(self.data[at])
        if size > _MOST_DELETIONS and len(rows) > _DELETED_GROUPS:
            shuffled = np.random.default_rng(0).permutation(rows)
            width = len(rows) // _DELETED_GROUPS
            groups = shuffled[: len(rows) - len(rows) % width].reshape(-1, width)
        values = []
        for part in (
            groups[first : first + self.block] for first in range(0, len(groups), self.block)
        ):
            stop_if_asked()
            kept = np.ones((len(part), size), bool)
            np.put_along_axis(kept, part, False, axis=1)
            places = np.broadcast_to(np.arange(size), kept.shape)[kept].reshape(len(part), -1)
            tables = [
                table.take(places, axis=0) if k == at else np.tile(table, (len(part), 1, 1))
                for k, table in enumerate(self.data)
            ]
            values.append(self.statistic(tables))
        return np.concatenate(values)


def _run(function: Any, experiment: Experiment, blocks: range) -> Floats:
    values = []
    with one_blas_thread() if experiment.data[0].shape[1] > 1 else contextlib.nullcontext():
        for block in blocks:
            stop_if_asked()
            values.append(function(experiment, block))
    return np.concatenate(values)


def _values(experiment: Experiment, block: int) -> Floats:
    return experiment.statistic(experiment.resample(block))


def _inner_errors(experiment: Experiment, block: int) -> Floats:
    errors, step = [], min(_INNER_RESAMPLES, experiment.block)
    resamples = list(zip(*experiment.resample(block), strict=True))
    for place, tables in enumerate(resamples[: _STUDENTIZED_RESAMPLES - block * experiment.block]):
        population = experiment.population.around(list(tables))
        keys = (
            subkey(experiment.key, _INNER, block, place, at)
            for at in range(0, _INNER_RESAMPLES, step)
        )
        values = np.concatenate([experiment.statistic(population.draw(key, step)) for key in keys])
        errors.append(spread(values))
    return np.array(errors)


def spread(values: Floats) -> Floats:
    """The sd of those that are finite, along the first axis. Exactly 0 if they are equal."""
    if (finite := np.isfinite(values)).all():
        return np.asarray((values - values[0]).std(axis=0, ddof=1))
    with np.errstate(all="ignore"):
        shifted = np.where(finite, values - np.where(finite, values, -np.inf).max(axis=0), 0)
        deviations = finite * (shifted - shifted.sum(axis=0) / finite.sum(axis=0))
        return np.asarray(np.sqrt((deviations**2).sum(axis=0) / (finite.sum(axis=0) - 1)))
