"""The ways in which this package's functions are compiled by numba."""

import contextlib
import functools
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numba
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import register_jitable

_njit = functools.partial(numba.njit, error_model="numpy", no_cfunc_wrapper=True)


def compiled(function: Callable[..., Any], allocates: bool = True) -> Any:
    """For functions that Python calls. They are cached on disk and release the GIL.

    They return only numbers and write arrays into their arguments: to hand back an array or a named
    tuple, numba runs Python code unchecked, and a Ctrl-C that lands there crashes the process.
    """
    dispatcher = _njit(nogil=True, _nrt=allocates)(function)
    with contextlib.suppress(RuntimeError):  # there is no folder to write to
        dispatcher.enable_caching()
    dispatcher.compile = functools.partial(_off_the_main_thread, dispatcher.compile)
    return dispatcher


def _off_the_main_thread(compile: Callable[[Any], Any], signature: Any) -> Any:
    """Ctrl-C lands in the main thread, and LLVM's callbacks would lose it and spoil the code."""
    inside_a_compilation = global_compiler_lock.is_locked()
    if inside_a_compilation or threading.current_thread() is not threading.main_thread():
        return compile(signature)
    executor = ThreadPoolExecutor(1)
    compiling = executor.submit(compile, signature)
    executor.shutdown(wait=False)
    return compiling.result()


# Only compiled code may call `internal`, `lean` and `inlined` functions.
_inner = functools.partial(_njit, no_cpython_wrapper=True)
internal = _inner(_nrt=True)
# The rest neither make nor receive new arrays, so they count no references. Counting is atomic,
# and can cost more than a short loop.
lean, inlined = _inner(_nrt=False), _inner(_nrt=False, forceinline=True)
compiled_lean = functools.partial(compiled, allocates=False)
# Plain Python when Python calls it, and compiled when compiled code does.
either = register_jitable
