"""What the searches, `tune` and forward selection have in common: the settings of a study."""

import dataclasses
import warnings
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, MetaEstimatorMixin
from sklearn.exceptions import FitFailedWarning

from kernelmethods.base.encoding import changed_params, digest
from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import EachRowOut, Task
from kernelmethods.base.types import Data
from kernelmethods.selection.checkpoint import Checkpoint
from kernelmethods.selection.folds import Split, make_split
from kernelmethods.selection.scoring import Scoring, least_loss_scoring, make_scoring
from kernelmethods.selection.simplicity import ranks
from kernelmethods.selection.study import Study, make_task

# The folds stand for `cv` in a checkpoint. The others leave every evaluation as it is.
_NOT_FINGERPRINTED = ("cv", "n_jobs", "checkpoint", "verbose", "time_budget", "select")


@parameters
class Chooser(MetaEstimatorMixin, BaseEstimator):
    """Compares candidates by held-out score.

    Parameters
    ----------
    cv, scoring, n_jobs
        As in `cross_validate`.
    loss : matrix
        loss[true, predicted]. Each candidate decides for the least expected loss, and is scored
        by minus its mean loss.
    checkpoint : path
        Each finished evaluation is appended to this file, and the same call resumes from it.
    random_state : int
        Seeds the folds and the strategy.
    verbose : bool
        Show the progress bar at once, even in a log.
    """

    _: dataclasses.KW_ONLY
    cv: Any = 5
    scoring: Any = None
    loss: Any = None
    n_jobs: int | None = None
    checkpoint: Any = None
    random_state: Any = 0
    verbose: bool = False

    def _study(self, estimator: Any, X: Data, y: Data, sample_weight: Data, groups: Data) -> Study:
        task = make_task(estimator, X, y, sample_weight, groups)
        split = make_split(self.cv, estimator, task.X, task.y, task.groups, self.random_state)
        scoring, task = (
            self._scoring(estimator, task, split),
            dataclasses.replace(task, many_kernels=True),
        )
        log = None
        if self.checkpoint is not None:
            log = Checkpoint(self.checkpoint, self._fingerprint(task, split))
        return Study(estimator, task, split, scoring, self.n_jobs, log)

    def _scoring(self, estimator: Any, task: Task, split: Split) -> Scoring:
        if self.loss is not None:
            return least_loss_scoring(self.scoring, self.loss, estimator, task.y)
        return make_scoring(self.scoring, None, estimator, task.y, split.pooled)

    def _fingerprint(self, task: Task, split: Split) -> dict[str, str]:
        folds = split.folds.rows if isinstance(split.folds, EachRowOut) else split.folds
        return {
            "data": digest([task.X, task.y, task.weights, task.groups]),
            "folds": digest([folds, split.pooled]),
            "settings": digest([type(self), changed_params(self, _NOT_FINGERPRINTED)]),
        }


def _first_failure(study: Study) -> tuple[str, Exception]:
    pairs = zip(study.candidates, study.evaluations, strict=True)
    return next((f"The first, {c}: {e.failure}", e.failure) for c, e in pairs if e.failure)


def raise_if_all_failed(study: Study) -> None:
    if all(found.failure for found in study.evaluations):
        first, error = _first_failure(study)
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"All {len(study)} candidates failed. {first}") from error


def report_failures(study: Study) -> None:
    raise_if_all_failed(study)
    if count := sum(found.failure is not None for found in study.evaluations):
        message = f"{count} of {len(study)} candidates failed and rank last."
        warnings.warn(f"{message} {_first_failure(study)[0]}", FitFailedWarning, stacklevel=3)


def results_table(study: Study) -> dict[str, Any]:
    candidates, found = study.candidates, study.evaluations
    table: dict[str, Any] = {"params": candidates}
    for name in sorted({name for candidate in candidates for name in candidate}):
        values = (candidate.get(name) for candidate in candidates)
        table[f"param_{name}"] = np.fromiter(values, object, len(candidates))
    if folds := max(len(evaluation.fold_scores) for evaluation in found):
        missing = np.full(folds, np.nan)
        scores = np.array([missing if e.failure else e.fold_scores for e in found])
        table |= {f"split{fold}_test_score": column for fold, column in enumerate(scores.T)}
        with np.errstate(invalid="ignore"):
            table["std_test_score"] = scores.std(axis=1)
    return table | {
        "mean_test_score": np.array([evaluation.score for evaluation in found]),
        "standard_error": np.array([evaluation.standard_error for evaluation in found]),
        "rank_test_score": ranks(found),
        "failure": [None if e.failure is None else str(e.failure) for e in found],
    }
