"""A process for each library, so that a slow one can be stopped and memory told apart."""

import contextlib
import multiprocessing
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

import psutil


class Worker:
    """Runs module-level functions in one spawned process, which starts on first use."""

    def __init__(self) -> None:
        self._process: Any = None

    def call(self, function: Callable[..., Any], *args: Any, limit: float | None = None) -> Any:
        """The function's result. Past `limit` seconds, ends the process and raises TimeoutError."""
        if self._process is None:
            context = multiprocessing.get_context("spawn")
            self._pipe, other_end = context.Pipe()
            self._process = context.Process(target=_serve, args=(other_end,))
            self._process.start()
            other_end.close()
        self._pipe.send((function, args))
        if not self._pipe.poll(limit):
            self.close()
            raise TimeoutError
        result = self._pipe.recv()
        if isinstance(result, Exception):
            raise result
        return result

    def close(self) -> None:
        if self._process is not None:
            for child in psutil.Process(self._process.pid).children(recursive=True):
                with contextlib.suppress(psutil.NoSuchProcess):
                    child.kill()  # joblib's workers would idle on for minutes
            self._process.kill()
            self._process.join()
            self._process = None

    def __enter__(self) -> "Worker":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def _serve(pipe: Connection) -> None:
    while True:
        function, args = pipe.recv()
        try:
            pipe.send(function(*args))
        except Exception as error:
            pipe.send(RuntimeError(f"{type(error).__name__}: {error}"))
