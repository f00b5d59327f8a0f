"""Class labels under weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import check_labels, check_number


def weighted_classes(y: Data, weights: Floats) -> tuple[np.ndarray, Indices]:
    """The classes that have weight, and each row's position among them (0 for the others' rows)."""
    classes, codes = check_labels(y, len(weights))
    present = np.bincount(codes, weights) > 0
    if not present.all():
        classes, codes = classes[present], np.where(present, present.cumsum() - 1, 0)[codes]
    if len(classes) < 2:
        raise ValueError(
            f"A classifier needs at least 2 classes with a positive weight, but y has 1 class, "
            f"{classes.tolist()[0]!r}. To model a single class, use OneClassSVM."
        )
    return classes, codes


def class_weights(rule: Any, classes: np.ndarray, codes: Indices, weights: Floats) -> Floats:
    """A factor for each class. "balanced" gives every class the same total weight."""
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
    unknown = [key for key in rule if key not in labels and rule[key] != 0]
    if unknown and not all(label in rule for label in labels):
        raise ValueError(f"class_weight names {unknown}, but the classes are {labels}.")
    for label, weight in rule.items():
        check_number(f"class_weight[{label!r}]", weight, at_least=0)
    return np.array([rule.get(label, 1) for label in labels], np.float64)
