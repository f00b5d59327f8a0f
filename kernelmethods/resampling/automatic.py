"""The default bandwidth: a rule of thumb, lowered until the data could have come from its result.

Noise as wide as the sd swamps the bulk of skewed data, and on a log scale it inflates the mean.
The constants were chosen by the simulation in docs/bootstrap.md.
"""

import math

import numpy as np
from scipy.special import ndtr

from kernelmethods.base.types import Floats
from kernelmethods.resampling.layout import Table
from kernelmethods.smoothing.domain import Domain

_SMALL = 15
_CDF_TOLERANCE, _MEAN_TOLERANCE = 0.45, 0.3  # over √n; the second in sd
_LEVELS = np.linspace(0.02, 0.98, 15)
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(8)
_MOST_STRATA = 20


def automatic_bandwidth(tables: list[Table], by_column: bool) -> float:
    """Noise makes the dependence between skewed columns look more normal than it is, so a
    statistic that may join columns gets less."""
    size = float(np.mean([len(rows) for table in tables for rows in table.strata]))
    joint = not by_column and any(table.smoothed.sum() > 1 for table in tables)
    # The bias goes with h², and must fall faster than the standard error.
    bandwidth = (size**-0.25 if size <= _SMALL else _SMALL**0.25 / math.sqrt(size)) / (
        1 + 3 * joint
    )
    for table in tables:
        for j in np.flatnonzero(table.smoothed):
            parts = [table.numbers[rows, j] for rows in table.strata[:_MOST_STRATA]]
            columns = [_Column(x, table.domains[j]) for x in parts if np.ptp(x)]
            while bandwidth and sum(column.misfit(bandwidth) for column in columns) > len(columns):
                bandwidth = 0.8 * bandwidth if bandwidth > 1e-6 else 0.0
    return float(bandwidth)


class _Column:
    def __init__(self, x: Floats, domain: Domain) -> None:
        self.x, self.domain, t = x, domain, np.sort(domain.forward(x))
        self.mean, self.sd = t.mean(), t.std()
        self.z = (t - self.mean) / self.sd
        self.probes = self.z[(_LEVELS * len(x)).astype(int)]
        self.shares = (
            self.z.searchsorted(self.probes) + self.z.searchsorted(self.probes, "right")
        ) / (2 * len(x))

    def misfit(self, h: float) -> float:
        """Above 1, the smoothed distribution lies further from the sample than chance explains."""
        root, shrinking = math.sqrt(len(self.z)), math.hypot(1, h)
        below = ndtr((shrinking * self.probes[:, None] - self.z) / h).mean(axis=1)
        misfit = float(abs(below - self.shares).max()) * root / _CDF_TOLERANCE
        if self.domain.is_linear:
            return misfit
        t = self.mean + self.sd * (self.z[:, None] + h * _NODES) / shrinking
        mean = self.domain.backward(self.domain.folded(t)).mean(axis=0) @ _WEIGHTS / _WEIGHTS.sum()
        return max(misfit, abs(mean - self.x.mean()) / self.x.std() * root / _MEAN_TOLERANCE)
