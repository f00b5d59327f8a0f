"""What the sweep times. A job gives its steps, by name, for one library; each returns an answer."""

import importlib
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import optimize, special, stats
from sklearn import datasets, model_selection
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.gaussian_process import kernels as gp
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics import pairwise

from benchmarks.measure import OURS

Steps = dict[str, Callable[[], Any]]
QUERIES = 3000


def _km() -> Any:
    return importlib.import_module(OURS)


def _tanimoto(X: Any, Y: Any) -> Any:
    products = X @ Y.T
    return products / ((X**2).sum(1)[:, None] + (Y**2).sum(1) - products)


def _periodic(X: Any, Y: Any) -> Any:
    X, Y = (np.hstack([np.cos(np.pi * A / 4), np.sin(np.pi * A / 4)]) for A in (X, Y))
    return pairwise.rbf_kernel(X, Y, 0.25)


# Ours, and the function that a user of scikit-learn would pass.
_KERNELS: dict[str, tuple[Any, Any]] = {
    "laplacian": (lambda km: km.Laplacian(0.1), lambda X, Y: pairwise.laplacian_kernel(X, Y, 0.1)),
    "matern": (lambda km: km.Matern(1 / 18), gp.Matern(3).__call__),
    "quadratic": (lambda km: km.RationalQuadratic(1 / 18), gp.RationalQuadratic(3).__call__),
    "periodic": (lambda km: km.Periodic(1, 8), _periodic),
    "tanimoto": (lambda km: km.Tanimoto(), _tanimoto),
    "sum": (
        lambda km: km.RBF(0.1) + 0.1 * km.Linear(),
        lambda X, Y: pairwise.rbf_kernel(X, Y, 0.1) + 0.1 * X @ Y.T,
    ),
    "function": (lambda km: pairwise.rbf_kernel, pairwise.rbf_kernel),
}


def _model(library: str, kind: str, **params: Any) -> Any:
    if params.get("kernel") in _KERNELS:
        ours, theirs = _KERNELS[params["kernel"]]
        params["kernel"] = ours(_km()) if library == OURS else theirs
    if kind == "network" and library == OURS:
        return _km().RegularizationNetwork(gamma="auto", fit_intercept=False, **params)
    if kind == "network":
        return KernelRidge(**{"kernel": "rbf"} | params)
    params |= {"break_ties": False} if kind.endswith("SVC") else {}
    return getattr(importlib.import_module(f"{library}.svm"), kind)(**params)


def estimator(library: str, X: Any, y: Any, kind: str = "SVC", **params: Any) -> Steps:
    model, queries, one = _model(library, kind, **params), X[:QUERIES], X[:1]
    steps = {"fit": lambda: model.fit(X, y) and None, "predict": lambda: model.predict(queries)}
    if kind == "OneClassSVM":  # a label on the boundary is a matter of rounding
        steps["predict"] = lambda: model.decision_function(queries)
    if params.get("probability"):  # the folds differ, so only the shapes can agree
        steps["predict"] = lambda: model.predict_proba(queries).shape
        return steps | {"one row": lambda: model.predict_proba(one).shape}
    return steps | {"one row": lambda: model.predict(one)}


def network_classifier(library: str, X: Any, y: Any) -> Steps:
    if library == OURS:
        model = _km().RegularizationNetworkClassifier(gamma="auto", fit_intercept=False)
        return {"fit, predict": lambda: model.fit(X, y).predict(X)}
    coded = 2.0 * np.eye(y.max() + 1)[y] - 1
    return {"fit, predict": lambda: KernelRidge(kernel="rbf").fit(X, coded).predict(X).argmax(1)}


def gram(library: str, X: Any, y: Any) -> Steps:
    kernel = _km().RBF(1 / X.shape[1]) if library == OURS else pairwise.rbf_kernel
    return {"k(X)": lambda: kernel(X)[0]}


def _folds() -> Any:
    return model_selection.StratifiedKFold(5, shuffle=True, random_state=0)


def inside_scikit_learn(library: str, X: Any, y: Any) -> Steps:
    grid = {"C": [0.1, 1, 10, 100], "gamma": np.array([0.1, 1, 10]) / X.shape[1] / X.var()}
    search = model_selection.GridSearchCV(_model(library, "SVC"), grid, cv=_folds(), n_jobs=-1)
    return {"GridSearchCV": lambda: search.fit(X, y).cv_results_["mean_test_score"]}


