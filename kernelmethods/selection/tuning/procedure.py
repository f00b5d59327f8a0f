"""The steps of `tune`: choose, fit, and estimate, each within its share of the time."""

import dataclasses
import math
import time
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from kernelmethods.base.parallel import time_limit
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Fold, Outcome, fit_params, respond, rows_of, with_params
from kernelmethods.base.types import Indices
from kernelmethods.base.validation import as_matrix
from kernelmethods.selection.default_spaces import target_sd
from kernelmethods.selection.evaluation import Evaluation, evaluate, failed
from kernelmethods.selection.folds import Split
from kernelmethods.selection.least_loss import deciding
from kernelmethods.selection.scoring import Scoring
from kernelmethods.selection.study import Study
from kernelmethods.selection.tuning import families, schedule

_TEST_BLOCKS = 20
_FOLDS_IN_A_HURRY = 10
_CLOSING_CANDIDATES = 12  # as a rule


class Procedure:
    """`whole` is a study on the user's folds. A choice is its studies, on ever more rows."""

    def __init__(self, whole: Study, loss: Any, seed: int, seconds: float) -> None:
        if seconds < math.inf and whole.split.pooled:  # each candidate would take a fit a row
            whole = whole.on(Split(schedule.joined(whole.split, _FOLDS_IN_A_HURRY), True), "")
        self.whole, self.task, self.loss, self.seed = whole, whole.task, loss, seed
        self.rows, self.classes = len(whole.task.y), is_classifier(whole.estimator)
        self.outer = schedule.outer_folds(whole.split, self.rows)
        self.holds_back = bool(self.outer) and self.rows > schedule.MOST_NESTED_ROWS
        self.estimates_at_once = self.holds_back or seconds < math.inf or bool(whole.checkpoint)
        self.deadline, self.was_cut_short = time.monotonic() + seconds, False

    def _left(self, share: float) -> float:
        return share * (self.deadline - time.monotonic())

    def choice(self) -> list[Study]:
        split = self.whole.split
        if self.holds_back:
            split = schedule.inside(split, self.outer[-1], self.rows)
        share = 0.6 if self.holds_back else 0.3
        with portion(1 - (1 - share) * self.estimates_at_once):
            return self._choose(split, "choice", self._left(share))

    def _choose(self, split: Split, stage: str, seconds: float) -> list[Study]:
        started = time.monotonic()
        rungs = schedule.rungs(split, self.task, self.classes, self.seed)
        first, *later = (self.whole.on(rung, f"{stage} {at}") for at, rung in enumerate(rungs))
        studies, scales = [first], self._scales(rungs[0].folds[-1].train)
        with portion(0):
            families.begin(first, scales)  # so that there is a model, however short the time
        with time_limit(seconds - (time.monotonic() - started)):
            with portion(1 / len(rungs), families.usual_count(scales)):
                families.explore(first, scales)
            for study in later:
                with portion(1 / len(rungs), _CLOSING_CANDIDATES):
                    families.close_in(study, studies[-1], len(schedule.rows_used(study.split)))
                if not any(found.failure is None for found in study.evaluations):
                    break
                studies.append(study)
            return studies
        self.was_cut_short = True
        return studies

    def _scales(self, rows: Indices) -> families.Scales:
        X, y, weights, groups = rows_of(self.task, rows)
        prepare = clone(self.whole.estimator[:-1])
        X = as_matrix(prepare.fit_transform(X, y, **fit_params(prepare, weights, groups, False)))
        part = dataclasses.replace(self.task, y=y, weights=weights)
        return families.scales_of(X, None if self.classes else target_sd(part))

    def fit(self, studies: list[Study], rows: Indices, share: float) -> tuple[Any, int]:
        """The winner, and how many rows it was fitted to: the first study's if time runs out."""
        params = studies[-1].candidates[studies[-1].best()]

        def fit_to(rows: Indices) -> tuple[Any, int]:
            model, (X, y, weights, groups) = (
                with_params(self.whole.estimator, params),
                rows_of(self.task, rows),
            )
            return model.fit(X, y, **fit_params(model, weights, groups)), len(rows)

        if self.rows > schedule.MOST_NESTED_ROWS:
            with time_limit(self._left(share)):
                return fit_to(rows)
            rows = schedule.rows_used(studies[0].split)
        return fit_to(rows)

    def estimate(self, choice: list[Study], scoring: Scoring) -> tuple[Evaluation, str]:
        """From rows that had no part in the choice, and how it was made."""
        if not self.outer:
            why = "cv has no fold that could be kept out of the choice; give it more folds"
            return failed(ValueError(why)), why
        try:
            return self._estimate(choice, scoring)
        except ValueError as error:  # the smaller folds lack a rare class, say
            return failed(error), str(error).rstrip(".")

    def _estimate(self, choice: list[Study], scoring: Scoring) -> tuple[Evaluation, str]:
        task = dataclasses.replace(self.task, responses=(scoring.response,))
        if self.holds_back:
            train, test = self.outer[-1]
            folds = [Fold(train, block) for block in self._blocks(test)]
            models = [self._decider(choice, train, 0.9)] * len(folds)
            how = f"on {len(test):,} rows that had no part in the choice"
        else:
            folds, models = self.outer, []
            for at, fold in enumerate(folds):
                inner = schedule.inside(self.whole.split, fold, self.rows)
                with portion(0.65 / len(folds)):
                    studies = self._choose(inner, f"fold {at}", self._left(0.8 / (len(folds) - at)))
                models.append(self._decider(studies, fold.train, 1.0))
            how = (
                f"by nested cross-validation: the whole choice was made again in {len(folds)} folds"
            )
        outcomes = [
            Outcome(0, [at], respond(task, model, *rows_of(task, fold.test)[:3]))
            for at, (model, fold) in enumerate(zip(models, folds, strict=True))
        ]
        pooled = self.holds_back or self.whole.split.pooled
        found = evaluate(dataclasses.replace(task, folds=folds), scoring, pooled, outcomes)
        return found, how if found.failure is None else str(found.failure).rstrip(".")

    def _decider(self, studies: list[Study], rows: Indices, share: float) -> Any:
        study = studies[-1]
        return deciding(self.fit(studies, rows, share)[0], self.loss, study, study.best())

    def _blocks(self, test: Indices) -> list[Indices]:
        """For the standard error. Neighbours and groups stay together, as they may be alike."""
        labels = test if self.task.groups is None else self.task.groups[test]
        distinct, codes = np.unique(labels, return_inverse=True)
        blocks = codes // math.ceil(len(distinct) / _TEST_BLOCKS)
        return [test[blocks == block] for block in range(blocks.max() + 1)]
