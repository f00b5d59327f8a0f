"""The one driver. It evaluates the batches that strategies propose; it caches, logs, resumes."""

import dataclasses
import threading
from collections import defaultdict
from collections.abc import Hashable, Iterable
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier, is_regressor
from sklearn.utils import column_or_1d, indexable

from kernelmethods.base.encoding import as_text
from kernelmethods.base.memo import Memo
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Candidate, Outcome, Task, candidate_key, final_step
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_labels, check_targets, check_weights, row_count
from kernelmethods.base.workers import Workers
from kernelmethods.selection.checkpoint import Checkpoint
from kernelmethods.selection.evaluation import Evaluation, HeldOut, evaluate
from kernelmethods.selection.folds import Split
from kernelmethods.selection.jobs import FEATURES, Job, plan, run_all
from kernelmethods.selection.pipelines import Variants, as_estimator
from kernelmethods.selection.scoring import Scoring
from kernelmethods.selection.simplicity import complexity, winner


def make_task(estimator: Any, X: Data, y: Data, sample_weight: Data, groups: Data) -> Task:
    """The checked data, with no folds or responses yet."""
    X, y, groups = indexable(X, y, groups)
    if sparse.issparse(y):
        raise ValueError("y must be dense; got a sparse matrix. Pass y.toarray().")
    if y is not None:
        y = np.asarray(y)
        y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) and is_classifier(estimator) else y
    if is_regressor(estimator):
        y = check_targets(y, row_count(X), many=True)
    elif is_classifier(estimator) and np.ndim(y) < 2:
        check_labels(y, row_count(X))
    weights = None if sample_weight is None else check_weights(sample_weight, row_count(X))
    return Task(X, y, weights, None if groups is None else _checked_groups(groups), [], ())


def _checked_groups(groups: Data) -> np.ndarray:
    import pandas as pd

    groups = np.asarray(groups)
    if groups.ndim != 1 or pd.isna(groups).any():
        raise ValueError("groups must have one label for each row, and none may be missing.")
    return groups


