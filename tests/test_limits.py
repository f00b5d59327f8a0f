"""Requests that cannot fit, long runs, and threads."""

import gc
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import kernelmethods as km
from kernelmethods.base import memory

MODELS = [
    km.SVC(), km.NuSVC(nu=0.2, probability=True), km.SVR("matern"), km.OneClassSVM(),
    km.RegularizationNetwork(alpha=[0.1, 1]), km.KernelDiscriminant(1.0),
    km.RandomSearch(km.SVC(), budget=3, cv=2),
]  # fmt: skip
_UNDER_A_CAP = """
import resource, numpy as np, psutil, pytest, kernelmethods as km
X, small = np.random.default_rng(0).normal(size=(10**6, 3)), np.arange(30.0).reshape(10, 3) ** 0.5
km.RBF()(small), km.GridSearch, km.RegularizationNetwork, km.smoothed_bootstrap
kde, cap = km.KDE(1.0).fit(small), psutil.Process().memory_info().vms + 2**30
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
rows, axis = int((cap / 7) ** 0.5), np.linspace(1, 2, 1000)
grid = {"C": axis, "gamma": axis, "epsilon": axis}
for call, remedy in [
    (lambda: km.RBF()(X), "Give the kernel itself"),
    (lambda: km.RBF()(X[:rows]), "Give the kernel itself"),
    (lambda: km.RegularizationNetwork(solver="cholesky").fit(X, X[:, 0]), "n_centers"),
    (lambda: km.RegularizationNetwork(alpha=[1, 2]).fit(X, X[:, 0]), "n_centers"),
    (lambda: kde.grid(1000), "call pdf"),
    (lambda: kde.sample(10**10), "in batches"),
    (lambda: km.smoothed_bootstrap(axis, "mean", 10**11), "Lower n_resamples"),
    (lambda: km.GridSearch(km.SVR(), grid).fit(small, axis[:10]), "RandomSearch"),
]:
    with pytest.raises((MemoryError, ValueError), match=remedy):
        call()
"""


@pytest.mark.skipif(not hasattr(psutil, "RLIMIT_AS"), reason="needs a cap on memory")
def test_what_cannot_fit_is_refused_with_an_alternative():
    subprocess.run([sys.executable, "-c", _UNDER_A_CAP], check=True, timeout=120)


def _answer(turn, most_rows):
    rng = np.random.default_rng(turn)
    X = rng.normal(size=(rng.integers(45, most_rows), rng.integers(3, 12)))
    y = np.argsort(np.argsort(X[:, 0] + 0.3 * X[:, 1])) * 3 // len(X)
    model = clone(MODELS[turn % len(MODELS)]).fit(X, y)
    return getattr(model, "decision_function", model.predict)(X)


def test_hundreds_of_fits_leave_neither_memory_nor_compilations(compilations):
    for turn in range(100):
        _answer(turn, 300)
    tracemalloc.start()
    with compilations() as found:
        for turn in range(100, 300):
            _answer(turn, 300)
    gc.collect()
    kept = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert found == []
    assert kept < 300_000  # one fit's data is about 10,000 bytes


def test_fits_from_several_threads_equal_serial_ones():
    turns = range(4 * len(MODELS))
    with ThreadPoolExecutor(5) as threads:
        together = list(threads.map(lambda turn: _answer(turn, 1200), turns))
    for turn, found in zip(turns, together, strict=True):
        assert_array_equal(found, _answer(turn, 1200))


def test_recycled_memory_is_never_lent_twice():
    with memory.recycling():
        view = memory.aligned_empty(2**20)[5:]
        address, other = view.ctypes.data, memory.aligned_empty(2**20)
        assert not np.shares_memory(view, other)
        del view
        assert memory.aligned_empty(2**20)[5:].ctypes.data == address
