"""The five SVMs. They take scikit-learn's arguments, with the same meanings."""

import dataclasses
import math
from typing import Any

import numpy as np
from sklearn.base import OutlierMixin, RegressorMixin

from kernelmethods.base.classes import Targets
from kernelmethods.base.parameters import parameters
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_number, check_targets
from kernelmethods.svm import reductions
from kernelmethods.svm.classifier import PairwiseClassifier
from kernelmethods.svm.duals import Dual, Machines
from kernelmethods.svm.estimator import SVM
from kernelmethods.svm.reductions import Formulation, Machine
from kernelmethods.svm.solver import Solver, Start


@parameters
class SVC(PairwiseClassifier):
    """Support vector classification, one against one for more than two classes.

    Parameters
    ----------
    C : float
        The price of a row on the wrong side of the margin. `inf` is the hard margin.
    """

    _: dataclasses.KW_ONLY
    C: float = 1.0

    def _check_params(self) -> None:
        super()._check_params()
        check_number("C", self.C, above=0, infinite=True)

    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        return reductions.c_classifier(solver, dual.targets, weights, float(self.C), start)

    def _formulate(self, dual: Dual, weights: Floats, C: float) -> Formulation:
        return reductions.classification(dual.targets, weights, C)


@parameters
class NuSVC(PairwiseClassifier):
    """Support vector classification with `nu` in place of C.

    Parameters
    ----------
    nu : float
        At most this share of the weight violates the margin, and at least this share is on
        support vectors.
    """

    _: dataclasses.KW_ONLY
    nu: float = 0.5

    def _check_params(self) -> None:
        super()._check_params()
        check_number("nu", self.nu, above=0, at_most=1)

    def _check_feasible(self, targets: Targets, penalties: Floats) -> None:
        totals = np.bincount(targets.values, penalties)
        if self.nu > (most := reductions.largest_nu(totals.min(), totals.max())) * (1 + 1e-12):
            small, large = targets.classes[[totals.argmin(), totals.argmax()]].tolist()
            scale = 10 ** (3 - math.floor(math.log10(most)))
            raise ValueError(
                f"nu={self.nu:g} is infeasible: class {small!r} has {totals.min():g} rows (or "
                f"weight) against {totals.max():g} in class {large!r}, so the largest feasible nu "
                f"is {math.floor(most * scale * (1 + 1e-13)) / scale:g}. Lower nu, or set "
                "class_weight='balanced'."
            )

    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        # A calibration fold can be less balanced than the whole, whose nu has been checked.
        most = reductions.largest_nu(weights[: dual.targets].sum(), weights[dual.targets :].sum())
        return reductions.nu_classifier(solver, dual.targets, weights, min(self.nu, most), start)


class _Regressor(RegressorMixin, SVM):
    def _check_targets(self, y: Data, weights: Floats) -> Targets:
        return Targets(check_targets(y, len(weights)))

    def predict(self, X: Data) -> Floats:
        return np.asarray(self._evaluate(X, self._labels))

    def _labels(self, values: Floats) -> Floats:
        return np.asarray(values[0])


@parameters
class SVR(_Regressor):
    """Support vector regression.

    Parameters
    ----------
    C : float
        The price of each unit of error beyond `epsilon`. With `inf`, none is allowed.
    epsilon : float
        Errors up to this size, in the units of y, cost nothing.
    """

    _: dataclasses.KW_ONLY
    C: float = 1.0
    epsilon: float = 0.1

    def _check_params(self) -> None:
        super()._check_params()
        check_number("C", self.C, above=0, infinite=True)
        check_number("epsilon", self.epsilon, at_least=0)

    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        C, epsilon = float(self.C), float(self.epsilon)
        return reductions.epsilon_regressor(solver, dual.targets, weights, C, epsilon, start)

    def _formulate(self, dual: Dual, weights: Floats, C: float) -> Formulation:
        return reductions.regression(dual.targets, weights, C, float(self.epsilon))


@parameters
class NuSVR(_Regressor):
    """Support vector regression that finds its own epsilon.

    Parameters
    ----------
    nu : float
        At most this share of the weight lies outside the tube, and at least this share is on
        support vectors.
    C : float
        The price of each unit of error outside the tube.
    """

    _: dataclasses.KW_ONLY
    nu: float = 0.5
    C: float = 1.0

    def _check_params(self) -> None:
        super()._check_params()
        check_number("nu", self.nu, above=0, at_most=1)
        check_number("C", self.C, above=0)

    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        return reductions.nu_regressor(solver, dual.targets, weights, float(self.C), self.nu, start)


@parameters
class OneClassSVM(OutlierMixin, SVM):
    """Finds the region that holds most of the data, to tell outliers from it.

    Parameters
    ----------
    nu : float
        At most this share of the training weight falls outside, and at least this share is on
        support vectors.
    """

    _: dataclasses.KW_ONLY
    nu: float = 0.5
    _has_free_intercept = False  # it separates the data from the origin

    def _check_params(self) -> None:
        super()._check_params()
        check_number("nu", self.nu, above=0, at_most=1)

    def _check_targets(self, y: Any, weights: Floats) -> Targets:
        return Targets(None)

    def _solve(self, solver: Solver, dual: Dual, weights: Floats, start: Start | None) -> Machine:
        return reductions.one_class(solver, weights, self.nu, start)

    def _store(
        self, targets: Targets, weights: Floats, penalties: Floats, machines: Machines
    ) -> None:
        super()._store(targets, weights, penalties, machines)
        self.offset_ = -self.intercept_

    def decision_function(self, X: Data) -> Floats:
        """Negative for outliers."""
        return np.asarray(self._evaluate(X, self._decisions))

    def score_samples(self, X: Data) -> Floats:
        """The decision before `offset_` is taken off."""
        return self.decision_function(X) + self.offset_

    def predict(self, X: Data) -> np.ndarray:
        """+1 inside the region or on its boundary, -1 outside."""
        return np.asarray(self._evaluate(X, self._labels))

    def _decisions(self, values: Floats) -> Floats:
        return np.asarray(values[0])

    def _labels(self, values: Floats) -> np.ndarray:
        return np.where(values[0] >= 0, 1, -1)
