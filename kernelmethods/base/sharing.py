"""The sharing protocol: how a model answers many candidates on many folds at once.

A model groups that work into jobs however suits it. Any other estimator gets plain refits.
"""

import copy
import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, runtime_checkable

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import take_rows

Candidate: TypeAlias = dict[str, Any]


class Fold(NamedTuple):
    train: Indices
    test: Indices


class Task(NamedTuple):
    X: Data
    y: Any
    weights: Floats | None
    folds: Sequence[Fold]
    # What to compute on the test rows: a method's name, or a function (model, X, y, weights).
    responses: tuple[str | Callable[..., Any], ...]

    def training_weights(self, fold: int, weights: Floats) -> Floats:
        """A fold as weights on all the rows: 0 for those left out."""
        return weights * np.bincount(self.folds[fold].train, minlength=len(weights))


class Outcome(NamedTuple):
    candidate: int
    fold: int
    result: list[Any] | Exception  # the task's responses, or why there are none


class Job(NamedTuple):
    run: Callable[[], Iterator[Outcome]]
    entries: int | None = None  # the kernel values that it holds; None if it must run alone


@runtime_checkable
class SharesWork(Protocol):
    def held_out_jobs(self, task: Task, candidates: Sequence[Candidate]) -> list[Job]:
        """Jobs that between them yield one outcome for each candidate and fold."""


def jobs_for(estimator: Any, task: Task, candidates: Sequence[Candidate]) -> list[Job]:
    if isinstance(estimator, SharesWork) and all(isinstance(r, str) for r in task.responses):
        return estimator.held_out_jobs(task, candidates)
    return [
        job
        for index, candidate in enumerate(candidates)
        for job in refit_jobs(with_params(estimator, candidate), task, index)
    ]


def with_params(estimator: Any, candidate: Candidate) -> Any:
    return clone(estimator).set_params(**clone(candidate, safe=False))


def variant_of(model: Any, candidate: Candidate) -> Any:
    """`with_params`, quicker, for a model whose fit changes none of its parameters."""
    if not candidate.keys() <= vars(model).keys():
        return with_params(model, candidate)
    variant = copy.copy(model)
    vars(variant).update(candidate)
    return variant


def refit_jobs(model: Any, task: Task, index: int, folds: Sequence[int] | None = None) -> list[Job]:
    chosen = range(len(task.folds)) if folds is None else folds
    return [Job(functools.partial(_refit, model, task, index, fold)) for fold in chosen]


def failed_job(error: Exception, index: int, folds: Sequence[int]) -> Job:
    return Job(lambda: (Outcome(index, fold, error) for fold in folds), 0)


def fit_weighted(model: Any, X: Data, y: Any, weights: Floats | None) -> Any:
    """In a Pipeline, the weights go to the last step."""
    if weights is None:
        return model.fit(X, y)
    prefix, last = "", model
    while isinstance(last, Pipeline):
        step, last = last.steps[-1]
        prefix += f"{step}__"
    return model.fit(X, y, **{f"{prefix}sample_weight": weights})


def _refit(model: Any, task: Task, index: int, fold: int) -> Iterator[Outcome]:
    train, test = task.folds[fold]

    def part(rows: Indices) -> tuple[Data, Any, Floats | None]:
        X = take_rows(task.X, rows)
        if get_tags(model).input_tags.pairwise:
            X = np.asarray(X)[:, train]
        y, weights = (None if a is None else take_rows(a, rows) for a in (task.y, task.weights))
        return X, y, weights

    try:
        fitted, held_out = fit_weighted(clone(model), *part(train)), part(test)
        result: list[Any] | Exception = [
            getattr(fitted, response)(held_out[0])
            if isinstance(response, str)
            else response(fitted, *held_out)
            for response in task.responses
        ]
    except Exception as error:  # whatever one candidate raises, the others go on
        result = error
    yield Outcome(index, fold, result)
