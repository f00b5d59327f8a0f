"""From a `cv` argument to folds."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from kernelmethods.base.sharing import Fold
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_number, row_count


def make_folds(
    cv: Any, estimator: Any, X: Data, y: Any, groups: Any, random_state: Any
) -> list[Fold]:
    """An integer means shuffled folds, stratified for a classifier: sorted files are safe."""
    rows = np.arange(row_count(X))
    if cv is None or np.isscalar(cv):
        check_number("cv", cv, at_least=2, at_most=len(rows), whole=True)
    if isinstance(cv, Integral):
        if is_classifier(estimator):
            kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        else:
            kind = KFold if groups is None else GroupKFold
        cv = kind(int(cv), shuffle=True, random_state=random_state)
    folds = [Fold(rows[train], rows[test]) for train, test in check_cv(cv).split(X, y, groups)]
    if not folds or not all(len(fold.train) and len(fold.test) for fold in folds):
        raise ValueError(
            f"cv must give folds that each have training and test rows; got cv={cv!r}."
        )
    return folds
