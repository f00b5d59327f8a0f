"""From a classifier's held-out answers to the decisions of least expected loss."""

from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from kernelmethods.base.sharing import final_step
from kernelmethods.base.types import Floats

_LEAST_PROBABILITY = 0.01  # a share of 0 among a few neighbours is no proof


class Calibration(NamedTuple):
    """P(class) ∝ exp(slope x its evidence + its offset)"""

    slope: float
    offsets: Floats

    def probabilities(self, evidence: Floats) -> Floats:
        return np.asarray(softmax(self.slope * evidence + self.offsets, axis=1))


def evidence_method(classifier: Any) -> str:
    """The method that says the most."""
    if getattr(final_step(classifier)[1], "decision_function_shape", "ovr") != "ovr":
        raise ValueError("loss needs a score for each class. Set decision_function_shape='ovr'.")
    names = "decision_function", "predict_proba", "predict"
    return next(name for name in names if hasattr(classifier, name))


def as_evidence(method: str, answers: Any, classes: Any) -> Floats:
    """(rows, classes)"""
    answers = np.asarray(answers)
    if method == "predict":
        return np.asarray(answers[:, None] == classes, float)
    if method == "predict_proba":
        answers = np.log(answers + _LEAST_PROBABILITY)
    evidence = np.outer(answers, [-0.5, 0.5]) if answers.ndim == 1 else answers
    if evidence.shape[1] != len(classes):
        raise ValueError(
            f"loss needs all {len(classes)} classes in each fold's training rows, and one has "
            f"{evidence.shape[1]}. Use fewer folds, or merge the rarest classes."
        )
    return np.asarray(evidence, float)


def calibrate(evidence: Floats, codes: Any, weights: Floats | None) -> Calibration:
    """By likelihood of labels softened as Platt's are. The slope cannot turn the evidence round."""
    rows, classes = evidence.shape
    shares = np.full(rows, 1 / rows) if weights is None else weights / weights.sum()
    doubt = 1 / (np.bincount(codes, minlength=classes)[codes, None] + 2)
    targets = np.where(codes[:, None] == np.arange(classes), 1 - doubt, doubt / (classes - 1))
    centre = shares @ evidence
    spread = float(np.sqrt((shares @ (evidence - centre) ** 2).mean()))
    spread = spread if spread > 1e-12 * abs(centre).max() else np.inf
    standard = (evidence - centre) / spread

    def objective(point: Floats) -> tuple[float, Floats]:
        logs = log_softmax(point[0] * standard + point[1:], axis=1)
        excess = shares[:, None] * (np.exp(logs) - targets)
        gradient = np.append((excess * standard).sum(), excess.sum(axis=0))
        return -float(shares @ (targets * logs).sum(axis=1)), gradient

    bounds = [(0, None), *[(None, None)] * classes]
    point = minimize(objective, np.zeros(classes + 1), jac=True, bounds=bounds).x
    return Calibration(point[0] / spread, point[1:] - point[0] / spread * centre)
