"""Class labels under weights."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import check_labels, check_number

MOST_CLASSES = 2000


class Targets(NamedTuple):
    """Checked y: numbers, or positions among `classes`."""

    values: Any
    classes: Any = None
    left_out: tuple[Any, ...] = ()  # labels in y that have no weight

    def all_present(self, weights: Floats) -> bool:
        """Whether a fold with these weights has every class, or any row at all."""
        if self.classes is None:
            return bool(weights.any())
        return bool(np.bincount(self.values, weights, len(self.classes)).all())


def check_classes(y: Data, weights: Floats, class_weight: Any, regressor: str) -> Targets:
    """A class with no weight is left out. If by `class_weight`, its `weights` are set to 0."""
    targets = _weighted_classes(y, weights)
    factors = class_weights(class_weight, targets, weights)
    if not factors.all():
        weights *= factors[targets.values] > 0
        targets = _weighted_classes(y, weights)
    if len(targets.classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(targets.classes):,} classes; the limit is {MOST_CLASSES:,}. If y is a "
            f"quantity, use {regressor}."
        )
    return targets


def _weighted_classes(y: Data, weights: Floats) -> Targets:
    """The classes that have weight, and each row's position among them (0 for the others' rows)."""
    classes, codes = check_labels(y, len(weights))
    present = np.bincount(codes, weights) > 0
    left_out = tuple(classes[~present].tolist())
    if left_out:
        classes, codes = classes[present], np.where(present, present.cumsum() - 1, 0)[codes]
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least 2 classes with a positive weight, but y has "
            f"{len(classes)} class: {classes.tolist()}. To model a single class, use OneClassSVM."
        )
    return Targets(codes, classes, left_out)


def class_weights(rule: Any, targets: Targets, weights: Floats) -> Floats:
    """A factor for each class. "balanced" gives every class the same total weight."""
    codes, classes, left_out = targets
    if rule is None:
        return np.ones(len(classes))
    if isinstance(rule, str) and rule == "balanced":
        totals = np.bincount(codes, weights, len(classes))
        return np.asarray(totals.mean() / totals)
    if not isinstance(rule, Mapping):
        raise ValueError(
            f"class_weight must be None, 'balanced' or a dict from class to weight; got {rule!r}."
        )
    labels = classes.tolist()
    # A fold may lack a class. Unknown keys beside unweighted classes are a slip, though.
    unknown = [key for key in rule if key not in labels and key not in left_out]
    if unknown and not all(label in rule for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    for label, weight in rule.items():
        check_number(f"class_weight[{label!r}]", weight, at_least=0)
    return np.array([rule.get(label, 1) for label in labels], np.float64)


def check_loss(loss: Any, classes: Any) -> Floats:
    """loss[true, predicted]. A DataFrame is read by its labels, anything else in sorted order."""
    labels = classes.tolist()
    if hasattr(loss, "loc") and {*labels} <= {*loss.index} & {*getattr(loss, "columns", ())}:
        loss = loss.loc[labels, labels]
    elif hasattr(loss, "loc"):
        raise ValueError(f"A DataFrame as loss needs a row and a column for each of {labels}.")
    matrix = np.asarray(loss, np.float64)
    if matrix.shape != (len(labels),) * 2 or not np.isfinite(matrix).all():
        raise ValueError(
            f"loss must be a finite {len(labels)} x {len(labels)} matrix, loss[true, predicted], "
            f"for the classes {labels}; got {matrix.tolist()}."
        )
    return matrix
