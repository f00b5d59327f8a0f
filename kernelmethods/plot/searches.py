"""Figures of searches. Each shows the best score over the parameters that are not on an axis."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from scipy.ndimage import distance_transform_edt
from sklearn.utils.validation import check_is_fitted

from kernelmethods.plot.style import BLUE, axes, legend, named, spans_decades, styles
from kernelmethods.selection.scoring import readable_score
from kernelmethods.selection.spaces import is_number


def _results(search: Any) -> tuple[pd.DataFrame, str, float]:
    """The candidates that worked, best first; the score's name; the sign it is shown with."""
    check_is_fitted(search)
    table, (name, sign) = pd.DataFrame(search.cv_results_), readable_score(search)
    table = table.assign(shown=sign * table.mean_test_score).dropna(subset="shown")
    return table.sort_values("rank_test_score", kind="stable"), f"Cross-validated {name}", sign


def _column(table: pd.DataFrame, parameter: str | None) -> str:
    """A Pipeline's prefix may be left out."""
    columns = [name for name in table if name.startswith("param_")]
    if parameter is None:
        found = [name for name in columns if len(set(map(repr, table[name]))) > 1] or columns
    else:
        found = [
            name
            for name in columns
            if name == f"param_{parameter}" or name.endswith(f"__{parameter}")
        ]
    if len(found) != 1:
        known = [name.removeprefix("param_") for name in columns]
        raise ValueError(f"Name one of the searched parameters {known}; got {parameter!r}.")
    return str(found[0])


def _short(column: str) -> str:
    return column.removeprefix("param_").rpartition("__")[2]


def validation_curve(
    search: Any, parameter: str | None = None, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """The score against one parameter, with standard errors. Call it again to add a search."""
    table, score, _ = _results(search)
    column = _column(table, parameter)
    ax, numeric = axes(ax, _short(column), score), table[column].map(is_number)
    is_numeric = bool(numeric.any())
    table = table[numeric] if is_numeric else table.assign(**{column: table[column].map(str)})
    best = table.drop_duplicates(column).sort_values(column)
    x = best[column].to_numpy(float) if is_numeric else np.arange(len(best))
    colour, marker, line = next(styles(len(ax.containers)))
    bars = ax.errorbar(
        x, best.shown, best.standard_error, color=colour, marker=marker, markersize=4,
        linestyle=line if is_numeric else "", elinewidth=0.7, capsize=2,
    )  # fmt: skip
    named(bars.lines[0], label)
    if not is_numeric:
        ax.set_xticks(x, best[column], parse_math=False)
    elif spans_decades(x):
        ax.set_xscale("log")
    legend(ax)
    return ax


def heat_map(search: Any, x: str = "C", y: str = "gamma", ax: Axes | None = None) -> Axes:
    """The score over two parameters, with a star on the winner. Bright is good."""
    table, score, sign = _results(search)
    columns = [_column(table, x), _column(table, y)]
    table = table[table[columns].map(is_number).all(axis=1)].astype(dict.fromkeys(columns, float))
    table, ax = table.drop_duplicates(columns), axes(ax, *map(_short, columns))
    grid = table.pivot(index=columns[1], columns=columns[0], values="shown")
    logs = spans_decades(grid.columns), spans_decades(grid.index)
    # The worst third would take up most of the colours.
    limits = sorted([table.shown.iloc[0], table.shown.iloc[2 * len(table) // 3]])
    look = {"cmap": "viridis" if sign > 0 else "viridis_r", "vmin": limits[0], "vmax": limits[1]}
    if len(table) >= 2 * sum(grid.shape) or len(table) == grid.size:
        # A finer grid adds rows and columns with gaps, which take their nearest value.
        nearest = distance_transform_edt(grid.isna(), return_distances=False, return_indices=True)
        edges = _edges(grid.columns, logs[0]), _edges(grid.index, logs[1])
        drawn = ax.pcolormesh(*edges, grid.to_numpy()[tuple(nearest)], **look)
    else:
        drawn = ax.scatter(
            *table[columns][::-1].T.to_numpy(), 60, table.shown[::-1], edgecolors="white", **look
        )
    ax.set(xscale="log" if logs[0] else "linear", yscale="log" if logs[1] else "linear")
    winner = table.loc[search.best_index_] if search.best_index_ in table.index else table.iloc[0]
    ax.plot(*winner[columns], "*", color="white", markeredgecolor="black", markersize=14)
    ax.figure.colorbar(drawn, ax=ax, extend="min" if sign > 0 else "max").set_label(
        score, parse_math=False
    )
    return ax


def _edges(centres: Any, log: bool) -> np.ndarray:
    t = np.log(centres.to_numpy()) if log else centres.to_numpy()
    padded = np.pad(t, 1, "reflect", reflect_type="odd") if len(t) > 1 else t + np.array([-1, 0, 1])
    return np.asarray((np.exp if log else np.positive)((padded[1:] + padded[:-1]) / 2))


def search_progress(searches: Any, label: str | None = None, ax: Axes | None = None) -> Axes:
    """The best score so far against the evaluations; for a list of runs, their mean."""
    runs = list(searches) if isinstance(searches, list | tuple) else [searches]
    _, score, sign = _results(runs[0])
    ax, length = (
        axes(ax, "Evaluations", f"Best {score[0].lower()}{score[1:]}"),
        min(len(run.cv_results_["params"]) for run in runs),
    )
    best = sign * np.fmax.accumulate(
        [run.cv_results_["mean_test_score"][:length] for run in runs], 1
    )
    x, mean, (colour, _, line) = (
        np.arange(1, length + 1),
        best.mean(axis=0),
        next(styles(len(ax.lines))),
    )
    named(ax.step(x, mean, line, where="post", color=colour)[0], label or type(runs[0]).__name__)
    if len(runs) > 1:
        error = best.std(axis=0, ddof=1) / np.sqrt(len(runs))
        ax.fill_between(
            x, mean - error, mean + error, step="post", color=colour, alpha=0.15, linewidth=0
        )
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend(ax)
    return ax


def selection_path(selector: Any, ax: Axes | None = None) -> Axes:
    """The score of a `ForwardSelection` as each feature is added, with standard errors."""
    check_is_fitted(selector)
    path, (name, sign) = selector.path_, readable_score(selector)
    ax = axes(ax, "Feature added", f"Cross-validated {name}")
    ax.errorbar(
        path.index, sign * path.score, path.standard_error, color=BLUE, marker="o", capsize=2
    )
    names = [str(feature) for feature in path.feature]
    slant = {"rotation": 30, "ha": "right"} if sum(map(len, names)) > 30 else {}
    ax.set_xticks(path.index, names, parse_math=False, **slant)
    return ax
