"""Results that several jobs need, each computed once and kept while there is room."""

import collections
import threading
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from kernelmethods.base.memory import budget_entries

Value = TypeVar("Value")


class Memo:
    """Safe in threads. It holds up to half the memory budget, and travels to a process empty."""

    def __init__(self) -> None:
        self._values: collections.OrderedDict[Hashable, tuple[Any, int]] = collections.OrderedDict()
        self._locks: dict[Hashable, threading.Lock] = {}
        self._lock, self._entries = threading.Lock(), 0

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def get(
        self, key: Hashable, compute: Callable[[], Value], entries: Callable[[Value], int]
    ) -> Value:
        """`entries` gives a value's size, in float64 values."""
        with self._lock:
            own_lock = self._locks.setdefault(key, threading.Lock())
        with own_lock:
            with self._lock:
                if key in self._values:
                    self._values.move_to_end(key)
                    return self._values[key][0]
            value = compute()
            self._keep(key, value, entries(value))
        return value

    def _keep(self, key: Hashable, value: Any, entries: int) -> None:
        with self._lock:
            self._entries += entries - self._values.get(key, (None, 0))[1]
            self._values[key] = value, entries
            while self._entries > room() and len(self._values) > 1:
                oldest, (_, freed) = self._values.popitem(last=False)
                self._entries -= freed
                self._locks.pop(oldest, None)


def room() -> int:
    return budget_entries() // 2
