"""A file of new rows, read as a model's training file was."""

import warnings
from typing import Any

import pandas as pd

from kernelmethods.cli.options import Options, column_in
from kernelmethods.readers.sheets import normal
from kernelmethods.readers.tables import Table
from kernelmethods.selection.tuning.inputs import refuse_gaps


def new_data(model: Any, options: Options) -> tuple[Any, Any]:
    """X, and y if the file has the target. Only a model from a command has a `table_`."""
    known, named = getattr(model, "table_", {}), hasattr(model, "feature_names_in_")
    if options.is_libsvm:
        if named:
            raise ValueError(f"The model needs named columns, and {options.data} is a LIBSVM file.")
        rows, labels = options.libsvm(model.n_features_in_)
        return rows.toarray() if known else rows, labels
    table = options.table(list(getattr(model, "feature_names_in_", ())))
    target = known.get("target") if options.target is None else column_in(table, options.target)
    if named:
        features = list(model.feature_names_in_)
        target = target if options.target is not None or table.has(target) else None
    else:
        features, target = _by_position(table, known, model.n_features_in_, target)
    categories = [known.get("categories", {}).get(name) for name in known.get("features", features)]
    labelled = [name for name, seen in zip(features, categories, strict=True) if seen is not None]
    X, _ = table.split(None, features, categorical=labelled, labels=known.get("ids", ()))
    for name, seen in zip(features, categories, strict=True):
        if seen is not None:
            X[name] = _as_seen(X[name], seen)
        elif known and X[name].dtype.kind not in "biuf":
            raise ValueError(f"{options.data}: column {name!r} must hold numbers, and has text.")
    if known:
        refuse_gaps(X.select_dtypes("number"), "Fill such cells, or drop their rows")
    y = None if target is None else _truth(table, target, features, labelled, model)
    return X if named else X.set_axis(range(X.shape[1]), axis=1), y


def _by_position(table: Table, known: dict[str, Any], count: int, target: Any) -> tuple[Any, Any]:
    width = len(table.names)
    if width == count:
        return list(range(count)), None
    if width == known.get("width"):
        return known["features"], target
    if width == count + 1 and not known and target is not None:
        return [j for j, at in enumerate(table.names) if at != table.find(target)], target
    raise ValueError(
        f"The model knows its columns by position, so {table.path} needs its {count} features "
        f"alone, or the columns of its training file; it has {width}."
    )


def _as_seen(cells: pd.Series, seen: list[str]) -> pd.Series:
    """In the training file's spelling."""

    def key(text: str) -> str:
        return normal(text).removesuffix(".0")

    spelling, exact = {key(text): text for text in seen}, set(seen)
    cells = cells.astype(object).map(
        lambda t: t if t in exact else spelling.get(key(t), t), "ignore"
    )
    if len(unseen := cells[cells.notna() & ~cells.isin(exact)]):
        warnings.warn(
            f"Column {cells.name!r} has a category that the model has not seen in {len(unseen):,} "
            f"rows, first {unseen.iloc[0]!r}.",
            stacklevel=1,
        )
    return cells


def _truth(table: Table, target: Any, features: list[Any], labelled: list[Any], model: Any) -> Any:
    """None if the column has gaps or placeholders, as in rows that are yet to be measured."""
    table.find(target)
    classes = getattr(model, "classes_", None)
    worded = classes is not None and classes.dtype.kind not in "biuf"
    try:
        y: Any = table.split(target, features[:1], categorical=labelled + [target] * worded)[1]
        if not worded and y.dtype.kind not in "biuf":
            raise ValueError(f"the target {y.name!r} has text, such as {y.iloc[0]!r}.")
        if worded and not y.isin(classes).any():
            raise ValueError(f"the target {y.name!r} has none of the model's classes.")
    except ValueError as error:
        warnings.warn(f"No score: {error}", stacklevel=1)
        return None
    return y
