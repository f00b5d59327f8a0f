"""Grid search, leave-one-out and `tune` beside scikit-learn; the strategies beside Optuna."""

import warnings
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn import model_selection
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, StandardScaler

from benchmarks import datasets, measure
from benchmarks.measure import Ratio, duration, heading, row
from benchmarks.strategies import strategies
from benchmarks.workers import Worker

GRID = {"C": 2.0 ** np.arange(-5, 16, 2), "gamma": 2.0 ** np.arange(-15, 4, 2)}
GRID_CASES = (
    ("sonar", 208), ("biodeg", 1055), ("svmguide1", 3089), ("ijcnn1", 10_000),
    ("letter", 500), ("vehicle", 846), ("satimage", 2000), ("shuttle", 10_000),
    ("cpusmall", 200), ("concrete", 1030), ("kin8nm", 2000),
)  # fmt: skip
LOO_CASES = (
    ("biodeg", 1000, "SVC"), ("satimage", 1000, "SVC"), ("spam", 3000, "SVC"),
    ("concrete", 1000, "SVR"), ("kin8nm", 1000, "SVR"),
    ("concrete", 1000, "network"), ("kin8nm", 3000, "network"),
)  # fmt: skip
TUNE_ROWS = 1500
SAMPLED = 11  # of the grid's points, where the whole would take the peer too long
LOO_SAMPLED = 60  # of the folds


class Case(NamedTuple):
    name: str
    rows: int
    scaled_in_folds: bool = False

    @property
    def is_regression(self) -> bool:
        return self.name in datasets.REGRESSION

    def data(self) -> tuple[Any, Any, Any, Any]:
        """Shuffled training rows, then up to 5,000 others."""
        X, y, _ = datasets.load(self.name)
        order = np.random.default_rng(0).permutation(len(y))
        train, test = order[: self.rows], order[self.rows :][:5000]
        return X[train], y[train], X[test], y[test]


def _library(name: str) -> Any:
    if name == "ours":
        import kernelmethods as library
    elif name == "intelex":
        from sklearnex import svm as library
    else:
        from sklearn import svm as library
    return library


def _search(library: str, case: Case, points: int | None = None) -> tuple[float, Any, Any]:
    """Seconds, the mean scores, and the fitted search. `points` takes a sample of the grid."""
    X, y, *_ = case.data()
    kind = model_selection.KFold if case.is_regression else model_selection.StratifiedKFold
    with warnings.catch_warnings(action="ignore"):  # shuttle has classes of two rows
        folds = list(kind(5, shuffle=True, random_state=0).split(X, y))
    model, prefix = getattr(_library(library), "SVR" if case.is_regression else "SVC")(), ""
    if library == "ours" and not case.is_regression:
        model.set_params(break_ties=False)
    if case.scaled_in_folds:
        prefix = f"{type(model).__name__.lower()}__"
        model = make_pipeline(MaxAbsScaler() if sparse.issparse(X) else StandardScaler(), model)
    grid: Any = {prefix + name: values for name, values in GRID.items()}
    if points is not None:
        every = list(model_selection.ParameterGrid(grid))
        grid = [{name: [value] for name, value in every[at].items()} for at in _sample(points)]
    if library == "ours":
        search = _library(library).GridSearch(model, grid, cv=folds)
    else:
        search = model_selection.GridSearchCV(model, grid, cv=folds, n_jobs=-1, refit=not points)
    with warnings.catch_warnings(action="ignore"):
        seconds, _ = measure.timed(lambda: search.fit(X, y))
    return seconds, search.cv_results_["mean_test_score"], search


def _sample(points: int) -> list[int]:
    """One point for each C, and every gamma among them."""
    return [10 * C + 3 * C % 10 for C in range(points)]


def _timed_search(library: str, case: Case, points: int | None = None) -> tuple[float, Any, float]:
    _, megabytes, (seconds, scores, _) = measure.with_peak_memory(
        lambda: _search(library, case, points)
    )
    return seconds, scores, megabytes


