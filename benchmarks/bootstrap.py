"""The bootstrap beside SciPy's, and the smoothed one beside the NumPy that a user would write."""

from typing import Any

import numpy as np
from scipy import stats

import kernelmethods as km
from benchmarks.coverage import STATISTICS, coverage
from benchmarks.measure import Ratio, duration, heading, row, timed, with_peak_memory

RESAMPLES, BANDWIDTH = 9999, 0.4
NAMED = {
    "mean": np.mean,
    "median": np.median,
    "std": lambda x, axis: np.std(x, axis, ddof=1),
    "correlation": STATISTICS["correlation"],
}


def _batch(size: int) -> int:
    return max(1, 2**20 // size)


def _with_scipy(data: Any, function: Any) -> Any:
    """Percentiles, as SciPy's BCa adds a jackknife that is quadratic in the rows."""
    options = {"method": "percentile", "batch": _batch(len(data[0])), "paired": len(data) > 1}
    return stats.bootstrap(data, function, n_resamples=RESAMPLES, **options).confidence_interval


def _by_hand(data: Any, function: Any) -> Any:
    rng, (x,), values = np.random.default_rng(), data, []
    for done in range(0, RESAMPLES, _batch(len(x))):
        shape = min(_batch(len(x)), RESAMPLES - done), len(x)
        drawn = (x - x.mean())[rng.integers(len(x), size=shape)]
        drawn += BANDWIDTH * x.std() * rng.standard_normal(shape)
        values.append(function(x.mean() + drawn / np.hypot(1, BANDWIDTH), axis=-1))
    return np.quantile(np.concatenate(values), [0.025, 0.975])


def _trimmed(x: Any) -> float:
    return float(np.sort(x)[len(x) // 10 : -(len(x) // 10)].mean())


def speed(options: Any) -> None:
    """Bootstrap: speed

    9,999 resamples of gamma-distributed data and a percentile interval, which is SciPy's quickest.
    The smoothed cases have h = 0.4, and their peer is the batched NumPy that a user would write.
    """
    heading("Statistic", "n", "Peer", "Ours", "First call", "Ratio", "Ends differ by, in SE")

    def case(size: int, name: str, bandwidth: float) -> None:
        data = tuple(np.random.default_rng(0).gamma(3, size=(1 + (name == "correlation"), size)))
        ours, theirs = (name, NAMED[name]) if name in NAMED else (_trimmed, _trimmed)

        def run() -> Any:
            result = km.smoothed_bootstrap(data, ours, RESAMPLES, bandwidth)
            return result.confidence_interval(method="percentile"), result.standard_error

        first, _ = timed(run, 0)
        seconds, (interval, error) = timed(run)
        peer, expected = timed(lambda: (_by_hand if bandwidth else _with_scipy)(data, theirs))
        gap = abs(np.subtract(interval, expected)).max() / error
        label = f"smoothed {name}" if bandwidth else name
        cells = "NumPy" if bandwidth else "SciPy", duration(seconds), duration(first)
        row(label, f"{size:,}", *cells, Ratio(peer / seconds), f"{gap:.2f}")

    for size in 15, 1000, 20_000:
        for name in *NAMED, "a Python function":
            case(size, name, 0)
        for name in "mean", "median":
            case(size, name, BANDWIDTH)
    x = np.random.default_rng(0).gamma(3, size=100_000)
    seconds, megabytes, _ = with_peak_memory(
        lambda: km.smoothed_bootstrap(x, "median", 10_000).confidence_interval()
    )
    print(f"\nThe median of 100,000 with the defaults: {duration(seconds)} and {megabytes:.0f} MB.")


SECTIONS = speed, coverage
