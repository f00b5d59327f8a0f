"""From a candidate's held-out responses to its score and that score's standard error."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.sharing import EachRowOut, Outcome, Task
from kernelmethods.base.types import Floats, Indices
from kernelmethods.selection.scoring import Scoring, row_terms

_JACKKNIFE_BLOCKS = 20


class Evaluation(NamedTuple):
    score: float  # NaN if it failed
    standard_error: float
    fold_scores: Floats  # empty if the score is pooled
    failure: Exception | None = None


def failed(error: Exception) -> Evaluation:
    return Evaluation(math.nan, math.nan, np.empty(0), error)


class HeldOut:
    """One candidate's responses, in the order of the folds. Raises the first fold's failure."""

    def __init__(self, task: Task, outcomes: Sequence[Outcome], model: Any = None) -> None:
        self.model = model
        self.task, self.outcomes = task, sorted(outcomes, key=lambda outcome: outcome.folds[0])
        for outcome in self.outcomes:
            if isinstance(outcome.result, Exception):
                raise outcome.result

    def parts(self, response: Any) -> list[Any]:
        position = self.task.responses.index(response)
        return [outcome.result[position] for outcome in self.outcomes]  # type: ignore[index]

    @property
    def folds(self) -> Indices:
        return np.concatenate([outcome.folds for outcome in self.outcomes])

    @property
    def rows(self) -> Indices:
        """The row that each of the joined responses is for."""
        return self.task.test_rows(self.folds)

    @property
    def fold_of_each_row(self) -> Indices:
        folds = self.folds
        if isinstance(self.task.folds, EachRowOut):
            return folds
        return folds.repeat([len(self.task.folds[fold].test) for fold in folds])

    def truth(self, rows: Indices) -> tuple[Any, Floats | None]:
        y, weights = self.task.y, self.task.weights
        return None if y is None else y[rows], None if weights is None else weights[rows]

    def answers(self, scoring: Scoring) -> list[Any]:
        """What is scored, for each outcome."""
        parts = self.parts(scoring.response)
        if scoring.decide is None:
            return parts
        y, weights = self.truth(self.rows)
        return np.split(
            scoring.decide(self.model, y, parts, weights), np.cumsum([*map(len, parts[:-1])])
        )

    def pooled_score(self, scoring: Scoring) -> float:
        y, weights = self.truth(self.rows)
        return scoring.metric(y, np.concatenate(self.answers(scoring)), weights)


def evaluate(
    task: Task, scoring: Scoring, pooled: bool, outcomes: Sequence[Outcome], model: Any = None
) -> Evaluation:
    try:
        held = HeldOut(task, outcomes, model)
        return _pooled(held, scoring) if pooled and scoring.can_pool else _by_fold(held, scoring)
    except Exception as error:  # whatever one candidate or its score raises, the others go on
        return failed(error)


def _by_fold(held: HeldOut, scoring: Scoring) -> Evaluation:
    scores = np.empty(len(held.task.folds))
    tested = trained = 0
    for fold, answer in enumerate(held.answers(scoring)):
        train, test = held.task.folds[fold]
        y, weights = held.truth(test)
        if weights is not None and not weights.any():
            raise ValueError(f"Every test row of fold {fold} has weight 0. Drop such rows first.")
        scores[fold] = score = scoring.metric(y, answer, weights)
        tested, trained = tested + len(test), trained + len(train)
        if math.isnan(score):
            raise ValueError(
                f"The score is undefined (NaN) on fold {fold}, which has {len(test)} test rows. "
                "Use fewer folds, or another scoring."
            )
    return from_fold_scores(scores, tested / trained)


def from_fold_scores(scores: Floats, test_ratio: float) -> Evaluation:
    """Folds share training rows, so their scores agree more than independent ones would.

    Nadeau and Bengio (2003) add the ratio of test rows to training rows to 1 / folds.
    """
    count, mean = len(scores), float(scores.sum()) / len(scores)
    if count < 2 or not math.isfinite(mean):
        return Evaluation(mean, math.nan, scores)
    variance = float((scores - mean) @ (scores - mean)) / (count - 1)
    return Evaluation(mean, math.sqrt(variance * (1 / count + test_ratio)), scores)


def _pooled(held: HeldOut, scoring: Scoring) -> Evaluation:
    rows, answers = held.rows, np.concatenate(held.answers(scoring))
    y, weights = held.truth(rows)
    if math.isnan(score := scoring.metric(y, answers, weights)):
        raise ValueError("The score of the pooled predictions is undefined (NaN).")
    folds = held.fold_of_each_row
    return Evaluation(score, _jackknife(scoring, y, answers, weights, folds), np.empty(0))


def _jackknife(scoring: Scoring, y: Any, answers: Any, weights: Floats | None, folds: Any) -> float:
    """The standard error, from the scores without each fold; or each of 20 blocks of folds."""
    if (terms := row_terms(scoring, y, answers, weights)) is not None:
        weights = np.ones(len(terms)) if weights is None else weights
        sums, totals = np.bincount(folds, weights * terms), np.bincount(folds, weights)
        with np.errstate(divide="ignore", invalid="ignore"):
            means = (sums.sum() - sums) / (totals.sum() - totals)
            scores = scoring.metric.finish(means)[totals > 0]  # type: ignore[attr-defined]
    else:
        blocks, scores = folds % _JACKKNIFE_BLOCKS, np.empty(0)
        try:
            for kept in (blocks != block for block in np.unique(blocks)):
                own = None if weights is None else weights[kept]
                scores = np.append(scores, scoring.metric(y[kept], answers[kept], own))
        except ValueError:  # without one block, a class is missing
            return math.nan
    return (
        float(np.sqrt((len(scores) - 1) * scores.var())) if np.isfinite(scores).all() else math.nan
    )
