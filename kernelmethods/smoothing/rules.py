"""Bandwidth rules by name. Each gives a Gaussian kernel's sd, which the other shapes share."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelmethods.base.parallel import one_blas_thread
from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_choice
from kernelmethods.smoothing import cross_validated, plug_in
from kernelmethods.smoothing.pairs import Pairs
from kernelmethods.smoothing.sample import Sample, effective_size
from kernelmethods.smoothing.ties import Ties, gap_to_nearest, snapped, ties_of, without_ties


def in_units(sample: Sample, units: Any) -> Sample:
    shifted = sample.points - sample.points[len(sample.points) // 2]
    return sample.moved(np.divide(shifted, units, out=shifted))


def _ties(sample: Sample) -> list[Ties]:
    return [ties_of(sample.column(j)) for j in range(sample.dimensions)]


def _floors(sample: Sample) -> Floats:
    return np.array([found.floor for found in _ties(sample)])


def _normal_reference(sample: Sample, factor: float, in_several: float) -> Floats:
    n, d = sample.size, sample.dimensions
    return np.asarray(
        (factor if d == 1 else in_several) * sample.spread(1.34) * n ** (-1 / (d + 4))
    )


def _silverman(sample: Sample) -> Floats:
    d = sample.dimensions
    return _normal_reference(sample, 0.9, (4 / (d + 2)) ** (1 / (d + 4)))


def _scott(sample: Sample) -> Floats:
    return _normal_reference(sample, 1.06, 1.0)


def _check_dimensions(sample: Sample, name: str, most: int, instead: str) -> None:
    if sample.dimensions > most:
        raise ValueError(
            f"The rule {name!r} takes up to {most} column{'s' * (most > 1)}; got "
            f"{sample.dimensions}. Use {instead}."
        )


def _sheather_jones(sample: Sample, solved: bool = True) -> Floats:
    _check_dimensions(sample, "sheather-jones", 1, "'plug-in' or 'auto'")
    unit, floor = sample.spread(), ties_of(sample).floor
    pairs = Pairs(in_units(sample.distinct, unit))
    return np.maximum(unit * plug_in.sheather_jones(pairs, solved, floor / unit[0]), floor)


def _both_fixed_points(ties: Ties) -> tuple[float, float]:
    """Sheather and Jones's width, and the improved one; the first again if there is no such."""
    unit = float(ties.sample.spread()[0])
    pairs, floor = Pairs(in_units(ties.sample.distinct, unit)), ties.floor / unit
    plain = plug_in.sheather_jones(pairs, True, floor)
    return unit * plain, unit * (plug_in.improved_sheather_jones(pairs, floor) or plain)


def _isj(sample: Sample) -> Floats:
    _check_dimensions(sample, "isj", 1, "'plug-in' or 'auto'")
    return np.array(_both_fixed_points(ties_of(sample))[1:])


def _plug_in(sample: Sample, full: bool = False) -> Floats:
    if sample.dimensions == 1:
        return _sheather_jones(sample, solved=False)
    _check_dimensions(sample, "plug-in", plug_in.MOST_DIMENSIONS, "'auto' or 'likelihood'")
    scaled, floors = in_units(sample, sample.sd), _floors(sample)
    values, vectors = np.linalg.eigh(scaled.covariance)
    if not full:
        reference = (vectors * np.maximum(values, 0.01)) @ vectors.T  # collinear columns are fine
        variances = plug_in.plug_in_matrix(scaled, False, reference).diagonal()
        return np.maximum(sample.sd * np.sqrt(variances), floors)
    if values[0] < 1e-10:
        raise ValueError(
            "The columns are collinear, so a full bandwidth matrix would be singular. Use "
            "'plug-in', which gives a width for each column."
        )
    root = (vectors * np.sqrt(values)) @ vectors.T
    sphered = scaled.moved(scaled.points @ np.linalg.inv(root))
    H = root @ plug_in.plug_in_matrix(sphered, True, np.eye(len(root))) @ root
    H = (H + H.T) / 2 * np.outer(sample.sd, sample.sd)
    return np.asarray(H + np.diag(np.maximum(0, floors**2 - H.diagonal())))


def _lscv(sample: Sample) -> Floats:
    ties = _ties(sample)
    floors = np.array([found.floor for found in ties])
    untied = (ties[0].sample if len(ties) == 1 else without_ties(sample, ties)).distinct
    if not floors.all():  # then identical rows are replicates, and are held out together
        untied = Sample(untied.points, untied.weights, max(1.5, effective_size(untied.shares)))
    unit = sample.spread()
    factor = cross_validated.least_squares_factor(in_units(untied, unit), (floors / unit).min())
    return np.maximum(unit * factor, floors)


