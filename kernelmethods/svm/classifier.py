"""What SVC and NuSVC share: one machine for each pair of classes, votes and probabilities."""

import dataclasses
import functools
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import log_expit
from sklearn.base import ClassifierMixin
from sklearn.utils.metaestimators import available_if

from kernelmethods.base.classes import Targets, check_classes, class_weights
from kernelmethods.base.compiling import compiled
from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import variant_of
from kernelmethods.base.types import Data, Floats, Indices, Matrix
from kernelmethods.base.validation import check_choice, check_flags, seed_of
from kernelmethods.gram import Gram
from kernelmethods.svm.duals import Machines, Pairs, class_pairs
from kernelmethods.svm.estimator import SVM
from kernelmethods.svm.probability import (
    calibration_folds,
    couple,
    fit_sigmoids,
    held_out_decisions,
)
from kernelmethods.svm.reductions import Machine
from kernelmethods.svm.small_pairs import Answers, solve_small_pairs
from kernelmethods.svm.solver import Solver, Start

_LEAST_RANGE = 1e-7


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

    def _duals(self, targets: Targets, weights: Floats) -> Pairs:
        return Pairs(targets.values, weights, len(targets.classes))

    def _row_order(self, targets: Targets, rows: int) -> Indices:
        return np.argsort(targets.values, kind="stable")

    def _solve_all(
        self, gram: Gram, duals: Pairs, penalties: Floats, starts: Matrix | None
    ) -> Machines:
        """Calibration magnifies decisions that barely vary, so `tol` shrinks with their range."""
        model, firsts = self, duals.edges[:-1]
        while True:
            machines = model._solve_once(gram, duals, penalties, starts)
            if not self.probability or self.max_iter != -1:
                return machines
            highs, lows = (f.reduceat(machines.held_out, firsts) for f in (np.maximum, np.minimum))
            needed = self.tol * max((highs - lows).min(), _LEAST_RANGE)
            if model.tol <= 2 * needed:
                return machines
            model = variant_of(self, {"tol": needed / 10})

    def _solve_once(
        self, gram: Gram, duals: Pairs, penalties: Floats, starts: Matrix | None
    ) -> Machines:
        machines, by_fold = Machines(duals, bool(self.probability)), [penalties]
        if self.probability:
            folds = calibration_folds(duals, len(penalties), seed_of(self.random_state))
            by_fold += [penalties * (folds != fold) for fold in range(folds.max() + 1)]
        if len(duals) * len(by_fold) > 1 and starts is None and self.max_iter == -1:
            found = np.full((len(by_fold), 1, len(duals)), np.nan)
            answers = Answers(found, machines.coef[None, None], machines.reports, machines.held_out)
            self._solve_in_bulk(gram, duals, by_fold, [self], answers)
            machines.intercept = np.where(np.isnan(found).any(axis=(0, 1)), np.nan, found[0, 0])

        def calibrate(index: int, solver: Solver, full: Machine) -> None:
            dual = duals[index]
            start = None if self._may_be_indefinite() else Start(full.coef, full.outputs)
            refit = functools.partial(self._solve, solver, dual, start=start)
            decisions = held_out_decisions(full, folds[dual.rows], penalties[dual.rows], refit)
            machines.held_out[duals.part(index)] = decisions

        each = calibrate if self.probability else None
        return self._solve_rest(gram, machines, penalties, starts, each)

    def _solve_in_bulk(
        self, gram: Gram, pairs: Pairs, by_fold: list[Floats], models: list[Any], answers: Answers
    ) -> None:
        by_nu = not hasattr(self, "C")
        path = np.array([model.nu if by_nu else model.C for model in models], float)
        solve_small_pairs(gram, pairs, self._settings(), np.array(by_fold), path, by_nu, answers)

    def _adopt(self, targets: Targets) -> None:
        self.classes_ = targets.classes
        self._sigmoids: Floats | None = None  # (2, pairs, 1): slopes and offsets

    def _store(
        self, targets: Targets, weights: Floats, penalties: Floats, machines: Machines
    ) -> None:
        self.class_weight_ = class_weights(self.class_weight, targets, weights)
        codes, count = targets.values[self.support_], len(self.classes_)
        self.n_support_ = np.bincount(codes, minlength=count).astype(np.int32)
        self.dual_coef_ = _libsvm_layout(self._coef, codes, count)
        self.n_iter_ = machines.steps.astype(np.int64)
        self.dual_objective_, self.gap_ = machines.objective, machines.gap
        self.probA_, self.probB_ = np.empty(0), np.empty(0)
        if self.probability:
            slopes, offsets = sigmoids = fit_sigmoids(machines.duals, machines.held_out, penalties)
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
    opponents = class_pairs(classes).sum(axis=1)[pairs] - codes[vectors]
    out = np.zeros((classes - 1, len(codes)))
    values = coef.data if sparse.issparse(coef) else coef[vectors, pairs]
    out[opponents - (opponents > codes[vectors]), vectors] = values
    return out
