"""Regularised inversion of y = A x for a non-negative x, after Provencher's CONTIN (1982).

Minimise Σ wᵢ (y - A x - B β)ᵢ² + a² ‖R x‖² over x ≥ 0, where R takes differences, B holds baseline
columns, and a is the regulariser.
"""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import integrate, optimize, special

from kernelmethods.base.errors import ConvergenceError
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import (
    as_matrix,
    check_choice,
    check_flags,
    check_number,
    check_targets,
    check_weights,
    dense,
)

__all__ = ["invert"]

MOST_UNKNOWNS = 5000
_STEPS_PER_DECADE, _MOST_DECADES = 3, 30


@dataclasses.dataclass(frozen=True, eq=False)
class Inversion:
    solution: Floats
    baseline: Floats  # a coefficient for each baseline column
    fit: Floats  # A solution + baseline
    residuals: Floats  # y - fit
    regularizer: float
    residual_sum_of_squares: float  # weighted
    degrees_of_freedom: float
    prob1: float
    grid: Floats | None
    path: pd.DataFrame  # a row for each regulariser tried, in rising order from 0
    path_solutions: Floats  # (path rows, unknowns)

    def __repr__(self) -> str:
        shown = "regularizer", "residual_sum_of_squares", "degrees_of_freedom", "prob1"
        figures = ", ".join(f"{name}={getattr(self, name):.4g}" for name in shown)
        return f"Inversion({len(self.solution)} unknowns from {len(self.fit)} values, {figures})"


def invert(
    A: Data | Callable[[Floats, Floats], Data],
    y: Data,
    *,
    points: Data = None,
    grid: Data = None,
    regularizer: float | str = "provencher",
    order: int = 2,
    zero_ends: bool = True,
    weights: Data = None,
    baseline: Data = None,
    signed_baseline: bool = False,
) -> Inversion:
    """Recovers a smooth, non-negative x from noisy values y = A x.

    Parameters
    ----------
    A : matrix (values, unknowns), or a function kernel(points, grid)
        A function gets a column of points and a row of grid values. Then x is a density on the
        grid, with y(t) = ∫ kernel(t, s) x(s) ds.
    points, grid : arrays
        Where y was measured, and where x is wanted. A function needs both.
    regularizer : float, "provencher" or "gcv"
        The `a` of the penalty a² ‖R x‖², or the rule that chooses it. Provencher's takes the
        smoothest solution that an F-test cannot tell from the closest fit: PROB1 = 0.5.
    order : int
        Of the differences in R: 0 penalises size, 1 slope and 2 curvature.
    zero_ends : bool
        Take x to be 0 beyond the grid, so that the penalty also draws its ends to 0.
    weights : array
        One for each value, ideally 1 / its variance.
    baseline : True, or columns (values, any number)
        Added to the model without a penalty. True is a constant.
    signed_baseline : bool
        Let the baseline's coefficients be negative.
    """
    check_flags(zero_ends=zero_ends, signed_baseline=signed_baseline)
    if isinstance(regularizer, str):
        check_choice("regularizer", regularizer, ("provencher", "gcv"))
    else:
        check_number("regularizer", regularizer, at_least=0)
    grid = None if grid is None else _vector("grid", grid)
    matrix = _matrix(A, points, grid)
    if np.shape(y)[:1] != matrix.shape[:1]:
        raise ValueError(
            f"y needs one value for each of the {len(matrix)} points (rows of A); "
            f"got shape {np.shape(y)}."
        )
    y, size = check_targets(y, len(matrix)), matrix.shape[1]
    check_number(
        "order", order, at_least=0, at_most=8 if zero_ends else min(8, size - 1), whole=True
    )
    columns = _baseline_columns(baseline, len(y))
    penalty = np.diff(np.pad(np.eye(size), [(order * zero_ends,) * 2, (0, 0)]), order, axis=0)
    unpenalised = np.hstack([columns, -columns]) if signed_baseline else columns
    path = _Path(
        np.hstack([matrix, unpenalised]), y, check_weights(weights, len(y), "weights"), penalty
    )

    chosen = path.choose(regularizer) if isinstance(regularizer, str) else path.at(regularizer)
    solution, offsets = chosen.x[:size], chosen.x[size:]
    offsets = np.subtract(*np.split(offsets, 2)) if signed_baseline else offsets
    fit, tried = matrix @ solution + columns @ offsets, path.tried()
    return Inversion(
        solution, offsets, fit, y - fit, chosen.regularizer, chosen.misfit, chosen.freedom,
        path.prob1(chosen), grid, path.table(), np.array([point.x[:size] for point in tried]),
    )  # fmt: skip


