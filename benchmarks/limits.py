"""A cold start, the distance from what the machine can do, and growth with the size of the data."""

import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from sklearn.datasets import make_classification

import kernelmethods as km
from benchmarks import datasets
from benchmarks.measure import Ratio, duration, heading, row, timed, with_peak_memory
from benchmarks.selection import GRID
from benchmarks.workers import Worker
from kernelmethods.base.parallel import core_count
from kernelmethods.gram import gram_of

_SMALL_FIT = """
import numpy as np; from {} import SVC
X = np.random.default_rng(0).normal(size=(200, 4)); SVC().fit(X, X[:, 0] > 0).predict(X)
"""
_READ = "import pickle, pandas; X = pandas.read_csv('data.csv'); y = X.pop('y')\n"
_PIPELINE = f"""{_READ}
from sklearn import model_selection, pipeline, preprocessing, svm
model = pipeline.make_pipeline(preprocessing.StandardScaler(), svm.SVC())
"""
_KEEP = "pickle.dump(model.fit(X, y), open('model.pkl', 'wb'))"
_GRID = {f"svc__{name}": values.tolist() for name, values in GRID.items()}
_COMMANDS = {
    "fit data.csv --target y --out model.npz --force": _PIPELINE + _KEEP,
    "predict model.npz data.csv": f"{_READ}print(*pickle.load(open('model.pkl', 'rb')).predict(X))",
    "tune data.csv --target y --out run": (
        f"{_PIPELINE}model = model_selection.GridSearchCV(model, {_GRID}, n_jobs=-1)\n{_KEEP}"
    ),
}


def cold_start(options: Any) -> None:
    """A cold start

    The whole process, with numba's cache filled. The commands read 1,000 rows of 10 features, and
    their peers are short scripts on pandas, scikit-learn and pickle. The peer of `tune` searches
    LIBSVM's grid, and makes no nested estimate and no figures. The floor is a process that only
    imports scikit-learn's `BaseEstimator`, as any estimator must.
    """
    X, y = make_classification(1000, 10, random_state=0)
    with tempfile.TemporaryDirectory() as folder:
        pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(Path(folder, "data.csv"), index=False)

        def seconds(*words: str, repeat_for: float = 5) -> float:
            command, alike = [sys.executable, *words], {"check": True, "capture_output": True}
            return timed(lambda: subprocess.run(command, cwd=folder, **alike), repeat_for)[0]

        km.tune(X[:100], y[:100]).report()
        floor = seconds("-c", "import sklearn.base")
        heading("Process", "Ours", "Peer", "Ratio", "Ours over the floor")

        def compare(label: str, ours: float, script: str) -> None:
            peer = seconds("-c", script)
            row(label, duration(ours), duration(peer), Ratio(peer / ours), Ratio(ours / floor))

        ours = seconds("-c", _SMALL_FIT.format("kernelmethods"))
        compare("import, fit a small SVC", ours, _SMALL_FIT.format("sklearn.svm"))
        for command, script in _COMMANDS.items():
            words = command.split()
            ours = seconds("-m", "kernelmethods", *words, repeat_for=3 * (words[0] != "tune"))
            compare(f"`kernelmethods {words[0]}`", ours, script)


def _rates() -> tuple[float, float]:
    """Multiply-adds and exponentials a second, on all cores."""
    rng = np.random.default_rng(0)
    matrix, values = rng.normal(size=(2000, 2000)), -rng.random(2**15)
    products = 2000**3 / timed(lambda: matrix @ matrix, 1)[0]

    def exponentials(_: int) -> None:
        out = np.empty_like(values)
        for _ in range(1000):
            np.exp(values, out=out)

    gram, rows = gram_of(km.RBF(), values[:8000, None]), np.arange(8000)
    with ThreadPoolExecutor() as threads:
        numpy = timed(lambda: list(threads.map(exponentials, range(core_count()))))[0]
    ours = timed(lambda: gram.combine(rows, np.ones((8000, 1))))[0]
    return products, max(1000 * len(values) * core_count() / numpy, 8000**2 / ours)


