import _thread
import importlib
import pkgutil
import subprocess
import sys
import threading
import typing

import numpy as np
import pytest
from numba.core.registry import CPUDispatcher
from numba.extending import is_jitted
from threadpoolctl import threadpool_info

import kernelmethods as km
from kernelmethods.base import parallel, progress
from kernelmethods.base.compiling import compiled
from kernelmethods.base.parallel import core_count, parallel_map, stop_if_asked


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, kernelmethods; assert not {'jax', 'numba', 'sklearn'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
    assert all(getattr(km, name) for name in km.__all__)


def test_nested_maps_keep_order_and_return_every_core():
    table = parallel_map(lambda i: parallel_map(lambda j: i * j, range(30)), range(30))
    assert table == np.outer(range(30), range(30)).tolist()
    assert parallel._pool().idle_cores == core_count() - 1


@pytest.mark.skipif(core_count() < 2, reason="needs two cores")
def test_an_error_in_one_thread_stops_the_others():
    started = threading.Event()

    def work(item):
        if item:
            started.wait()
            raise KeyError("first")
        started.set()
        while True:
            stop_if_asked()

    with pytest.raises(KeyError, match="first"):
        parallel_map(work, [0, 1])


@pytest.mark.parametrize("classes", [2, 3])
def test_ctrl_c_stops_a_fit_and_leaves_the_model_as_it_was(classes, rng):
    X, y = rng.normal(size=(60_000, 10)), rng.integers(classes, size=60_000)
    model = km.SVC().fit(X[:50], y[:50])
    threading.Timer(0.3, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        model.set_params(C=1e4).fit(X, y)  # it would take hours
    assert model.shape_fit_ == (50, 10)
    assert model.fit(X[:60], y[:60]).shape_fit_ == (60, 10)


def _twice(x):
    return 2 * x


def test_ctrl_c_never_lands_inside_the_compiler(monkeypatch):
    threads = []

    def compile_under_fire(self, signature, compile=CPUDispatcher.compile):
        threads.append(threading.current_thread())
        if len(threads) == 1:
            _thread.interrupt_main()
        return compile(self, signature)

    monkeypatch.setattr(CPUDispatcher, "compile", compile_under_fire)
    twice = compiled(_twice)
    with pytest.raises(KeyboardInterrupt):
        twice(1)
    assert twice(2) == 4
    assert threading.main_thread() not in threads


def test_compiled_functions_hand_back_numbers_only():
    """Anything else makes numba run Python code in which a Ctrl-C crashes the process."""

    def kinds(annotation):
        return set().union(*map(kinds, typing.get_args(annotation))) or {annotation}

    found = 0
    for module in pkgutil.walk_packages(km.__path__, "kernelmethods."):
        for function in vars(importlib.import_module(module.name)).values():
            if is_jitted(function) and not function.targetoptions.get("no_cpython_wrapper"):
                returned = function.py_func.__annotations__["return"]
                assert kinds(returned) <= {None, int, float}, function
                found += 1
    assert found > 10


def test_progress_shows_only_when_watched_or_asked_for(capsys, monkeypatch):
    X, y = np.eye(10), np.arange(10) % 2
    monkeypatch.setattr(progress, "DELAY_SECONDS", -1)
    km.SVC().fit(X, y)
    assert capsys.readouterr().err == ""
    km.SVC(verbose=True).fit(X, y)
    assert "SVC: 100%" in capsys.readouterr().err
    monkeypatch.setattr(progress, "_someone_is_watching", lambda: True)
    km.GridSearch(km.SVC(max_iter=999), {"C": [1]}).fit(X, y)
    shown = capsys.readouterr().err
    assert "GridSearch:" in shown
    assert shown.rindex("GridSearch:") < shown.index("SVC:")  # only the refit has a bar of its own


def test_blas_gets_its_threads_back_from_whichever_thread_finishes_last():
    def counts():
        return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]

    before, inside, entered, left = counts(), [], threading.Event(), threading.Event()

    def outlast():
        with parallel.one_blas_thread():
            entered.set()
            left.wait()
            inside.extend(counts())

    other = threading.Thread(target=outlast)
    with parallel.one_blas_thread():
        other.start()
        entered.wait()
    left.set()
    other.join()
    assert (set(inside), counts()) == ({1}, before)


def test_work_on_a_cpu_does_not_wait_for_jax():
    code = """if True:
        import sys, numpy as np, kernelmethods as km
        X, kernel = np.random.default_rng(0).normal(size=(40, 2)), km.Matern(0.5) + 2 * km.Linear()
        km.tune(X, X[:, 0] > 0), km.SVR(kernel).fit(X, X[:, 0]).predict(X), km.KDE().fit(X).pdf(X)
        km.smoothed_bootstrap(X[:, 0], np.mean, 99).confidence_interval()
        assert "jax" not in sys.modules or km.gram.tiles._has_plugins()
        def late(A, B):
            import jax.numpy as jnp
            return jnp.asarray(A) @ jnp.asarray(B).T
        assert abs(km.gram.call_kernel(late, X, X) - X @ X.T).max() < 1e-14
        import jax
        assert jax.grad(lambda k: k(X).sum())(kernel).k1.gamma < 0
    """
    subprocess.run([sys.executable, "-c", code], check=True)
