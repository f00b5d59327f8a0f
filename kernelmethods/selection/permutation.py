"""y-randomisation: how often does the same procedure score as well with y shuffled?"""

import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import StratifiedKFold

from kernelmethods.base.progress import Progress, portion
from kernelmethods.base.sharing import Outcome
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import check_number, row_count, seed_of
from kernelmethods.selection.evaluation import evaluate
from kernelmethods.selection.folds import Split, make_split, make_splitter
from kernelmethods.selection.scoring import make_scoring
from kernelmethods.selection.study import Study, make_task

MOST_PERMUTATIONS = 1_000_000
_TARGET_ENTRIES = 2**22


@dataclasses.dataclass(frozen=True, eq=False)
class PermutationTest:
    score: float
    pvalue: float  # the true y counts as one more permutation, so it is never 0
    permutation_scores: Floats

    def __repr__(self) -> str:
        return (
            f"PermutationTest(score={self.score:.4g}, pvalue={self.pvalue:.3g}, "
            f"chance={self.permutation_scores.mean():.4g}, "
            f"permutations={len(self.permutation_scores)})"
        )


def permutation_test(
    estimator: Any,
    X: Data,
    y: Data,
    *,
    n_permutations: int = 199,
    cv: Any = 5,
    scoring: Any = None,
    loss: Any = None,
    groups: Data = None,
    sample_weight: Data = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> PermutationTest:
    """Cross-validates with the true y and with shuffled ones. Arguments are `cross_validate`'s.

    If each group has one y, as replicates do, whole groups swap theirs. Otherwise y is shuffled
    within each group.
    """
    check_number(
        "n_permutations", n_permutations, at_least=1, at_most=MOST_PERMUTATIONS, whole=True
    )
    if y is None:
        raise ValueError("A permutation test shuffles y; got y=None.")
    task = dataclasses.replace(make_task(estimator, X, y, sample_weight, groups), many_targets=True)
    splitter = make_splitter(cv, estimator, row_count(task.X), task.y, task.groups, random_state)
    split = make_split(
        cv if isinstance(cv, str) else splitter, estimator, task.X, task.y, task.groups, 0
    )
    scorer = make_scoring(scoring, loss, estimator, task.y, split.pooled)
    # Shuffled within its folds, y stays stratified and the folds keep their Gram matrices.
    fixed = type(splitter) is StratifiedKFold
    strata = _fold_numbers(split, len(task.y)) if fixed else task.groups
    orders = _orders(task.y, strata, not fixed, np.random.default_rng(seed_of(random_state)))
    follows_y = not fixed and "Stratified" in type(splitter).__name__

    def score_of(y: Any) -> float:
        folds = make_split(splitter, estimator, task.X, y, task.groups, 0) if follows_y else split
        study = Study(estimator, dataclasses.replace(task, y=y), folds, scorer, n_jobs)
        return study.held_out({})[0].score

    with Progress("permutation_test", n_permutations + 1, verbose):
        study = Study(estimator, task, split, scorer, n_jobs)
        score = study.held_out({})[0].score
        if (
            getattr(estimator, "_fits_targets_apart", False)
            and task.y.ndim == 1
            and scorer.can_pool
        ):
            scores = _all_at_once(study, orders, n_permutations)
        else:
            scores = np.array([score_of(task.y[next(orders)]) for _ in range(n_permutations)])
    as_good = np.count_nonzero(scores >= score - 1e-12 * abs(score))
    return PermutationTest(score, (as_good + 1) / (n_permutations + 1), scores)


def _fold_numbers(split: Split, rows: int) -> Indices:
    numbers = np.zeros(rows, np.int64)
    for number, fold in enumerate(split.folds):
        numbers[fold.test] = number
    return numbers


def _orders(y: Any, strata: Any, may_swap: bool, rng: np.random.Generator) -> Iterator[Indices]:
    """Row numbers from which each row takes its y."""
    _, first, codes = np.unique(
        np.zeros(len(y)) if strata is None else strata, return_index=True, return_inverse=True
    )
    swap = may_swap and np.array_equal(y, y[first][codes])
    places = np.argsort(np.argsort(codes, kind="stable"))
    while True:
        yield (
            rng.permutation(first)[codes]
            if swap
            else np.lexsort((rng.random(len(y)), codes))[places]
        )


def _all_at_once(study: Study, orders: Iterator[Indices], count: int) -> Floats:
    """A network takes the shuffled targets as columns of one y, for one factorisation a fold."""
    task, scores = study.task, list[float]()
    step = math.ceil(_TARGET_ENTRIES / len(task.y))
    while size := min(step, count - len(scores)):
        targets = np.column_stack([task.y[next(orders)] for _ in range(size)])
        with portion(size):
            together = study.outcomes({}, dataclasses.replace(task, y=targets))
        for column in range(size):
            own = dataclasses.replace(task, y=targets[:, column])
            found = evaluate(own, study.scoring, study.split.pooled, _column(together, column))
            if found.failure is not None:
                raise found.failure
            scores.append(found.score)
    return np.array(scores)


def _column(outcomes: list[Outcome], column: int) -> list[Outcome]:
    return [
        outcome
        if isinstance(outcome.result, Exception)
        else outcome._replace(result=[response[:, column] for response in outcome.result])
        for outcome in outcomes
    ]
