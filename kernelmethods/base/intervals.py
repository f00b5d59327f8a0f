"""Intervals from held-out errors."""

import math
from typing import Any, NamedTuple

from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_number


class Interval(NamedTuple):
    low: Any
    high: Any


def covering_rank(count: int, level: float) -> int:
    """A new error falls below the one of this rank with probability `level`, at the least."""
    return max(1, math.ceil((count + 1) * level - 1e-9))


def covering_error(errors: Floats, level: float) -> Any:
    """`errors` is sorted along its first axis."""
    check_number("level", level, above=0, at_most=1 - 1e-12)
    if (rank := covering_rank(rows := len(errors), level)) > rows:
        needed = math.ceil(level / (1 - level) - 1e-9)
        raise ValueError(
            f"level={level:g} needs at least {needed} training rows; with {rows}, the highest "
            f"level is {math.floor(1e4 * rows / (rows + 1)) / 1e4:g}."
        )
    return errors[rank - 1]
