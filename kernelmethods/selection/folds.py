"""From a `cv` argument to folds."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn import model_selection
from sklearn.base import is_classifier

from kernelmethods.base.sharing import EachRowOut, Fold, final_step, shares_work
from kernelmethods.base.types import Data, Indices
from kernelmethods.base.validation import check_number, row_count, seed_of

_MOST_ROW_NUMBERS = 10**9  # in all folds together


class Split(NamedTuple):
    folds: Sequence[Fold]
    pooled: bool  # one score of all held-out predictions, as folds are too small for their own

    def within(self, kept: np.ndarray) -> "Split":
        """The same folds on the rows where `kept` is true, less those that are left empty."""
        if isinstance(self.folds, EachRowOut):
            return self._replace(folds=EachRowOut(self.folds.rows[kept[self.folds.rows]]))
        folds = (Fold(train[kept[train]], test[kept[test]]) for train, test in self.folds)
        return self._replace(folds=[fold for fold in folds if len(fold.train) and len(fold.test)])


def make_split(cv: Any, estimator: Any, X: Data, y: Any, groups: Any, random_state: Any) -> Split:
    split = _split(cv, estimator, X, y, groups, random_state)
    if is_classifier(estimator) and shares_work(final_step(estimator)[1]):
        _check_two_classes(split.folds, y)
    return split


def _check_two_classes(folds: Sequence[Fold], y: Any) -> None:
    classes, codes, counts = np.unique(y, return_inverse=True, return_counts=True)
    if len(classes) < 2 or np.ndim(y) != 1:
        return  # the model says so
    suspects = (
        np.flatnonzero(counts[codes] == 1) if isinstance(folds, EachRowOut) else range(len(folds))
    )
    for fold in suspects:
        if not np.ptp(present := codes[folds[int(fold)].train]):
            raise ValueError(
                f"The training rows of fold {fold} have just 1 class, "
                f"{classes.tolist()[present[0]]!r}. Get more rows of the others, or other folds."
            )


def _split(cv: Any, estimator: Any, X: Data, y: Any, groups: Any, random_state: Any) -> Split:
    rows = np.arange(row_count(X))
    splitter = make_splitter(cv, estimator, len(rows), y, groups, random_state)
    if type(splitter) is model_selection.LeaveOneOut:
        if len(rows) < 2:
            raise ValueError("Leave-one-out needs at least 2 rows; got n_samples=1.")
        return Split(EachRowOut(rows), True)
    folds, held = [], 0
    for train, test in splitter.split(X, y, groups):
        folds.append(Fold(rows[train], rows[test]))
        if (held := held + len(train)) > _MOST_ROW_NUMBERS:
            raise MemoryError(
                f"cv={cv!r} gives more than {len(folds):,} folds of {len(train):,} rows; together "
                f"they may list {_MOST_ROW_NUMBERS:,}. Use fewer folds, or cv='loo'."
            )
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError(
            f"cv must give folds that each have training and test rows; got cv={cv!r}."
        )
    singles = len(folds) > 1 and all(len(fold.test) == 1 for fold in folds)
    if singles and _leaves_each_out(folds, rows):
        return Split(EachRowOut(rows), True)
    return Split(folds, singles or isinstance(cv, str))


def make_splitter(
    cv: Any, estimator: Any, rows: int, y: Any, groups: Any, random_state: Any
) -> Any:
    """An integer means shuffled folds, stratified for a classifier: sorted files are safe."""
    if isinstance(cv, str):
        if cv != "loo":
            raise ValueError(
                f"cv must be a whole number of folds, 'loo', a splitter or (train, test) pairs; "
                f"got cv={cv!r}."
            )
        grouped = groups is not None
        return model_selection.LeaveOneGroupOut() if grouped else model_selection.LeaveOneOut()
    if not (cv is None or np.isscalar(cv)):
        return model_selection.check_cv(cv)
    check_number("cv", cv, at_least=2, whole=True)
    if (count := int(cv)) > rows:  # type: ignore[arg-type]
        raise ValueError(f"cv={count} needs as many rows; got n_samples={rows}. Use fewer folds.")
    if groups is not None and (distinct := len(np.unique(groups))) < count:
        raise ValueError(f"cv={count} needs as many groups; got {distinct}. Use fewer folds.")
    stratified = is_classifier(estimator) and np.ndim(y) == 1
    stratified = stratified and np.unique(y, return_counts=True)[1].max() >= count
    name = f"{'Stratified' * bool(stratified)}{'Group' * (groups is not None)}KFold"
    return getattr(model_selection, name)(count, shuffle=True, random_state=seed_of(random_state))


def _leaves_each_out(folds: list[Fold], rows: Indices) -> bool:
    pairs = zip(folds, EachRowOut(rows), strict=False)
    return len(folds) == len(rows) and all(
        np.array_equal(given.test, plain.test) and np.array_equal(given.train, plain.train)
        for given, plain in pairs
    )
