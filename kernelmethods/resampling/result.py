"""A bootstrap's result, and its confidence intervals."""

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy.special import ndtr, ndtri

from kernelmethods.base.display import html_table
from kernelmethods.base.intervals import Interval
from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_choice, check_number
from kernelmethods.resampling.experiment import Experiment, spread
from kernelmethods.resampling.statistics import Statistic

METHODS = ("bca", "percentile", "basic", "normal", "studentized")
_ALTERNATIVES = ("two-sided", "less", "greater")


@dataclasses.dataclass(frozen=True, eq=False)
class Bootstrap:
    """Each figure has the statistic's shape, and leaves the failed replicates out."""

    estimate: Any  # the statistic of the data
    replicates: Floats  # (resamples, ...), NaN where the statistic failed
    standard_error: Any
    bandwidth: float
    n_failed: int
    _experiment: Experiment

    @classmethod
    def of(cls, experiment: Experiment) -> "Bootstrap":
        replicates = experiment.replicates()
        failed = ~np.isfinite(replicates)
        if (failed.sum(axis=0) > len(replicates) - 2).any():
            raise ValueError(
                f"The statistic works on the data, but failed or gave NaN on "
                f"{failed.sum(axis=0).max()} of {len(replicates)} resamples. If it needs labels or "
                "whole numbers in some columns, name those in unsmoothed."
            )
        replicates[failed] = np.nan
        count = int(failed.reshape(len(failed), -1).any(axis=1).sum())
        estimate, bandwidth = experiment.statistic.estimate[()], experiment.population.bandwidth
        return cls(estimate, replicates, spread(replicates)[()], bandwidth, count, experiment)

    @functools.cached_property
    def _is_functional(self) -> np.ndarray:
        return self._experiment.ignores_size_and_order(np.asarray(self.standard_error))

    @functools.cached_property
    def smoothed_value(self) -> Any:
        """The statistic of the distribution that was resampled, which the replicates estimate."""
        if not self._experiment.population.is_smooth:
            return self.estimate
        value = self._experiment.smoothed_value(self._is_functional)
        # An extreme, such as a maximum, has no value that its replicates would lie around.
        least, most = self._percentile(np.array([0.05, 0.95]).reshape(2, *[1] * value.ndim))
        return np.where((least <= value) & (value <= most), value, self.estimate)[()]

    @property
    def bias(self) -> Any:
        return np.nanmean(self.replicates - self.smoothed_value, axis=0)

    def confidence_interval(
        self,
        level: float = 0.95,
        method: str = "bca",
        *,
        alternative: str = "two-sided",
        standard_error: Any = None,
    ) -> Interval:
        """For the population's value.

        Parameters
        ----------
        method : "bca", "percentile", "basic", "normal" or "studentized"
        alternative : "two-sided", "less" or "greater"
            As in SciPy: "less" gives (-inf, high), and "greater" gives (low, inf).
        standard_error : function
            For "studentized": the statistic's standard error from one sample. Without it, the
            first 2,000 resamples are each bootstrapped 50 times; "mean" has its formula.
        """
        check_number("level", level, above=0, at_most=1 - 1e-12)
        check_choice("method", method := str(method).lower(), METHODS)
        check_choice("alternative", alternative, _ALTERNATIVES)
        if standard_error is not None and method != "studentized":
            raise ValueError(f"standard_error is for method='studentized'; got method={method!r}.")
        tail = (1 - level) / (2 if alternative == "two-sided" else 1)
        levels = np.array([tail, 1 - tail]).reshape(2, *[1] * np.ndim(self.estimate))
        if method == "studentized":
            low, high = self._studentized(levels, standard_error)
        else:
            low, high = getattr(self, f"_{method}")(levels)
        return Interval(
            low - np.inf if alternative == "less" else low,
            high + np.inf if alternative == "greater" else high,
        )

    @functools.cached_property
    def _ordered(self) -> Floats:
        return np.sort(self.replicates, axis=0)

    def _percentile(self, levels: Floats) -> Floats:
        return _quantiles(self._ordered, levels)

    def _basic(self, levels: Floats) -> Floats:
        return np.asarray(self.estimate - (self._percentile(1 - levels) - self.smoothed_value))

    def _normal(self, levels: Floats) -> Floats:
        return np.asarray(self.estimate - self.bias + ndtri(levels) * self.standard_error)

    def _bca(self, levels: Floats) -> Floats:
        """The bias constant is taken at the smoothed value. At the estimate it would undercover.

        An interpolated quantile also moves when its sample is merely repeated. That part of the
        shift may extend the interval, but not cut it.
        """
        ends = self._bca_about(self.smoothed_value, levels)
        if not (self._experiment.population.is_smooth and self._is_functional.all()):
            return ends
        moved = self._experiment.repeated_value - self.estimate
        others = self._bca_about(self.smoothed_value - moved, levels)
        return np.array([np.fmin(ends[0], others[0]), np.fmax(ends[1], others[1])])

    def _bca_about(self, value: Any, levels: Floats) -> Floats:
        count = np.isfinite(self.replicates).sum(axis=0)
        below = (np.nansum(np.sign(value - self.replicates), axis=0) + count) / 2
        constant = ndtri(np.clip(below, 0.5, count - 0.5) / count)
        z = constant + ndtri(levels)
        return self._percentile(ndtr(constant + z / np.maximum(1 - self._acceleration * z, 1e-9)))

    @functools.cached_property
    def _acceleration(self) -> Floats:
        """Where rows cannot be deleted, a sixth of the replicates' skewness stands in."""
        if self._is_functional.all():
            return self._experiment.acceleration()
        deviations = self.replicates - np.nanmean(self.replicates, axis=0)
        scores = deviations / np.where(self.standard_error, self.standard_error, 1)
        return np.asarray(np.nanmean(scores**3, axis=0) / 6)

    def _studentized(self, levels: Floats, function: Any) -> Floats:
        statistic = self._experiment.statistic
        formula = statistic.formula_for_error()
        if function is not None:
            formula = Statistic(function, statistic.layout, None, statistic.batch)
        errors = self._inner_errors if formula is None else self._experiment.replicates(formula)
        own = self.standard_error if formula is None else formula.estimate
        with np.errstate(divide="ignore", invalid="ignore"):
            misses = self.replicates[: len(errors)] - self.smoothed_value
            pivots = np.sort(np.where(misses == 0, 0, misses / errors), axis=0)
            return np.asarray(self.estimate - own * _quantiles(pivots, 1 - levels))

    @functools.cached_property
    def _inner_errors(self) -> Floats:
        return self._experiment.inner_errors()

    def _repr_html_(self) -> str:
        figures = self.estimate, self.standard_error, self.bias, *self.confidence_interval()
        failed = f", of which {self.n_failed:,} failed" if self.n_failed else ""
        caption = (
            f"Bootstrap with h = {self.bandwidth:.3g}: {len(self.replicates):,} resamples{failed}"
        )
        header = "estimate", "standard error", "bias", "95% low", "95% high"
        return html_table(caption, header, zip(*map(np.ravel, figures), strict=True))

    def __repr__(self) -> str:
        def show(value: Any) -> str:
            return np.array2string(
                np.asarray(value), separator=", ", formatter={"float": "{:.4g}".format}
            )

        return (
            f"Bootstrap(estimate={show(self.estimate)}, "
            f"standard_error={show(self.standard_error)}, "
            f"bandwidth={self.bandwidth:.3g}, resamples={len(self.replicates)}, "
            f"n_failed={self.n_failed})"
        )


def _quantiles(ordered: Floats, levels: Floats) -> Floats:
    """Each column at its own levels, without the NaNs at its end. Infinite values are allowed."""
    last = (~np.isnan(ordered)).sum(axis=0) - 1
    below, part = np.divmod(levels * last, 1)
    low, high = (
        np.take_along_axis(ordered, np.minimum(below + up, last).astype(int), axis=0)
        for up in (0, 1)
    )
    with np.errstate(invalid="ignore"):
        return np.where(np.isinf(low) | (part == 0), low, low + part * (high - low))
