"""Networks against KernelRidge, himalaya and Nystroem + Ridge, in float64 and on all cores.

Where answers are compared, ours has no intercept, as KernelRidge has none.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.datasets import make_friedman1
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from benchmarks import datasets
from benchmarks.measure import Ratio, duration, heading, row, timed, with_peak_memory
from benchmarks.workers import Worker

ALPHAS = np.logspace(-6, 2, 30)
TEST_ROWS = 5000


@functools.lru_cache(maxsize=1)
def _split(name: str, rows: int) -> tuple[np.ndarray, ...]:
    """Training rows and targets, then test rows and targets."""
    if name == "friedman":
        X, y = make_friedman1(rows + TEST_ROWS, noise=1, random_state=0)
        X, y = (X - X.mean(axis=0)) / X.std(axis=0), (y - y.mean()) / y.std()
    else:
        X, y, _ = datasets.load(name)
    order = np.random.default_rng(0).permutation(len(y))
    train, test = order[:rows], order[-TEST_ROWS:]
    return X[train], y[train].astype(float), X[test], y[test]


def _ours(**params: Any) -> Any:
    from kernelmethods import RegularizationNetwork

    return RegularizationNetwork(**params)


def _kernel_ridge(gamma: float, alpha: float) -> Any:
    return KernelRidge(kernel="rbf", gamma=gamma, alpha=alpha)


def _grid_search(gamma: float, alpha: np.ndarray) -> Any:
    scoring = "neg_mean_squared_error"
    return GridSearchCV(_kernel_ridge(gamma, 1), {"alpha": alpha}, cv=5, scoring=scoring, n_jobs=-1)


def _himalaya(gamma: float, alpha: np.ndarray) -> Any:
    from himalaya.kernel_ridge import KernelRidgeCV

    return KernelRidgeCV(alpha, kernel="rbf", kernel_params={"gamma": gamma}, cv=5)


def _nystroem(gamma: float, alpha: float, n_centers: int) -> Any:
    return make_pipeline(
        Nystroem(gamma=gamma, n_components=n_centers, random_state=0), Ridge(alpha)
    )


_ours_plain = functools.partial(_ours, fit_intercept=False)


def _measure(
    make: Callable[..., Any], name: str, rows: int, params: dict[str, Any]
) -> dict[str, Any]:
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = _split(name, rows)
    model = make(gamma=1 / X.shape[1], **params)
    first = timed(lambda: model.fit(X[:200], y[:200]), 0)[0]
    fit, megabytes, _ = with_peak_memory(lambda: model.fit(X, y))
    if fit < 8:
        fit = timed(lambda: model.fit(X, y), 2)[0]
    model.predict(X_test[:50])
    predict, answers = timed(lambda: np.ravel(model.predict(X_test)))
    return {
        "first": first, "fit": fit, "memory": f"{megabytes:,.0f} MB", "predict": predict,
        "answers": answers, "error": f"{np.sqrt(np.mean((answers - y_test) ** 2)):.4f}",
        "steps": getattr(model, "n_iter_", None), "residual": getattr(model, "residual_", None),
    }  # fmt: skip


def _fresh(
    make: Callable[..., Any], name: str, rows: int, limit: float | None = None, **params: Any
) -> Any:
    with Worker() as worker:
        return worker.call(_measure, make, name, rows, params, limit=limit)


def one_alpha(options: Any) -> None:
    """Networks

    Against `KernelRidge`, with no intercept, and here as below the RBF kernel with gamma 1 /
    features. Predict uses up to 5,000 rows, the first call is a 200-row fit in a new process, and
    Difference is the largest between the predictions.
    """
    heading(
        "Data",
        "Rows",
        "Alpha",
        "Fit",
        "Ratio",
        "Predict",
        "Ratio",
        "First call",
        "Memory",
        "Peer's",
        "Difference",
    )
    for name, rows, alpha in [
        ("concrete", 200, 1), ("kin8nm", 2000, 1), ("kin8nm", 2000, 1e-6), ("usps", 5000, 1),
        ("california", 5000, 0.1), ("california", 5000, 1e-6), ("protein", 10_000, 0.1),
    ]:  # fmt: skip
        ours, peer = (
            _fresh(make, name, rows, alpha=alpha) for make in (_ours_plain, _kernel_ridge)
        )
        difference = abs(ours["answers"] - peer["answers"]).max()
        if difference > 1e-4:
            raise RuntimeError(f"The answers differ by {difference:.1e} on {name}.")
        row(
            name, f"{rows:,}", alpha, duration(ours["fit"]), Ratio(peer["fit"] / ours["fit"]),
            duration(ours["predict"]), Ratio(peer["predict"] / ours["predict"]),
            duration(ours["first"]), ours["memory"], peer["memory"], f"{difference:.0e}",
        )  # fmt: skip


def many_alphas(options: Any) -> None:
    """Networks: choosing alpha

    Among 30 values from 10⁻⁶ to 100: our leave-one-out against five folds.
    """
    heading("30 alphas", "Rows", "Ours", "GridSearchCV", "himalaya", "Ratio", "Test RMSE", "Peers'")
    for name, rows in ("kin8nm", 1000), ("california", 3000):
        ours, cells, times, errors = _fresh(_ours_plain, name, rows, alpha=ALPHAS), [], [], []
        for make in _grid_search, _himalaya:
            try:
                peer = _fresh(make, name, rows, options.limit, alpha=ALPHAS)
            except TimeoutError:
                cells.append("stopped")
                continue
            cells.append(duration(peer["fit"]))
            times.append(peer["fit"])
            errors.append(peer["error"])
        ratio = Ratio(min(times, default=options.limit) / ours["fit"], not times)
        row(
            name,
            f"{rows:,}",
            duration(ours["fit"]),
            *cells,
            ratio,
            ours["error"],
            ", ".join(errors),
        )


def past_the_budget(options: Any) -> None:
    """Networks: past the memory budget

    Conjugate gradients, at alpha 0.1 and `tol=1e-6`.
    """
    heading("Past the budget", "Rows", "Fit", "Memory", "Iterations", "Relative residual")
    ours = _fresh(_ours, "protein", 45_730, alpha=0.1, tol=1e-6)
    row(
        "protein",
        "45,730",
        duration(ours["fit"]),
        ours["memory"],
        ours["steps"],
        f"{ours['residual']:.0e}",
    )


def centres(options: Any) -> None:
    """Networks: centres

    Nyström at alpha 0.1, against scikit-learn's `Nystroem` and `Ridge`. friedman is generated by
    `make_friedman1`.
    """
    heading("2,000 centres", "Rows", "Fit", "Ratio", "Memory", "Peer's", "Test RMSE", "Peer's")
    params: dict[str, Any] = {"alpha": 0.1, "n_centers": 2000}
    for name, rows in ("protein", 40_000), ("friedman", 100_000), ("friedman", 1_000_000):
        ours = _fresh(_ours, name, rows, **params)
        peer = _fresh(_nystroem, name, rows, **params) if rows < 1_000_000 else {}
        ratio = Ratio(peer["fit"] / ours["fit"]) if peer else ""
        row(
            name, f"{rows:,}", duration(ours["fit"]), ratio,
            ours["memory"], peer.get("memory", ""), ours["error"], peer.get("error", ""),
        )  # fmt: skip


SECTIONS = one_alpha, many_alphas, past_the_budget, centres
