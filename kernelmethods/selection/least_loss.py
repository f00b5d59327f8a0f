"""A classifier whose decisions minimise a loss matrix."""

import dataclasses
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.utils.validation import check_is_fitted

from kernelmethods.base.classes import check_loss
from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import fit_params
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import unchanged_on_error
from kernelmethods.selection.calibration import witness_of
from kernelmethods.selection.evaluation import HeldOut
from kernelmethods.selection.folds import make_split
from kernelmethods.selection.scoring import least_loss_scoring
from kernelmethods.selection.study import Study, make_task


@parameters
class LeastLoss(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Calibrates a classifier on held-out rows, and predicts the class of least expected loss.

    Parameters
    ----------
    estimator : classifier
    loss : matrix
        loss[true, predicted]
    cv, random_state
        The folds of the calibration, as in `cross_validate`.
    """

    estimator: Any
    loss: Any
    _: dataclasses.KW_ONLY
    cv: Any = 5
    random_state: Any = 0

    def fit(self, X: Data, y: Data, sample_weight: Data = None, groups: Data = None) -> Self:
        task = make_task(self.estimator, X, y, sample_weight, groups)
        split = make_split(self.cv, self, task.X, task.y, task.groups, self.random_state)
        scoring = least_loss_scoring(None, self.loss, self.estimator, task.y)
        _, held = Study(self.estimator, task, split, scoring, None).held_out({})
        params = fit_params(self.estimator, task.weights, task.groups)
        with unchanged_on_error(self):
            return self._adopt(clone(self.estimator).fit(X, task.y, **params), held)

    def _adopt(self, fitted: Any, held: HeldOut) -> Self:
        self.estimator_, self.classes_ = fitted, np.unique(held.task.y)
        self.loss_, self._witness = (
            check_loss(self.loss, self.classes_),
            witness_of(fitted, self.classes_)._replace(method=str(held.task.responses[0])),
        )
        parts = held.parts(self._witness.method)
        _, self._calibration = self._witness.calibrated(parts, *held.truth(held.rows))
        return self

    def predict_proba(self, X: Data) -> Floats:
        check_is_fitted(self)
        answers = getattr(self.estimator_, self._witness.method)(X)
        return self._calibration.probabilities(self._witness.evidence(answers))

    def decision_function(self, X: Data) -> Floats:
        """Minus each decision's expected loss. Of two classes, what choosing the later saves."""
        gains = -self.predict_proba(X) @ self.loss_
        return np.asarray(gains[:, 1] - gains[:, 0] if len(self.classes_) == 2 else gains)

    def predict(self, X: Data) -> np.ndarray:
        risks = self.predict_proba(X) @ self.loss_
        return np.asarray(self.classes_[risks.argmin(axis=1)])

    @property
    def n_features_in_(self) -> Any:
        return self.estimator_.n_features_in_

    @property
    def feature_names_in_(self) -> Any:
        return self.estimator_.feature_names_in_


def deciding(fitted: Any, loss: Any, study: Study, position: int) -> Any:
    """A study's candidate, fitted; given a loss, calibrated on the study's folds."""
    if loss is None:
        return fitted
    _, held = study.held_out(study.candidates[position])
    return LeastLoss(clone(fitted), loss)._adopt(fitted, held)
