"""LIBSVM's format: a label, then index:value for each feature that is not 0, counted from 1."""

import io
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.datasets import load_svmlight_file

from kernelmethods.base.files import atomic_write, compressing, read_text
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import as_matrix, check_number, check_targets

MOST_FEATURES = 2**31 - 1


def read_libsvm(
    path: Any,
    n_features: int | None = None,
    *,
    zero_based: bool = False,
    encoding: str = "utf-8-sig",
) -> tuple[sparse.csr_array, Floats]:
    """X and y. Names that end in .gz, .bz2 or .xz are decompressed.

    For a test file, give the training file's `n_features`: its last features may all be 0.
    """
    if n_features is not None:
        check_number("n_features", n_features, at_least=1, at_most=MOST_FEATURES, whole=True)
    lines = read_text(path, encoding).encode().splitlines(keepends=True)
    try:
        X, y = _parse(lines, zero_based)
    except (ValueError, OverflowError):
        raise ValueError(f"{path}, {_first_fault(lines, zero_based)}") from None
    if not len(y):
        raise ValueError(f"{path} has no rows.")
    if n_features is not None and X.shape[1] > n_features:
        raise ValueError(
            f"{path} has feature {X.shape[1] - zero_based}, beyond the {n_features} expected. Drop "
            f"it, or train on a file read with n_features={X.shape[1]}."
        )
    return sparse.csr_array((X.data, X.indices, X.indptr), (len(y), n_features or X.shape[1])), y


def _parse(lines: list[bytes], zero_based: bool) -> tuple[Any, Floats]:
    X, y = load_svmlight_file(io.BytesIO(b"".join(lines)), zero_based=zero_based)
    if not (np.isfinite(X.data).all() and np.isfinite(y).all()):
        raise ValueError("a value is NaN or infinite")
    return X, y


def _first_fault(lines: list[bytes], zero_based: bool) -> str:
    low, high, cause = 0, len(lines), ""
    while True:
        middle = max(low + 1, (low + high) // 2)
        try:
            _parse(lines[low:middle], zero_based)
            low = middle
        except (ValueError, OverflowError) as error:
            too_large = isinstance(error, OverflowError)
            high, cause = (
                middle,
                f"an index is above {MOST_FEATURES:,}" if too_large else str(error),
            )
            if high == low + 1:
                break
    remedy = "Each line must be a numeric label, then index:value pairs with rising indices."
    if "index 0" in cause:
        remedy = "If this file counts features from 0, set the option zero_based."
    return f"line {high} ({lines[low].decode().strip():.60}): {cause.rstrip('.')}. {remedy}"


def write_libsvm(X: Data, y: Data, path: Any) -> None:
    """Every number reads back exactly. Names that end in .gz, .bz2 or .xz are compressed."""
    matrix = sparse.csr_array(as_matrix(X))
    try:
        labels = check_targets(y, matrix.shape[0]).tolist()
    except ValueError as error:
        raise ValueError(f"LIBSVM's format needs a number as each row's label: {error}") from error
    # Without the last column, the file would read back narrower.
    width = "" if matrix.shape[1] - 1 in matrix.indices else f" {matrix.shape[1]}:0"
    starts, indices = matrix.indptr.tolist(), matrix.indices + 1
    with atomic_write(path) as raw, compressing(raw, path) as file:
        for row, label in enumerate(labels):
            part = slice(*starts[row : row + 2])
            cells = [label] * (1 + 2 * (part.stop - part.start))
            cells[1::2], cells[2::2] = indices[part].tolist(), matrix.data[part].tolist()
            line = ("%r" + " %d:%r" * (len(cells) // 2)) % tuple(cells) + ("" if row else width)
            file.write(f"{line}\n".replace(".0 ", " ").replace(".0\n", "\n").encode())
