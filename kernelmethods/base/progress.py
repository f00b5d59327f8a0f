"""A progress bar that appears only when someone is watching and the work is slow."""

import contextlib
import contextvars
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any, Self

DELAY_SECONDS = 1.5
_FORMAT = "{desc}: {percentage:3.0f}%|{bar}| {elapsed}{postfix}"
_inside_a_bar = contextvars.ContextVar("inside_a_bar", default=False)
_current: contextvars.ContextVar["_Portion | None"] = contextvars.ContextVar(
    "portion", default=None
)


class Progress:
    """Counts work towards `total`. Only the outermost one shows; `verbose` shows it at once."""

    def __init__(self, description: str, total: float, verbose: bool = False) -> None:
        self._description, self._total, self._verbose = description, total, verbose
        self._done = 0.0
        self._bar: Any = None
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        self._visible = not _inside_a_bar.get() and (self._verbose or _someone_is_watching())
        self._token = _inside_a_bar.set(True)
        self._outer = _current.set(
            _Portion(self, self._total, 1.0, None) if self._visible else None
        )
        self._started = time.time()
        self.advance(0)
        return self

    def advance(self, amount: float = 1, note: str = "") -> None:
        if not self._visible:
            return
        with self._lock:
            self._done = min(self._total, self._done + amount)
            if self._bar is None and (self._verbose or time.time() > self._started + DELAY_SECONDS):
                self._open()
            if self._bar is not None:
                self._bar.n = self._done
                self._bar.set_postfix_str(note, refresh=False)
                self._bar.update(0)

    def _open(self) -> None:
        from tqdm import tqdm

        self._bar = tqdm(
            desc=self._description,
            total=self._total,
            initial=self._done,
            leave=self._verbose,
            bar_format=_FORMAT,
            miniters=0,
        )
        self._bar.start_t = self._started

    def __exit__(self, *_: object) -> None:
        _inside_a_bar.reset(self._token)
        _current.reset(self._outer)
        if self._bar is not None:
            self._bar.close()


class _Portion:
    def __init__(self, bar: Progress, size: float, unit: float, parent: "_Portion | None") -> None:
        self.bar, self.left, self.unit, self.parent = bar, size, unit, parent

    def take(self, amount: float) -> float:
        """As much of that amount as this portion, and those around it, have left."""
        amount = min(amount, self.left)
        amount = amount if self.parent is None else self.parent.take(amount)
        self.left -= amount
        return amount


@contextlib.contextmanager
def portion(amount: float, units: float = 1) -> Iterator[None]:
    """Work that counts so much in the bar or portion around it. Within it, `units` is all of it."""
    if (parent := _current.get()) is None:
        yield
        return
    size = amount * parent.unit
    token = _current.set(own := _Portion(parent.bar, size, size / units, parent))
    try:
        yield
    finally:
        _current.reset(token)
    own.bar.advance(own.take(size))


def reporter() -> Callable[[float], None] | None:
    """Takes the share of the current portion that is done. None if no bar is shown."""
    if (own := _current.get()) is None:
        return None
    size = own.left
    return lambda done: own.bar.advance(own.take(max(0.0, own.left - size * (1 - done))))


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
