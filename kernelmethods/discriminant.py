"""Classification by one kernel density for each class, as in ALLOC."""

import dataclasses
from collections.abc import Hashable, Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.special import log_softmax
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from kernelmethods.base.classes import Targets, check_classes, check_loss
from kernelmethods.base.encoding import identity
from kernelmethods.base.parallel import one_blas_thread, stop_if_asked
from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import EachRowOut, Outcome, Task, refits, variant_of
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import (
    check_choice,
    check_features,
    check_weights,
    unchanged_on_error,
)
from kernelmethods.smoothing import rules
from kernelmethods.smoothing.density import Density, root_of
from kernelmethods.smoothing.sample import Sample, as_points
from kernelmethods.smoothing.shapes import shape_of

__all__ = ["KernelDiscriminant"]

_RULES = [rule for rule in rules.RULES if rule != "plug-in-full"]
_IF_CONSTANT = 0.1  # of a column's overall sd: its width in a class where it does not vary
_RESPONSES = {"predict": "_labels", "predict_proba": "_probabilities", "predict_log_proba": "_logs"}


class _Class(NamedTuple):
    """What follows from one class's rows alone."""

    sample: Sample
    widths: Any  # NaN in a column that is constant; or what the user gave
    peak: Any = None  # of the likelihood


@parameters
class KernelDiscriminant(ClassifierMixin, BaseEstimator):
    """Bayes' rule on a kernel density estimate of each class.

    Parameters
    ----------
    bandwidth : str, float, one for each column, or a covariance matrix
        As in `KDE`. A rule is applied to each class, and `bandwidths_` has the results. The default
        is ALLOC's: the class's sd in each column, times the likeliest factor by leave-one-out.
    kernel : str
        As in `KDE`. A row that no class's kernel reaches gets the priors.
    priors : "equal", one for each class, or None
        None takes the classes' shares of the weight.
    loss : matrix or None
        loss[true, predicted]. `predict` gives the class of least expected loss.
    """

    bandwidth: Any = "likelihood"
    _: dataclasses.KW_ONLY
    kernel: str = "gaussian"
    priors: Any = None
    loss: Any = None

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        with unchanged_on_error(self), one_blas_thread():
            self._fit(X, y, sample_weight)
        return self

    def _fit(
        self, X: Data, y: Data, sample_weight: Data
    ) -> tuple[Floats, Targets, Floats, list[_Class]]:
        shape_of(self.kernel)
        X = as_points(check_features(self, X, fitting=True))
        weights = check_weights(sample_weight, len(X))
        targets = check_classes(y, weights, None, "RegularizationNetwork")
        self.classes_, count = targets.classes, len(targets.classes)
        self.priors_ = self._priors(np.bincount(targets.values, weights, count))
        self.loss_ = None if self.loss is None else check_loss(self.loss, self.classes_)
        classes = [self._class(X, weights * (targets.values == code)) for code in range(count)]
        overall = Sample.of(X, weights).sd
        self._columns = self._used(overall)
        self._densities = [self._density(each, overall) for each in classes]
        self.bandwidths_ = np.zeros((count, X.shape[1]))
        self.bandwidths_[:, self._columns] = [density.widths for density in self._densities]
        return X, targets, weights, classes

    def _priors(self, totals: Any) -> Floats:
        if isinstance(self.priors, str):
            check_choice("priors", self.priors, ["equal"])
            return np.full(len(totals), 1 / len(totals))
        priors = np.asarray(totals if self.priors is None else self.priors, np.float64)
        if priors.shape != totals.shape or not ((priors >= 0).all() and 0 < priors.sum() < np.inf):
            raise ValueError(
                f"priors must be 'equal', or a number ≥ 0 for each of the classes "
                f"{self.classes_.tolist()}; got priors={self.priors!r}."
            )
        return np.asarray(priors / priors.sum())

    def _class(self, X: Floats, weights: Floats, near: Any = None) -> _Class:
        sample = Sample.of(X, weights)
        if not isinstance(self.bandwidth, str):
            return _Class(sample, rules.check_bandwidth(self.bandwidth, X.shape[1]))
        check_choice("bandwidth", self.bandwidth, _RULES)
        varies, widths, peak = sample.sd > 0, np.full(X.shape[1], np.nan), None
        varying = sample if varies.all() else sample.moved(sample.points[:, varies])
        if varies.any() and self.bandwidth == "likelihood":
            peak = rules.likelihood_peak(varying, near)
            widths[varies] = peak.factor * varying.sd
        elif varies.any():
            widths[varies] = rules.by_rule(varying, self.bandwidth)
        return _Class(sample, widths, peak)

    def _used(self, overall: Floats) -> np.ndarray:
        """A column that is the same in every row says nothing, and has no width by any rule."""
        usable = isinstance(self.bandwidth, str) and overall.any()
        return overall > 0 if usable else np.ones(len(overall), bool)

    def _density(self, own: _Class, overall: Floats) -> Density:
        sample, widths, used = own.sample, own.widths, self._used(overall)
        if isinstance(self.bandwidth, str):
            # One distinct row shows nothing of its class's spread, so it gets a wide kernel.
            share = 0.5 if np.isnan(widths).all() else _IF_CONSTANT
            widths = np.where(np.isnan(widths), share * overall if overall.any() else 1, widths)[
                used
            ]
        return Density(
            sample.moved(sample.points[:, used]), self.kernel, root_of(widths, used.sum())
        )

    def _joint(self, X: Data) -> Floats:
        check_is_fitted(self)
        X = as_points(check_features(self, X, fitting=False))[:, self._columns]
        return _with_priors(np.column_stack([d.logpdf(X) for d in self._densities]), self.priors_)

    def predict_log_proba(self, X: Data) -> Floats:
        return self._logs(self._joint(X))

    def predict_proba(self, X: Data) -> Floats:
        return self._probabilities(self._joint(X))

    def predict(self, X: Data) -> np.ndarray:
        return self._labels(self._joint(X))

    def _logs(self, joint: Floats) -> Floats:
        return np.asarray(log_softmax(joint, axis=1))

    def _probabilities(self, joint: Floats) -> Floats:
        return np.exp(self._logs(joint))

    def _labels(self, joint: Floats) -> np.ndarray:
        risks = -joint if self.loss_ is None else self._probabilities(joint) @ self.loss_
        return np.asarray(self.classes_[risks.argmin(axis=1)])

    def sharing_key(self, task: Task) -> Hashable | None:
        shares = isinstance(task.folds, EachRowOut) and set(task.responses) <= set(_RESPONSES)
        return identity(self) if shares else None

    def held_out(self, task: Task, models: Sequence[Any], folds: range) -> Iterator[Outcome]:
        """Leave-one-out. Only the row's own class gets a new bandwidth, from its old one."""
        whole, rows = variant_of(self, {}), task.test_rows(folds)
        tested = np.bincount(rows, minlength=len(task.y))
        with one_blas_thread():
            fitted = whole._fit(task.X, task.y, tested * check_weights(task.weights, len(tested)))
            joint = whole._left_out(rows, *fitted)
        done, numbers = ~np.isnan(joint[:, 0]), np.asarray(folds)
        responses = [getattr(whole, _RESPONSES[str(name)])(joint[done]) for name in task.responses]
        if done.any():
            yield from (Outcome(at, numbers[done], responses) for at in range(len(models)))
        yield from refits(task, models, numbers[~done])

    def _left_out(
        self, rows: np.ndarray, X: Floats, targets: Targets, weights: Floats, classes: list[_Class]
    ) -> Floats:
        """The joint log-densities; NaN for a row that is the last of its class."""
        joint = np.column_stack([d.logpdf(X[rows][:, self._columns]) for d in self._densities])
        # A width that is borrowed from all the rows changes with any of them.
        borrowers = {c for c, each in enumerate(classes) if _borrows(each, self._columns)}
        priors = np.tile(self.priors_, (len(rows), 1))
        for place, row in enumerate(rows):
            stop_if_asked()
            code, rest = targets.values[row], weights * (np.arange(len(X)) != row)
            if not weights[row]:
                continue
            if not (own_weights := rest * (targets.values == code)).any():
                joint[place] = np.nan
                continue
            with portion(1 / len(rows)):
                own = self._class(X, own_weights, classes[code].peak)
            changed, overall = borrowers | {code}, 1.0 * self._columns
            if borrowers or _borrows(own, self._columns):
                overall = Sample.of(X, rest).sd
                same = np.array_equal(self._used(overall), self._columns)
                changed = changed if same else set(range(len(classes)))
            for other in changed:
                density = self._density(own if other == code else classes[other], overall)
                joint[place, other] = density.logpdf(X[[row]][:, self._used(overall)])[0]
            priors[place] = self._priors(np.bincount(targets.values, rest, len(classes)))
        return _with_priors(joint, priors)


def _borrows(own: _Class, columns: np.ndarray) -> bool:
    return np.ndim(own.widths) == 1 and bool(np.isnan(own.widths[columns]).any())


def _with_priors(logs: Floats, priors: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        joint, alone = logs + np.log(priors), np.log(priors)
    return np.where(np.isneginf(joint).all(axis=1, keepdims=True), alone, joint)
