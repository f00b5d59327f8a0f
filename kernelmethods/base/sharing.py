"""The sharing protocol: how models that differ little answer many folds at once.

A model says which others it can work with. Any other estimator gets plain refits.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from kernelmethods.base import memo
from kernelmethods.base.encoding import identity
from kernelmethods.base.parallel import stop_if_asked
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import take_rows

Candidate: TypeAlias = dict[str, Any]
Value = TypeVar("Value")
_PACKAGES = "kernelmethods", "sklearn"
_ANSWERS = {
    "fit",
    "predict",
    "decision_function",
    "predict_proba",
    "predict_log_proba",
    "score_samples",
}


class Fold(NamedTuple):
    train: Indices
    test: Indices


class EachRowOut(Sequence[Fold]):
    """Leave-one-out on some rows, without holding a list of rows for each fold."""

    def __init__(self, rows: Indices) -> None:
        self.rows = rows

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, fold: Any) -> Any:
        return Fold(np.delete(self.rows, fold), self.rows[[fold]])


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Task:
    X: Data
    y: Any
    weights: Floats | None
    groups: Any
    folds: Sequence[Fold]
    # What to compute on the test rows: a method's name, or a function (model, X, y, weights).
    responses: tuple[str | Callable[..., Any], ...]
    many_kernels: bool = False  # more kernels will follow on these rows
    many_targets: bool = False  # this kernel will come again, with another y
    kept: memo.Memo = dataclasses.field(default_factory=memo.Memo)
    scope: tuple[Hashable, ...] = ()  # tells this X from others that use the same memo
    siblings: int = 1  # how many such there are

    def once(
        self,
        key: Hashable,
        compute: Callable[[], Value],
        entries: Callable[[Value], int] = lambda _: 1,
    ) -> Value:
        """What `compute` gives, which later jobs on the same X can have too."""
        return self.kept.get((*self.scope, key), compute, entries)

    def can_keep(self, entries: int) -> bool:
        return 1.25 * entries * self.siblings <= memo.room()

    def training_weights(self, fold: int, weights: Floats) -> Floats:
        """A fold as weights on all the rows: 0 for those left out."""
        return weights * np.bincount(self.folds[fold].train, minlength=len(weights))

    def test_rows(self, folds: Sequence[int] | Indices) -> Indices:
        if isinstance(self.folds, EachRowOut):
            return np.asarray(self.folds.rows[np.asarray(folds)])
        return np.concatenate([self.folds[fold].test for fold in folds])


class Outcome(NamedTuple):
    model: int  # its position among those that were asked
    folds: Sequence[int] | Indices  # just one, except in leave-one-out
    result: list[Any] | Exception  # the responses on those folds' test rows, or why there are none


def shares_work(model: Any) -> bool:
    """Whether it has the protocol's two methods.

    `sharing_key(task)` is equal for models that can answer together; None asks for refits.
    `held_out(task, models, folds)` gives an `Outcome` for each of those models on each fold.
    """
    return hasattr(type(model), "sharing_key")


@functools.lru_cache(maxsize=64)
def _answers_in_its_own_way(kind: Any) -> bool:
    """Whether a user's subclass overrides a method that the sharing would pass by."""
    subclasses = itertools.takewhile(lambda each: "held_out" not in vars(each), kind.__mro__)
    foreign = (each for each in subclasses if each.__module__.partition(".")[0] not in _PACKAGES)
    return any(not _ANSWERS.isdisjoint(vars(each)) for each in foreign)


def sharing_key(model: Any, task: Task) -> Hashable | None:
    if not shares_work(model) or _answers_in_its_own_way(model.__class__):
        return None
    key = model.sharing_key(task) if all(isinstance(r, str) for r in task.responses) else None
    return None if key is None else (id(type(model)), key)


def candidate_key(candidate: Candidate) -> Hashable:
    return tuple((name, identity(candidate[name])) for name in sorted(candidate))


def with_params(estimator: Any, candidate: Candidate) -> Any:
    return clone(estimator).set_params(**clone(candidate, safe=False))


def variant_of(model: Any, candidate: Candidate) -> Any:
    """`with_params`, quicker for this package's models. Clone it before a fit."""
    if not (shares_work(model) and candidate.keys() <= vars(model).keys()):
        return with_params(model, candidate)
    variant = object.__new__(type(model))
    vars(variant).update(vars(model), **candidate)
    return variant


def final_step(model: Any) -> tuple[str, Any]:
    """The prefix of the parameters of the estimator that a Pipeline ends in, and that estimator."""
    prefix = ""
    while isinstance(model, Pipeline):
        step, model = model.steps[-1]
        prefix += f"{step}__"
    return prefix, model


def splits_rows(model: Any) -> bool:
    """Whether its fit makes folds of its own. scikit-learn's searches take groups as **params."""
    return hasattr(model, "cv") and (
        hasattr(model, "error_score") or has_fit_parameter(model, "groups")
    )


def fit_params(
    model: Any, weights: Floats | None, groups: Any, last: bool = True
) -> dict[str, Any]:
    """Weights go to a Pipeline's last step. Steps that split rows get weights and groups."""
    if isinstance(model, Pipeline):
        return {
            f"{name}__{key}": value
            for name, step in model.steps
            for key, value in fit_params(step, weights, groups, last and step is model[-1]).items()
        }
    splits = splits_rows(model)
    params = {"groups": groups} if splits and groups is not None else {}
    weighted = last or (splits and has_fit_parameter(model, "sample_weight"))
    return params | ({"sample_weight": weights} if weighted and weights is not None else {})


def labels_of(task: Task, rows: Indices) -> list[Any]:
    """y, weights and groups."""
    return [a if a is None else a[rows] for a in (task.y, task.weights, task.groups)]


def rows_of(task: Task, rows: Indices) -> list[Any]:
    """X, y, weights and groups."""
    return [take_rows(task.X, rows), *labels_of(task, rows)]


def refits(task: Task, models: Sequence[Any], folds: Sequence[int] | Indices) -> Iterator[Outcome]:
    for position, model in enumerate(models):
        for fold in folds:
            stop_if_asked()
            try:
                result: list[Any] | Exception = _refit(task, model, task.folds[fold])
            except Exception as error:  # whatever one candidate raises, the others go on
                result = error
            yield Outcome(position, [fold], result)


def _refit(task: Task, model: Any, fold: Fold) -> list[Any]:
    (X, y, weights, groups), (queries, *truth, _) = (rows_of(task, rows) for rows in fold)
    if get_tags(model).input_tags.pairwise:
        X, queries = (np.asarray(part)[:, fold.train] for part in (X, queries))
    fitted = clone(model).fit(X, y, **fit_params(model, weights, groups))
    return respond(task, fitted, queries, *truth)


def respond(task: Task, fitted: Any, X: Data, *truth: Any) -> list[Any]:
    """`truth` is y and the weights."""
    return [
        getattr(fitted, response)(X) if isinstance(response, str) else response(fitted, X, *truth)
        for response in task.responses
    ]