def _peer_search(options: Any, workers: Any, case: Case, ours: float) -> tuple[str, Ratio, Any]:
    """The faster library on a sample of the grid runs all of it, unless that would take long."""
    limit, samples = min(options.limit, max(measure.PATIENCE, 4 * ours)), {}
    for name, worker in workers.items():
        try:
            _warm_up(worker, name)
            samples[name] = worker.call(_timed_search, name, case, SAMPLED, limit=limit + 1)[:2]
            limit = min(limit, samples[name][0] + 2)
        except TimeoutError:
            worker.is_warm = False
    if not samples:
        return "stopped, sampled", Ratio(limit * 110 / SAMPLED / ours, True), None
    name = min(samples, key=lambda name: samples[name][0])
    seconds, scores = samples[name]
    if (estimate := seconds * 110 / SAMPLED) > measure.PATIENCE:
        return f"{name}, sampled", Ratio(estimate / ours), scores
    return name, Ratio(workers[name].call(_timed_search, name, case)[0] / ours), scores


def _warm_up(worker: Any, library: str) -> None:
    if not getattr(worker, "is_warm", False):
        worker.call(_timed_search, library, Case("sonar", 100), 2)
        worker.is_warm = True


def _grid_search(options: Any, ours: Worker, peers: dict[str, Worker]) -> None:
    first, _ = measure.timed(lambda: ours.call(_timed_search, "ours", Case("vehicle", 100), 1), 0)
    print(f"\nA first small search, with the imports: {duration(first)}.")
    heading("Data", "Rows", "Scaler", "Ours", "MB", "Peer", "Ratio", "Scores differ by")
    ratios: dict[bool, list[Ratio]] = {False: [], True: []}
    for name, rows in GRID_CASES:
        for piped in (False, True) if measure.wanted(options, name) else ():
            case = Case(name, rows, piped)
            seconds, scores, megabytes = ours.call(_timed_search, "ours", case)
            peer, ratio, theirs = _peer_search(options, peers, case, seconds)
            gap = "" if theirs is None else f"{abs(scores[_sample(SAMPLED)] - theirs).max():.4f}"
            scaler = "yes" if piped else "no"
            row(name, f"{rows:,}", scaler, duration(seconds), f"{megabytes:.0f}", peer, ratio, gap)
            ratios[piped].append(ratio)
    if ratios[True]:
        plain, piped_mean = (measure.geometric_mean(ratios[piped]) for piped in (False, True))
        print(f"\nGeometric mean: {plain}; with a scaler {piped_mean}.")


def grid_search(options: Any) -> None:
    """Grid search

    LIBSVM's grid of 110 points on the same five folds, against `GridSearchCV(n_jobs=-1)` over the
    faster of scikit-learn's and intelex's SVM; also with a scaler in a Pipeline. Where the whole
    grid would take the peer long, it runs 11 points that cover every C and gamma, and its time is
    scaled up ("sampled"). The scores are compared on those points.
    """
    _with_workers(_grid_search, options)


def _each_row_out(library: str, case: Case, kind: str) -> tuple[float, Any]:
    """A peer runs a sample of the folds, which all cost the same."""
    from sklearn.kernel_ridge import KernelRidge

    X, y, *_ = case.data()
    module, gamma = _library(library), 1 / X.shape[1]
    if kind != "network":
        model = getattr(module, kind)(C=10, gamma=gamma)
    elif library == "ours":
        model = module.RegularizationNetwork(gamma=gamma, fit_intercept=False)
    else:
        model = KernelRidge(kernel="rbf", gamma=gamma)
    scoring = "accuracy" if kind == "SVC" else "neg_mean_absolute_error"
    if library == "ours":
        seconds, found = measure.timed(
            lambda: module.cross_validate(model, X, y, cv="loo", scoring=scoring), 1
        )
        return seconds, found.fold_scores[:LOO_SAMPLED]
    folds = [(np.delete(np.arange(len(y)), at), [at]) for at in range(LOO_SAMPLED)]

    def score(count: int) -> Any:
        return model_selection.cross_val_score(
            model, X, y, cv=folds[:count], scoring=scoring, n_jobs=-1
        )

    score(4)
    seconds, scores = measure.timed(lambda: score(LOO_SAMPLED), 0)
    return seconds * len(y) / LOO_SAMPLED, scores


