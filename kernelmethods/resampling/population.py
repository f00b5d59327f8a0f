"""The smoothed distribution that resamples are drawn from."""

import math

import numpy as np

from kernelmethods.base.types import Floats, Indices
from kernelmethods.resampling.layout import Table
from kernelmethods.smoothing.draws import rows_at_random, subkey, with_noise
from kernelmethods.smoothing.shapes import SHAPES


class _Stratum:
    """With h the bandwidth, a row becomes fit + (residual + h noise) / √(1 + h²).

    The fit is the regression on the unsmoothed columns, or the mean. The noise has the residuals'
    covariance, so every mean and covariance is kept. Without shrinking it is row + h noise.
    """

    def __init__(self, table: Table, rows: Indices, bandwidth: float, shrink: bool) -> None:
        self.rows, self.centres = rows, table.numbers[rows]
        self.columns = np.flatnonzero(
            table.smoothed & (bandwidth > 0) & (np.ptp(self.centres, axis=0) > 0)
        )
        if not self.columns.size:
            return
        t = np.column_stack([table.domains[j].forward(self.centres[:, j]) for j in self.columns])
        residuals = _centred(t)
        if shrink and not table.smoothed.all():
            design = _design(self.centres, table)
            residuals = residuals - design @ np.linalg.lstsq(design, residuals, rcond=1e-10)[0]
        factor = 1 / math.hypot(1, bandwidth) if shrink else 1.0
        self.centres[:, self.columns] = t - (1 - factor) * residuals
        self.root = factor * bandwidth * _root_of_covariance(residuals)


def _centred(values: Floats) -> Floats:
    shifted = values - values[0]
    return np.asarray(shifted - shifted.mean(axis=0))


def _design(numbers: Floats, table: Table) -> Floats:
    """The unsmoothed columns, standardised, with an indicator for each label."""
    parts = [
        numbers[:, [j]] == np.unique(numbers[:, j]) if table.labelled[j] else numbers[:, [j]]
        for j in np.flatnonzero(~table.smoothed)
        # Labels that name nearly every row would explain everything, and leave nothing to smooth.
        if not table.labelled[j] or len(np.unique(numbers[:, j])) <= min(100, len(numbers) / 2)
    ]
    design = _centred(np.column_stack([np.zeros(len(numbers)), *parts]))
    return np.asarray(design / np.maximum(abs(design).max(axis=0), 1e-300))


def _root_of_covariance(residuals: Floats) -> Floats:
    """Also of a singular one. For a single column, its sd."""
    sd = np.sqrt((residuals**2).mean(axis=0))
    if len(sd) == 1:
        return np.asarray(sd)
    _, lengths, axes = np.linalg.svd(residuals / np.where(sd, sd, 1), full_matrices=False)
    return np.asarray(sd[:, None] * (axes.T * lengths) @ axes / math.sqrt(len(residuals)))


class Population:
    def __init__(self, tables: list[Table], bandwidth: float, kernel: str, shrink: bool) -> None:
        self.tables, self.bandwidth, self.kernel, self.shrink = tables, bandwidth, kernel, shrink
        self.strata = [[_Stratum(t, rows, bandwidth, shrink) for rows in t.strata] for t in tables]

    @property
    def is_smooth(self) -> bool:
        return any(stratum.columns.size for strata in self.strata for stratum in strata)

    def around(self, numbers: list[Floats]) -> "Population":
        """The same smoothing of a resample."""
        tables = [t._replace(numbers=own) for t, own in zip(self.tables, numbers, strict=True)]
        return Population(tables, self.bandwidth, self.kernel, self.shrink)

    def draw(self, key: int, count: int) -> list[Floats]:
        """For each table (count, rows, columns). A stratum's rows keep their places."""
        return [self._table(at, key, count, True) for at in range(len(self.tables))]

    def draw_large(self, key: int, copies: int) -> list[Floats]:
        """One large sample that has each row equally often, and each noise with both signs."""
        tables = (self._table(at, key, copies, False) for at in range(len(self.tables)))
        return [table.reshape(1, -1, table.shape[-1]) for table in tables]

    def _table(self, at: int, key: int, count: int, at_random: bool) -> Floats:
        table, strata = self.tables[at], self.strata[at]
        drawn = (
            self._stratum(table, s, subkey(key, at, k), count, at_random)
            for k, s in enumerate(strata)
        )
        if len(strata) == 1:
            return next(drawn)
        out = np.empty((count, *table.numbers.shape))
        for stratum, part in zip(strata, drawn, strict=True):
            out[:, stratum.rows] = part
        return out

    def _stratum(
        self, table: Table, stratum: _Stratum, key: int, count: int, at_random: bool
    ) -> Floats:
        size, columns = len(stratum.rows), stratum.columns
        if at_random:
            drawn = rows_at_random(key, stratum.centres, count * size).reshape(count, size, -1)
        else:
            drawn = np.tile(stratum.centres, (count, 1, 1))
        if not columns.size:
            return drawn
        everything = len(columns) == drawn.shape[-1]
        centres = drawn if everything else drawn[..., columns]
        t = with_noise(subkey(key, 0), centres, SHAPES[self.kernel], stratum.root)
        if not at_random:
            t[1::2] = 2 * centres[::2] - t[::2]
        for place, domain in enumerate(table.domains[j] for j in columns):
            if domain.transform:
                t[..., place] = domain.backward(domain.folded(t[..., place]))
        if everything:
            return t
        drawn[..., columns] = t
        return drawn
