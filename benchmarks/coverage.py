"""How often bootstrap intervals cover, how wide they are, and how good the standard error is."""

import warnings
from typing import Any

import joblib
import numpy as np
from scipy import stats

from benchmarks.measure import heading, row

POPULATIONS = {
    "normal": (stats.norm(), None),
    "skewed": (stats.lognorm(0.75), None),
    "skewed, bounds given": (stats.lognorm(0.75), (0, None)),
    "very skewed": (stats.lognorm(2), None),
    "bounded": (stats.beta(2, 5), (0, 1)),
    "heavy-tailed": (stats.t(3), None),
}
SIZES, TRIALS, RESAMPLES, CORRELATION = (8, 15, 50, 200), 400, 999, 0.5


def _upper(x: Any, axis: int) -> Any:
    """The 0.9 quantile, as NumPy's but quicker."""
    ordered, (below, part) = np.sort(x, axis), divmod(0.9 * (x.shape[axis] - 1), 1)
    return (1 - part) * ordered[..., int(below)] + part * ordered[..., int(below) + 1]


def _correlation(x: Any, y: Any, axis: int) -> Any:
    x, y = x - x.mean(axis, keepdims=True), y - y.mean(axis, keepdims=True)
    return (x * y).sum(axis) / np.sqrt((x * x).sum(axis) * (y * y).sum(axis))


STATISTICS = {
    "mean": np.mean,
    "median": np.median,
    "0.9 quantile": _upper,
    "correlation": _correlation,
}


def _draw(population: Any, name: str, shape: tuple[int, int], rng: Any) -> tuple[Any, ...]:
    """For a correlation, two columns joined by a Gaussian copula."""
    if name != "correlation":
        return (population.rvs(shape, random_state=rng),)
    first, other = rng.normal(size=(2, *shape))
    second = CORRELATION * first + np.sqrt(1 - CORRELATION**2) * other
    levels = np.linspace(-6, 6, 2001)
    return tuple(
        np.interp(z, levels, population.ppf(stats.norm.cdf(levels))) for z in (first, second)
    )


def simulate(kind: str, name: str, size: int, trials: int, settings: list[Any]) -> np.ndarray:
    """For SciPy's BCa and each (bandwidth, method): coverage, median width, the error's RMSE."""
    import kernelmethods as km

    (population, bounds), function, rng = (
        POPULATIONS[kind],
        STATISTICS[name],
        np.random.default_rng(size),
    )
    truth = function(*_draw(population, name, (1, 2_000_000), rng), axis=-1)[0]
    spread = function(*_draw(population, name, (20_000, size), rng), axis=-1).std()
    found, paired = [], name == "correlation"
    for seed, data in enumerate(zip(*_draw(population, name, (trials, size), rng), strict=True)):
        with warnings.catch_warnings(action="ignore"):
            theirs = stats.bootstrap(data, function, n_resamples=RESAMPLES, paired=paired, rng=seed)
        lines, ours = [(*theirs.confidence_interval, theirs.standard_error)], {}
        for bandwidth, method in settings:
            ours[bandwidth] = ours.get(bandwidth) or km.smoothed_bootstrap(
                data, function if function is _upper else name, RESAMPLES, bandwidth,
                paired=paired, bounds=bounds, random_state=seed,
            )  # fmt: skip
            interval = ours[bandwidth].confidence_interval(**{"method": method} if method else {})
            lines.append((*interval, ours[bandwidth].standard_error))
        found.append(lines)
    low, high, error = np.transpose(found, (2, 0, 1))
    # SciPy gives no interval where its jackknife or a resample degenerates. Those are left out.
    covers = np.where(np.isnan(low + high), np.nan, (low <= truth) & (truth <= high))
    misses = np.sqrt(np.nanmean((error / spread - 1) ** 2, axis=0))
    return np.array([np.nanmean(covers, axis=0), np.nanmedian(high - low, axis=0) / spread, misses])


def coverage(options: Any) -> None:
    """Bootstrap: coverage

    How many of 400 intervals at a nominal 95% hold the population's value, in percent, with our
    defaults and in brackets with SciPy's BCa. The simulation error is about 1.3 points. The last
    two columns are ours over SciPy's at n = 8 and 15: the median width, and the RMS relative error
    of the standard error. The data is normal, lognormal with sigma 0.75 and 2, beta(2, 5) and t
    with 3 degrees of freedom. Samples for which SciPy gives no interval are left out of its
    coverage.
    """
    cases = [(kind, name, n) for name in STATISTICS for kind in POPULATIONS for n in SIZES]
    found = joblib.Parallel(-1)(
        joblib.delayed(simulate)(*case, TRIALS, [("auto", None)]) for case in cases
    )
    table = np.reshape(found, (len(STATISTICS), len(POPULATIONS), len(SIZES), 3, 2))
    heading("Statistic", "Data", *(f"Coverage, n = {n}" for n in SIZES), "Width", "Error of the SE")
    for name, by_kind in zip(STATISTICS, table, strict=True):
        for kind, by_size in zip(POPULATIONS, by_kind, strict=True):
            coverage = (f"{100 * ours:.0f} ({100 * theirs:.0f})" for theirs, ours in by_size[:, 0])
            ratios = (by_size[:2, 1:, 1] / by_size[:2, 1:, 0]).mean(axis=0)
            row(name, kind, *coverage, *(f"{ratio:.2f}" for ratio in ratios))
