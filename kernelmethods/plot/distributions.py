"""Figures of densities, bootstrap results and inversions."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from kernelmethods.base.types import Data
from kernelmethods.plot.style import (
    BLUE,
    GREY,
    RED,
    axes,
    column_names,
    legend,
    named,
    spans_decades,
    styles,
)

_MOST_DOTS = 3000


def density(kde: Any, data: Data = None, label: str | None = None, ax: Axes | None = None) -> Axes:
    """A curve in one dimension and contours in two, with the data as a rug or as dots."""
    grid, values = kde.grid()
    if len(grid) > 2:
        raise ValueError(
            f"density draws 1 or 2 columns; this KDE has {len(grid)}. Fit it to fewer."
        )
    names = column_names(kde if data is None else data, len(grid))
    rows = None if data is None else np.asarray(data, float).reshape(-1, len(grid))
    rows = None if rows is None else rows[:: len(rows) // _MOST_DOTS + 1]
    ax = axes(ax, names[0], "Density" if len(grid) == 1 else names[1])
    if len(grid) == 1:
        colour, _, line = next(styles(len(ax.lines)))
        named(ax.plot(grid[0], values, line, color=colour)[0], label)
        if rows is not None:
            below = ax.get_xaxis_transform()
            ax.vlines(rows[:, 0], 0, 0.03, GREY, linewidth=0.5, alpha=0.6, transform=below)
        ax.set_ylim(
            0, max(ax.get_ylim()[1] * (len(ax.lines) > 1), (1.3 if label else 1.05) * values.max())
        )
    else:
        ax.figure.colorbar(ax.contourf(*grid, values.T, 10, cmap="Blues"), ax=ax, label="Density")
        if rows is not None:
            ax.scatter(*rows.T, 4, "black", linewidths=0, alpha=0.6)
    for axis, transform, set_scale in zip(
        grid, np.ravel(kde.transform_), (ax.set_xscale, ax.set_yscale), strict=False
    ):
        if transform == "log" and spans_decades(axis) and axis[-1] > 10 * np.median(axis):
            set_scale("log")
    legend(ax)
    return ax


def bootstrap_distribution(
    result: Any,
    level: float = 0.95,
    method: str = "bca",
    component: int = 0,
    ax: Axes | None = None,
) -> Axes:
    """The replicates, the estimate and the interval. `component` picks one of several values."""
    ax = axes(ax, "Value of the statistic", "Density of the replicates")
    values = result.replicates.reshape(len(result.replicates), -1)[:, component]
    low, high = (np.ravel(end)[component] for end in result.confidence_interval(level, method))
    ax.hist(
        values[np.isfinite(values)], 60, density=True, color=BLUE, alpha=0.7, histtype="stepfilled"
    )
    name = f"{100 * level:g}% interval ({'BCa' if method.lower() == 'bca' else method})"
    named(
        ax.axvspan(low, high, color=RED, alpha=0.12, zorder=0, linewidth=0),
        f"{name}: {low:.3g} to {high:.3g}",
    )
    estimate = np.ravel(result.estimate)[component]
    named(ax.axvline(estimate, color="black", linewidth=1.2), f"estimate: {estimate:.3g}")
    ax.margins(y=0.25)
    legend(ax, loc="upper left")
    return ax


def sensitivity(table: Any, component: int = 0, ax: Axes | None = None) -> Axes:
    """The interval and the standard error against the bandwidth, from `bootstrap_sensitivity`."""
    table = table[table.component == component] if "component" in table else table
    table, ax = table.sort_values("bandwidth"), axes(ax, "Bandwidth h", "Value of the statistic")
    h, estimate, error = table.bandwidth, table.estimate, table.standard_error
    named(
        ax.fill_between(h, table.low, table.high, color=BLUE, alpha=0.2, linewidth=0),
        "confidence interval",
    )
    bars = ax.errorbar(h, estimate, error, color=BLUE, marker="o", markersize=4, capsize=2)
    named(bars.lines[0], "estimate ± standard error")
    ax.margins(y=0.2)
    legend(ax, loc="lower left", ncols=2)
    return ax


def inversion_solution(result: Any, ax: Axes | None = None) -> Axes:
    """The distribution that `invert` recovered."""
    ax = axes(ax, "Unknown" if result.grid is None else "Grid value", "Solution")
    x = np.arange(len(result.solution)) if result.grid is None else result.grid
    ax.plot(x, result.solution, color=BLUE, marker="o" if len(x) <= 60 else "", markersize=3)
    ax.fill_between(x, result.solution, color=BLUE, alpha=0.15, linewidth=0)
    ax.set(xscale="log" if spans_decades(x) else "linear", ylim=(0, None))
    return ax


def inversion_fit(result: Any, points: Data = None, ax: Axes | None = None) -> Axes:
    """The measured values, and those that the solution of `invert` gives."""
    ax = axes(
        ax, "Measurement" if points is None else getattr(points, "name", None) or "Point", "y"
    )
    x = np.arange(len(result.fit)) if points is None else np.ravel(points)
    order = np.argsort(x)
    named(ax.scatter(x, result.fit + result.residuals, 14, GREY, linewidths=0), "measured")
    named(ax.plot(x[order], result.fit[order], color=BLUE)[0], "fit")
    ax.set_xscale("log" if spans_decades(x) and np.median(x) < x.max() / 10 else "linear")
    legend(ax)
    return ax
