"""Clocks, memory readings and tables."""

import importlib.metadata
import math
import os
import platform
import statistics
import textwrap
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import psutil

OURS = "kernelmethods"
PATIENCE = 5  # seconds that a peer always gets


class Ratio(NamedTuple):
    """The peer's time over ours. If the peer was stopped, a lower bound."""

    value: float
    bound: bool = False

    def __str__(self) -> str:
        return f"{'> ' if self.bound else ''}{self.value:,.{1 if self.value < 100 else 0}f}x"


def timed(call: Callable[[], Any], repeat_for: float = 0.5) -> tuple[float, Any]:
    """The median time of as many calls as fit in `repeat_for` seconds, and the last result."""
    times: list[float] = []
    while not times or sum(times) < repeat_for:
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return statistics.median(times), result


def with_peak_memory(call: Callable[[], Any]) -> tuple[float, float, Any]:
    """Seconds, the most resident megabytes above the start (sampled every 2 ms), the result."""
    process, done = psutil.Process(), threading.Event()
    readings = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.002):
            readings.append(process.memory_info().rss)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        seconds, result = timed(call, 0)
    finally:
        done.set()
        watcher.join()
    return seconds, (max(*readings, process.memory_info().rss) - readings[0]) / 1e6, result


def peer_limit(options: Any, our_seconds: float) -> float:
    return min(options.limit, max(PATIENCE, options.enough * our_seconds))


def wanted(options: Any, name: str) -> bool:
    return options.data is None or name in options.data


def duration(seconds: float) -> str:
    for unit, size in ("s", 1), ("ms", 1e-3):
        if seconds >= size:
            return f"{float(f'{seconds / size:.3g}'):g} {unit}"
    return f"{seconds * 1e6:.0f} µs"


def geometric_mean(ratios: Iterable[Ratio]) -> Ratio:
    ratios = list(ratios)
    mean = math.exp(statistics.fmean(math.log(ratio.value) for ratio in ratios))
    return Ratio(mean, any(ratio.bound for ratio in ratios))


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: Any) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def installed(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


SVM_PEERS = ("sklearnex", "sklearn") if installed("scikit-learn-intelex") else ("sklearn",)


def machine() -> str:
    import numpy  # noqa: F401  # so that its BLAS is loaded
    from llvmlite.binding import get_host_cpu_name
    from threadpoolctl import threadpool_info

    packages = "jax", "numba", "numpy", "scipy", "scikit-learn", "scikit-learn-intelex"
    versions = ", ".join(f"{name} {installed(name)}" for name in packages if installed(name))
    blas = next((pool.get("architecture") for pool in threadpool_info()), None)
    return textwrap.fill(
        f"Measured on {os.cpu_count()} {platform.machine()} cores ({get_host_cpu_name()}; BLAS "
        f"kernels for {blas}), with Python {platform.python_version()}, {versions}.",
        100,
    )
