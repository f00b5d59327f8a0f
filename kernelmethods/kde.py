"""Kernel density estimation."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError

from kernelmethods.base.memory import check_fits_memory
from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import (
    check_columns,
    check_number,
    check_weights,
    key_of,
    unchanged_on_error,
)
from kernelmethods.smoothing import grid
from kernelmethods.smoothing.density import Density, root_of
from kernelmethods.smoothing.distribution import Distribution
from kernelmethods.smoothing.rules import by_rule, check_bandwidth
from kernelmethods.smoothing.sample import Sample, as_points
from kernelmethods.smoothing.scales import choose_domains, on_scales
from kernelmethods.smoothing.shapes import shape_of

__all__ = ["KDE", "select_bandwidth"]

_MOST_REFLECTED = 6
_GRID_POINTS = {1: 1024, 2: 256, 3: 64}


def select_bandwidth(x: Data, method: str = "auto", *, sample_weight: Data = None) -> Any:
    """A kernel's standard deviation: a number for one column, else one for each.

    `method` is "auto", "silverman", "scott", "sheather-jones", "plug-in", "isj", "lscv",
    "likelihood", "likelihood-per-column", or "plug-in-full", which gives a covariance matrix.
    """
    return by_rule(Sample.of(as_points(x, "x"), sample_weight), method, "method")


class Grid(NamedTuple):
    axes: tuple[Floats, ...]
    density: Floats  # [i, j] is at (axes[0][i], axes[1][j])


@parameters
class KDE(DensityMixin, BaseEstimator):
    """A kernel density estimate in any dimension. A 1-D array is one column.

    Parameters
    ----------
    bandwidth : str, float, one for each column, or a covariance matrix
        The kernel's standard deviation, or a rule of `select_bandwidth`. `bandwidth_` has the
        fitted one. Under a log or logit transform it is on that scale.
    kernel : str
        "gaussian", "epanechnikov", "uniform", "triangular", "biweight", "triweight" or "cosine".
    bounds : (low, high), one such pair for each column, or None
        No mass lies outside them. Either end may be None.
    transform : "auto", "reflect", "log", "logit", or one for each column
        How bounds are kept. "auto" chooses by held-out likelihood, or reflects if the bandwidth
        is given as numbers. `transform_` has the choice.
    adaptive : bool or float
        Widen each row's kernel by its density to the power -adaptive. True means 0.5.
    rtol : float
        A relative error that densities may have, for speed on large data in 1 and 2 dimensions.
    """

    bandwidth: Any = "auto"
    _: dataclasses.KW_ONLY
    kernel: str = "gaussian"
    bounds: Any = None
    transform: Any = "auto"
    adaptive: bool | float = False
    rtol: float = 0.0

    def fit(self, X: Data, y: Any = None, sample_weight: Data = None) -> Self:
        """Whole-number weights are counts."""
        shape_of(self.kernel)
        X = X if hasattr(X, "ndim") else np.asarray(X)
        check_number("adaptive", self.adaptive, at_least=0, at_most=1)
        check_number("rtol", self.rtol, at_least=0, at_most=0.5)
        sample, is_rule = (
            Sample.of(as_points(X).copy(), sample_weight),
            isinstance(self.bandwidth, str),
        )
        domains = choose_domains(sample, self.bounds, vars(self)["transform"], is_rule)
        sample, d = on_scales(sample, domains), sample.dimensions
        bandwidth = (
            by_rule(sample, self.bandwidth) if is_rule else check_bandwidth(self.bandwidth, d)
        )
        root = root_of(bandwidth, d)
        density = Density(dataclasses.replace(sample), self.kernel, root, domains, None, self.rtol)
        if domains and not density.is_a_product and density.reflected_columns > _MOST_REFLECTED:
            raise ValueError(
                f"This kernel and bandwidth can be reflected in up to {_MOST_REFLECTED} columns; "
                f"got {density.reflected_columns}. Use the Gaussian kernel with a width for each "
                "column, or transform='logit' or 'log'."
            )
        if self.adaptive:
            density = density.adapted(0.5 if self.adaptive is True else self.adaptive)
        with unchanged_on_error(self):
            check_columns(self, X if hasattr(X, "columns") else sample.points, fitting=True)
            self.__dict__.pop("_distribution", None)
            self._density, self._is_flat, self.bandwidth_ = density, X.ndim == 1, bandwidth
            names = [domain.transform for domain in domains] if domains else [None] * d
            self.transform_ = names[0] if d == 1 else names
        return self

    def __getattribute__(self, name: str) -> Any:
        if name == "transform":  # scikit-learn takes whatever has one for a transformer
            raise AttributeError("See transform_, or get_params()['transform'].")
        return super().__getattribute__(name)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {field.name: vars(self)[field.name] for field in dataclasses.fields(self)}

    @property
    def _fitted(self) -> Density:
        if not hasattr(self, "_density"):
            raise NotFittedError("This KDE is not fitted yet. Call fit first.")
        return self._density

    def _queries(self, X: Data) -> tuple[Floats, tuple[int, ...]]:
        """The rows, and the shape of their answers. Infinite values are allowed."""
        d = self._fitted.sample.dimensions
        if hasattr(X, "columns"):
            check_columns(self, X, fitting=False)
        x = np.asarray(X, np.float64)
        if np.isnan(x).any():
            raise ValueError("X contains NaN, which has no density. Drop such rows.")
        if d == 1 and x.ndim < 2:
            return x.reshape(-1, 1), x.shape
        if x.shape[-1:] != (d,):
            raise ValueError(
                f"X has {x.shape[-1] if x.ndim else 1} features, but KDE is expecting {d} features "
                f"as input, along its last axis; got shape {x.shape}."
            )
        return x.reshape(-1, d), x.shape[:-1]

    def logpdf(self, X: Data) -> Any:
        """Finite and exact far into a Gaussian kernel's tails."""
        x, shape = self._queries(X)
        with Progress("KDE", 1):
            return self._density.logpdf(x).reshape(shape)[()]

    def pdf(self, X: Data) -> Any:
        return np.exp(self.logpdf(X))

    def score_samples(self, X: Data) -> Any:
        """`logpdf`, under scikit-learn's name."""
        return self.logpdf(X)

    def score(self, X: Data, y: Any = None, sample_weight: Data = None) -> float:
        """The total log-likelihood, as in scikit-learn."""
        logs = np.ravel(self.logpdf(X))
        weights = check_weights(sample_weight, len(logs))
        return float(weights[weights > 0] @ logs[weights > 0])

    def sample(self, n_samples: int = 1, random_state: Any = None) -> Floats:
        """New rows, shaped like those of the fit. With no `random_state`, each call draws anew."""
        check_number("n_samples", n_samples, at_least=0, whole=True)
        entries = 4 * n_samples * self._fitted.sample.dimensions
        check_fits_memory(entries, f"Drawing {n_samples:,} rows", "Draw them in batches.")
        drawn = self._density.draw(key_of(random_state), n_samples)
        return drawn[:, 0] if self._is_flat else drawn

    @functools.cached_property
    def _distribution(self) -> Distribution:
        if (d := self._fitted.sample.dimensions) > 1:
            raise ValueError(
                f"cdf, sf and ppf need one column, and this KDE has {d}. Fit one to each."
            )
        return Distribution(self._density)

    def cdf(self, x: Data) -> Any:
        distribution, (rows, shape) = self._distribution, self._queries(x)
        return distribution.tail(rows[:, 0], upper=False).reshape(shape)[()]

    def sf(self, x: Data) -> Any:
        """1 - cdf, without the rounding."""
        distribution, (rows, shape) = self._distribution, self._queries(x)
        return distribution.tail(rows[:, 0], upper=True).reshape(shape)[()]

    def ppf(self, q: Data) -> Any:
        """The inverse of `cdf`."""
        levels = np.asarray(q, np.float64)
        if (bad := ~((levels >= 0) & (levels <= 1))).any():
            raise ValueError(f"q must be between 0 and 1; got {levels[bad][0]:g}.")
        return self._distribution.ppf(levels.ravel()).reshape(levels.shape)[()]

    def grid(self, n: Any = None, limits: Any = None) -> Grid:
        """The density on n points along each of up to three axes, by binning and FFT.

        With `limits`, (low, high) or a pair for each column, the axes are even. Without, they
        cover all the mass, and are uneven under a transform or with heavy tails.
        """
        density, d = self._fitted, self._fitted.sample.dimensions
        if d not in _GRID_POINTS:
            raise ValueError(f"grid takes 1 to 3 columns, and this KDE has {d}. Use pdf.")
        counts = [_GRID_POINTS[d] if n is None else n] * d if not np.ndim(n) else list(n)
        for count in counts:
            check_number("n", count, at_least=2, whole=True)
        if len(counts) != d:
            raise ValueError(
                f"n must be one number, or one for each of the {d} columns; got {n!r}."
            )
        if (cells := math.prod(map(int, counts))) > grid.MOST_POINTS:
            raise MemoryError(
                f"The grid has {cells:,} points; the limit is {grid.MOST_POINTS:,}. Lower n, or "
                "call pdf on the points that you need."
            )
        axes = grid.axes_of(density, counts, limits)
        return Grid(tuple(axes), grid.on_grid(density, axes))

    def __getstate__(self) -> dict[str, Any]:
        return {key: v for key, v in super().__getstate__().items() if key != "_distribution"}
