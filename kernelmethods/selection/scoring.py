"""From `scoring` or `loss` to the responses that a score needs, and the score that they earn."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import get_scorer
from sklearn.utils import Tags, get_tags

from kernelmethods.base.classes import check_loss
from kernelmethods.base.sharing import final_step
from kernelmethods.base.types import Floats
from kernelmethods.selection.calibration import witness_of
from kernelmethods.selection.metrics import ROW_METRICS, RowMetric, loss_metric

_RANKINGS = ("roc_auc", "average_precision")
_NAMES = {"r2": "R²", "root_mean_squared_error": "RMSE", "roc_auc": "AUC"}
_METHODS = ("predict", "decision_function", "predict_proba")


@dataclasses.dataclass(frozen=True)
class Scoring:
    response: str | Callable[..., Any]  # as in `Task`
    metric: Callable[[Any, Any, Floats | None], float]  # (y, response, weights)
    # Turns the responses of all folds into labels for the metric: (model, y, by fold, weights).
    decide: Callable[[Any, Any, list[Any], Floats | None], Any] | None = None

    # The same score for another kind of estimator, which may answer by another method.
    adapt: Callable[[Any], "Scoring"] | None = None

    @property
    def can_pool(self) -> bool:
        """False where the response is already a fold's score."""
        return isinstance(self.response, str)


def make_scoring(scoring: Any, loss: Any, estimator: Any, y: Any, pooled: bool) -> Scoring:
    """`scoring` is a scikit-learn scorer or its name, or None for the estimator's own `score`."""
    if scoring is None and loss is None:
        scoring, loss = _default_scoring(estimator)
    if loss is not None:
        return Scoring("predict", loss_metric(*_checked_loss(scoring, loss, estimator, y)))
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer or its name, such as 'f1'; got {scoring!r}.")
    named = isinstance(scoring, str) and scoring in ROW_METRICS and np.ndim(y) == 1
    if named and (is_classifier(estimator) if scoring == "accuracy" else y.dtype.kind in "fiu"):
        return Scoring("predict", ROW_METRICS[scoring])
    scorer = get_scorer(scoring)
    if pooled and any(name in repr(scorer) for name in _RANKINGS):
        raise ValueError(
            f"scoring={scoring!r} cannot be used with leave-one-out: it would rank the decisions "
            "of different models, which gives 0 on pure noise. Use stratified k-fold, as in cv=10."
        )
    needed = _response_needed(scorer, estimator, y, pooled)
    adapt = functools.partial(make_scoring, scoring, None, y=y, pooled=pooled)
    if needed is None:  # it may look at anything, so it gets the fitted model
        return Scoring(functools.partial(_call, scorer), lambda _, score, __: float(score))
    classes = np.unique(y)

    def metric(truth: Any, response: Any, weights: Floats | None) -> float:
        return _call(scorer, _Replay(estimator, classes, needed, response), None, truth, weights)

    return Scoring(needed, metric, adapt=adapt)


def least_loss_scoring(scoring: Any, loss: Any, estimator: Any, y: Any) -> Scoring:
    """Scores the decisions of least expected loss, in place of the classifier's own."""
    matrix, classes = _checked_loss(scoring, loss, estimator, y)

    def decide(model: Any, truth: Any, answers: list[Any], weights: Floats | None) -> Any:
        evidence, calibration = witness_of(model, classes).calibrated(answers, truth, weights)
        return classes[(calibration.probabilities(evidence) @ matrix).argmin(axis=1)]

    adapt = functools.partial(least_loss_scoring, scoring, loss, y=y)
    return Scoring(
        witness_of(estimator, classes).method, loss_metric(matrix, classes), decide, adapt
    )


def readable_score(chooser: Any) -> tuple[str, float]:
    """What to call a search's score, and the sign that makes errors and losses positive."""
    scoring, loss = (
        (chooser._metric, None) if hasattr(chooser, "_metric") else _default_scoring(chooser)
    )
    return readable(
        "neg_mean_loss" if loss is not None else scoring if isinstance(scoring, str) else "score"
    )


def readable(name: str) -> tuple[str, float]:
    plain = name.removeprefix("neg_")
    return _NAMES.get(plain, plain.replace("_", " ")), 1.0 if plain == name else -1.0


def row_terms(scoring: Scoring, y: Any, response: Any, weights: Floats | None) -> Floats | None:
    """What each row adds to the score, if that is a mean over rows."""
    metric = scoring.metric
    return metric.terms(y, response, weights) if isinstance(metric, RowMetric) else None


def _checked_loss(scoring: Any, loss: Any, estimator: Any, y: Any) -> tuple[Floats, Any]:
    if scoring is not None:
        raise ValueError(f"Give loss or scoring={scoring!r}, not both: the loss is the score.")
    if not is_classifier(estimator) or np.ndim(y) != 1:
        raise ValueError(
            f"loss is for a classifier and one label a row; got {type(estimator).__name__} and y "
            f"of shape {np.shape(y)}. Use scoring."
        )
    classes = np.unique(y)
    return check_loss(loss, classes), classes


def _call(scorer: Any, model: Any, X: Any, y: Any, weights: Floats | None) -> float:
    return float(scorer(model, X, y, **({} if weights is None else {"sample_weight": weights})))


def _default_scoring(estimator: Any) -> tuple[Any, Any]:
    """(scoring, loss). A search is judged as it judges its candidates."""
    estimator = final_step(estimator)[1]
    if hasattr(estimator, "cv") and hasattr(estimator, "scoring"):
        scoring, loss = estimator.scoring, getattr(estimator, "loss", None)
        if loss is not None or isinstance(scoring, str) or callable(scoring):
            return scoring, loss
        if scoring is None and hasattr(estimator, "estimator"):
            return _default_scoring(estimator.estimator)
        if scoring is None:
            return "accuracy" if is_classifier(estimator) else "r2", None
    method: Any = getattr(type(estimator), "score", None)
    if method is None:
        raise ValueError(f"{type(estimator).__name__} has no score of its own. Pass scoring=.")
    names = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
    return names.get(method, _own_score), None


def _own_score(model: Any, X: Any, y: Any, **weights: Any) -> Any:
    return model.score(X, y, **weights)


class _Asked(Exception):
    """Carries the name of the method that a scorer called."""


class _Replay(BaseEstimator):
    """Stands in for a fitted model before a scorer, with an answer that is known already."""

    def __init__(self, model: Any, classes: Any, method: str | None, answer: Any) -> None:
        self.model, self.classes, self.method, self.answer = model, classes, method, answer
        self.classes_ = classes

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def __getattr__(self, name: str) -> Any:
        if name not in _METHODS or not hasattr(self.model, name):
            raise AttributeError(name)

        def respond(X: Any) -> Any:
            if self.method is None:
                raise _Asked(name)
            if name != self.method:
                raise ValueError(
                    f"With leave-one-out a scorer may call one method, and this one calls "
                    f"{self.method} and {name}. Use k-fold."
                )
            return self.answer

        respond.__name__ = name
        return respond


def _response_needed(scorer: Any, estimator: Any, y: Any, pooled: bool) -> str | None:
    """The one method that a scorer calls, if it comes from `make_scorer` or has to be pooled."""
    if y is not None and (pooled or isinstance(scorer, type(get_scorer("accuracy")))):
        try:
            scorer(_Replay(estimator, np.unique(y), None, None), None, y)
        except _Asked as asked:
            return str(asked)
        except (AttributeError, TypeError):
            pass  # it needs more than that, or a candidate's parameters bring the method
    return None