def selection(library: str, X: Any, y: Any) -> Steps:
    model, cv = _model(library, "SVC"), _folds()
    space = {"C": stats.loguniform(0.1, 1000), "gamma": stats.loguniform(1e-3, 1)}
    if library == OURS:
        km = _km()
        search = km.RandomSearch(model, space, budget=20, cv=cv)
        forward = km.ForwardSelection(model, 2, cv=cv)
        score = lambda: km.cross_validate(model, X, y, cv=cv).score  # noqa: E731
        permute = lambda: km.permutation_test(model, X, y, cv=cv, n_permutations=19)  # noqa: E731
    else:
        alike = {"cv": cv, "n_jobs": -1}
        search = model_selection.RandomizedSearchCV(model, space, n_iter=20, **alike)
        forward = SequentialFeatureSelector(model, n_features_to_select=2, **alike)
        score = lambda: model_selection.cross_val_score(model, X, y, **alike).mean()  # noqa: E731
        permute = lambda: model_selection.permutation_test_score(  # noqa: E731
            model, X, y, n_permutations=19, **alike
        )
    return {
        "cross_validate": score,
        "permutation_test": lambda: permute() and None,
        "RandomSearch": lambda: search.fit(X, y) and None,
        "ForwardSelection": lambda: forward.fit(X, y).get_support(),
    }


def density(library: str, X: Any, y: Any) -> Steps:
    x, levels = np.ascontiguousarray(X[:, 0]), np.linspace(0.05, 0.95, 10)
    queries = x[:200]
    if library == OURS:
        ours = _km().KDE(stats.gaussian_kde(x).covariance[0, 0] ** 0.5).fit(x)
        return {
            "KDE.fit": lambda: _km().KDE("scott").fit(x) and None,
            "logpdf": lambda: ours.logpdf(queries),
            "pdf, one row": lambda: ours.pdf(queries[:1]),
            "cdf": lambda: ours.cdf(queries),
            "ppf": lambda: ours.ppf(levels),
            "sample": lambda: len(ours.sample(10_000)),
        }
    theirs = stats.gaussian_kde(x)

    def quantile(level: float) -> float:
        return optimize.brentq(lambda t: theirs.integrate_box_1d(-np.inf, t) - level, -99, 99)

    return {
        "KDE.fit": lambda: stats.gaussian_kde(x) and None,
        "logpdf": lambda: theirs.logpdf(queries),
        "pdf, one row": lambda: theirs(queries[:1]),
        "cdf": lambda: special.ndtr((queries[:, None] - x) / theirs.covariance[0, 0] ** 0.5).mean(
            1
        ),
        "ppf": lambda: [quantile(level) for level in levels],
        "sample": lambda: theirs.resample(10_000).size,
    }


def discriminant(library: str, X: Any, y: Any) -> Steps:
    if library == OURS:
        return {"fit, predict": lambda: _km().KernelDiscriminant(1.0).fit(X, y).predict(X)}

    def by_hand() -> Any:
        return (pairwise.rbf_kernel(X, X, 0.5) @ np.eye(y.max() + 1)[y]).argmax(axis=1)

    return {"fit, predict": by_hand}


def inversion(library: str, X: Any, y: Any) -> Steps:
    """The peer is SciPy's NNLS on the stacked system, at the same regulariser."""
    times, rates = np.linspace(0, 5, len(y)), np.geomspace(0.05, 50, 80)
    A = np.exp(-np.outer(times, rates))
    b = A @ stats.norm.pdf(np.log(rates), 0, 0.5) + 0.01 * X[:, 0]
    if library == OURS:
        return {"invert": lambda: _km().invert(A, b, regularizer=0.1, order=0).fit}
    system = np.vstack([A, 0.1 * np.eye(80)]), np.append(b, np.zeros(80))
    return {"invert": lambda: A @ optimize.nnls(*system)[0]}


def modes(library: str, X: Any, y: Any) -> Steps:
    x = X[:, 0]
    if library == OURS:
        return {"critical_bandwidth": lambda: _km().critical_bandwidth(x)}

    def excess(width: float) -> float:
        values = stats.gaussian_kde(x, width / x.std(ddof=1))(np.linspace(x.min(), x.max(), 512))
        return np.count_nonzero(np.diff(np.sign(np.diff(values, prepend=0, append=0))) < 0) - 1.5

    return {"critical_bandwidth": lambda: optimize.bisect(excess, 0.01, 10, rtol=1e-4)}


_folder = tempfile.TemporaryDirectory()


def files(library: str, X: Any, y: Any) -> Steps:
    """Against pandas, scikit-learn and pickle, which check less."""
    table, lines, stored = (str(Path(_folder.name, name)) for name in ("t.csv", "t.svm", "model"))
    pd.DataFrame(X).add_prefix("x").assign(y=y).to_csv(table, index=False)
    model = _model(library, "SVC").fit(X[:3000], y[:3000])
    if library == OURS:
        km = _km()
        return {
            "read_table": lambda: km.read_table(table, "y")[1],
            "write_libsvm": lambda: km.write_libsvm(X, y, lines),
            "read_libsvm": lambda: km.read_libsvm(lines)[1],
            "save": lambda: km.save(model, stored),
            "load": lambda: km.load(stored) and None,
        }
    return {
        "read_table": lambda: pd.read_csv(table)["y"],
        "write_libsvm": lambda: datasets.dump_svmlight_file(X, y, lines),
        "read_libsvm": lambda: datasets.load_svmlight_file(lines)[1],
        "save": lambda: Path(stored).write_bytes(pickle.dumps(model)) and None,
        "load": lambda: pickle.loads(Path(stored).read_bytes()) and None,
    }
