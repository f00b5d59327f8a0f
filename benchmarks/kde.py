"""Densities beside SciPy, KDEpy, scikit-learn and statsmodels."""

import warnings
from typing import Any

import numpy as np
from scipy import stats

import kernelmethods as km
from benchmarks.measure import Ratio, duration, heading, row, timed, with_peak_memory

TREE_QUERIES = 2000  # the tree's time is linear in them


def _mixture(rows: int, dimensions: int, seed: int = 0) -> np.ndarray:
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, dimensions)) + 3 * rng.integers(2, size=(rows, 1))


def _compare(label: str, ours: Any, theirs: Any, gap: Any, share: float = 1) -> None:
    first, megabytes, _ = with_peak_memory(ours)
    (seconds, found), (peer, expected) = timed(ours), timed(theirs)
    cells = duration(seconds), duration(first), f"{megabytes:.0f}", Ratio(peer / share / seconds)
    row(label, *cells, gap(found, expected))


def _heading(title: str, last: str) -> None:
    heading(title, "Ours", "First call", "MB", "Ratio", last)


def _largest_gap(found: Any, expected: Any) -> str:
    return f"{abs(np.ravel(found)[: np.size(expected)] / expected - 1).max():.0e}"


def exact(options: Any) -> None:
    """Densities: exact

    Rows x queries from a mixture of two normals, with SciPy's bandwidth.
    """
    _heading("Exact, beside `gaussian_kde`", "Relative gap")

    def case(rows: int, dimensions: int) -> None:
        X, queries = _mixture(rows, dimensions), _mixture(rows, dimensions, 1)
        theirs = stats.gaussian_kde(X.T)
        ours = km.KDE(theirs.covariance).fit(X)
        label = f"{rows:,} x {rows:,}, {dimensions}-D"
        _compare(label, lambda: ours.pdf(queries), lambda: theirs(queries.T), _largest_gap)

    for rows, dimensions in (100, 1), (100, 3), (20_000, 1), (20_000, 2), (20_000, 4), (20_000, 8):
        case(rows, dimensions)


def grids(options: Any) -> None:
    """Densities: grids

    The error is the largest at 200 grid points, relative to the peak. Our "auto" is timed against
    KDEpy's ISJ.
    """
    from KDEpy import FFTKDE

    _heading("Fit and grid, a million rows, beside `FFTKDE`", "Error (KDEpy's)")

    def case(dimensions: int, count: int, ours: Any, theirs: Any) -> None:
        X = _mixture(10**6, dimensions)
        peer = FFTKDE(bw=theirs)

        def errors(found: Any, expected: Any) -> str:
            mesh = np.stack(np.meshgrid(*found.axes, indexing="ij"), axis=-1)
            gaps, picks = [], np.random.default_rng(0).integers(count**dimensions, size=200)
            for width, (points, values) in (ours, (mesh, found.density)), (peer.bw, expected):
                truth = km.KDE(width).fit(X).pdf(points.reshape(-1, dimensions)[picks])
                gaps.append(abs(values.ravel()[picks] - truth).max() / values.max())
            return "{:.0e} ({:.0e})".format(*gaps)

        def run_peer() -> Any:
            nonlocal peer
            peer = FFTKDE(bw=theirs).fit(X)
            return peer.evaluate(count)

        label = f"{dimensions}-D, {count} an axis, {ours}" + (
            f" ({theirs})" if ours != theirs else ""
        )
        _compare(label, lambda: km.KDE(ours).fit(X).grid(count), run_peer, errors)

    case(1, 1024, 0.1, 0.1)
    case(1, 1024, "silverman", "silverman")
    case(1, 1024, "auto", "ISJ")
    case(2, 256, 0.15, 0.15)


def within_tolerance(options: Any) -> None:
    """Densities: within a tolerance

    scikit-learn's tree answers 2,000 of the queries, and its time is scaled up.
    """
    from sklearn.neighbors import KernelDensity

    _heading("rtol 1e-6, 100,000 x 100,000, beside `KernelDensity`", "Relative gap")

    def case(dimensions: int, kernel: str, radius: float) -> None:
        X, queries = _mixture(10**5, dimensions), _mixture(10**5, dimensions, 1)
        tree = KernelDensity(bandwidth=0.15 * radius, kernel=kernel, rtol=1e-6).fit(X)
        _compare(
            f"{dimensions}-D, {kernel}",
            lambda: km.KDE(0.15, kernel=kernel, rtol=1e-6).fit(X).pdf(queries),
            lambda: np.exp(tree.score_samples(queries[:TREE_QUERIES])),
            _largest_gap,
            TREE_QUERIES / len(queries),
        )

    for dimensions in 1, 2:
        case(dimensions, "gaussian", 1)
        case(dimensions, "epanechnikov", np.sqrt(dimensions + 4))


def bandwidths(options: Any) -> None:
    """Densities: bandwidths

    The gap is between the two libraries' widths.
    """
    from statsmodels.nonparametric.kernel_density import KDEMultivariate

    _heading("Bandwidth, 2,000 rows, beside statsmodels", "Relative gap")

    def case(dimensions: int, ours: str, theirs: str) -> None:
        X = _mixture(2000, dimensions)
        with warnings.catch_warnings(action="ignore"):
            _compare(
                f"{dimensions}-D, {ours}",
                lambda: km.select_bandwidth(X, ours),
                lambda: KDEMultivariate(X, "c" * dimensions, theirs).bw,
                _largest_gap,
            )

    case(1, "likelihood", "cv_ml")
    case(2, "likelihood-per-column", "cv_ml")
    case(1, "lscv", "cv_ls")
    heading("The default bandwidth", "100,000 rows", "1,000,000 rows")
    for d in 1, 2, 5:
        samples = (_mixture(rows, d) for rows in (10**5, 10**6))
        row(f"{d}-D", *(duration(timed(lambda X=X: km.select_bandwidth(X))[0]) for X in samples))


SECTIONS = exact, grids, within_tolerance, bandwidths
