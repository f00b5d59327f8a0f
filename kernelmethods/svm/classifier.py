"""What SVC and NuSVC share: one machine for each pair of classes, votes and probabilities."""

import dataclasses
import itertools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from kernelmethods.base.classes import Targets, check_classes, class_weights
from kernelmethods.base.parameters import parameters
from kernelmethods.base.simd import compiled
from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import check_choice, check_flags, seed_of
from kernelmethods.svm.duals import Dual
from kernelmethods.svm.estimator import SVM
from kernelmethods.svm.probability import couple, fit_sigmoid, held_out_decisions
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.solver import Solver, Start


def class_pairs(classes: int) -> list[tuple[int, int]]:
    """(positive, negative), with scikit-learn's signs: of just two, the later is positive."""
    return [(1, 0)] if classes == 2 else list(itertools.combinations(range(classes), 2))


def _has_probability(model: "PairwiseClassifier") -> bool:
    if not model.probability:
        raise AttributeError("Probabilities need probability=True.")
    return True


@parameters
class PairwiseClassifier(ClassifierMixin, SVM):
    """An SVM classifier.

    Parameters
    ----------
    probability : bool
        Calibrate probabilities on five held-out folds. Decisions and labels then follow them.
    class_weight : dict, "balanced" or None
        Multiplies the weights of each class's rows.
    decision_function_shape : "ovr" or "ovo"
        For more than two classes: a score for each class, or for each pair.
    break_ties : bool
        Settle a tied vote by the summed decisions. With False the earliest class wins.
    random_state : int, RandomState or None
        Seeds the calibration folds. None acts as 0.
    """

    _: dataclasses.KW_ONLY
    probability: bool = False
    class_weight: Any = None
    decision_function_shape: str = "ovr"
    break_ties: bool = True
    random_state: Any = None

    def _check_params(self) -> None:
        super()._check_params()
        check_flags(probability=self.probability, break_ties=self.break_ties)
        check_choice("decision_function_shape", self.decision_function_shape, ("ovr", "ovo"))

    def _check_targets(self, y: Data, weights: Floats) -> Targets:
        return check_classes(y, weights, self.class_weight, "SVR")

    def _duals(self, targets: Targets, weights: Floats) -> list[Dual]:
        count = len(targets.classes)
        rows = [np.flatnonzero((targets.values == code) & (weights > 0)) for code in range(count)]
        return [
            Dual(np.concatenate([rows[i], rows[j]]), len(rows[i])) for i, j in class_pairs(count)
        ]

    def _row_order(self, targets: Targets, rows: int) -> Indices:
        return np.argsort(targets.values, kind="stable")

    def _solves_repeatedly(self) -> bool:
        return bool(self.probability)

    def _fit(self, X: Data, targets: Targets, weights: Floats) -> None:
        if self.probability:
            self._seed = seed_of(self.random_state)
        super()._fit(X, targets, weights)

    def _train(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        machine = self._solve(solver, dual, weights, start)
        if not self.probability:
            return machine

        def refit(fold_weights: Floats, start: Start) -> Machine:
            return self._solve(solver, dual, fold_weights, start)

        held_out = held_out_decisions(machine, dual.targets, weights, refit, self._seed)
        return machine._replace(sigmoid=fit_sigmoid(held_out, dual.targets, weights))

    def _adopt(self, targets: Targets) -> None:
        self.classes_ = targets.classes
        self._sigmoids: Floats | None = None  # (2, pairs, 1): slopes and offsets

    def _store(self, targets: Targets, weights: Floats, machines: list[Machine]) -> None:
        self.class_weight_ = class_weights(self.class_weight, targets, weights)
        codes, count = targets.values[self.support_], len(self.classes_)
        self.n_support_ = np.bincount(codes, minlength=count).astype(np.int32)
        self.dual_coef_ = _libsvm_layout(self._coef, codes, count)
        self.n_iter_ = np.array([machine.steps for machine in machines])
        self.dual_objective_ = np.array([machine.objective for machine in machines])
        self.gap_ = np.array([machine.gap for machine in machines])
        self.probA_, self.probB_ = np.empty(0), np.empty(0)
        if self.probability:
            slopes, offsets = sigmoids = np.array([machine.sigmoid for machine in machines]).T
            self._sigmoids = sigmoids[..., None]
            self.probA_, self.probB_ = -slopes, offsets if count == 2 else -offsets

    def decision_function(self, X: Data) -> Floats:
        """For two classes, positive means the later one. For more, a score for each class, or with
        `decision_function_shape="ovo"` for each pair, where positive means the earlier one.

        With `probability=True` these are log-odds, and for each class log-probabilities.
        """
        return np.asarray(self._evaluate(X, self._decisions))

    def predict(self, X: Data) -> np.ndarray:
        return np.asarray(self._evaluate(X, self._labels))

    @available_if(_has_probability)
    def predict_log_proba(self, X: Data) -> Floats:
        return np.asarray(self._evaluate(X, self._log_probabilities))

    @available_if(_has_probability)
    def predict_proba(self, X: Data) -> Floats:
        return np.exp(self._evaluate(X, self._log_probabilities))

    # The methods below turn the machines' values (pairs, rows) into an answer for each row.

    def _calibrated(self, values: Floats) -> Floats:
        return values if self._sigmoids is None else self._sigmoids[0] * values + self._sigmoids[1]

    def _log_probabilities(self, values: Floats) -> Floats:
        if self._sigmoids is None:
            raise ValueError("This model was fitted with probability=False. Fit it again.")
        log_odds = self._calibrated(values)
        if len(self.classes_) == 2:
            return np.asarray(log_expit(log_odds.T * [-1, 1]))
        return couple(log_odds, len(self.classes_))

    def _scores(self, values: Floats) -> Floats:
        if self._sigmoids is not None:
            return self._log_probabilities(values)
        return np.asarray(_tally(values, len(self.classes_)).T)

    def _decisions(self, values: Floats) -> Floats:
        if len(self.classes_) == 2:
            return np.asarray(self._calibrated(values)[0])
        if self.decision_function_shape == "ovr":
            return self._scores(values)
        if self._sigmoids is None:
            return values.T
        scores, (first, second) = self._scores(values), np.triu_indices(len(self.classes_), 1)
        return scores[:, first] - scores[:, second]

    def _labels(self, values: Floats) -> np.ndarray:
        if len(self.classes_) == 2:
            return np.asarray(self.classes_.take(self._decisions(values) > 0))
        scores = self._scores(values)
        plain_vote = not self.break_ties and self._sigmoids is None
        return np.asarray(self.classes_[(scores.round() if plain_vote else scores).argmax(axis=1)])


def _tally(values: Floats, classes: int) -> Floats:
    """Each class's votes, plus its summed decisions squeezed into (-1/3, 1/3) to settle ties."""
    votes, sums = np.zeros((2, classes, values.shape[1]))
    _count_votes(values, votes, sums)
    return np.asarray(votes + sums / (3 * (abs(sums) + 1)))


@compiled
def _count_votes(values: Floats, votes: Floats, sums: Floats) -> None:
    pair = 0
    for i in range(len(votes)):
        for j in range(i + 1, len(votes)):
            for row in range(values.shape[1]):
                value = values[pair, row]
                votes[i, row] += value > 0
                votes[j, row] += value <= 0
                sums[i, row] += value
                sums[j, row] -= value
            pair += 1


def _libsvm_layout(coef: Any, codes: Indices, classes: int) -> Floats:
    """(classes - 1, support vectors): coefficients against each other class, in order."""
    if classes == 2:
        return np.asarray(coef.T)
    vectors, pairs = coef.nonzero()
    opponents = np.sum(class_pairs(classes), axis=1)[pairs] - codes[vectors]
    out = np.zeros((classes - 1, len(codes)))
    values = coef.data if sparse.issparse(coef) else coef[vectors, pairs]
    out[opponents - (opponents > codes[vectors]), vectors] = values
    return out
