"""How many modes has a density? Silverman's critical bandwidth, and his test."""

import dataclasses
import math
from typing import Any

import numpy as np

from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_flags, check_number, key_of
from kernelmethods.resampling.layout import lay_out
from kernelmethods.resampling.population import Population
from kernelmethods.smoothing.binning import bin_linearly, close_gaps
from kernelmethods.smoothing.draws import subkey
from kernelmethods.smoothing.sample import as_points

__all__ = ["critical_bandwidth", "silverman_test"]

_REACH = 8  # bandwidths
_FINE, _COARSE = 128, 24  # cells to a bandwidth, for the data and for its resamples
# Hall and York's factor is a ratio of these polynomials in the level.
_HALL_YORK = (0.94029, -1.59914, 0.17695, 0.48971), (1, -1.77793, 0.36162, 0.42423)


@dataclasses.dataclass(frozen=True, eq=False)
class ModeTest:
    modes: int  # the hypothesis is that there are no more
    critical_bandwidth: float
    pvalue: float
    calibrated: bool

    def __repr__(self) -> str:
        return (
            f"ModeTest(modes={self.modes}, critical_bandwidth={self.critical_bandwidth:.4g}, "
            f"pvalue={self.pvalue:.3g}, calibrated={self.calibrated})"
        )


def critical_bandwidth(x: Data, modes: int = 1, *, within: Any = None) -> float:
    """The least sd of a Gaussian kernel at which the density has at most so many modes.

    With `within=(low, high)`, only modes there count. It is 0 if the data has no more values.
    """
    check_number("modes", modes, at_least=1, whole=True)
    ordered, window = np.sort(_one_column(x)), _window(within)
    distinct = np.unique(ordered)
    if np.count_nonzero((window[0] <= distinct) & (distinct <= window[1])) <= modes:
        return 0.0
    high = float(ordered[-1] - ordered[0])
    low = high / 2
    while _count_modes(ordered, low, _FINE, window) <= modes:
        if low < np.diff(distinct).min() / 4:
            return 0.0
        low, high = low / 2, low
    while high > low * (1 + 1e-7):
        middle = math.sqrt(low) * math.sqrt(high)
        too_many = _count_modes(ordered, middle, _FINE, window) > modes
        low, high = (middle, high) if too_many else (low, middle)
    return high


def silverman_test(
    x: Data,
    modes: int = 1,
    n_resamples: int = 999,
    *,
    calibrate: bool = True,
    within: Any = None,
    random_state: Any = None,
) -> ModeTest:
    """Tests that the density has at most so many modes. A small p-value says that it has more.

    Silverman's test rejects too seldom. For one mode, `calibrate` corrects that as Hall and York
    (2001) do. A far outlier is a mode of its own, unless `within=(low, high)` leaves it out.
    """
    check_number("n_resamples", n_resamples, at_least=2, at_most=10**7, whole=True)
    check_flags(calibrate=calibrate)
    values, window = _one_column(x), _window(within)
    critical, calibrated = (
        critical_bandwidth(values, modes, within=within),
        calibrate and modes == 1,
    )
    if not critical:
        return ModeTest(modes, 0.0, 1.0, calibrated)
    tables, key = lay_out(values, None, None, None, None).tables, key_of(random_state)
    population = Population(tables, critical / values.std(), "gaussian", shrink=True)
    levels = np.arange(1, n_resamples + 2) / (n_resamples + 1)
    factors = np.ones(1)
    if calibrated:  # they fall as the level rises, as far as the formula holds
        factors = np.divide(*(np.polyval(terms, np.minimum(levels, 0.5)) for terms in _HALL_YORK))
    exceeds = np.zeros(len(levels))
    with Progress("silverman_test", n_resamples) as progress:
        for at in range(n_resamples):
            stop_if_asked()
            resample = np.sort(population.draw(subkey(key, at), 1)[0].ravel())
            if (first := _first_with_more(resample, critical * factors, modes, window)) < len(
                factors
            ):
                exceeds[first:] += 1
            progress.advance()
    return ModeTest(
        modes, critical, float(levels[np.argmax(exceeds <= np.arange(len(levels)))]), calibrated
    )


def _first_with_more(ordered: Floats, widths: Floats, modes: int, window: Floats) -> int:
    """The first of the falling widths at which there are more modes."""
    low, high, middle = 0, len(widths), len(widths) - 1
    while low < high:
        more = _count_modes(ordered, widths[middle], _COARSE, window) > modes
        low, high = (low, middle) if more else (middle + 1, high)
        middle = (low + high) // 2
    return low


def _count_modes(ordered: Floats, width: float, cells: int, window: Floats) -> int:
    """Where the density's slope turns from up to down. Long gaps are closed up first."""
    places = close_gaps(ordered, (2 * _REACH + 1) * width) / width * cells
    masses = bin_linearly(places[:, None], None, np.zeros(1), np.ones(1))
    offsets = np.arange(-_REACH * cells, _REACH * cells + 1)
    # Binning has added 1/6 to the variance.
    slopes = np.convolve(masses, -offsets * np.exp(-(offsets**2) / (2 * cells**2 - 1 / 3)))
    clear = np.flatnonzero(abs(slopes) > 1e-12 * cells)
    rising = slopes[clear] > 0
    peaks = np.interp(clear[1:][rising[:-1] & ~rising[1:]] - _REACH * cells, places, ordered)
    return int(np.count_nonzero((window[0] <= peaks) & (peaks <= window[1])))


def _one_column(x: Data) -> Floats:
    points = as_points(x, "x")
    if points.shape[1] != 1:
        raise ValueError(f"Modes are counted in one column; got {points.shape[1]}. Pass just one.")
    return points[:, 0]


def _window(within: Any) -> Floats:
    window = np.array((-np.inf, np.inf) if within is None else within, np.float64)
    if window.shape != (2,) or not window[0] < window[1]:
        raise ValueError(f"within must be (low, high) with low < high; got within={within!r}.")
    return window
