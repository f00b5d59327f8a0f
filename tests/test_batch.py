"""Checkpoints, processes and clusters."""

import json
import os
import signal
import subprocess
import sys
import time

import joblib
import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.stats import loguniform
from sklearn.datasets import make_classification
from sklearn.neighbors import KNeighborsClassifier

import kernelmethods as km
from kernelmethods.base.encoding import as_text
from kernelmethods.base.workers import Workers
from kernelmethods.selection import jobs

X, Y = make_classification(150, 5, flip_y=0.1, random_state=0)
GRID = {"C": [0.1, 1, 10, 100], "gamma": [0.01, 0.1, 1]}
pytestmark = pytest.mark.filterwarnings("ignore::kernelmethods.selection.EdgeWarning")


def assert_same(first, second):
    assert as_text(first.cv_results_["params"]) == as_text(second.cv_results_["params"])
    assert_array_equal(first.cv_results_["mean_test_score"], second.cv_results_["mean_test_score"])
    assert_array_equal(first.predict(X), second.predict(X))


@pytest.mark.parametrize(
    "fit",
    [
        lambda **log: km.GridSearch(km.SVC(), GRID, refine=1, **log).fit(X, Y),
        lambda **log: km.GeneticSearch(km.SVC(), budget=15, max_kernels=2, **log).fit(X, Y),
        lambda **log: km.AnnealingSearch(km.SVC(), {"C": loguniform(0.1, 9)}, budget=9, **log).fit(
            X, Y
        ),
        lambda **log: km.tune(X, Y, cv=3, **log),
    ],
)
def test_a_log_cut_anywhere_resumes_to_the_same_result(fit, tmp_path, monkeypatch):
    path, whole = tmp_path / "new" / "log.jsonl", fit()
    assert_same(fit(checkpoint=path), whole)
    content = path.read_bytes()
    for cut in 20, len(content) // 2, len(content) - 3:
        path.write_bytes(content[:cut])
        assert_same(fit(checkpoint=path), whole)
        assert sorted(path.read_bytes().splitlines()) == sorted(content.splitlines())
    ran, run = [], jobs.run
    monkeypatch.setattr(jobs, "run", lambda task, job: ran.append(job) or run(task, job))
    assert_same(fit(checkpoint=path), whole)
    assert not any(job.shared for job in ran)


def test_a_killed_process_resumes(tmp_path):
    path = tmp_path / "log"
    call = "km.AnnealingSearch(km.SVC(), budget=400, checkpoint=path).fit(X, Y)"
    script = (
        "import sys, kernelmethods as km; from sklearn.datasets import make_classification; "
        "X, Y = make_classification(150, 5, flip_y=0.1, random_state=0); "
        f"path = sys.argv[1]; {call}"
    )
    with subprocess.Popen([sys.executable, "-c", script, path]) as process:
        while process.poll() is None and not (path.exists() and path.stat().st_size > 30_000):
            time.sleep(0.005)
        process.kill()
    assert 1 < len(path.read_bytes().splitlines()) < 400
    resumed = km.AnnealingSearch(km.SVC(), budget=400, checkpoint=path).fit(X, Y)
    assert_same(resumed, km.AnnealingSearch(km.SVC(), budget=400).fit(X, Y))


def test_another_log_is_refused_untouched(tmp_path):
    path = tmp_path / "log"
    km.GridSearch(km.SVC(), GRID, checkpoint=path).fit(X, Y)
    good = path.read_bytes()
    header, rest = good.split(b"\n", 1)
    later = json.dumps(json.loads(header) | {"version": 99}).encode() + b"\n"
    for content, changes, data, message in [
        (good + b'{"cut', {}, X + 1e-9, "other data"),
        (good, {"cv": 4}, X, "other folds"),
        (good, {"scoring": "f1"}, X, "other settings"),
        (good, {"estimator__tol": 1e-4}, X, "other settings"),
        (b"a,b\n1,2\n", {}, X, "not a search checkpoint"),
        (later + rest, {}, X, "version 99"),
        (header + b"\n[]\n" + rest, {}, X, "line 2"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            km.GridSearch(km.SVC(), GRID, checkpoint=path).set_params(**changes).fit(data, Y)
        assert path.read_bytes() == content


def test_functions_are_told_apart_by_what_they_do():
    def scaled(factor):
        return lambda x: factor * x

    values = [scaled(1), scaled(2), lambda x: x + 1, lambda x: x + 2, np.ones(3), np.ones((3, 1))]
    assert len(set(map(as_text, values))) == len(values)
    assert as_text(scaled(1)) == as_text(scaled(1))
    reads, counts = eval("lambda: BETA, lambda: calls.append(1)", scope := {"BETA": 1, "calls": []})
    before, scope["BETA"] = (as_text(reads), as_text(counts)), 2
    counts()
    assert as_text(reads) != before[0]
    assert as_text(counts) == before[1]


def _threads_in_worker(model, X, y):
    return -int(os.environ["OMP_NUM_THREADS"])


def test_processes_give_the_same_results_and_share_the_cores():
    space = {"n_neighbors": [1, 5, 25]}
    runs = (km.GridSearch(KNeighborsClassifier(), space, n_jobs=n).fit(X, Y) for n in (2, None))
    assert_same(*runs)
    found = km.cross_validate(km.SVC(), X, Y, scoring=_threads_in_worker, n_jobs=2)
    assert -2 * found.score <= max(2, joblib.cpu_count())


@pytest.mark.filterwarnings("ignore")  # a killed worker leaves sockets open
def test_a_cluster_gets_the_data_once_and_outlives_a_worker(monkeypatch):
    from distributed import Client, LocalCluster

    def search():
        return km.GeneticSearch(km.SVC(), budget=24).fit(X, Y)

    expected, sent, run = search(), [], Workers._elsewhere
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        victims = [min(client.run(os.getpid).values())]

        def with_a_kill(*args):
            for count, result in enumerate(run(*args)):
                if count == 3 and victims:
                    os.kill(victims.pop(), signal.SIGKILL)
                yield result

        def counted(task, _):
            sent.append(1)
            return jobs.Task, tuple(vars(task).values())

        monkeypatch.setattr(Workers, "_elsewhere", with_a_kill)
        monkeypatch.setattr(jobs.Task, "__reduce_ex__", counted, raising=False)
        with joblib.parallel_config(backend="dask"):
            assert_same(search(), expected)
            times_sent = len(sent)
            client.wait_for_workers(2)
            cluster.scale(1)
            while len(client.nthreads()) > 1:
                time.sleep(0.05)
            assert_same(search(), expected)
    assert not victims
    assert 1 <= times_sent <= 4  # a message is pickled more than once on its way; there are 24 jobs
