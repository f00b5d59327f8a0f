"""The smoothed bootstrap: resampling from a kernel density estimate of the data."""

from typing import Any

import numpy as np

from kernelmethods.base.memory import check_fits_memory
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_flags, check_number, key_of
from kernelmethods.resampling.automatic import automatic_bandwidth
from kernelmethods.resampling.experiment import Experiment
from kernelmethods.resampling.layout import lay_out
from kernelmethods.resampling.population import Population
from kernelmethods.resampling.result import Bootstrap
from kernelmethods.resampling.statistics import Statistic
from kernelmethods.smoothing.shapes import shape_of

__all__ = ["bootstrap_sensitivity", "smoothed_bootstrap"]


def smoothed_bootstrap(
    data: Data,
    statistic: Any,
    n_resamples: int = 9999,
    bandwidth: float | str = "auto",
    *,
    paired: bool | None = None,
    strata: Any = None,
    unsmoothed: Any = None,
    bounds: Any = None,
    kernel: str = "gaussian",
    shrink: bool = True,
    vectorized: bool | None = None,
    batch: int | None = None,
    n_jobs: int | None = None,
    random_state: Any = None,
) -> Bootstrap:
    """A statistic's standard error, bias and confidence intervals.

    Parameters
    ----------
    data : 1-D array, rows of a 2-D array or DataFrame, or a tuple of those
    statistic : "mean", "median", "std", "correlation", or a function
        It gets each sample as one argument, and returns a number or an array. A function with an
        `axis` argument gets many resamples at once, and one written in JAX is vmapped.
    bandwidth : float or "auto"
        h, without units: the noise has h² times the sample's covariance, within each stratum.
        0 is the ordinary bootstrap.
    paired : bool
        For a tuple: whether the rows of its samples belong together. "correlation" implies True.
    strata : labels, or a column's name
        Rows are resampled within their stratum. Independent samples take an array each.
    unsmoothed : columns, by name or position
        They get no noise, as for counts. Columns that are not numbers never do.
    bounds : (low, high), such a pair for each column, or a dict of them
        Bounded columns are smoothed on a log or logit scale.
    kernel : str
        As in `KDE`.
    shrink : bool
        Keep the sample's mean and covariance, which the noise would inflate.
    vectorized : bool or None
        Whether to use the `axis` argument. None looks at the function.
    batch : int or None
        The most resamples that the statistic gets at once. It never gets more than about 65,000
        numbers, or one resample.
    n_jobs : int or None
        As in joblib. With None, named statistics use all cores and functions use one.
    random_state : int, Generator or None
        One seed gives the same replicates for any `batch`, `n_jobs` or cluster.
    """
    check_number("n_resamples", n_resamples, at_least=2, whole=True)
    check_flags(shrink=shrink)
    shape_of(kernel)
    if batch is not None:
        check_number("batch", batch, at_least=1, whole=True)
    if paired is None and isinstance(statistic, str) and statistic == "correlation":
        paired = True
    layout = lay_out(data, paired, strata, unsmoothed, bounds, np.array_equal(bandwidth, 0))
    if isinstance(bandwidth, str) and bandwidth == "auto":
        by_column = isinstance(statistic, str) and statistic != "correlation"
        bandwidth = automatic_bandwidth(layout.tables, by_column)
    check_number("bandwidth", bandwidth, at_least=0)
    function = Statistic(statistic, layout, vectorized, batch)
    entries = 4 * n_resamples * function.estimate.size
    check_fits_memory(entries, f"Keeping {n_resamples:,} replicates", "Lower n_resamples.")
    population = Population(layout.tables, float(bandwidth), kernel, shrink)
    return Bootstrap.of(Experiment(population, function, n_resamples, key_of(random_state), n_jobs))


def bootstrap_sensitivity(
    data: Data,
    statistic: Any,
    bandwidths: Any = (0, 0.1, 0.2, 0.35, 0.5, 0.75, 1),
    *,
    level: float = 0.95,
    method: str = "bca",
    random_state: Any = None,
    **options: Any,
) -> Any:
    """A DataFrame of the standard error and the interval at each bandwidth.

    All use the same rows and the same noise, so their differences are not chance. `options` are
    those of `smoothed_bootstrap`. A statistic with several values adds a column, "component".
    """
    import pandas as pd

    if not len(bandwidths := np.atleast_1d(bandwidths).tolist()):
        raise ValueError("bandwidths must have at least one value, as in [0, 0.25, 0.5].")
    seed, rows = key_of(random_state), []
    seed = int(random_state) if isinstance(random_state, int | np.integer) else seed
    for bandwidth in bandwidths:
        found = smoothed_bootstrap(
            data, statistic, bandwidth=bandwidth, random_state=seed, **options
        )
        figures = (
            found.estimate,
            found.standard_error,
            found.bias,
            *found.confidence_interval(level, method),
        )
        rows += [
            (found.bandwidth, at, *row)
            for at, row in enumerate(zip(*map(np.ravel, figures), strict=True))
        ]
    names = ["bandwidth", "component", "estimate", "standard_error", "bias", "low", "high"]
    table = pd.DataFrame(rows, columns=names)
    return table if np.ndim(found.estimate) else table.drop(columns="component")
