"""The one memory budget for kernel values, and the refusal of what cannot fit."""

import contextlib
import contextvars
import math
from collections.abc import Iterator

import numpy as np
import psutil

from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_number

MEGABYTE = 2**20
_CACHE_LINE = 64
_budget = contextvars.ContextVar("memory_budget", default=2048 * MEGABYTE)


@contextlib.contextmanager
def memory_budget(megabytes: float) -> Iterator[None]:
    """Within this block, hold at most so many megabytes of kernel values (2,048 by default)."""
    check_number("megabytes", megabytes, at_least=1)
    token = _budget.set(int(megabytes * MEGABYTE))
    try:
        yield
    finally:
        _budget.reset(token)


def budget_entries() -> int:
    """The budget, in float64 values."""
    return _budget.get() // 8


def check_fits_memory(entries: int, what: str, remedy: str) -> None:
    """Refuse an array of float64 values that this machine cannot hold."""
    if entries > budget_entries() and 8 * entries > (memory := psutil.virtual_memory().total):
        raise MemoryError(
            f"{what} takes {8 * entries / 1e9:,.1f} GB, and this machine has "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a cache line, so that vector loads do not straddle two."""
    size = math.prod(shape)
    spare = np.empty(size + _CACHE_LINE // 8)
    start = -spare.__array_interface__["data"][0] % _CACHE_LINE // 8
    return spare[start : start + size].reshape(shape)
