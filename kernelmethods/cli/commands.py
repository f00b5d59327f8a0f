"""What the commands do."""

import ast
import contextlib
import dataclasses
import json
import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.base import is_classifier, is_regressor
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import kernelmethods as km
from kernelmethods.base.display import short
from kernelmethods.base.encoding import digest
from kernelmethods.base.validation import check_choice
from kernelmethods.cli import runs
from kernelmethods.cli.new_data import new_data
from kernelmethods.cli.options import Dataset, Options
from kernelmethods.selection.tuning import inputs

__all__ = ["Options", "fit", "predict", "tune"]

# For classes, and for a quantity.
_MODELS = {
    "svc": ("SVC", None),
    "nu-svc": ("NuSVC", None),
    "svr": (None, "SVR"),
    "nu-svr": (None, "NuSVR"),
    "one-class": ("OneClassSVM", None),
    "network": ("RegularizationNetworkClassifier", "RegularizationNetwork"),
    "discriminant": ("KernelDiscriminant", None),
}


def tune(options: Options) -> None:
    data, folder = options.training_data(), Path(options.out)
    task, path = inputs.infer_task(data.y, options.task), folder / runs.MODEL_FILE
    settings = {"task": task, "cv": options.folds, "scoring": options.scoring, "seed": options.seed}
    record = {
        "file": Path(options.data).name,
        "data": digest([data.X, data.y, data.groups]),
        "target": _name(data.y),
    }
    is_new = runs.claim(folder, record | settings | {"time_budget": options.time_budget})
    if path.exists():
        print(f"{folder} holds this run already, finished.", file=sys.stderr)
        model = km.load(path)
    else:
        try:
            with _cluster(options.scheduler):
                model = km.tune(
                    data.X, data.y, task=task, groups=data.groups, cv=options.folds,
                    scoring=options.scoring, time_budget=options.time_budget, n_jobs=options.jobs,
                    checkpoint=folder / runs.CHECKPOINT, random_state=options.seed,
                )  # fmt: skip
        except (ValueError, TypeError, OSError, ImportError):
            if is_new:  # so that the corrected command can have the folder
                for name in runs.SETTINGS, runs.CHECKPOINT:
                    (folder / name).unlink(missing_ok=True)
            raise
        runs.write_results(folder, model, data.X, data.y)
        _save(model.set_params(checkpoint=None), data, path)  # last, as it marks the run finished
    report = model.report()
    _print(options, dataclasses.asdict(report) | {"model": str(path)}, str(report))


@contextlib.contextmanager
def _cluster(address: str | None) -> Iterator[None]:
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask, the extra 'cluster'.") from None
    with Client(address, timeout=10), joblib.parallel_config(backend="dask"):
        yield


def fit(options: Options) -> None:
    path = Path(options.out)
    if path.exists() and path.samefile(options.data):
        raise ValueError(f"--out is the data file, {path}. Give another.")
    if path.exists() and not options.force:
        raise ValueError(f"{path} exists. Give another --out, or --force to replace it.")
    path.parent.mkdir(parents=True, exist_ok=True)
    data = options.training_data(needs_target=options.model != "one-class")
    estimator = _estimator(options, data).set_params(**dict(map(_parameter, options.param or ())))
    unchanged = StandardScaler(with_mean=False, with_std=False)
    prepare = inputs.preparation(data.X, None if options.scale else unchanged)
    model = Pipeline([("prepare", prepare), ("model", estimator)])
    result = {
        "model": str(path),
        "estimator": " ".join(repr(estimator).split()),
        "rows": data.X.shape[0],
    }
    text = (
        f"{result['estimator']} on {data.X.shape[0]:,} rows and {data.X.shape[1]:,} columns: {path}"
    )
    if options.cv is not None:
        if options.model == "one-class":
            raise ValueError("A one-class model has no score to cross-validate. Drop --cv.")
        found = km.cross_validate(
            model, data.X, data.y, cv=options.folds, groups=data.groups, random_state=options.seed
        )
        metric = _metric(model)
        result |= {"metric": metric, "score": found.score, "standard_error": found.standard_error}
        text += (
            f"\nCross-validated {metric}: {short(found.score)} ± {short(found.standard_error, 2)}"
        )
    _save(model.fit(data.X, data.y), data, path)
    _print(options, result, text)


def _estimator(options: Options, data: Dataset) -> Any:
    if options.task is not None:
        check_choice("--task", options.task, inputs.TASKS)
    if options.model is not None:
        check_choice("--model", options.model, _MODELS)
    for_classes, for_quantity = _MODELS.get(options.model, ("SVC", "SVR"))
    if options.task is not None and not (
        for_quantity if options.task == "regression" else for_classes
    ):
        raise ValueError(
            f"--model {options.model} cannot do {options.task}. Leave one of them out."
        )
    if for_classes and for_quantity and inputs.infer_task(data.y, options.task) == "regression":
        for_classes = None
    return getattr(km, str(for_classes or for_quantity))()


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = (part.strip() for part in text.partition("="))
    if not equals:
        raise ValueError(f"--param must be NAME=VALUE, as in C=10; got {text!r}.")
    words = {"true": True, "false": False, "none": None, "inf": math.inf}
    try:
        return name, words[value.lower()] if value.lower() in words else ast.literal_eval(value)
    except (ValueError, SyntaxError):
        return name, value


def _name(y: Any) -> Any:
    return None if y is None else y.name


def _save(model: Any, data: Dataset, path: Path) -> None:
    model.table_ = data.description()
    km.save(model, path)


def predict(options: Options) -> None:
    path = Path(options.model)
    model = km.load(path / runs.MODEL_FILE if path.is_dir() else path)
    if not (hasattr(model, "predict") and hasattr(model, "n_features_in_")):
        raise ValueError(f"{path} must hold a fitted model that predicts; it has {model!r:.80}.")
    X, y = new_data(model, options)
    predictions = np.asarray(model.predict(X))
    table = pd.DataFrame(predictions.reshape(len(predictions), -1), getattr(X, "index", None))
    table.columns = ["prediction"] if table.shape[1] == 1 else [f"prediction_{j}" for j in table]
    result: dict[str, Any] = {"predictions": predictions.tolist()}
    if y is not None and (is_classifier(model) or is_regressor(model)) and table.shape[1] == 1:
        result |= (scores := _scores(model, np.asarray(y), predictions.ravel()))
        shown = ", ".join(f"{name} {short(value)}" for name, value in scores.items())
        print(f"On {len(y):,} rows: {shown}", file=sys.stderr)
    if not isinstance(table.index, pd.RangeIndex):
        result["ids"], table = table.index.tolist(), table.reset_index()
    _print(options, result, runs.as_csv(table).removesuffix("\n"))


def _metric(model: Any) -> str:
    return "accuracy" if is_classifier(model) else "r2"


def _scores(model: Any, y: Any, predictions: Any) -> dict[str, float]:
    if is_classifier(model):
        return {"accuracy": float(np.mean(y == predictions))}
    squared = float(np.mean((y - predictions) ** 2))
    return {"rmse": math.sqrt(squared), "r2": 1 - squared / y.var() if y.var() else math.nan}


def _print(options: Options, result: dict[str, Any], text: str) -> None:
    print(json.dumps(_plain(result), allow_nan=False) if options.json else text)


def _plain(value: Any) -> Any:
    value = value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
