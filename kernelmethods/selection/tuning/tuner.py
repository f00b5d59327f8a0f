"""`tune`: scaling, model, kernel and parameters, all chosen."""

import copy
import dataclasses
import functools
import math
from typing import Any, Self

import numpy as np
from sklearn.base import clone
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.validation import check_is_fitted

from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import Progress
from kernelmethods.base.sharing import Task
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_number, row_count, seed_of, unchanged_on_error
from kernelmethods.selection.chooser import raise_if_all_failed
from kernelmethods.selection.folds import Split
from kernelmethods.selection.scoring import Scoring, make_scoring
from kernelmethods.selection.study import Study
from kernelmethods.selection.tuning import families, inputs, schedule
from kernelmethods.selection.tuning.procedure import Procedure
from kernelmethods.selection.tuning.report import Line, Report, standings
from kernelmethods.selection.winner import Winner
from kernelmethods.svm import SVC, SVR

_RMSE = "neg_root_mean_squared_error"


@parameters
class TunedModel(Winner):
    """What `tune` returns. `best_estimator_` is the chosen Pipeline, fitted to all the data.

    Parameters
    ----------
    task : "classification" or "regression"
    preprocess : transformer or None
        Takes the place of the scaler, and is fitted inside each fold. A `ColumnTransformer` gets
        every column, and any other step the numeric ones.
    time_budget : float or None
        Seconds. Candidates for which there is no time are left out.
    """

    task: str
    _: dataclasses.KW_ONLY
    preprocess: Any = None
    time_budget: float | None = None

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        inputs.infer_task(y, self.task)
        if self.time_budget is not None:
            check_number("time_budget", self.time_budget, above=0)
        X, seconds = inputs.as_table(X), self.time_budget or math.inf
        prepare = inputs.preparation(X, self.preprocess)
        pipeline = Pipeline([("prepare", prepare), (families.MODEL, self._template())])
        with unchanged_on_error(self), Progress("tune", 1, self.verbose):
            small = row_count(X) <= schedule.MOST_NESTED_ROWS  # then the report comes later
            data = (X, y, sample_weight, groups)
            whole = self._study(pipeline, *(copy.deepcopy(data) if small else data))
            procedure = Procedure(whole, self.loss, seed_of(self.random_state), seconds)
            choice = procedure.choice()
            raise_if_all_failed(choice[-1])
            fitted, rows = procedure.fit(choice, np.arange(procedure.rows), 0.5)
            self._crown(choice[-1], choice[-1].best(), fitted)
            self._report: Any = functools.partial(
                type(self)._write_report, clone(self), procedure, choice, rows
            )
            if procedure.estimates_at_once:
                self._report = self._report()
        return self

    def _write_report(self, procedure: Procedure, choice: list[Study], fitted_rows: int) -> Report:
        study, task, classes = choice[-1], procedure.task, procedure.classes
        name = None if self.loss is not None else self.scoring or self._metric
        scoring = make_scoring(name, self.loss, study.estimator, task.y, study.split.pooled)
        estimate, how = procedure.estimate(choice, scoring)
        dummy = DummyClassifier() if classes else DummyRegressor()
        blind = dataclasses.replace(task, X=np.zeros((len(task.y), 1)), responses=())
        own = self._scoring(dummy, task, study.split)
        (trivial,) = Study(dummy, blind, study.split, own, 1).evaluate([{}])
        notes = ["The time budget ended the search early."] * procedure.was_cut_short
        if fitted_rows < procedure.rows:
            notes.append(f"To keep the time budget, the model was fitted to {fitted_rows:,} rows.")
        if failures := [found.failure for found in choice[0].evaluations if found.failure]:
            notes.append(f"{len(failures)} candidates failed. The first: {failures[0]}")
        what = f"Classification into {len(np.unique(task.y))} classes" if classes else "Regression"
        return Report(
            f"{what}: {procedure.rows:,} rows, {np.shape(task.X)[-1]:,} columns.",
            self._metric,
            *standings(choice),
            Line("always the same class" if classes else "always the mean", *trivial[:2]),
            Line(how, *estimate[:2]),
            notes,
        )

    def report(self) -> Report:
        """The choice, the runners-up, baselines, and an estimate that the choice did not bias.

        On small data, the first call makes that estimate, which takes longer than the fit did.
        """
        check_is_fitted(self)
        if not isinstance(self._report, Report):
            with Progress("report", 0.65, self.verbose):
                self._report = self._report()
        return self._report

    def _summary_html(self) -> str:
        return self.report()._repr_html_()

    def __getstate__(self) -> Any:
        if hasattr(self, "_report"):
            self.report()  # so that the training data is not stored
        return super().__getstate__()

    def _template(self) -> Any:
        return SVC() if self.task == "classification" else SVR()

    def _scoring(self, estimator: Any, task: Task, split: Split) -> Scoring:
        if self._metric == _RMSE:  # R² is unstable on small folds
            return make_scoring(_RMSE, None, estimator, task.y, split.pooled)
        scoring = super()._scoring(estimator, task, split)
        if isinstance(self.scoring, str) and not scoring.can_pool:
            raise ValueError(
                f"scoring={self.scoring!r} needs probabilities, which tune's models do not give. "
                "Use a score of labels or decisions, or a loss matrix."
            )
        return scoring

    @property
    def _metric(self) -> str:
        if self.loss is not None:
            return "neg_mean_loss"
        if self.scoring is None:
            return "accuracy" if self.task == "classification" else _RMSE
        return self.scoring if isinstance(self.scoring, str) else "score"

    def __sklearn_tags__(self) -> Tags:
        tags, classes = super().__sklearn_tags__(), self.task == "classification"
        tags.estimator_type = "classifier" if classes else "regressor"
        tags.classifier_tags = ClassifierTags() if classes else None
        tags.regressor_tags = None if classes else RegressorTags()
        tags.input_tags.sparse = tags.target_tags.required = True
        return tags


def tune(
    X: Data,
    y: Data,
    *,
    task: str | None = None,
    groups: Data = None,
    sample_weight: Data = None,
    **settings: Any,
) -> TunedModel:
    """Chooses and fits a model. `settings` are the parameters of `TunedModel`.

    Whether y holds classes or a quantity is seen from its values, unless `task` says so.
    """
    return TunedModel(inputs.infer_task(y, task), **settings).fit(X, y, sample_weight, groups)
