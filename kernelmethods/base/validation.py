"""Checks of parameters and data. An error names the value, the rule and the remedy."""

import contextlib
import math
from collections.abc import Collection, Iterator
from numbers import Integral, Real
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils import (
    _safe_indexing,
    check_array,
    check_consistent_length,
    check_random_state,
    column_or_1d,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from kernelmethods.base.types import Data, Floats, Indices, Matrix

_CSR = (sparse.csr_array, sparse.csr_matrix)


def check_number(
    name: str,
    value: Any,
    *,
    above: float | None = None,
    at_least: float | None = None,
    at_most: float | None = None,
    whole: bool = False,
    infinite: bool = False,
) -> None:
    if (
        isinstance(value, (int, Integral) if whole else (float, int, Real))
        and (math.isfinite(value) or (infinite and value == math.inf))
        and (above is None or float(value) > above)
        and (at_least is None or float(value) >= at_least)
        and (at_most is None or float(value) <= at_most)
    ):
        return
    limits = {"above": above, "at least": at_least, "at most": at_most}
    rule = " and ".join(
        f"{words} {limit:g}" for words, limit in limits.items() if limit is not None
    )
    kind = "a whole number" if whole else "a number" if infinite else "a finite number"
    raise ValueError(f"{name} must be {kind}{', ' if rule else ''}{rule}; got {name}={value!r}.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not (np.isscalar(value) and value in choices):
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"{name} must be one of {listed}; got {name}={value!r}.")


def check_flags(**flags: Any) -> None:
    for name, value in flags.items():
        check_choice(name, value, (True, False))


def seed_of(random_state: Any) -> int:
    """None acts as 0, so that results repeat unless the user asks for a moving state."""
    if isinstance(random_state, np.random.Generator):
        return int(random_state.integers(2**31 - 1))
    drawn = check_random_state(random_state or 0).randint(2**31 - 1)
    return int(random_state or 0) if isinstance(random_state, Integral | None) else int(drawn)


def key_of(random_state: Any) -> int:
    """For draws that users see. None gives new ones each time, as in NumPy and SciPy."""
    moving = isinstance(random_state, np.random.RandomState)
    generator = np.random.default_rng(seed_of(random_state) if moving else random_state)
    return int(generator.integers(2**63))


def _is_clean(X: Data, dimensions: int) -> bool:
    """Data that needs no closer look. scikit-learn's look costs more than a small fit."""
    if type(X) in _CSR:
        values, usable = X.data, X.dtype == np.float64
    else:
        values, usable = X, type(X) is np.ndarray and X.dtype.kind in "fiub"
    return usable and X.ndim == dimensions and values.size > 0 and bool(np.isfinite(values).all())


def as_matrix(X: Data, name: str = "X") -> Matrix:
    """Finite float64 rows: a C-ordered array, or CSR with sorted and distinct indices."""
    values = X.to_numpy() if hasattr(X, "iloc") and not hasattr(X, "sparse") else X
    if _is_clean(values, 2):
        X = values
    else:
        X = check_array(X, accept_sparse="csr", dtype=np.float64, input_name=name)
    if not sparse.issparse(X):
        return np.ascontiguousarray(X, dtype=np.float64)
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def check_features(estimator: Any, X: Data, *, fitting: bool) -> Matrix:
    """`as_matrix`, which also records the features in a fit and compares them afterwards."""
    matrix = as_matrix(X)
    check_columns(estimator, X, fitting=fitting)
    return matrix


def check_columns(estimator: Any, X: Data, *, fitting: bool) -> None:
    """scikit-learn's check of their number and names, unless it is plain that it would pass."""
    names = getattr(estimator, "feature_names_in_", None)
    if type(X) in (np.ndarray, *_CSR) and names is None:
        if fitting:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return
    elif not fitting and names is not None and names.tolist() == list(getattr(X, "columns", ())):
        return
    validate_data(estimator, X, reset=fitting, skip_check_array=True)


def dense(X: Data) -> Any:
    return X.toarray() if sparse.issparse(X) else X


def as_list(value: Any) -> list[Any]:
    """Of None, one item or several."""
    return [] if value is None else [value] if np.isscalar(value) else list(value)


def row_count(X: Data) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def take_rows(X: Data, rows: Indices | slice) -> Data:
    """Of any container. Despite its underscore, `_safe_indexing` is public in scikit-learn."""
    return X[rows] if type(X) is np.ndarray else _safe_indexing(X, rows)


def _check_one_per_row(y: Data, rows: int) -> None:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    if type(y) is not np.ndarray or y.shape[:1] != (rows,):
        check_consistent_length(np.empty(rows), y)


def check_targets(y: Data, rows: int, *, many: bool = False) -> Floats:
    """A finite number for each row, or with `many` a row of them."""
    _check_one_per_row(y, rows)
    if not _is_clean(y, 1):
        y = check_array(y, ensure_2d=False, dtype=np.float64, input_name="y")
        y = y if many else column_or_1d(y, warn=True)
    return np.array(y, dtype=np.float64, order="C")


def check_labels(y: Data, rows: int) -> tuple[np.ndarray, Indices]:
    """The sorted classes, and each row's position among them."""
    _check_one_per_row(y, rows)
    if not (type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "iubU"):
        y = column_or_1d(y, warn=True)
        _check_no_missing_label(y)
        check_classification_targets(y)
    classes = np.unique(y)
    return classes, np.asarray(np.searchsorted(classes, y))


def _check_no_missing_label(y: np.ndarray) -> None:
    if y.dtype.kind == "O":
        import pandas as pd

        if (missing := np.flatnonzero(pd.isna(y))).size:
            raise ValueError(f"y contains NaN or None, first in row {missing[0]}. Drop such rows.")
    elif y.dtype.kind == "f":
        check_array(y, ensure_2d=False, input_name="y")


def check_weights(sample_weight: Data, rows: int, name: str = "sample_weight") -> Floats:
    """A new array with one finite, non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(rows)
    weights = np.array(sample_weight, dtype=np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise ValueError(
            f"{name} must hold one weight for each of the {rows} rows; got shape {weights.shape}."
        )
    if (bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))).size:
        raise ValueError(
            f"{name} must be finite and not negative; row {bad[0]} has {weights[bad[0]]}. "
            "A weight of 0 leaves a row out."
        )
    if not weights.any():
        raise ValueError("Every sample weight is zero. Give at least one row a positive weight.")
    return weights


@contextlib.contextmanager
def unchanged_on_error(estimator: Any) -> Iterator[None]:
    """A fit that fails half-way must not leave a mix of two models behind."""
    before = dict(vars(estimator))
    try:
        yield
    except BaseException:
        vars(estimator).clear()
        vars(estimator).update(before)
        raise
