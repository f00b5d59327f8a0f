"""One pool of threads for the whole package, safe to nest and quick to stop."""

import contextlib
import contextvars
import functools
import math
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from typing import Any, TypeVar

import joblib
from threadpoolctl import ThreadpoolController

from kernelmethods.base.memory import budget_entries

Item = TypeVar("Item")
Result = TypeVar("Result")

_stop_signals: contextvars.ContextVar[tuple[list[BaseException], ...]] = contextvars.ContextVar(
    "stop_signals", default=()
)
_deadline = contextvars.ContextVar("deadline", default=math.inf)


class OutOfTime(BaseException):
    """Unwinds work that has passed its deadline. It is no failure of that work."""


class _Stopped(BaseException):
    """Unwinds a thread whose work is no longer wanted."""


@functools.cache
def core_count() -> int:
    """The cores to use. joblib sets OMP_NUM_THREADS in its workers to share them out."""
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(joblib.cpu_count(), int(limit)) or 1 if limit.isdigit() else joblib.cpu_count()


class _Pool:
    """Helper threads, lent only while a core is idle: nested maps never oversubscribe."""

    def __init__(self) -> None:
        self.executor = ThreadPoolExecutor(core_count(), thread_name_prefix="kernelmethods")
        self.idle_cores = core_count() - 1
        self.lock = threading.Lock()
        self.held, self.room = 0, threading.Condition()
        self.blas_users = 0
        self.blas_before: dict[Any, int] = {}

    def borrow(self, wanted: int) -> int:
        with self.lock:
            granted = max(0, min(wanted, self.idle_cores))
            self.idle_cores -= granted
        return granted

    def add_idle(self, cores: int) -> None:
        with self.lock:
            self.idle_cores += cores


_pool = functools.cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def stop_if_asked() -> None:
    """Long loops call this, so that Ctrl-C or an error in one thread ends the others."""
    if any(_stop_signals.get()):
        raise _Stopped
    if time.monotonic() > _deadline.get():
        raise OutOfTime


def slices(size: int, step: int) -> Iterator[slice]:
    for start in range(0, size, step):
        stop_if_asked()
        yield slice(start, min(start + step, size))


@contextlib.contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Ends the block quietly at its first `stop_if_asked` after that time."""
    token = _deadline.set(min(_deadline.get(), time.monotonic() + seconds))
    try:
        yield
    except OutOfTime:
        pass
    finally:
        _deadline.reset(token)


@contextlib.contextmanager
def holding(entries: int) -> Iterator[None]:
    """Waits until the other threads leave that much of the memory budget. It must not nest."""
    pool = _pool()
    with pool.room:
        while pool.held and pool.held + entries > budget_entries():
            pool.add_idle(1)
            try:
                pool.room.wait(0.05)
            finally:
                pool.add_idle(-1)
            stop_if_asked()
        pool.held += entries
    try:
        yield
    finally:
        with pool.room:
            pool.held -= entries
            pool.room.notify_all()


def parallel_map(
    function: Callable[[Item], Result], items: Sequence[Item], threads: int | None = None
) -> list[Result]:
    """`[function(item) for item in items]`, on the calling thread and on any idle cores."""
    if len(items) == 1:
        stop_if_asked()
        return [function(items[0])]
    pool = _pool()
    wanted = min(len(items), threads or len(items)) - 1
    results: list[Any] = [None] * len(items)
    positions = iter(range(len(items)))
    errors: list[BaseException] = []

    def work() -> None:
        _stop_signals.set((*_stop_signals.get(), errors))
        try:
            for position in positions:
                stop_if_asked()
                results[position] = function(items[position])
        except BaseException as error:
            errors.append(error)

    def help_out() -> None:
        work()
        pool.add_idle(1)

    helpers = [
        pool.executor.submit(contextvars.copy_context().run, help_out)
        for _ in range(pool.borrow(wanted))
    ]
    contextvars.copy_context().run(work)
    if helpers:
        _wait_for(helpers, errors)
    if errors:
        raise next((error for error in errors if isinstance(error, KeyboardInterrupt)), errors[0])
    return results


def _wait_for(helpers: list[Future[None]], errors: list[BaseException]) -> None:
    """Lends this thread's core to the helpers' own maps meanwhile."""
    pool = _pool()
    pool.add_idle(1 + sum(helper.cancel() for helper in helpers))
    try:
        wait([helper for helper in helpers if not helper.cancelled()])
    except KeyboardInterrupt as interrupt:
        errors.append(interrupt)
    finally:
        pool.add_idle(-1)


@functools.cache
def _blas() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_blas_threads(counts: dict[Any, int]) -> None:
    """From any thread. threadpoolctl would ignore all but the first that ever asked."""
    for library, count in counts.items():
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(count)
        release(force=True)


def _has_a_limit_per_thread(library: Any) -> bool:
    return bool(
        library.internal_api == "mkl" or getattr(library, "threading_layer", "") == "openmp"
    )


@contextlib.contextmanager
def one_blas_thread() -> Iterator[None]:
    """For code that runs its own threads: BLAS's would spin on the same cores between calls."""
    pool, own = _pool(), dict[Any, int]()
    with pool.lock:
        before = {blas: count for blas in _blas() if (count := blas.get_num_threads()) != 1}
        for blas, count in before.items():
            (own if _has_a_limit_per_thread(blas) else pool.blas_before)[blas] = count
        _set_blas_threads(dict.fromkeys(before, 1))
        pool.blas_users += 1
    try:
        yield
    finally:
        with pool.lock:
            pool.blas_users -= 1
            if not pool.blas_users:
                own, pool.blas_before = own | pool.blas_before, {}
            _set_blas_threads(own)
