"""From a classifier's held-out answers to the decisions of least expected loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kernelmethods.base.sharing import final_step, shares_work
from kernelmethods.base.types import Floats

_LEAST_PROBABILITY = 0.01  # a share of 0 among a few neighbours is no proof


class Calibration(NamedTuple):
    """P(class) ∝ exp(slopes · its evidence + its offset)"""

    slopes: Floats
    offsets: Floats

    def probabilities(self, evidence: Floats) -> Floats:
        return np.asarray(softmax(evidence @ self.slopes + self.offsets, axis=1))


class Witness(NamedTuple):
    """How to get evidence for each class from a classifier."""

    method: str  # the one that says the most
    classes: Any
    votes: bool

    def evidence(self, answers: Any) -> Floats:
        """(rows, classes, kinds of evidence)"""
        answers = np.asarray(answers)
        if self.method == "predict":
            return np.asarray(answers[:, None] == self.classes, float)[..., None]
        if self.method == "predict_proba":
            answers = np.log(answers + _LEAST_PROBABILITY)
        scores = np.outer(answers, [-0.5, 0.5]) if answers.ndim == 1 else answers.astype(float)
        if scores.shape[1] != len(self.classes):
            raise ValueError(
                f"loss needs all {len(self.classes)} classes in each fold's training rows, and one "
                f"has {scores.shape[1]}. Use fewer folds, or merge the rarest classes."
            )
        return _votes_and_margins(scores) if self.votes else scores[..., None]

    def calibrated(
        self, parts: list[Any], y: Any, weights: Floats | None
    ) -> tuple[Floats, Calibration]:
        """The evidence in held-out answers, and its calibration."""
        evidence = np.concatenate([self.evidence(part) for part in parts])
        return evidence, calibrate(evidence, self.classes.searchsorted(y), weights)


def _votes_and_margins(scores: Floats) -> Floats:
    """An SVM's score is its votes plus its summed decisions, squeezed. The sum says more."""
    squeezed = 3 * (scores - scores.round())
    return np.stack([scores.round(), squeezed / np.maximum(1 - abs(squeezed), 1e-9)], axis=-1)


def witness_of(classifier: Any, classes: Any) -> Witness:
    last = final_step(classifier)[1]
    if (shape := getattr(last, "decision_function_shape", None)) == "ovo" and len(classes) > 2:
        raise ValueError("loss needs a score for each class. Set decision_function_shape='ovr'.")
    names = "decision_function", "predict_proba", "predict"
    calibrated = shares_work(last) and getattr(last, "probability", False)
    votes = shape == "ovr" and len(classes) > 2 and not calibrated
    return Witness(next(name for name in names if hasattr(classifier, name)), classes, votes)


def calibrate(evidence: Floats, codes: Any, weights: Floats | None) -> Calibration:
    """By likelihood of labels softened as Platt's are. No slope can turn its evidence round."""
    rows, classes, kinds = evidence.shape
    shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    doubt = 1 / (np.bincount(codes, minlength=classes)[codes, None] + 2)
    targets = np.where(codes[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
    centre = np.tensordot(shares, evidence, 1)
    spread = np.sqrt(np.tensordot(shares, (evidence - centre) ** 2, 1).mean(axis=0))
    spread[spread <= 1e-12 * abs(centre).max(axis=0)] = np.inf
    standard = (evidence - centre) / spread

    def objective(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(standard @ point[:kinds] + point[kinds:], axis=1)
        excess = shares[:, None] * (np.exp(logs) - targets)
        gradient = np.append(np.tensordot(excess, standard, 2), excess.sum(axis=0))
        return -float(shares @ (targets * logs).sum(axis=1)), gradient

    bounds = [(0, None)] * kinds + [(None, None)] * classes
    point = minimize(objective, np.zeros(len(bounds)), jac=True, bounds=bounds).x
    return Calibration(slopes := point[:kinds] / spread, point[kinds:] - centre @ slopes)