def machine_limit(options: Any) -> None:
    """The machine's limit

    The floor is the time for the kernel values that the answer cannot do without, at the measured
    rates of BLAS's matrix product and of the quicker of NumPy's and our `exp`. A fit (RBF, C 1)
    needs each support vector with each row of its classes, once for two support vectors. A grid
    search needs half of a distance matrix, and its exponentials for each gamma. What is left over
    is the solver, which is sequential and bound by memory, and values that it makes again.
    """
    products, exponentials = _rates()
    print(f"\n{products / 1e9:.0f} multiply-adds and {exponentials / 1e9:.1f} `exp` a nanosecond.")
    heading("Job", "Data", "Ours", "Floor", "Ours over the floor")

    def show(job: str, name: str, call: Any, floor: float) -> None:
        seconds = timed(call)[0]
        row(job, name, duration(seconds), duration(floor), Ratio(seconds / floor))

    for name in "biodeg", "spam", "usps", "ijcnn1", "kin8nm", "california":
        X, y, _ = datasets.load(name)
        model = (km.SVR() if name in datasets.REGRESSION else km.SVC()).fit(X, y)
        entries = len(model.support_) * (len(y) - len(model.support_) / 2)
        floor = entries * (X.shape[1] / products + 1 / exponentials)
        show("fit", name, lambda X=X, y=y, model=model: model.fit(X, y), floor)
    for name in "sonar", "biodeg", "svmguide1":
        X, y, _ = datasets.load(name)
        floor = len(y) ** 2 / 2 * (X.shape[1] / products + len(GRID["gamma"]) / exponentials)
        search = km.GridSearch(km.SVC(), GRID)
        show("grid search", name, lambda X=X, y=y, search=search: search.fit(X, y), floor)


# Each with its usual number of rows, and what docs/scale.md says that ten times as many cost.
_GROWING: dict[str, tuple[int, str, Any]] = {
    "SVC": (20_000, "100x", lambda X, y: km.SVC().fit(X, y)),
    "linear SVC": (50_000, "10x", lambda X, y: km.SVC("linear").fit(X, y)),
    "network": (1500, "1,000x", lambda X, y: km.RegularizationNetwork().fit(X, y)),
    "network, 500 centres": (
        100_000, "10x", lambda X, y: km.RegularizationNetwork(n_centers=500).fit(X, y),
    ),
    "KDE.pdf, 2,000 queries": (100_000, "10x", lambda X, y: km.KDE(1.0).fit(X).pdf(X[:2000])),
    "bootstrap, 999 resamples": (
        100_000, "10x", lambda X, y: km.smoothed_bootstrap(X[:, 0], "mean", 999),
    ),
}  # fmt: skip


def _grow(name: str, rows: int) -> tuple[float, float]:
    X, y = make_classification(rows, 10, n_informative=6, random_state=0)
    _GROWING[name][2](X[:3000], y[:3000])
    return with_peak_memory(lambda: _GROWING[name][2](X, y))[:2]


def _many_fits() -> float:
    """The megabytes that 500 more fits leave behind."""
    rng, readings = np.random.default_rng(0), []
    for _ in range(2):
        for turn in range(500):
            X = rng.normal(size=(rng.integers(20, 1500), rng.integers(1, 40)))
            model = (km.SVC, km.SVR, km.RegularizationNetwork)[turn % 3](gamma=rng.random())
            model.fit(X, X[:, 0] > 0).predict(X)
        readings.append(psutil.Process().memory_info().rss)
    return (readings[1] - readings[0]) / 1e6


def growth(options: Any) -> None:
    """Growth

    Time and peak memory on generated rows of 10 features, and on ten times as many. A row costs
    more once the data has outgrown the CPU's caches.
    """
    heading("Job", "Rows", "At that size", "At ten times", "Time grows", "The law allows")
    for name, (rows, law, _) in _GROWING.items():
        found = []
        for size in rows, 10 * rows:
            with Worker() as worker:
                found.append(worker.call(_grow, name, size))
        cells = (f"{duration(seconds)}, {megabytes:.0f} MB" for seconds, megabytes in found)
        row(name, f"{rows:,}", *cells, Ratio(found[1][0] / found[0][0]), law)
    with Worker() as worker:
        change = worker.call(_many_fits)
    print(f"\nAfter 500 fits at random sizes, 500 more change resident memory by {change:.0f} MB.")


SECTIONS = cold_start, machine_limit, growth
