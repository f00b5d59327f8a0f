"""What kind of problem the data poses, and how its columns become scaled numbers."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_choice

TASKS = ("classification", "regression")
_MOST_CATEGORIES = 100  # rarer ones share a column
_SURELY_NUMBERS = 0.9  # of a text column's cells
_MANY_VALUES = 30


def infer_task(y: Data, task: str | None) -> str:
    if task is not None:
        check_choice("task", task, TASKS)
        return task
    if y is None:
        raise ValueError("tune requires y to be passed, but the target y is None.")
    if isinstance(getattr(y, "dtype", None), pd.CategoricalDtype):
        return "classification"
    values = pd.Series(np.ravel(np.asarray(y))).infer_objects()
    if values.dtype.kind not in "iuf":
        _refuse_spoilt_numbers(values, "y", "or pass task='classification'")
        return "classification"
    distinct = np.unique(values)
    if (distinct != distinct.round()).any():
        return "regression"
    if len(distinct) <= 2:
        return "classification"
    # Codes run from 0 or 1 without gaps. So do ratings and counts, but unevenly often.
    counts = values.value_counts()
    codes = distinct[0] in (0, 1) and (np.diff(distinct) == 1).all() and counts.min() > 1
    if codes and (len(distinct) == 3 or counts.max() <= 1.5 * counts.min()):
        return "classification"
    if len(distinct) > _MANY_VALUES and not codes:
        return "regression"
    raise ValueError(
        f"y has {len(distinct)} whole numbers from {distinct[0]:g} to {distinct[-1]:g}, which "
        "could be classes or a quantity. Pass task='classification' or task='regression'."
    )


def as_table(X: Data) -> Data:
    """Rows that mix numbers and text become a DataFrame with a type for each column."""
    if not (sparse.issparse(X) or isinstance(X, pd.DataFrame)):
        numbers = np.asarray(X)
        if numbers.dtype.kind not in "OUS" or numbers.ndim != 2:
            return numbers
        X = pd.DataFrame(np.asarray(X, object))
    return X.infer_objects() if isinstance(X, pd.DataFrame) else X


def preparation(X: Data, preprocess: Any) -> Any:
    """An unfitted step. The user's takes the numeric columns, unless it picks columns itself."""
    steps = [step for _, step in preprocess.steps] if isinstance(preprocess, Pipeline) else []
    if any(isinstance(step, ColumnTransformer) for step in (preprocess, *steps)):
        return preprocess
    default = MaxAbsScaler() if sparse.issparse(X) else StandardScaler()
    scaler = default if preprocess is None else preprocess
    categorical = _categorical(X) if isinstance(X, pd.DataFrame) else []
    numeric = [at for at in range(X.shape[-1]) if at not in categorical]
    if preprocess is None and X.ndim == 2 and not sparse.issparse(X):
        remedy = (
            "Drop such rows, or pass preprocess=make_pipeline(SimpleImputer(), StandardScaler())"
        )
        refuse_gaps(pd.DataFrame(X).iloc[:, numeric], remedy)
    if not categorical:
        return scaler
    encoder = OneHotEncoder(
        handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False
    )
    texts = make_pipeline(FunctionTransformer(as_labels, feature_names_out="one-to-one"), encoder)
    return ColumnTransformer([("numbers", scaler, numeric), ("categories", texts, categorical)])


def as_labels(cells: Data) -> np.ndarray:
    """Text for every cell, whatever its type. All kinds of gap are one category."""

    def label(cell: Any) -> str:
        whole = isinstance(cell, float) and cell.is_integer()
        return "" if pd.isna(cell) else str(int(cell) if whole else cell)

    return np.asarray(np.frompyfunc(label, 1, 1)(np.asarray(cells, object)))


def _categorical(X: pd.DataFrame) -> list[int]:
    found = []
    for at, (name, column) in enumerate(X.items()):
        if column.dtype.kind in "mM":
            raise ValueError(
                f"Column {name!r} holds times. Turn it into numbers, such as days since the start, "
                "or drop it."
            )
        if column.dtype.kind not in "biufc":
            if not isinstance(column.dtype, pd.CategoricalDtype):
                _refuse_spoilt_numbers(column, f"Column {name!r}", "or give it the category dtype")
            found.append(at)
    return found


def _refuse_spoilt_numbers(cells: pd.Series, what: str, otherwise: str) -> None:
    """One stray word, or numbers kept as text, would turn a quantity into many categories."""
    cells = cells.reset_index(drop=True).dropna()
    if cells.dtype.kind == "b" or cells.nunique() <= _MANY_VALUES:
        return
    bad = pd.to_numeric(cells, errors="coerce").isna()
    if bad.mean() <= 1 - _SURELY_NUMBERS:
        cause = f", and row {bad.idxmax()} has {cells[bad].iloc[0]!r}" if bad.any() else ""
        raise ValueError(f"{what} holds numbers as text{cause}. Convert it, {otherwise}.")


def refuse_gaps(numbers: pd.DataFrame, remedy: str) -> None:
    if len(gaps := np.argwhere(numbers.isna().to_numpy())):
        row, column = gaps[0]
        raise ValueError(
            f"X contains NaN, first in row {row} of column {numbers.columns.tolist()[column]!r}. "
            f"{remedy}."
        )
