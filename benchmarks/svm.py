"""SVC and SVR against scikit-learn and scikit-learn-intelex, all at tol 0.001 and on all cores."""

import importlib
import itertools
import warnings
from typing import Any, NamedTuple

import numpy as np

from benchmarks import datasets
from benchmarks.measure import (
    OURS,
    PATIENCE,
    SVM_PEERS,
    Ratio,
    duration,
    geometric_mean,
    heading,
    peer_limit,
    row,
    timed,
    wanted,
    with_peak_memory,
)
from benchmarks.workers import Worker

_fitted: dict[str, Any] = {}
_contenders: dict[str, tuple[str, ...]] = {}


class Case(NamedTuple):
    data: str
    kernel: str = "rbf"
    C: float = 1


class Timing(NamedTuple):
    fit: float
    predict: float
    one_row: float
    answers: np.ndarray


def _model(library: str, case: Case) -> Any:
    warnings.simplefilter("ignore")
    module = importlib.import_module(f"{library}.svm")
    if case.data in datasets.REGRESSION:
        return module.SVR(kernel=case.kernel, C=case.C, coef0=1.0)
    return module.SVC(kernel=case.kernel, C=case.C, coef0=1.0, break_ties=False)


def _warm_up(library: str, case: Case) -> int:
    X, y, _ = datasets.load(case.data)
    some = np.random.default_rng(0).permutation(len(y))[:200]
    _model(library, case._replace(C=0.01)).fit(X[some], y[some]).predict(X[some])
    return len(y)


def _fit(library: str, case: Case) -> float:
    X, y, _ = datasets.load(case.data)
    seconds, _fitted["model"] = timed(lambda: _model(library, case).fit(X, y))
    return seconds


def _predict(case: Case) -> tuple[float, float, np.ndarray]:
    model, queries = _fitted["model"], datasets.load(case.data).queries
    one = queries[:1]
    batch, answers = timed(lambda: model.predict(queries), 0.1)
    return batch, timed(lambda: model.predict(one), 0.03)[0], answers


def _measure(worker: Worker, library: str, case: Case, limit: float | None) -> Timing:
    worker.call(_warm_up, library, case)
    return Timing(worker.call(_fit, library, case, limit=limit), *worker.call(_predict, case))


def _difference(case: Case, ours: np.ndarray, theirs: np.ndarray) -> float:
    """The share of labels that differ, or the RMS difference in standard deviations of y."""
    if case.data in datasets.REGRESSION:
        return float(np.sqrt(np.mean((ours - theirs) ** 2)))
    return float(np.mean(ours != theirs))


def _compare(workers: dict[str, Worker], case: Case, options: Any) -> dict[str, Ratio]:
    ours = _measure(workers[OURS], OURS, case, None)
    limit, peers = peer_limit(options, ours.fit), {}
    for peer in _contenders.get(case.data) or SVM_PEERS:
        try:
            peers[peer] = _measure(workers[peer], peer, case, limit)
        except TimeoutError:
            continue
        limit = min(limit, max(PATIENCE, peers[peer].fit))  # the next matters only if it is faster
    if case == Case(case.data):  # a peer that another outran here sits out the set's other cases
        _contenders[case.data] = tuple(peers)
    if not peers:
        fit = Ratio(limit / ours.fit, bound=True)
        row(
            *case,
            duration(ours.fit),
            "stopped",
            fit,
            duration(ours.predict),
            "",
            duration(ours.one_row),
            "",
            "",
        )
        return {"fit": fit}
    ratios = {
        name: Ratio(min(getattr(peer, name) for peer in peers.values()) / getattr(ours, name))
        for name in ("fit", "predict", "one_row")
    }
    if SVM_PEERS[0] not in peers:  # it is the quicker at batches, so the other would flatter us
        del ratios["predict"]
    difference = min(_difference(case, ours.answers, peer.answers) for peer in peers.values())
    row(
        *case, duration(ours.fit), min(peers, key=lambda peer: peers[peer].fit), ratios["fit"],
        duration(ours.predict), ratios.get("predict", ""),
        duration(ours.one_row), ratios["one_row"],
        f"{difference:.4f}" + (" DISAGREE" if difference > 0.01 else ""),
    )  # fmt: skip
    return ratios if difference <= 0.01 else {}


def fit_and_predict(options: Any) -> None:
    """SVMs

    Features and regression targets are standardised, unless the set comes scaled. All use tol
    0.001, `gamma="scale"`, and degree 3 with coef0 1. The peer is the faster of scikit-learn
    (`sklearn`) and intelex (`sklearnex`). A peer is stopped once it is six times slower, but not
    before 5 s or after 40 s, so a bound near or below 1x decides nothing. One that is stopped in a
    set's first case while the other finishes sits out that set. Predict uses up to 10,000 rows, and
    has a ratio only where intelex finished. Difference is the share of labels that differ, or the
    RMS difference in standard deviations of y.
    """
    names = [n for n in datasets.CLASSIFICATION + datasets.REGRESSION if wanted(options, n)]
    if not names:
        return
    heading(
        "Data", "Kernel", "C", "Fit", "Faster peer", "Ratio",
        "Predict", "Ratio", "One row", "Ratio", "Difference",
    )  # fmt: skip
    workers, results = {library: Worker() for library in (OURS, *SVM_PEERS)}, {}
    try:
        for case in itertools.starmap(
            Case, itertools.product(names, ("rbf", "linear", "poly"), (1, 100))
        ):
            results[case] = _compare(workers, case, options)
    finally:
        for worker in workers.values():
            worker.close()
    heading("Summary", "Cases", "Geometric mean", "Without linear kernels", "Lowest")
    for name in "fit", "predict", "one_row":
        ratios = {case: found[name] for case, found in results.items() if name in found}
        if curved := [ratio for case, ratio in ratios.items() if case.kernel != "linear"]:
            worst = min(ratios, key=ratios.__getitem__)
            means = geometric_mean(ratios.values()), geometric_mean(curved)
            row(name.replace("_", " "), len(ratios), *means, f"{ratios[worst]} ({worst.data})")


def _load(library: str, case: Case) -> None:
    _model(library, case)
    datasets.load(case.data)


def _first_fit(library: str, case: Case) -> tuple[float, float]:
    X, y, _ = datasets.load(case.data)
    return with_peak_memory(lambda: _model(library, case).fit(X, y))[:2]


def first_fit(options: Any) -> None:
    """The first fit

    Each in a new process, after the imports and with numba's cache filled; and its peak memory.
    """
    heading("First fit (RBF, C 1)", OURS, *SVM_PEERS)
    with Worker() as worker:
        worker.call(_fit, OURS, Case("spam"))  # fills numba's cache
    for name in "sonar", "a9a", "ijcnn1", "generated-200000":
        cells, limit = [], None
        for library in OURS, *SVM_PEERS:
            with Worker() as worker:
                worker.call(_load, library, Case(name))
                try:
                    seconds, megabytes = worker.call(_first_fit, library, Case(name), limit=limit)
                except TimeoutError:
                    cells.append(f"> {duration(limit or 0)}")
                    continue
            cells.append(f"{duration(seconds)}, {megabytes:.0f} MB")
            limit = limit or peer_limit(options, seconds)
        row(name, *cells)


SECTIONS = fit_and_predict, first_fit
