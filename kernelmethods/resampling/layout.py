"""A user's data as tables of numbers, and tables back in the form that the statistic expects."""

import dataclasses
import itertools
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.types import Data, Floats, Indices
from kernelmethods.base.validation import as_list
from kernelmethods.smoothing.domain import Domain, check_bounds, domain_of, parse_bounds
from kernelmethods.smoothing.sample import Sample

_TRUTH = np.array([False, True])


class Argument(NamedTuple):
    """One of the statistic's arguments: some columns of a table."""

    table: int
    columns: slice
    is_flat: bool
    names: Any  # of a DataFrame's columns, or a Series's own in a list; or None
    values: list[Any]  # for each column, the labels that its numbers stand for; or None
    whole: list[bool]  # for each column, whether it holds integers

    @property
    def is_numeric(self) -> bool:
        """Truth values count: their codes are 0 and 1."""
        return all(values is None or values.dtype == bool for values in self.values)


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
        return all(
            a.names is None and all(v is None for v in a.values) and not any(a.whole)
            for a in self.arguments
        )

    @property
    def is_numeric(self) -> bool:
        return all(argument.is_numeric for argument in self.arguments)


def _restored(numbers: Floats, argument: Argument) -> Any:
    columns = [
        column.astype(np.int64) if whole or values is not None else column
        for column, whole, values in zip(
            np.atleast_2d(numbers.T), argument.whole, argument.values, strict=True
        )
    ]
    columns = [c if v is None else v.take(c) for c, v in zip(columns, argument.values, strict=True)]
    if argument.names is None:
        same = numbers.astype(np.int64) if all(argument.whole) else numbers
        return np.asarray(columns[0]) if argument.is_flat else same
    import pandas as pd

    if argument.is_flat:
        return pd.Series(columns[0], name=argument.names[0], copy=False)
    return pd.DataFrame(dict(enumerate(columns)), copy=False).set_axis(argument.names, axis=1)


def lay_out(
    data: Data,
    paired: bool | None,
    strata: Any,
    unsmoothed: Any,
    bounds: Any,
    noiseless: bool = False,
) -> Layout:
    samples = _samples(data, paired)
    edges = np.cumsum([0, *(numbers.shape[1] for numbers, _ in samples)]).tolist()
    names = [
        n for _, a in samples for n in (a.names if a.names is not None else [None] * len(a.values))
    ]
    values = [v for _, argument in samples for v in argument.values]
    labelled = np.array([each is not None for each in values])
    smoothed = ~labelled
    smoothed[[_position(c, names, "unsmoothed") for c in as_list(unsmoothed)]] = False
    for (_, argument), first in zip(samples, edges, strict=False):  # noise ends whole numbers
        own = enumerate(argument.whole, first)
        argument.whole[:] = [whole and (noiseless or not smoothed[at]) for at, whole in own]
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


def _samples(data: Data, paired: bool | None) -> list[tuple[Floats, Argument]]:
    several = isinstance(data, tuple) and len(data) > 0 and np.ndim(data[0]) > 0
    samples = [_read(each) for each in (data if several else [data])]
    if len(samples) > 1 and paired is None:
        raise ValueError(
            "For a tuple of samples, say paired=True if their rows belong together, or "
            "paired=False if the samples are independent."
        )
    if paired and len(sizes := {len(numbers) for numbers, _ in samples}) > 1:
        raise ValueError(f"Paired samples must be equally long; got lengths {sorted(sizes)}.")
    return samples


def _read(sample: Data) -> tuple[Floats, Argument]:
    """Columns that are not numbers become codes."""
    if np.ma.is_masked(sample):
        raise ValueError("The data has masked values. Drop them first, as with x.compressed().")
    sample = sample if hasattr(sample, "iloc") else np.asarray(sample)
    if sample.ndim not in (1, 2) or len(sample) < 2 or not sample.size:
        raise ValueError(
            f"A sample needs at least 2 observations, as a 1-D array or as rows; got shape "
            f"{sample.shape}."
        )
    if is_frame := hasattr(sample, "columns"):
        columns = [column for _, column in sample.items()]
    else:
        table = sample if sample.ndim == 1 or sample.dtype.kind in "iu" else sample.astype(float)
        columns = [table] if sample.ndim == 1 else list(table.T)
    read = [_column(column) for column in columns]
    numbers = np.column_stack([column for column, _ in read])
    if not np.isfinite(numbers).all():
        row = np.flatnonzero(~np.isfinite(numbers).all(axis=1))[0]
        raise ValueError(f"The data has NaN or infinity, first in row {row}. Drop such rows.")
    labels = sample.columns if is_frame else [sample.name] if hasattr(sample, "iloc") else None
    values, whole = [values for _, values in read], [c.dtype.kind in "iu" for c in columns]
    return numbers, Argument(0, slice(None), sample.ndim == 1, labels, values, whole)


def _column(column: Any) -> tuple[Floats, Any]:
    if column.dtype.kind not in "biuf":
        import pandas as pd

        column = pd.Series(column).infer_objects()
        numeric = pd.api.types.infer_dtype(column) in ("decimal", "mixed-integer-float")
        if column.dtype.kind not in "biuf" and not numeric:
            codes, values = pd.factorize(column)
            return np.where(codes < 0, np.nan, codes), values.array
    return np.asarray(column, np.float64), _TRUTH if column.dtype.kind == "b" else None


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
