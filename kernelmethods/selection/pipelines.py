"""Sharing behind a Pipeline: its first steps are fitted once in each fold, its last step shares."""

import copy
import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from kernelmethods.base.encoding import digest
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import (
    Candidate,
    Fold,
    Outcome,
    Task,
    candidate_key,
    fit_params,
    labels_of,
    rows_of,
    shares_work,
    sharing_key,
    variant_of,
    with_params,
)
from kernelmethods.base.types import Data
from kernelmethods.kernel_choice import is_precomputed


@dataclasses.dataclass(eq=False)
class Piped:
    """A Pipeline as its first steps, which many candidates have in common, and its last."""

    template: Pipeline  # but for its last step
    front_key: Hashable
    last: Any
    config: dict[str, Any]  # scikit-learn keeps it for each thread

    def sharing_key(self, task: Task) -> Hashable | None:
        key = sharing_key(self.last, task)
        pairwise = key is None or _is_pairwise(self.last) or self._front_is_pairwise(task)
        return None if pairwise else (self.front_key, key)

    def _front_is_pairwise(self, task: Task) -> bool:
        first = self.template.steps[0][1]
        return task.once(("pairwise", self.front_key), lambda: _is_pairwise(first))

    def held_out(self, task: Task, models: Sequence["Piped"], folds: range) -> Iterator[Outcome]:
        lasts = [model.last for model in models]
        labels = digest(task.y) if task.many_targets else None  # a step may learn from y

        def run(fold: int) -> list[Outcome]:
            with portion(1 / len(folds)):
                key = "fold", self.front_key, fold, labels
                inner = task.once(key, lambda: self._prepared(task, fold, key), _size)
                inner = dataclasses.replace(inner, responses=task.responses)
                found = self.last.held_out(inner, lasts, range(1))
                return [outcome._replace(folds=[fold]) for outcome in found]

        return (outcome for found in parallel_map(run, folds) for outcome in found)

    def _prepared(self, task: Task, fold: int, key: Hashable) -> Task:
        """The fold's training rows and then its test rows, as the first steps leave them."""
        train, test = task.folds[fold]
        (X, y, weights, groups), (queries, *_) = rows_of(task, train), rows_of(task, test)
        with sklearn.config_context(**self.config):
            for _, step in self.template.steps[:-1]:
                if step is not None and step != "passthrough":
                    step, params = clone(step), fit_params(step, weights, groups, last=False)
                    X, queries = _fit_transform(step, X, y, params), step.transform(queries)
        rows = np.append(train, test)
        y, weights, groups = labels_of(task, rows)
        return dataclasses.replace(
            task, X=_stacked(X, queries), y=y, weights=weights, groups=groups,
            folds=[Fold(*np.split(np.arange(len(rows)), [len(train)]))],
            scope=(*task.scope, key), siblings=task.siblings * len(task.folds), many_targets=False,
        )  # fmt: skip


def _fit_transform(step: Any, X: Data, y: Any, params: dict[str, Any]) -> Data:
    if hasattr(step, "fit_transform"):  # for a target encoder it is more than fit, then transform
        return step.fit_transform(X, y, **params)
    return step.fit(X, y, **params).transform(X)


def _is_pairwise(step: Any) -> bool:
    if isinstance(step, Piped):
        return False
    if shares_work(step):
        return is_precomputed(getattr(step, "kernel", None))
    return hasattr(step, "__sklearn_tags__") and bool(get_tags(step).input_tags.pairwise)


def _stacked(top: Data, bottom: Data) -> Data:
    if sparse.issparse(top) or sparse.issparse(bottom):
        return sparse.vstack([sparse.csr_array(top), sparse.csr_array(bottom)], format="csr")
    if hasattr(top, "iloc"):
        import pandas as pd

        return pd.concat([top, bottom])
    return np.concatenate([top, bottom])


def _size(task: Task) -> int:
    return int(2 * task.X.size)


class Variants:
    """Makes an estimator's variants. A Pipeline's clone would take longer than its fits."""

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator
        self._fronts: dict[Hashable, Any] = {}

    def of(self, candidate: Candidate) -> Any:
        if type(self.estimator) is not Pipeline or "steps" in candidate:
            return variant_of(self.estimator, candidate)
        name, last = self.estimator.steps[-1]
        front, own = {}, {}
        for key, value in candidate.items():
            if key.startswith(f"{name}__"):
                own[key.removeprefix(f"{name}__")] = value
            elif key != name:
                front[key] = value
        front_key = candidate_key(front)
        if front_key not in self._fronts:
            self._fronts[front_key] = with_params(self.estimator, front)
        last = Variants(candidate.get(name, last)).of(own)
        return Piped(self._fronts[front_key], front_key, last, sklearn.get_config())


def as_estimator(variant: Any) -> Any:
    if not isinstance(variant, Piped):
        return variant
    pipeline = copy.copy(variant.template)
    pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], as_estimator(variant.last))]
    return pipeline
