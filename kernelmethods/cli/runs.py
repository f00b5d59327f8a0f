"""The folder of a `tune` run."""

import contextlib
import importlib.metadata
import importlib.util
import json
import platform
import re
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelmethods.base.files import atomic_write
from kernelmethods.selection.tuning.families import MODEL
from kernelmethods.selection.tuning.report import describe

MODEL_FILE, SETTINGS, CHECKPOINT = "model.npz", "settings.json", "checkpoint.jsonl"
_PACKAGES = ("kernelmethods", "jax", "numba", "numpy", "pandas", "scikit-learn", "scipy")
_FORMULA = re.compile(r"[=@\t\r]|[+-](?![\d.]*([eE][+-]?\d+)?$)")


def claim(folder: Path, settings: dict[str, Any]) -> bool:
    """Makes the folder this run's, unless it is another's. True if it is new."""
    if not folder.exists() or not any(not path.name.startswith(".") for path in folder.iterdir()):
        folder.mkdir(parents=True, exist_ok=True)
        versions = {name: importlib.metadata.version(name) for name in _PACKAGES}
        record = settings | {"versions": {"python": platform.python_version(), **versions}}
        write_text(folder / SETTINGS, json.dumps(record, indent=2) + "\n")
        return True
    earlier = None
    with contextlib.suppress(FileNotFoundError, ValueError):
        earlier = json.loads((folder / SETTINGS).read_text(encoding="utf-8"))
    if not isinstance(earlier, dict):
        raise ValueError(f"{folder} has other files in it. Give a new or empty folder as --out.")
    if changed := [key for key in settings if key != "file" and earlier.get(key) != settings[key]]:
        raise ValueError(
            f"{folder} holds a run with other {' and '.join(changed)}. Give another --out."
        )
    return False


def write_text(path: Path, text: str) -> None:
    with atomic_write(path) as file:
        file.write(text.encode())


def as_csv(table: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell

    table = table.apply(lambda cells: cells if cells.dtype.kind in "biuf" else cells.map(inert))
    return str(table.rename(columns=inert).to_csv(index=False, lineterminator="\n"))


def write_results(folder: Path, model: Any, X: Any, y: Any) -> None:
    table = pd.DataFrame(model.cv_results_).drop(columns="params")
    table = table.rename(
        columns=lambda name: name.removeprefix("param_").removeprefix(f"{MODEL}__")
    )
    table[MODEL] = [describe({MODEL: each}) for each in table[MODEL]]
    write_text(
        folder / "candidates.csv", as_csv(table.sort_values("rank_test_score", kind="stable"))
    )
    write_text(folder / "report.txt", f"{model.report()}\n")
    if importlib.util.find_spec("matplotlib") is None:
        print("No figures: they need matplotlib, the extra 'plot'.", file=sys.stderr)
    else:
        _draw(folder, model, X, y)


def _draw(folder: Path, model: Any, X: Any, y: Any) -> None:
    from matplotlib.figure import Figure

    from kernelmethods import plot

    def figure(name: str, draw: Any, *arguments: Any) -> None:
        ax = draw(*arguments, ax=Figure((5.5, 4), layout="constrained").add_subplot())
        ax.figure.savefig(folder / f"{name}.png", dpi=150)

    figure("progress", plot.search_progress, model, "tune")
    scale = (
        "C"
        if model.task == "classification" or f"param_{MODEL}__alpha" not in model.cv_results_
        else "alpha"
    )
    if any(
        f"{MODEL}__gamma" in each and f"{MODEL}__{scale}" in each
        for each in model.cv_results_["params"]
    ):
        figure("gaussian_kernel", plot.heat_map, model, scale, "gamma")
    if model.task == "regression":
        figure(
            "fit", plot.predicted_against_measured, y, np.ravel(model.predict(X)), "training rows"
        )
