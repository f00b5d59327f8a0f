"""The held-out score of one model."""

import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.pipeline import Pipeline

from kernelmethods.base.progress import Progress
from kernelmethods.base.sharing import Candidate, splits_rows
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import row_count
from kernelmethods.selection.evaluation import HeldOut
from kernelmethods.selection.folds import make_split
from kernelmethods.selection.scoring import Scoring, make_scoring, row_terms
from kernelmethods.selection.study import Study, make_task


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    score: float  # the mean over folds; for leave-one-out, the pooled score
    standard_error: float
    pooled_score: float  # of all held-out predictions together; NaN for a scorer that is a function
    fold_scores: Floats
    predictions: np.ndarray | None  # for each row, if the folds test every row exactly once
    best_params: list[Candidate] | None  # of a search, in each fold
    features: list[np.ndarray] | None  # chosen in each fold: names for a DataFrame, else positions

    def __repr__(self) -> str:
        return (
            f"CrossValidation(score={self.score:.4g}, standard_error={self.standard_error:.2g}, "
            f"pooled_score={self.pooled_score:.4g}, folds={len(self.fold_scores)})"
        )


def cross_validate(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    loss: Any = None,
    groups: Data = None,
    sample_weight: Data = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> CrossValidation:
    """Scores any scikit-learn estimator on rows that it was not fitted to.

    Given a search, this is nested cross-validation.

    Parameters
    ----------
    cv : int, "loo", splitter, or pairs of (train, test) row numbers
        An integer means shuffled folds, stratified for a classifier.
    scoring : str, scorer or None
        As in scikit-learn. None is the estimator's own score: accuracy, or R².
    loss : matrix
        loss[true, predicted], with the classes in sorted order. The score is minus its mean.
    groups : array
        Rows of one group stay in one fold, in a search's own folds too.
    sample_weight : array
        Weights the fits and the scores alike.
    n_jobs : int or None
        As in joblib. With None, this package's models use all cores and others use one.
    random_state : int
        Seeds the shuffle.
    """
    task = make_task(estimator, X, y, sample_weight, groups)
    split = make_split(cv, estimator, task.X, task.y, task.groups, random_state)
    scorer = make_scoring(scoring, loss, estimator, task.y, split.pooled)
    predicts, chooses = hasattr(estimator, "predict"), any(map(splits_rows, _steps(estimator)))
    task = dataclasses.replace(task, responses=("predict",) * predicts + (_choices,) * chooses)
    with Progress("cross_validate", 1, verbose):
        evaluation, held = Study(estimator, task, split, scorer, n_jobs).held_out({})
    score, error, fold_scores, _ = evaluation
    params, features = zip(*held.parts(_choices) if chooses else [(None, None)], strict=True)
    return CrossValidation(
        score,
        error,
        _pooled_score(held, scorer) if fold_scores.size else score,
        fold_scores if fold_scores.size else _small_fold_scores(held, scorer),
        _predictions(held) if predicts else None,
        None if params[0] is None else list(params),
        None if features[0] is None else list(features),
    )


def _pooled_score(held: HeldOut, scoring: Scoring) -> float:
    try:
        return held.pooled_score(scoring) if scoring.can_pool else math.nan
    except ValueError:  # folds with different classes give answers of different shapes
        return math.nan


def _small_fold_scores(held: HeldOut, scoring: Scoring) -> Floats:
    """What each fold adds to the pooled score; NaN if that is no mean over rows."""
    (y, weights), folds = held.truth(held.rows), held.fold_of_each_row
    terms = row_terms(scoring, y, np.concatenate(held.answers(scoring)), weights)
    if terms is None:
        return np.full(len(held.task.folds), np.nan)
    weights = np.ones(len(terms)) if weights is None else weights
    with np.errstate(invalid="ignore"):
        means = np.bincount(folds, weights * terms) / np.bincount(folds, weights)
    return np.asarray(scoring.metric.finish(means))  # type: ignore[attr-defined]


def _predictions(held: HeldOut) -> np.ndarray | None:
    rows = held.rows
    if not np.array_equal(np.sort(rows), np.arange(row_count(held.task.X))):
        return None
    return np.asarray(np.concatenate(held.parts("predict"))[np.argsort(rows)])


def _steps(model: Any) -> list[Any]:
    """The model's parts, in the order in which rows pass them."""
    if isinstance(model, Pipeline):
        return [part for _, step in model.steps for part in _steps(step)]
    inner = getattr(model, "best_estimator_", None)
    return [model] if inner is None else [model, *_steps(inner)]


def _choices(model: Any, X: Data, *_: Any) -> tuple[Any, Any]:
    steps = _steps(model)
    params = next((step.best_params_ for step in steps if hasattr(step, "best_params_")), None)
    selectors = [at for at, step in enumerate(steps) if hasattr(step, "get_support")]
    if not selectors:
        return params, None
    given = np.asarray(getattr(X, "columns", np.arange(X.shape[1] if hasattr(X, "shape") else 0)))
    names = given if len(given) else None
    for step in steps[: selectors[-1] + 1]:
        if hasattr(step, "get_support"):
            kept = step.get_support(indices=True)
            names = kept if names is None else names[kept]
        elif hasattr(step, "transform") and not hasattr(step, "best_estimator_"):
            names = _names_after(step, names)
    return params, names


def _names_after(step: Any, names: Any) -> Any:
    """Unchanged for a step that keeps its columns, such as a scaler. None if they are unknown."""
    if names is None or not hasattr(step, "get_feature_names_out"):
        return None
    texts = np.asarray(getattr(step, "feature_names_in_", [str(name) for name in names]), object)
    after = step.get_feature_names_out(texts)
    return names if np.array_equal(after, texts) else after
