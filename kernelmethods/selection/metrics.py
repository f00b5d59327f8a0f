"""Metrics that are a mean over rows. scikit-learn's own check their input at more cost than a
small fit, and cannot say what each row adds."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np

from kernelmethods.base.types import Floats


@dataclasses.dataclass(frozen=True)
class RowMetric:
    terms: Callable[[Any, Any, Floats | None], Floats]  # (y, predictions, weights)
    finish: Callable[[Any], Any] = np.positive  # of their weighted mean

    def __call__(self, y: Any, predictions: Any, weights: Floats | None) -> float:
        return float(self.finish(_mean(self.terms(y, predictions, weights), weights)))


def _mean(values: Floats, weights: Floats | None) -> Any:
    return values.sum() / len(values) if weights is None else weights @ values / weights.sum()


def _correct(y: Any, predictions: Any, weights: Floats | None) -> Floats:
    return np.asarray(np.ravel(predictions) == y, float)


def _squared(y: Any, predictions: Any, weights: Floats | None) -> Floats:
    return np.asarray(-np.square(np.ravel(predictions) - y, dtype=float))


def _absolute(y: Any, predictions: Any, weights: Floats | None) -> Floats:
    return np.asarray(-np.abs(np.ravel(predictions) - y, dtype=float))


def _explained(y: Any, predictions: Any, weights: Floats | None) -> Floats:
    """A constant y scores 1 if it is met exactly and otherwise 0, as in scikit-learn."""
    errors, variance = _squared(y, predictions, None), _mean((y - _mean(y, weights)) ** 2, weights)
    if len(y) < 2:
        return errors * np.nan
    return 1 + errors / variance if variance else np.full(len(y), float(not errors.any()))


ROW_METRICS = {
    "accuracy": RowMetric(_correct),
    "r2": RowMetric(_explained),
    "neg_mean_squared_error": RowMetric(_squared),
    "neg_root_mean_squared_error": RowMetric(_squared, lambda mean: -np.sqrt(-mean)),
    "neg_mean_absolute_error": RowMetric(_absolute),
}


def loss_metric(loss: Floats, classes: Any) -> RowMetric:
    """Minus the mean of loss[true, predicted]."""

    def codes(labels: Any) -> Any:
        positions = classes.searchsorted(labels).clip(max=len(classes) - 1)
        if (unknown := classes[positions] != labels).any():
            raise ValueError(
                f"loss has no entry for the class {np.asarray(labels)[unknown].tolist()[0]!r}; "
                f"its classes are {classes.tolist()}."
            )
        return positions

    return RowMetric(lambda y, predictions, _: -loss[codes(y), codes(predictions)])