def likelihood_peak(sample: Sample, near: Any = None) -> cross_validated.Peak:
    distinct = snapped(sample) if sample.dimensions == 1 else sample.distinct
    return cross_validated.likelihood_factor(in_units(distinct, sample.sd), near)


def _likelihood(sample: Sample) -> Floats:
    return sample.sd * likelihood_peak(sample).factor


def _likelihood_per_column(sample: Sample) -> Floats:
    if sample.dimensions == 1:
        return _likelihood(sample)
    # A column whose values all come more than once would otherwise get a width of 0.
    gaps = [np.median(np.diff(np.unique(column))) / 2 for column in sample.points.T]
    floors = np.maximum(_floors(sample), gaps) / sample.sd
    return sample.sd * cross_validated.likelihood_widths(
        in_units(sample.distinct, sample.sd), floors
    )


def _auto_in_one(ties: Ties) -> float:
    """Sheather-Jones is steadier on smooth densities; only the improved rule finds fine detail."""
    plain, improved = _both_fixed_points(ties)
    if improved < plain / 3:  # at a pole of the density it would leave most rows alone in a spike
        distinct = ties.sample.distinct
        lonely = gap_to_nearest(distinct.points[:, 0], distinct.shares, 0.95)
        improved = max(improved, min(plain, lonely))
    trust = min(1.0, max(0.0, math.log(plain / improved) / math.log(1.5)))
    return float(plain ** (1 - trust) * improved**trust)


def _auto(sample: Sample) -> Floats:
    ties = _ties(sample)
    widths = np.array([_auto_in_one(found) for found in ties])
    if sample.dimensions == 1:
        return widths
    # The sd of a normal column that would get the same width: small where there is detail.
    unit = widths / 1.06 * np.array([found.sample.size for found in ties]) ** 0.2
    floors = np.array([found.floor for found in ties])
    if sample.dimensions > 2:
        return unit * cross_validated.robust_widths(
            in_units(without_ties(sample, ties), unit), floors / unit
        )
    H = plug_in.plug_in_matrix(in_units(without_ties(sample, ties), unit), False, np.eye(2))
    return np.maximum(unit * np.sqrt(H.diagonal()), floors)


RULES: dict[str, Callable[[Sample], Floats]] = {
    "auto": _auto,
    "silverman": _silverman,
    "scott": _scott,
    "sheather-jones": _sheather_jones,
    "plug-in": _plug_in,
    "plug-in-full": functools.partial(_plug_in, full=True),
    "isj": _isj,
    "lscv": _lscv,
    "likelihood": _likelihood,
    "likelihood-per-column": _likelihood_per_column,
}


def by_rule(sample: Sample, method: str, name: str = "bandwidth") -> Any:
    """A number for one column; else one for each, or a covariance matrix."""
    check_choice(name, method, RULES)
    lows, highs = sample.ends
    if (constant := np.flatnonzero(lows == highs)).size:
        what = "The data" if sample.dimensions == 1 else f"Column {constant[0]}"
        raise ValueError(
            f"{what} has no spread: every value is {lows[constant[0]]:g} (n_samples="
            f"{len(sample.points)}), so no rule can choose a bandwidth. Give one as a number"
            f"{', or drop the column' * (sample.dimensions > 1)}."
        )
    if not 1e-140 < (highs - lows).min() <= (highs - lows).max() < 1e140:
        raise ValueError(
            f"The data's range is {highs - lows}; it must be within 1e±140. Rescale it."
        )
    if sample.size < 1.1:
        raise ValueError(
            f"One row has nearly all the weight (the effective size is {sample.size:.3g}), so no "
            "rule can choose a bandwidth. Give one as a number."
        )
    with one_blas_thread():
        found = RULES[method](sample)
    return float(found[0]) if sample.dimensions == 1 else found


def check_bandwidth(bandwidth: Any, dimensions: int) -> Any:
    """A float, or an array of its own."""
    try:
        given = np.array(bandwidth, np.float64)
    except (TypeError, ValueError):
        given = np.array(np.nan)
    usable = given.shape in ((), (dimensions,), (dimensions,) * 2) and np.isfinite(given).all()
    if usable and given.ndim < 2 and (given > 0).all():
        return given if given.ndim else float(given)
    if usable and given.ndim == 2 and (given.diagonal() > 0).all():
        correlation = given / np.sqrt(np.outer(given.diagonal(), given.diagonal()))
        if abs(correlation - correlation.T).max() < 1e-8 < np.linalg.eigvalsh(correlation)[0] * 1e6:
            return given
    raise ValueError(
        f"bandwidth must be a rule such as 'auto', a positive number, {dimensions} of them, or a "
        f"symmetric positive definite {dimensions} x {dimensions} covariance; got {bandwidth!r}."
    )
