"""Figures of fitted models."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from sklearn.pipeline import Pipeline

from kernelmethods.base.types import Data
from kernelmethods.base.validation import dense
from kernelmethods.plot.style import BLUE, GREY, axes, column_names, legend, named, styles

_PIXELS = 300


def _rows(X: Data, columns: int, figure: str) -> np.ndarray:
    rows = np.asarray(dense(X), float)
    rows = rows[:, None] if rows.ndim == 1 else rows
    if rows.shape[1] != columns:
        raise ValueError(f"{figure} needs X with {columns} column(s); got shape {rows.shape}.")
    return rows


def _range(values: np.ndarray, margin: float) -> np.ndarray:
    extra = margin * (np.ptp(values) or 1)
    return np.linspace(values.min() - extra, values.max() + extra, _PIXELS)


def _for(model: Any, rows: np.ndarray) -> Data:
    names = getattr(model, "feature_names_in_", None)
    return rows if names is None else pd.DataFrame(rows, columns=names)


def _innermost(model: Any) -> Any:
    while isinstance(model, Pipeline) or hasattr(model, "best_estimator_"):
        model = model[-1] if isinstance(model, Pipeline) else model.best_estimator_
    return model


def decision_regions(model: Any, X: Data, y: Data = None, ax: Axes | None = None) -> Axes:
    """A classifier's regions on two features. Given an SVM's training rows, it rings the support
    vectors, and for two classes dashes the margins."""
    rows, inner = _rows(X, 2, "decision_regions"), _innermost(model)
    ax = axes(ax, *column_names(X, 2))
    mesh = np.meshgrid(_range(rows[:, 0], 0.08), _range(rows[:, 1], 0.08))
    points = _for(model, np.column_stack([side.ravel() for side in mesh]))
    classes = np.asarray(getattr(model, "classes_", [-1, 1]))
    looks = [look for _, look in zip(classes, styles(), strict=False)]
    regions = classes.searchsorted(model.predict(points)).reshape(mesh[0].shape)
    colours = ListedColormap([colour for colour, _, _ in looks])
    ax.pcolormesh(
        *mesh,
        regions,
        cmap=colours,
        vmin=-0.5,
        vmax=len(classes) - 0.5,
        alpha=0.18,
        rasterized=True,
    )
    if len(classes) == 2 and hasattr(model, "decision_function"):
        has_margins = (
            hasattr(inner, "n_support_") and hasattr(inner, "classes_") and not inner.probability
        )
        levels, lines = ([-1, 0, 1], ["--", "-", "--"]) if has_margins else ([0], ["-"])
        values = model.decision_function(points).reshape(mesh[0].shape)
        ax.contour(*mesh, values, levels, colors=GREY, linestyles=lines, linewidths=0.9)
    labels = model.predict(X) if y is None else np.ravel(y)
    size = min(22, max(3, 4000 / len(rows)))
    for label, (colour, marker, _) in zip(classes, looks, strict=True):
        named(
            ax.scatter(*rows[labels == label].T, size, colour, marker=marker, linewidths=0), label
        )
    if getattr(inner, "shape_fit_", (0,))[0] == len(rows):
        rings = ax.scatter(
            *rows[inner.support_].T, 3.5 * size, "none", edgecolors="black", linewidths=0.5
        )
        named(rings, "support vector")
    legend(ax, ncols=1 + len(classes) // 8)
    return ax


def fitted_curve(
    model: Any, X: Data, y: Data = None, level: float = 0.95, ax: Axes | None = None
) -> Axes:
    """A regression on one feature, with its prediction interval if the model has one."""
    rows = _rows(X, 1, "fitted_curve")
    ax, x = axes(ax, column_names(X, 1)[0], getattr(y, "name", None) or "y"), _range(rows, 0.03)
    points, last = _for(model, x[:, None]), model
    if y is not None:
        named(ax.scatter(rows, y, 12, GREY, linewidths=0), "data")
    named(ax.plot(x, model.predict(points), color=BLUE)[0], "fit")
    if isinstance(model, Pipeline):
        points, last = model[:-1].transform(points) if len(model) > 1 else points, model[-1]
    if hasattr(last, "predict_interval"):
        band = ax.fill_between(
            x, *last.predict_interval(points, level), color=BLUE, alpha=0.2, linewidth=0
        )
        named(band, f"{100 * level:g}% prediction interval")
    legend(ax)
    return ax


def predicted_against_measured(
    measured: Data, predicted: Data, label: str | None = None, ax: Axes | None = None
) -> Axes:
    """With the line of equality and the RMSE. Call it again on the same axes to add a model."""
    name = getattr(measured, "name", None)
    ax = axes(ax, *(f"{word} {name}" if name else word for word in ("Measured", "Predicted")))
    x, y = np.ravel(measured), np.ravel(predicted)
    colour, marker, _ = next(styles(len(ax.collections)))
    error = f"RMSE {float(f'{np.sqrt(np.mean((y - x) ** 2)):.3g}'):,g}"
    if not ax.collections:
        ax.axline((x.mean(), x.mean()), slope=1, color=GREY, linewidth=0.8)
    dots = ax.scatter(
        x, y, min(18, max(3, 4000 / len(x))), colour, marker=marker, linewidths=0, alpha=0.8
    )
    named(dots, f"{label}: {error}" if label else error)
    low, high = ax.dataLim.min.min(), ax.dataLim.max.max()
    limits = _range(np.array([low, high]), 0.05)[[0, -1]]
    ax.set(xlim=limits, ylim=limits, aspect="equal")
    legend(ax, loc="upper left")
    return ax