def _vector(name: str, values: Data) -> Floats:
    vector = np.array(values, np.float64)
    if vector.ndim != 1 or not vector.size or not np.isfinite(vector).all():
        raise ValueError(f"{name} must be a 1-D array of finite numbers; got {values!r}.")
    return vector


def _matrix(A: Any, points: Data, grid: Floats | None) -> Floats:
    if not callable(A):
        A = as_matrix(A, "A")
        _check_size(A.shape[1])
        if points is not None or (grid is not None and len(grid) != A.shape[1]):
            raise ValueError(
                f"With a matrix A, leave out points; a grid only labels its {A.shape[1]} columns."
            )
        return np.asarray(dense(A))
    if points is None or grid is None:
        raise ValueError("A kernel function needs points= (where y was measured) and grid=.")
    _check_size(len(grid))
    points, widths = _vector("points", points), _quadrature(grid)
    values = np.asarray(A(points[:, None], grid[None, :]))
    if values.shape != (len(points), len(grid)):
        raise ValueError(
            f"The kernel function must return shape (points, grid) = {len(points), len(grid)}; "
            f"it returned {values.shape}."
        )
    return np.asarray(as_matrix(values, "the kernel function's result") * widths)


def _check_size(unknowns: int) -> None:
    if unknowns > MOST_UNKNOWNS:
        raise ValueError(
            f"x has {unknowns:,} unknowns; the limit is {MOST_UNKNOWNS:,}. Use a coarser grid."
        )


def _quadrature(grid: Floats) -> Floats:
    """Simpson's rule on a grid that is even in s or in log s; the trapezoid rule on any other."""
    if len(grid) < 2 or (np.diff(grid) <= 0).any():
        raise ValueError(f"grid must hold at least 2 values, in rising order; got {grid!r}.")
    scales = [(grid, 1), (np.log(grid), grid)] if grid[0] > 0 else [(grid, 1)]
    for positions, stretch in scales:
        steps = np.diff(positions)
        if np.allclose(steps, steps.mean(), rtol=1e-3, atol=0):
            return np.asarray(integrate.simpson(np.eye(len(grid)), x=positions) * stretch)
    return np.asarray(integrate.trapezoid(np.eye(len(grid)), x=grid))


def _baseline_columns(baseline: Data, rows: int) -> Floats:
    if baseline is None or isinstance(baseline, bool | np.bool_):
        return np.ones((rows, int(bool(baseline))))
    columns = np.asarray(baseline)
    if columns.shape[:1] != (rows,):
        raise ValueError(
            f"baseline must be True, or columns with one entry for each of the {rows} values; "
            f"got shape {columns.shape}."
        )
    return np.asarray(as_matrix(columns.reshape(rows, -1), "baseline"))


class _Point(NamedTuple):
    regularizer: float
    x: Floats  # the baseline's coefficients come last
    misfit: float
    freedom: float


