"""The one driver: it runs a model's jobs on a batch of candidates, scores them, shows progress."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import column_or_1d, indexable

from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import Progress
from kernelmethods.base.sharing import Candidate, Job, Task, jobs_for
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_labels, check_weights, row_count
from kernelmethods.selection.folds import make_folds
from kernelmethods.selection.scoring import make_scoring


@dataclasses.dataclass
class Evaluation:
    """One candidate's results, a fold at a time."""

    scores: Floats  # NaN where it failed
    predictions: list[Any]
    failure: Exception | None = None


class Evaluator:
    def __init__(
        self,
        estimator: Any,
        X: Data,
        y: Data,
        *,
        cv: Any,
        scoring: Any,
        groups: Data,
        sample_weight: Data,
        random_state: Any,
    ) -> None:
        X, y, groups = indexable(X, y, groups)
        if y is not None:
            y = np.asarray(y)
            y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
            if is_classifier(estimator) and y.ndim == 1:
                check_labels(y, row_count(X))
        weights = None if sample_weight is None else check_weights(sample_weight, row_count(X))
        folds = make_folds(cv, estimator, X, y, groups, random_state)
        self.estimator, self.scoring = estimator, make_scoring(scoring, estimator, y)
        self.task = Task(X, y, weights, folds, self.scoring.responses)

    def evaluate(
        self, candidates: Sequence[Candidate], title: str, verbose: bool, keep_predictions: bool
    ) -> list[Evaluation]:
        folds = len(self.task.folds)
        evaluations = [Evaluation(np.full(folds, np.nan), [None] * folds) for _ in candidates]
        failures: dict[tuple[int, int], Exception] = {}

        def run(job: Job) -> None:
            for candidate, fold, result in job.run():
                score = result if isinstance(result, Exception) else self._score(fold, result)
                if isinstance(score, Exception):
                    failures[candidate, fold] = score
                else:
                    evaluations[candidate].scores[fold] = score
                if keep_predictions and not isinstance(result, Exception):
                    evaluations[candidate].predictions[fold] = result[0]
                progress.advance()

        with Progress(title, len(candidates) * folds, verbose) as progress:
            jobs = jobs_for(self.estimator, self.task, candidates)
            shared = [job for job in jobs if job.entries is not None]
            largest = max((job.entries or 1 for job in shared), default=1)
            parallel_map(run, shared, threads=max(1, budget_entries() // largest))
            for job in jobs:
                if job.entries is None:
                    run(job)
        for (candidate, _), error in sorted(failures.items(), reverse=True):
            evaluations[candidate].failure = error  # the first fold's is the last to be set
        return evaluations

    def _score(self, fold: int, responses: list[Any]) -> float | Exception:
        test = self.task.folds[fold].test
        y, weights = (None if a is None else a[test] for a in (self.task.y, self.task.weights))
        if weights is not None and not weights.any():
            return ValueError(f"Every test row of fold {fold} has weight 0. Drop such rows first.")
        try:
            score = self.scoring.score(responses, y, weights)
        except ValueError as error:
            return error
        if np.isnan(score):
            return ValueError(
                f"The score is undefined (NaN) on fold {fold}, which has {len(test)} test rows. "
                "Use fewer folds, or another scoring."
            )
        return score
