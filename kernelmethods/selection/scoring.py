"""From a `scoring` argument to the responses that it needs and the score that they earn."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.metrics import get_scorer
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, get_tags

from kernelmethods.base.types import Floats


class Scoring(NamedTuple):
    responses: tuple[Any, ...]  # as in `Task`; the first is "predict", if there is such a method
    score: Callable[[list[Any], Any, Floats | None], float]  # (responses, y, weights)


def _accuracy(responses: list[Any], y: Any, weights: Floats | None) -> float:
    """scikit-learn's own checks its input at more cost than a small fit."""
    correct = np.asarray(responses[0]) == y
    return float(np.average(correct if correct.ndim == 1 else correct.all(axis=1), weights=weights))


def make_scoring(scoring: Any, estimator: Any, y: Any) -> Scoring:
    """`scoring` is a scikit-learn scorer or its name, or None for the estimator's own `score`."""
    scoring = _default_scoring(estimator) if scoring is None else scoring
    if not (isinstance(scoring, str) or callable(scoring)):
        raise ValueError(f"scoring must be one scorer or its name, such as 'f1'; got {scoring!r}.")
    if scoring == "accuracy":
        return Scoring(("predict",), _accuracy)
    scorer = get_scorer(scoring)
    predictions = ("predict",) if hasattr(estimator, "predict") else ()
    needed = _response_needed(scorer, estimator, y)
    if needed is None:  # it may look at anything, so it gets the fitted model
        return Scoring(
            (*predictions, functools.partial(_call, scorer)), lambda found, *_: found[-1]
        )

    def score(responses: list[Any], y_part: Any, weights: Floats | None) -> float:
        return _call(scorer, _Replay(estimator, classes, responses[-1]), None, y_part, weights)

    classes = np.unique(y)
    return Scoring(tuple(dict.fromkeys((*predictions, needed))), score)


def _call(scorer: Any, model: Any, X: Any, y: Any, weights: Floats | None) -> float:
    return float(scorer(model, X, y, **({} if weights is None else {"sample_weight": weights})))


def _default_scoring(estimator: Any) -> Any:
    while isinstance(estimator, Pipeline):
        estimator = estimator[-1]
    method: Any = getattr(type(estimator), "score", None)
    if method is None:
        raise ValueError(f"{type(estimator).__name__} has no score of its own. Pass scoring=.")
    names = {ClassifierMixin.score: "accuracy", RegressorMixin.score: "r2"}
    return names.get(method, _own_score)


def _own_score(model: Any, X: Any, y: Any, **weights: Any) -> Any:
    return model.score(X, y, **weights)


class _Asked(Exception):
    """Carries the name of the method that a scorer called."""


class _Replay(BaseEstimator):
    """Stands in for a fitted model before a scorer, with an answer that is known already."""

    def __init__(self, model: Any, classes: Any, answer: Any) -> None:
        self.model, self.classes, self.answer = model, classes, answer
        self.classes_ = classes

    def __sklearn_tags__(self) -> Tags:
        return get_tags(self.model)

    def __getattr__(self, name: str) -> Any:
        if name not in ("predict", "decision_function", "predict_proba") or not hasattr(
            self.model, name
        ):
            raise AttributeError(name)

        def respond(X: Any) -> Any:
            if self.answer is None:
                raise _Asked(name)
            return self.answer

        respond.__name__ = name
        return respond


def _response_needed(scorer: Any, estimator: Any, y: Any) -> str | None:
    """The one method that a scorer from `make_scorer` calls. None for any other function."""
    if y is not None and isinstance(scorer, type(get_scorer("accuracy"))):
        try:
            scorer(_Replay(estimator, np.unique(y), None), None, y)
        except _Asked as asked:
            return str(asked)
        except AttributeError:
            pass  # a candidate's parameters may bring the method
    return None