class _Path:
    """Solutions for any regulariser, and the rules that choose one."""

    def __init__(self, design: Floats, y: Floats, weights: Floats, penalty: Floats) -> None:
        self.count = np.count_nonzero(weights)
        # Only the triangle of a QR factorisation matters, however many values there are.
        triangle: Any = np.linalg.qr(np.sqrt(weights)[:, None] * np.column_stack([design, y]), "r")
        self.design, self.y = triangle[:, :-1], triangle[:, -1]
        self.penalty = np.pad(penalty, [(0, 0), (0, design.shape[1] - penalty.shape[1])])
        self.unknowns = penalty.shape[1]
        self.points: dict[float, _Point] = {}
        self.closest = self.at(0.0)

    def at(self, regularizer: float) -> _Point:
        if regularizer not in self.points:
            self.points[regularizer] = self._solve(float(regularizer))
        return self.points[regularizer]

    def _solve(self, regularizer: float) -> _Point:
        stacked = np.vstack([self.design, regularizer * self.penalty])
        norms = np.linalg.norm(stacked, axis=0)
        norms[norms == 0] = 1
        size = np.linalg.norm(self.y) or 1.0
        try:
            right = np.pad(self.y / size, (0, len(self.penalty)))
            x = optimize.nnls(stacked / norms, right, maxiter=50 * len(norms))[0] * size / norms
        except RuntimeError as error:
            raise ConvergenceError(
                f"Non-negative least squares does not converge at regularizer={regularizer:g}, as "
                "columns of A are nearly equal. Use a coarser grid."
            ) from error
        # The hat matrix is Q₁ Q₁ᵀ, for the data's rows Q₁ of a basis of the free columns.
        basis = np.linalg.qr((stacked / norms)[:, x > 0])[0][: len(self.y)]
        misfit = float(((self.y - self.design @ x) ** 2).sum())
        return _Point(regularizer, x, misfit, float((basis**2).sum()))

    def prob1(self, point: _Point) -> float:
        """The F-test's probability that a misfit this far above the least is not chance."""
        used, least = max(self.closest.freedom, 1), self.closest.misfit
        rounding = 1e-28 * float(self.y @ self.y)
        excess = max(point.misfit - least - rounding, 0)
        if not excess or self.count - used < 0.5:
            return float(excess > 0)
        ratio = excess / max(least, rounding) * (self.count - used) / used
        return float(special.fdtr(used, self.count - used, ratio))

    def gcv(self, point: _Point) -> float:
        left = self.count - point.freedom
        return self.count * point.misfit / left**2 if left > 1e-6 else math.inf

    def choose(self, rule: str) -> _Point:
        if rule == "provencher" and self.count - self.closest.freedom < 0.5:
            raise ValueError(
                f"The closest fit passes through all {self.count} values, so Provencher's rule "
                "cannot estimate the noise. Use regularizer='gcv', or give a number."
            )
        scanned = self._scan()
        if rule == "gcv":
            best = min(scanned, key=self.gcv).regularizer
            finer = best * np.logspace(-1, 1, 17) ** (1 / _STEPS_PER_DECADE)
            return min([*scanned, *map(self.at, finer)], key=self.gcv)
        rejected = sum(self.prob1(point) > 0.5 for point in scanned)  # the misfit only rises with a
        if rejected in (0, len(scanned)):
            return scanned[max(0, rejected - 1)]
        low, high = scanned[rejected].regularizer, scanned[rejected - 1].regularizer
        root = optimize.brentq(
            lambda a: self.prob1(self._solve(a)) - 0.5, low, high, xtol=1e-7 * low
        )
        return self.at(root)

    def _scan(self) -> list[_Point]:
        """From a regulariser that flattens the solution, down to one that no longer matters."""
        weakest = np.linalg.svd(self.penalty, compute_uv=False)[: self.unknowns].min()
        top = 30 * (np.linalg.norm(self.design[:, : self.unknowns]) or 1.0) / weakest
        scanned, steps = [], _STEPS_PER_DECADE * _MOST_DECADES
        with Progress("invert", steps) as progress:
            for step in range(steps):
                scanned.append(point := self.at(top * 10 ** (-step / _STEPS_PER_DECADE)))
                progress.advance()
                if self.prob1(point) == 0 or point.misfit < self.closest.misfit * (1 + 1e-5):
                    break
        return scanned

    def tried(self) -> list[_Point]:
        return [self.points[regularizer] for regularizer in sorted(self.points)]

    def table(self) -> pd.DataFrame:
        rows = [
            (p.regularizer, p.misfit, p.freedom, self.prob1(p), self.gcv(p)) for p in self.tried()
        ]
        names = ["regularizer", "residual_sum_of_squares", "degrees_of_freedom", "prob1", "gcv"]
        return pd.DataFrame(rows, columns=names)
