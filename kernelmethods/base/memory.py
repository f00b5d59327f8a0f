"""The one memory budget for kernel values, and the refusal of what cannot fit."""

import contextlib
import contextvars
import math
import threading
import weakref
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import psutil

from kernelmethods.base.types import Floats
from kernelmethods.base.validation import check_number

MEGABYTE = 2**20
_CACHE_LINE = 64
_SURELY_FITS = 2**24  # entries
_WORTH_RECYCLING = 2**19  # entries
_bin: contextvars.ContextVar["_Bin | None"] = contextvars.ContextVar("bin", default=None)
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


def _usable_memory() -> int:
    """The machine's, or less under a container's or the shell's cap."""
    limits, process = [psutil.virtual_memory().total], psutil.Process()
    if hasattr(psutil, "RLIMIT_AS"):
        limits.append(process.rlimit(psutil.RLIMIT_AS)[0])
    with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
        limits.append(int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return int(min(limit for limit in limits if limit > 0))


def check_fits_memory(entries: int, what: str, remedy: str) -> None:
    """Refuse an array of float64 values that this process cannot hold."""
    if entries > _SURELY_FITS and 8 * entries > (memory := _usable_memory()):
        raise MemoryError(
            f"{what} takes {8 * entries / 1e9:,.1f} GB, and this process can have "
            f"{memory / 1e9:,.1f} GB. {remedy}"
        )


class _Bin:
    """Large arrays that are no longer in use. They and those on loan keep to the budget."""

    def __init__(self) -> None:
        self.free: dict[int, Floats] = {}
        self.entries, self.lock = 0, threading.Lock()

    def take(self, size: int) -> Floats:
        with self.lock:
            suitable = (key for key, x in self.free.copy().items() if size <= len(x) <= 2 * size)
            if (key := next(suitable, None)) is not None:
                memory = self.free.pop(key)
            else:
                while self.free and self.entries + size > budget_entries():
                    self.entries -= len(self.free.pop(next(iter(self.free.copy()))))
                memory = np.empty(size + size // 4)  # pages that are never touched cost nothing
                self.entries += len(memory)
        loan = np.frombuffer(memory.data, count=size)  # its views keep it alive, and not `memory`
        weakref.finalize(loan, self.free.__setitem__, id(memory), memory)
        return loan


@contextlib.contextmanager
def recycling() -> Iterator[None]:
    """Within this block `aligned_empty` reuses memory. The system would zero each fresh page."""
    token = _bin.set(_bin.get() or _Bin())
    try:
        yield
    finally:
        _bin.reset(token)


def aligned_empty(*shape: int) -> Floats:
    """An array that starts on a cache line, so that vector loads do not straddle two."""
    size = math.prod(shape)
    bin_ = _bin.get() if size >= _WORTH_RECYCLING else None
    spare = (
        np.empty(size + _CACHE_LINE // 8) if bin_ is None else bin_.take(size + _CACHE_LINE // 8)
    )
    start = -spare.__array_interface__["data"][0] % _CACHE_LINE // 8
    return spare[start : start + size].reshape(shape)