class Study:
    """An estimator on fixed folds, and every distinct candidate that has been evaluated so far."""

    def __init__(
        self,
        estimator: Any,
        task: Task,
        split: Split,
        scoring: Scoring,
        n_jobs: int | None,
        checkpoint: Checkpoint | None = None,
        stage: str = "",
    ) -> None:
        responses = tuple(dict.fromkeys((scoring.response, *task.responses)))
        self.task = dataclasses.replace(task, folds=split.folds, responses=responses)
        self.estimator, self.split, self.scoring = estimator, split, scoring
        self.checkpoint, self.stage = checkpoint, stage
        self.candidates: list[Candidate] = []
        self.evaluations: list[Evaluation] = []
        self._by_kind: dict[type, Study] = {}
        self._positions: dict[Hashable, int] = {}
        self._variants, self._workers = Variants(estimator), Workers(self.task, n_jobs)

    def __len__(self) -> int:
        return len(self.candidates)

    def __contains__(self, candidate: Candidate) -> bool:
        return candidate_key(candidate) in self._positions

    def position(self, candidate: Candidate) -> int:
        return self._positions[candidate_key(candidate)]

    def on(self, split: Split, stage: str) -> Self:
        """A new study on other folds."""
        task, n_jobs = dataclasses.replace(self.task, kept=Memo()), self._workers.n_jobs
        return type(self)(self.estimator, task, split, self.scoring, n_jobs, self.checkpoint, stage)

    def best(self, rule: str = "best") -> int:
        return winner(self.estimator, self.candidates, self.evaluations, rule)

    def evaluate(self, candidates: Iterable[Candidate]) -> list[Evaluation]:
        keyed = [(candidate_key(candidate), candidate) for candidate in candidates]
        new = {key: candidate for key, candidate in keyed if key not in self._positions}
        keys = sorted(new, key=lambda key: complexity(new[key]))
        studies = {key: self._suited_to(new[key]) for key in keys}
        found: dict[int, Evaluation] = {}
        try:
            for study in dict.fromkeys(studies.values()):
                own = {at: new[key] for at, key in enumerate(keys) if studies[key] is study}
                study._evaluate_new(own, found)
        finally:  # what has been finished counts, also when time runs out
            finished = {keys[index]: evaluation for index, evaluation in list(found.items())}
            for key in filter(finished.__contains__, new):
                self._positions[key] = len(self.candidates)
                self.candidates.append(new[key])
                self.evaluations.append(finished[key])
        return [self.evaluations[self._positions[key]] for key, _ in keyed]

    def _suited_to(self, candidate: Candidate) -> "Study":
        """This study, unless the candidate brings an estimator that is scored by another method."""
        model = candidate.get(final_step(self.estimator)[0].removesuffix("__"))
        if model is None or self.scoring.adapt is None:
            return self
        if type(model) not in self._by_kind:
            scoring = dataclasses.replace(self.scoring.adapt(model), adapt=None)
            task, rest = dataclasses.replace(self.task, responses=()), (self.checkpoint, self.stage)
            other = Study(self.estimator, task, self.split, scoring, self._workers.n_jobs, *rest)
            self._by_kind[type(model)] = (
                self if scoring.response == self.scoring.response else other
            )
        return self._by_kind[type(model)]

    def _evaluate_new(self, candidates: dict[int, Candidate], found: dict[int, Evaluation]) -> None:
        texts = {at: as_text(each) for at, each in candidates.items() if self.checkpoint}
        logged = self.checkpoint.found if self.checkpoint else {}
        waiting: dict[int, list[Outcome]] = defaultdict(list)
        jobs, lock = [], threading.Lock()
        # A chain that was cut short is run whole again, so that its warm starts are the same.
        for job in plan(self._variants, self.task, candidates):
            if logged and all((self.stage, texts[index]) in logged for index in job.candidates):
                with portion(len(job.models) * len(job.folds) / len(self.task.folds)):
                    found |= {index: logged[self.stage, texts[index]] for index in job.candidates}
            else:
                jobs.append(job)

        def deliver(job: Job, outcomes: list[Outcome]) -> None:
            with lock:
                for outcome in outcomes:
                    waiting[job.candidates[outcome.model]].append(outcome)
                for index in job.candidates:
                    if sum(len(o.folds) for o in waiting[index]) == len(self.task.folds):
                        found[index] = self._score(candidates[index], waiting.pop(index))
                        if self.checkpoint and (self.stage, texts[index]) not in logged:
                            self.checkpoint.append(self.stage, texts[index], found[index])

        run_all(self._workers, jobs, deliver)

    def _score(self, candidate: Candidate, outcomes: list[Outcome]) -> Evaluation:
        params = {name: value for name, value in candidate.items() if name != FEATURES}
        model = self.scoring.decide and as_estimator(self._variants.of(params))
        return evaluate(self.task, self.scoring, self.split.pooled, outcomes, model)

    def held_out(self, candidate: Candidate) -> tuple[Evaluation, HeldOut]:
        """With its responses, which are neither kept nor logged. Raises if the candidate fails."""
        if (study := self._suited_to(candidate)) is not self:
            return study.held_out(candidate)
        outcomes = self.outcomes(candidate, self.task)
        if (evaluation := self._score(candidate, outcomes)).failure is not None:
            raise evaluation.failure
        return evaluation, HeldOut(self.task, outcomes)

    def outcomes(self, candidate: Candidate, task: Task) -> list[Outcome]:
        """Unscored, so `task` may have other responses or targets than the study's own."""
        workers = self._workers if task is self.task else Workers(task, self._workers.n_jobs)
        found: list[Outcome] = []
        run_all(
            workers, plan(self._variants, task, {0: candidate}), lambda _, more: found.extend(more)
        )
        return found
