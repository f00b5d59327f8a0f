"""Forward selection of features by held-out score."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import check_is_fitted, validate_data

from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_number, unchanged_on_error
from kernelmethods.selection.chooser import Chooser, report_failures
from kernelmethods.selection.jobs import FEATURES
from kernelmethods.selection.simplicity import ranks
from kernelmethods.selection.study import Study


@parameters
class ForwardSelection(SelectorMixin, Chooser):
    """Adds the feature that most improves an estimator's held-out score, one at a time.

    `selected_` has the chosen positions in their order, and `path_` is a DataFrame of the steps.

    Parameters
    ----------
    estimator : estimator
    n_features : int or None
        How many to choose. With None it stops when no feature gains more than `tol`.
    tol : float
        In the units of the score.
    """

    estimator: Any
    n_features: int | None = None
    _: dataclasses.KW_ONLY
    tol: float = 0.0

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, groups: Data = None) -> Self:
        check_number("tol", self.tol)
        with unchanged_on_error(self):
            X = self._checked(X)
            if self.n_features is not None:
                check_number(
                    "n_features", self.n_features, at_least=1, at_most=X.shape[1], whole=True
                )
            study = self._study(self.estimator, X, y, sample_weight, groups)
            steps = self._walk(study, X.shape[1])
            report_failures(study)
            self._store(study, steps)
        return self

    def _checked(self, X: Data) -> Data:
        """A Pipeline may encode text or fill gaps. Otherwise they would only lose their column."""
        lenient = isinstance(self.estimator, Pipeline) or get_tags(self).input_tags.allow_nan
        rules = {"dtype": None, "ensure_all_finite": False} if lenient else {}
        checked = validate_data(self, X, accept_sparse="csr", **rules)
        return X if hasattr(X, "iloc") else checked

    def _walk(self, study: Study, features: int) -> list[int]:
        """The position in the study of each step that is kept."""
        chosen: tuple[int, ...] = ()
        steps: list[int] = []
        for count in range(self.n_features or features):
            left = [feature for feature in range(features) if feature not in chosen]
            candidates = [{FEATURES: (*chosen, feature)} for feature in left]
            with Progress(f"ForwardSelection, feature {count + 1}", len(left), self.verbose):
                found = study.evaluate(candidates)
            best = int(np.argmin(ranks(found)))  # of equals, the first column
            if found[best].failure is not None and (self.n_features or not steps):
                raise ValueError(
                    f"Every choice of feature {count + 1} failed: {found[best].failure}"
                ) from found[best].failure
            last = study.evaluations[steps[-1]].score if steps else -np.inf
            if self.n_features is None and not found[best].score - last > self.tol + 1e-12:
                break
            chosen = (*chosen, left[best])
            steps.append(study.position(candidates[best]))
        return steps

    def _store(self, study: Study, steps: list[int]) -> None:
        import pandas as pd

        self.selected_ = np.array(study.candidates[steps[-1]][FEATURES])
        names = getattr(self, "feature_names_in_", np.arange(self.n_features_in_))
        found = [study.evaluations[step] for step in steps]
        self.best_score_ = found[-1].score
        self.path_ = pd.DataFrame(
            {
                "feature": names[self.selected_],
                "score": [evaluation.score for evaluation in found],
                "standard_error": [evaluation.standard_error for evaluation in found],
            },
            index=pd.RangeIndex(1, len(steps) + 1, name="features"),
        )

    def _get_support_mask(self) -> np.ndarray:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.selected_)

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags.sparse = inner.input_tags.sparse
        tags.input_tags.allow_nan = inner.input_tags.allow_nan
        tags.target_tags.required = inner.target_tags.required
        return tags