def _leave_one_out(options: Any, ours: Worker, peers: dict[str, Worker]) -> None:
    heading("Leave-one-out", "Rows", "Model", "Ours", "Peer", "Ratio", "Rows differ by")
    for name, rows, kind in LOO_CASES:
        ours.call(_each_row_out, "ours", Case(name, 100), kind)
        seconds, scores = ours.call(_each_row_out, "ours", Case(name, rows), kind)
        names = ["scikit-learn"] if kind == "network" else peers
        found = {
            peer: peers[peer].call(_each_row_out, peer, Case(name, rows), kind) for peer in names
        }
        peer = min(found, key=lambda peer: found[peer][0])
        gap = f"{abs(scores - found[peer][1]).max():.1g}"
        row(name, f"{rows:,}", kind, duration(seconds), peer, Ratio(found[peer][0] / seconds), gap)


def leave_one_out(options: Any) -> None:
    """Leave-one-out

    C 10 and gamma 1 / features, against `cross_val_score(n_jobs=-1)`. The peer runs 60 of the
    folds, which all cost the same, and its time is scaled up. The scores are compared on those
    rows.
    """
    _with_workers(_leave_one_out, options)


def _tune(case: Case) -> tuple[float, ...]:
    """Seconds to fit and report, the test error, and that of the LIBSVM grid.

    Our own search on that grid gives the peer's choice in less time.
    """
    import kernelmethods as km

    X, y, X_test, y_test = case.data()
    task = "regression" if case.is_regression else "classification"
    seconds, model = measure.timed(lambda: km.tune(X, y, task=task), 0)
    models = model, _search("ours", case)[2]
    return (
        seconds,
        measure.timed(model.report, 0)[0],
        *(1 - each.score(X_test, y_test) for each in models),
    )


def _tuning(options: Any, ours: Worker, peers: dict[str, Worker]) -> None:
    heading("tune", "Rows", "Fit", "Report", "Peer", "Ratio", "Test error", "With the LIBSVM grid")
    ours.call(_tune, Case("vehicle", 100, True))
    ratios, times, errors = [], [], []
    for name in datasets.CLASSIFICATION + datasets.REGRESSION:
        case = Case(name, min(TUNE_ROWS, int(0.7 * len(datasets.load(name).y))), True)
        seconds, report, *error = ours.call(_tune, case)
        peer, ratio, _ = _peer_search(options, peers, case, seconds)
        row(
            name,
            f"{case.rows:,}",
            duration(seconds),
            duration(report),
            peer,
            ratio,
            *(f"{e:.4f}" for e in error),
        )
        ratios.append(ratio)
        times.append(seconds)
        errors.append(error)
    total = Ratio(
        np.average([r.value for r in ratios], weights=times), any(r.bound for r in ratios)
    )
    print(f"\nIn total {total} as fast; geometric mean {measure.geometric_mean(ratios)}.")
    print("Mean test error {:.4f}, against {:.4f}.".format(*np.mean(errors, axis=0)))


def tuning(options: Any) -> None:
    """`tune`

    On up to 1,500 training rows, against a scaler and LIBSVM's grid, timed as for the grid search.
    The first `report()` adds the nested estimate of the error; the ratio leaves it out, as the peer
    has none. The test error is 1 - accuracy or 1 - R², on up to 5,000 other rows.
    """
    _with_workers(_tuning, options)


def _with_workers(section: Any, options: Any) -> None:
    with Worker() as ours, Worker() as plain, Worker() as intel:
        peers = {"scikit-learn": plain}
        peers |= {"intelex": intel} if measure.installed("scikit-learn-intelex") else {}
        section(options, ours, peers)


SECTIONS = grid_search, leave_one_out, tuning, strategies
