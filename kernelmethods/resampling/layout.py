"""A user's data as tables of numbers, and tables back in the form that the statistic expects."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.smoothing.domain import Domain, check_bounds, domain_of, parse_bounds
from kernelmethods.smoothing.sample import Sample


class Argument(NamedTuple):
    """One of the statistic's arguments: some columns of a table."""

    table: int
    columns: slice
    is_flat: bool
    names: Any  # of a DataFrame's columns, or None
    values: list[Any]  # for each column, the labels that its numbers stand for; or None


class Table(NamedTuple):
    """Rows that are resampled together."""

    numbers: Floats
    strata: list[Indices]
    smoothed: np.ndarray  # for each column
    labelled: np.ndarray
    domains: list[Domain]


@dataclasses.dataclass
class Layout:
    tables: list[Table]
    arguments: list[Argument]

    def arrays(self, tables: list[Floats]) -> list[Floats]:
        """The arguments, from tables (..., rows, columns)."""
        parts = (tables[each.table][..., each.columns] for each in self.arguments)
        return [
            p[..., 0] if each.is_flat else p for p, each in zip(parts, self.arguments, strict=True)
        ]

    def restored(self, tables: list[Floats]) -> list[Any]:
        """Of one resample, with its labels and as a DataFrame where the data had those."""
        return [_restored(*pair) for pair in zip(self.arrays(tables), self.arguments, strict=True)]

    @property
    def is_plain(self) -> bool:
        return all(a.names is None and all(v is None for v in a.values) for a in self.arguments)


def _restored(numbers: Floats, argument: Argument) -> Any:
    columns = [
        column if values is None else values.take(column.astype(np.int64))
        for column, values in zip(np.atleast_2d(numbers.T), argument.values, strict=True)
    ]
    if argument.names is None:
        return np.asarray(columns[0]) if argument.is_flat else numbers
    import pandas as pd

    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(argument.names, axis=1)


def lay_out(data: Data, paired: bool | None, strata: Any, unsmoothed: Any, bounds: Any) -> Layout:
    several = isinstance(data, tuple) and len(data) > 0 and np.ndim(data[0]) > 0
    samples = [_read(each) for each in (data if several else [data])]
    if len(samples) > 1 and paired is None:
        raise ValueError(
            "For a tuple of samples, say paired=True if their rows belong together, or "
            "paired=False if the samples are independent."
        )
    if paired and len(sizes := {len(numbers) for numbers, _ in samples}) > 1:
        raise ValueError(f"Paired samples must be equally long; got lengths {sorted(sizes)}.")
    edges = np.cumsum([0, *(numbers.shape[1] for numbers, _ in samples)]).tolist()
    names = [
        n for _, a in samples for n in (a.names if a.names is not None else [None] * len(a.values))
    ]
    values = [v for _, argument in samples for v in argument.values]
    labelled = np.array([each is not None for each in values])
    smoothed = ~labelled
    smoothed[[_position(c, names, "unsmoothed") for c in _listed(unsmoothed)]] = False
    columns = [column for numbers, _ in samples for column in numbers.T]
    domains = _domains(columns, _bounds_by_column(bounds, names), smoothed)

    def table(first: int, last: int, labels: Any) -> Table:
        numbers, own = np.column_stack(columns[first:last]), slice(first, last)
        return Table(
            numbers, _strata(labels, len(numbers)), smoothed[own], labelled[own], domains[own]
        )

    if isinstance(strata, str):
        strata = columns[_position(strata, names, "strata")]
    spans = list(itertools.pairwise(edges))
    if paired or len(samples) == 1:
        arguments = [
            a._replace(columns=slice(*span)) for (_, a), span in zip(samples, spans, strict=True)
        ]
        return Layout([table(0, edges[-1], strata)], arguments)
    labels = [None] * len(samples) if strata is None else list(strata)
    if len(labels) != len(samples):
        raise ValueError(f"strata must have one array for each of the {len(samples)} samples.")
    tables = [table(*span, own) for span, own in zip(spans, labels, strict=True)]
    return Layout(tables, [a._replace(table=at) for at, (_, a) in enumerate(samples)])


def _read(sample: Data) -> tuple[Floats, Argument]:
    """Columns that are not numbers become codes."""
    names = getattr(sample, "columns", None)
    if names is None and not hasattr(sample, "iloc"):
        sample = np.asarray(sample)
    if sample.ndim not in (1, 2) or len(sample) < 2 or not sample.size:
        raise ValueError(
            f"A sample needs at least 2 observations, as a 1-D array or as rows; got shape "
            f"{sample.shape}."
        )
    if names is not None:
        read = [_column(column) for _, column in sample.items()]
    elif sample.ndim == 1:
        read = [_column(sample)]
    else:
        read = [(column, None) for column in np.asarray(sample, np.float64).T]
    numbers = np.column_stack([column for column, _ in read])
    if not np.isfinite(numbers).all():
        row = np.flatnonzero(~np.isfinite(numbers).all(axis=1))[0]
        raise ValueError(f"The data has NaN or infinity, first in row {row}. Drop such rows.")
    return numbers, Argument(
        0, slice(None), sample.ndim == 1, names, [values for _, values in read]
    )


def _column(column: Any) -> tuple[Floats, Any]:
    if column.dtype.kind not in "iuf":
        import pandas as pd

        column = pd.Series(column).infer_objects()
        if column.dtype.kind not in "iuf":
            codes, values = pd.factorize(column)
            return np.where(codes < 0, np.nan, codes), values.array
    return np.asarray(column, np.float64), None


def _listed(columns: Any) -> list[Any]:
    return [] if columns is None else [columns] if np.isscalar(columns) else list(columns)


def _position(column: Any, names: list[Any], what: str) -> int:
    if column in names and column is not None:
        return names.index(column)
    if isinstance(column, int | np.integer) and -len(names) <= column < len(names):
        return int(column) % len(names)
    known = [name for name in names if name is not None] or f"0 to {len(names) - 1}"
    raise ValueError(f"{what} names the column {column!r}, but the columns are {known}.")


def _bounds_by_column(bounds: Any, names: list[Any]) -> list[Any]:
    if isinstance(bounds, dict):
        given = {_position(column, names, "bounds"): pair for column, pair in bounds.items()}
        return [given.get(at) for at in range(len(names))]
    return parse_bounds(bounds, len(names))


def _domains(columns: list[Floats], bounds: list[Any], smoothed: np.ndarray) -> list[Domain]:
    domains = [Domain()] * len(columns)
    for at in (at for at in np.flatnonzero(smoothed) if bounds[at] is not None):
        sample = Sample.of(columns[at][:, None])
        ((low, high),) = check_bounds(bounds[at], sample)
        if finite := int(np.isfinite([low, high]).sum()):
            domains[at] = domain_of(sample, low, high, "logit" if finite == 2 else "log")
    return domains


def _strata(labels: Any, rows: int) -> list[Indices]:
    if labels is None:
        return [np.arange(rows)]
    if np.shape(labels) != (rows,):
        raise ValueError(
            f"strata must have a label for each of the {rows} rows; got shape {np.shape(labels)}."
        )
    import pandas as pd

    codes, _ = pd.factorize(np.asarray(labels))
    if codes.min() < 0:
        raise ValueError(f"strata has no label in row {codes.argmin()}. Drop such rows.")
    if codes.max() + 1 == rows:
        raise ValueError("Every stratum has one row, so nothing can vary. Use coarser strata.")
    return np.split(np.argsort(codes, kind="stable"), np.bincount(codes).cumsum()[:-1])
