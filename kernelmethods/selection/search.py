"""Searches: scikit-learn meta-estimators that refit the best candidate on all the data."""

import copy
import dataclasses
import warnings
from collections.abc import Callable
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import check_scoring
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kernelmethods.base.sharing import Candidate, fit_weighted, with_params
from kernelmethods.base.types import Data
from kernelmethods.selection.evaluation import Evaluation, Evaluator

MOST_CANDIDATES = 1_000_000


def _of_the_winner(name: str) -> Callable[..., Any]:
    def method(self: "GridSearch", X: Data) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X)

    def exists(self: "GridSearch") -> bool:
        return hasattr(getattr(self, "best_estimator_", self.estimator), name)

    method.__name__, method.__doc__ = name, f"`best_estimator_.{name}(X)`"
    return available_if(exists)(method)


@dataclasses.dataclass(eq=False, repr=False)
class GridSearch(MetaEstimatorMixin, BaseEstimator):
    """Cross-validates every combination of parameters.

    Parameters
    ----------
    estimator : estimator
        This package's models share work between candidates and folds. Any other is refitted.
    param_grid : dict of lists, or a list of such dicts
    cv, scoring, random_state
        As in `cross_validate`.
    verbose : bool
        Show the progress bar at once, even in a log.

    Attributes
    ----------
    best_params_, best_score_, best_index_, best_estimator_
    cv_results_ : dict of columns, for `pandas.DataFrame`
        A candidate that failed ranks last, with the reason under "failure".
    """

    estimator: Any
    param_grid: Any
    _: dataclasses.KW_ONLY
    cv: Any = 5
    scoring: Any = None
    random_state: Any = 0
    verbose: bool = False

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, groups: Data = None) -> Self:
        grid = ParameterGrid(self.param_grid)
        if not 0 < grid.__len__() <= MOST_CANDIDATES:
            raise ValueError(
                f"param_grid has {grid.__len__():,} combinations; it must have from 1 to "
                f"{MOST_CANDIDATES:,}. Search a coarse grid first, then a fine one near the best."
            )
        candidates = list(grid)
        evaluator = Evaluator(
            self.estimator, X, y, cv=self.cv, scoring=self.scoring, groups=groups,
            sample_weight=sample_weight, random_state=self.random_state,
        )  # fmt: skip
        found = evaluator.evaluate(candidates, "GridSearch", self.verbose, keep_predictions=False)
        _report_failures(candidates, found)
        results = _table(candidates, found)
        best = int(results["rank_test_score"].argmin())
        winner = with_params(self.estimator, candidates[best])
        self.best_estimator_ = fit_weighted(winner, X, y, evaluator.task.weights)
        self.best_index_, self.best_params_ = best, candidates[best]
        self.best_score_ = float(results["mean_test_score"][best])
        self.cv_results_, self.n_splits_ = results, len(evaluator.task.folds)
        return self

    predict = _of_the_winner("predict")
    predict_proba = _of_the_winner("predict_proba")
    predict_log_proba = _of_the_winner("predict_log_proba")
    decision_function = _of_the_winner("decision_function")
    score_samples = _of_the_winner("score_samples")

    def score(self, X: Data, y: Data = None, **params: Any) -> float:
        """By the search's own `scoring`."""
        check_is_fitted(self)
        scorer = check_scoring(self.best_estimator_, self.scoring)
        return float(scorer(self.best_estimator_, X, y, **params))

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> Any:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_

    def __sklearn_tags__(self) -> Tags:
        return dataclasses.replace(copy.deepcopy(get_tags(self.estimator)), transformer_tags=None)


def _report_failures(candidates: list[Candidate], found: list[Evaluation]) -> None:
    failed = [index for index, evaluation in enumerate(found) if evaluation.failure is not None]
    if not failed:
        return
    error = found[failed[0]].failure
    first = f"The first, {candidates[failed[0]]}: {error}"
    if len(failed) == len(found):
        raise ValueError(f"All {len(found)} candidates failed. {first}") from error
    message = f"{len(failed)} of {len(found)} candidates failed and rank last. {first}"
    warnings.warn(message, FitFailedWarning, stacklevel=3)


def _table(candidates: list[Candidate], found: list[Evaluation]) -> dict[str, Any]:
    scores = np.array([evaluation.scores for evaluation in found])
    means = scores.mean(axis=1)
    table: dict[str, Any] = {"params": candidates}
    for name in sorted({name for candidate in candidates for name in candidate}):
        values = (candidate.get(name) for candidate in candidates)
        table[f"param_{name}"] = np.fromiter(values, object, len(candidates))
    table |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
    return table | {
        "mean_test_score": means,
        "std_test_score": scores.std(axis=1),
        "rank_test_score": rankdata(np.where(np.isnan(means), np.inf, -means), "min").astype(int),
        "failure": [None if e.failure is None else str(e.failure) for e in found],
    }
