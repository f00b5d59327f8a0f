"""Bounds on a column: the scale on which it is smoothed, and the mirrors at its ends."""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_choice
from kernelmethods.smoothing.sample import Sample

TRANSFORMS = ("auto", "reflect", "log", "logit")


class Domain(NamedTuple):
    """t = log(x - floor) - log(ceiling - x), without the terms that are infinite; or t = x.

    Where a bound is finite on that scale, the density beyond it is reflected back.
    """

    low: float = -math.inf
    high: float = math.inf
    floor: float = -math.inf
    ceiling: float = math.inf

    @property
    def transform(self) -> str | None:
        logs = math.isfinite(self.floor) + math.isfinite(self.ceiling)
        bounded = math.isfinite(self.low) or math.isfinite(self.high)
        return ("reflect" if bounded else None, "log", "logit")[logs]

    @property
    def is_linear(self) -> bool:
        return math.isinf(self.floor) and math.isinf(self.ceiling)

    def forward(self, x: Floats) -> Floats:
        if self.is_linear:
            return x
        with np.errstate(divide="ignore"):
            above = np.log(x - self.floor) if math.isfinite(self.floor) else 0
            below = np.log(self.ceiling - x) if math.isfinite(self.ceiling) else 0
        return np.asarray(above - below)

    def backward(self, t: Floats) -> Floats:
        if self.is_linear:
            return t
        with np.errstate(over="ignore"):
            if math.isinf(self.ceiling):
                x = self.floor + np.exp(t)
            elif math.isinf(self.floor):
                x = self.ceiling - np.exp(-t)
            else:
                x = self.floor + (self.ceiling - self.floor) * expit(t)
        return np.asarray(np.clip(x, self.low, self.high))

    def log_slope(self, x: Floats) -> Any:
        """Of t, strictly between floor and ceiling."""
        if self.is_linear:
            return 0.0
        return np.log(1 / (x - self.floor) + 1 / (self.ceiling - x))

    def has_density(self, x: Floats) -> np.ndarray:
        return np.asarray(
            (self.low <= x) & (x <= self.high) & (self.floor < x) & (x < self.ceiling)
        )

    @property
    def mirrors(self) -> tuple[float, float]:
        low, high = self.forward(np.array([self.low, self.high])).tolist()
        return low, high

    def images(self, reach: float) -> list[tuple[float, float]]:
        """(sign, shift): each sign x t + shift that folds onto t and may lie within reach of it."""
        low, high = self.mirrors
        if math.isinf(low) or math.isinf(high):
            return [(1.0, 0.0)] + [(-1.0, 2 * end) for end in (low, high) if math.isfinite(end)]
        period, turns = 2 * (high - low), math.ceil(reach / (2 * (high - low)))
        if turns > 1000:
            raise ValueError(
                f"The bandwidth is over 200 times the distance between the bounds "
                f"({self.low:g}, {self.high:g}). Lower it."
            )
        shifts = sorted(range(-turns, turns + 1), key=abs)
        return [(1.0, k * period) for k in shifts] + [
            (-1.0, 2 * low + k * period) for k in [*shifts, turns + 1]
        ]

    def folded(self, t: Floats) -> Floats:
        low, high = self.mirrors
        if math.isfinite(low) and math.isfinite(high):
            return np.asarray(
                np.clip(high - abs((t - low) % (2 * (high - low)) - (high - low)), low, high)
            )
        t = np.where(t < low, 2 * low - t, t) if math.isfinite(low) else t
        return np.where(t > high, 2 * high - t, t) if math.isfinite(high) else t


def parse_bounds(bounds: Any, columns: int) -> list[tuple[float, float]]:
    """One (low, high) for all columns, or one for each. None stands for no bound."""
    try:
        single = bounds is None or all(end is None or np.ndim(end) == 0 for end in bounds)
        single = single and (bounds is None or len(bounds) == 2)
        listed = [bounds] * columns if single else list(bounds)
        pairs = [(None, None) if pair is None else pair for pair in listed]
        found = [
            (-math.inf if low is None else float(low), math.inf if high is None else float(high))
            for low, high in pairs
        ]
    except (TypeError, ValueError):
        found = []
    if len(found) != columns or not all(low < high for low, high in found):
        raise ValueError(
            f"bounds must be (low, high) with low < high, or one such pair for each of the "
            f"{columns} columns. None means no bound. Got bounds={bounds!r}."
        )
    return found


def check_bounds(bounds: Any, sample: Sample) -> list[tuple[float, float]]:
    found = parse_bounds(bounds, sample.dimensions)
    for column, (low, high) in enumerate(found if bounds is not None else ()):
        least, greatest = sample.ends[:, column]
        if least < low or greatest > high:
            where = f" in column {column}" * (sample.dimensions > 1)
            raise ValueError(
                f"The data has the value {least if least < low else greatest:g}{where}, outside "
                f"the bounds ({low:g}, {high:g}). Widen the bounds, or drop such rows."
            )
    return found


def domain_of(
    column: Sample, low: float, high: float, transform: str, level: float = 0.5
) -> Domain:
    """A logarithm's origin is the bound. If values lie on it, the origin moves out by that quantile
    of the others' distances."""
    check_choice("transform", transform, TRANSFORMS[1:])
    if transform == "reflect":
        return Domain(low, high)
    if transform == "log" and math.isinf(low) and math.isfinite(high):
        return Domain(low, high, -math.inf, high + _margin(column, high, level))
    low = 0.0 if math.isinf(low) else low
    high = 1.0 if math.isinf(high) and transform == "logit" else high
    check_bounds((low, high), column)
    ceiling = high + _margin(column, high, level) if transform == "logit" else math.inf
    return Domain(low, high, low - _margin(column, low, level), ceiling)


def _margin(column: Sample, bound: float, level: float) -> float:
    if bound not in column.ends:
        return 0.0
    distances = abs(column.points[:, 0] - bound)
    if not (apart := distances > 0).any():
        return 1.0
    return float(
        np.quantile(distances[apart], level, weights=column.shares[apart], method="inverted_cdf")
    )
