"""What all figures have in common."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#F0E442")
BLUE, RED, GREY = COLOURS[0], COLOURS[1], "#555555"
_MARKERS, _LINES = "os^Dv<>PX", ("-", "--", "-.", ":")


def axes(ax: Axes | None, x: Any, y: Any) -> Any:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(5.5, 4), layout="constrained")[1]
    ax.set_xlabel(str(x), parse_math=False)
    ax.set_ylabel(str(y), parse_math=False)
    return ax


def styles(skip: int = 0) -> Iterator[tuple[str, str, str]]:
    """Colour, marker and line, so that series differ in print too."""
    cycles = zip(*map(itertools.cycle, (COLOURS, _MARKERS, _LINES)), strict=False)
    return itertools.islice(cycles, skip, None)


def legend(ax: Axes, **options: Any) -> None:
    """Of what `named` has marked, by any call so far. A user's text is shown as it is."""
    handles = [each for each in (*ax.collections, *ax.lines, *ax.patches) if each.get_gid()]
    names = [str(each.get_gid()) for each in handles]
    if handles:
        box = ax.legend(handles, ["x"] * len(handles), fontsize="small", framealpha=0.85, **options)
        for text, name in zip(box.get_texts(), names, strict=True):
            text.set(text=name, parse_math=False)


def named(artist: Any, name: Any) -> None:
    if name is not None:
        artist.set(gid=str(name), label=str(name))


def spans_decades(values: Any) -> bool:
    values = np.asarray(values, float)
    low, high = values.min(), values.max()
    geometric = high >= 8 * low and np.median(values) < (high + low) / 3
    return bool(low > 0 and (geometric or high >= 200 * low))


def column_names(source: Any, count: int) -> list[Any]:
    """From a DataFrame or a fitted estimator."""
    names = getattr(source, "columns", getattr(source, "feature_names_in_", None))
    if names is None:
        return (
            [getattr(source, "name", None) or "x"]
            if count == 1
            else [f"x{j + 1}" for j in range(count)]
        )
    return list(names)
