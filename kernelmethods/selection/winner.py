"""A chooser that ends with one fitted model, and answers for it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import is_regressor
from sklearn.metrics import check_scoring
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from kernelmethods.base.display import html_table
from kernelmethods.base.intervals import Interval, covering_error
from kernelmethods.base.sharing import fit_params, with_params
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_weights
from kernelmethods.selection.chooser import Chooser, results_table
from kernelmethods.selection.evaluation import HeldOut
from kernelmethods.selection.least_loss import LeastLoss, deciding
from kernelmethods.selection.metrics import loss_metric
from kernelmethods.selection.scoring import readable_score
from kernelmethods.selection.study import Study

_SHOWN = 8


def _delegated(name: str) -> Callable[..., Any]:
    def method(self: "Winner", X: Data, **params: Any) -> Any:
        check_is_fitted(self)
        return getattr(self.best_estimator_, name)(X, **params)

    def exists(self: "Winner") -> bool:
        if hasattr(self, "best_estimator_"):
            return hasattr(self.best_estimator_, name)
        return hasattr(self._template() if self.loss is None else LeastLoss, name)

    method.__name__, method.__doc__ = name, f"`best_estimator_.{name}(X)`"
    return available_if(exists)(method)


class Winner(Chooser):
    def _template(self) -> Any:
        """An unfitted estimator like those that are compared."""
        raise NotImplementedError

    def _crown(self, study: Study, best: int, fitted: Any) -> None:
        """`fitted` is the best candidate, fitted to all the data."""
        self.best_index_, self.best_params_ = best, study.candidates[best]
        self.best_score_, self.n_splits_ = study.evaluations[best].score, len(study.task.folds)
        self.cv_results_ = results_table(study)
        self.best_estimator_ = deciding(fitted, self.loss, study, best)
        if is_regressor(fitted):
            task = dataclasses.replace(study.task, responses=("predict",))
            held = HeldOut(task, study.outcomes(self.best_params_, task))
            y, weights = held.truth(held.rows)
            errors = abs(y - np.concatenate(held.parts("predict")).reshape(y.shape))
            self._errors = np.sort(errors if weights is None else errors[weights > 0], axis=0)

    predict = _delegated("predict")
    predict_proba = _delegated("predict_proba")
    predict_log_proba = _delegated("predict_log_proba")
    decision_function = _delegated("decision_function")
    score_samples = _delegated("score_samples")

    @available_if(is_regressor)
    def predict_interval(self, X: Data, level: float = 0.95) -> Interval:
        """Bounds for new observations that hold `level` of the winner's held-out residuals."""
        check_is_fitted(self)
        half, centre = covering_error(self._errors, level), self.predict(X)
        return Interval(centre - half, centre + half)

    def score(self, X: Data, y: Data = None, sample_weight: Data = None) -> float:
        """By the search's own `scoring` or `loss`."""
        check_is_fitted(self)
        model = self.best_estimator_
        if isinstance(model, LeastLoss):
            labels = model.predict(X)
            weights = check_weights(sample_weight, len(labels))
            return loss_metric(model.loss_, model.classes_)(np.ravel(y), labels, weights)
        params = {} if sample_weight is None else {"sample_weight": sample_weight}
        return float(check_scoring(model, self.scoring)(model, X, y, **params))

    def _repr_mimebundle_(self, **options: Any) -> Any:
        """In a notebook, a finished search shows its best candidates."""
        if not hasattr(self, "cv_results_"):
            return super()._repr_mimebundle_(**options)
        return {"text/plain": repr(self), "text/html": self._summary_html()}

    @property
    def _repr_html_(self) -> Any:
        return self._summary_html if hasattr(self, "cv_results_") else super()._repr_html_

    def _summary_html(self) -> str:
        table, (score, sign) = self.cv_results_, readable_score(self)
        names = [name for name in table if name.startswith("param_")]
        order = sorted(
            range(len(table["params"])),
            key=lambda at: (at != self.best_index_, table["rank_test_score"][at]),
        )
        rows = [
            [
                table["rank_test_score"][at],
                *(table[name][at] for name in names),
                sign * table["mean_test_score"][at],
                table["standard_error"][at],
            ]
            for at in order[:_SHOWN]
        ]
        header = ["rank", *(name.removeprefix("param_") for name in names), score, "standard error"]
        caption = (
            f"{type(self).__name__}: the choice, and the next best of {len(order):,} candidates"
        )
        return html_table(caption, header, rows)

    @property
    def classes_(self) -> Any:
        return self.best_estimator_.classes_

    @property
    def n_features_in_(self) -> Any:
        return self.best_estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.best_estimator_.feature_names_in_


def refit(study: Study, best: int, X: Data, y: Data) -> Any:
    model = with_params(study.estimator, study.candidates[best])
    return model.fit(X, y, **fit_params(model, study.task.weights, study.task.groups))
