"""The benchmark data, prepared as a careful user would."""

import functools
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file, load_svmlight_files, make_classification
from sklearn.preprocessing import StandardScaler

FOLDER = Path(
    os.environ.get("KERNELMETHODS_BENCH", Path(__file__).parents[2] / "shared" / "data" / "bench")
)
CLASSIFICATION = (
    "sonar", "heart_scale", "vehicle", "biodeg", "svmguide1", "satimage", "spam", "usps",
    "reuters", "letter", "a9a", "shuttle", "ijcnn1",
)  # fmt: skip
REGRESSION = ("gasoline", "concrete", "cpusmall", "kin8nm", "california", "protein")
ALREADY_SCALED = ("heart_scale", "usps", "reuters", "a9a", "ijcnn1")
QUERY_ROWS = 10_000


class Data(NamedTuple):
    X: Any
    y: np.ndarray
    queries: Any


@functools.lru_cache(maxsize=1)
def load(name: str) -> Data:
    """Standardised features and regression targets. Queries are test rows where a split exists."""
    X, y, queries = _read(name)
    queries = queries[:QUERY_ROWS]
    if name not in ALREADY_SCALED:
        scaler = StandardScaler().fit(X)
        X, queries = scaler.transform(X), scaler.transform(queries)
    if name in REGRESSION:
        return Data(X, (y - y.mean()) / y.std(), queries)
    return Data(X, np.unique(y, return_inverse=True)[1], queries)


def _read(name: str) -> Data:
    if name.startswith("generated-"):
        rows = int(name.removeprefix("generated-"))
        X, y = make_classification(rows, 20, n_informative=10, random_state=0)
        return Data(X, y, X)
    if name == "reuters":
        X, y, queries, _ = load_svmlight_files([FOLDER / "reuters.gz", FOLDER / "reuters.t.gz"])
        return Data(_csr(X), y, _csr(queries))
    if name == "heart_scale":
        X, y = load_svmlight_file(FOLDER / name)
        return Data(X.toarray(), y, X.toarray())
    stored = np.load(FOLDER / f"{name}.npz")
    X, queries = map(np.ascontiguousarray, (stored["X"], stored.get("X_test", stored["X"])))
    return Data(X, stored["y"], queries)


def _csr(X: Any) -> sparse.csr_matrix:
    """With 32-bit indices, which the peers require."""
    X = sparse.csr_matrix(X)
    X.indices, X.indptr = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return X
