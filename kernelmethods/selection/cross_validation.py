"""The held-out score of one model."""

import dataclasses
from typing import Any

import numpy as np

from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import row_count
from kernelmethods.selection.evaluation import Evaluator


@dataclasses.dataclass(frozen=True, eq=False)
class CrossValidation:
    score: float  # the mean over folds
    fold_scores: Floats
    predictions: np.ndarray | None  # for each row, if the folds test every row exactly once

    def __repr__(self) -> str:
        scores = np.array2string(self.fold_scores, precision=4, separator=", ", threshold=10)
        return f"CrossValidation(score={self.score:.4g}, fold_scores={scores})"


def cross_validate(
    estimator: Any,
    X: Data,
    y: Data = None,
    *,
    cv: Any = 5,
    scoring: Any = None,
    groups: Data = None,
    sample_weight: Data = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> CrossValidation:
    """Scores any scikit-learn estimator on rows that it was not fitted to.

    Parameters
    ----------
    cv : int, splitter, or pairs of (train, test) row numbers
        An integer means shuffled folds, stratified for a classifier.
    scoring : str, scorer or None
        As in scikit-learn. None is the estimator's own score: accuracy, or R².
    groups : array
        Rows of one group stay in one fold.
    sample_weight : array
        Weights the fits and the scores alike.
    random_state : int
        Seeds the shuffle.
    """
    evaluator = Evaluator(
        estimator, X, y, cv=cv, scoring=scoring, groups=groups,
        sample_weight=sample_weight, random_state=random_state,
    )  # fmt: skip
    (found,) = evaluator.evaluate([{}], "cross_validate", verbose, keep_predictions=True)
    if found.failure is not None:
        raise found.failure
    task, predictions = evaluator.task, None
    tested = np.concatenate([fold.test for fold in task.folds])
    if task.responses[0] == "predict" and np.array_equal(np.sort(tested), range(row_count(task.X))):
        predictions = np.concatenate(found.predictions)[np.argsort(tested)]
    return CrossValidation(float(found.scores.mean()), found.scores, predictions)
