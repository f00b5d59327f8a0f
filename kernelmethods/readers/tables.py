"""CSV, TSV and Excel files as X and y."""

import difflib
import functools
from typing import Any

import numpy as np
import pandas as pd

from kernelmethods.base.validation import as_list, check_choice, check_number
from kernelmethods.readers import columns
from kernelmethods.readers.header import find_header
from kernelmethods.readers.sheets import MISSING, Sheet, normal

_SUMMARIES = ("total", "totals", "grand total", "sum")


def read_table(
    path: Any,
    target: Any = None,
    *,
    features: Any = None,
    drop: Any = (),
    keep: Any = (),
    categorical: Any = (),
    header: int | None = None,
    sep: str | None = None,
    decimal: str | None = None,
    thousands: str | None = None,
    encoding: str = "utf-8-sig",
    sheet: str | int | None = None,
) -> tuple[pd.DataFrame, pd.Series | None]:
    """X and y. Row numbers and IDs become their index, and empty cells in X become NaN.

    Columns are given by position, or by name in any letter case.

    Parameters
    ----------
    target : column or None
        With None, y is None.
    features : columns
        Read just these, in this order and under these names.
    drop, keep : columns
        Leave these out; take these as features although they look like IDs.
    categorical : columns
        Read these as categories although they look like numbers.
    header : int
        The header's line number, or 0 if there is none.
    sep, decimal, thousands : str
        Marks between columns and within numbers. The first two are found if not given.
    encoding : str
        Of a text file. Names that end in .gz, .bz2 or .xz are decompressed.
    sheet : str or int
        Of a workbook with data in several.
    """
    options = header, sep, decimal, thousands, encoding, sheet
    table = Table(path, as_list(features) or as_list(target), *options)
    return table.split(target, features, drop, keep, categorical)


class Table:
    """A file whose header has been found."""

    def __init__(
        self,
        path: Any,
        expected: list[Any],
        header: int | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        thousands: str | None = None,
        encoding: str = "utf-8-sig",
        sheet: Any = None,
    ) -> None:
        if decimal is not None:
            check_choice("decimal", decimal, (".", ","))
        self.path, self.sheet, self.thousands = path, Sheet(path, sep, encoding, sheet), thousands
        if header is None:
            header, self.first = find_header(self.sheet, expected)
        else:
            check_number("header", header, at_least=0, whole=True)
            if header and header not in self.sheet.head:
                raise ValueError(f"{path} has nothing in line {header} to take as its header.")
            self.first = header + 1
        self.decimal = decimal or ("," if thousands == "." else ".")
        self.body = self._read([])
        if (
            not (decimal or thousands)
            and columns.find_decimal(path, self.body, self.sheet.sep) == ","
        ):
            self.decimal = ","
            self.body = self._read([])
        self.names = self._names(self.sheet.head[header] if header else None)
        self._order = list(self.names)
        self._check_rows()

    def _check_rows(self) -> None:
        last, cells = max(self.names), self.body.iloc[-1].dropna()
        if self.body[last].isna().any() or '"' in getattr(self.sheet, "text", ""):
            self.sheet.check_rows(self.first, last + 1)
        is_summary = str(cells.iloc[0]).strip(" :").casefold() in _SUMMARIES
        if is_summary and (self.body[cells.index[0]] == cells.iloc[0]).sum() == 1:
            raise ValueError(
                f"{self.path}: line {cells.name} ({cells.iloc[0]}) sums up the others. Delete it."
            )

    def _read(self, as_text: list[int]) -> pd.DataFrame:
        # The copy joins the columns into one block for each type.
        body = self.sheet.body(self.first, self.decimal, self.thousands, as_text).copy()
        worded = body.select_dtypes(exclude=["number", "bool"])
        blank = worded.apply(lambda cells: cells.astype(str).str.strip() == "")
        body = (
            body
            if worded.empty
            else pd.concat([body.drop(columns=worded.columns), worded.mask(blank)], axis=1)
        )
        body = body.sort_index(axis=1).dropna(how="all")
        if body.empty:
            raise ValueError(f"{self.path} has no rows of data.")
        return body

    def _names(self, header: list[str] | None) -> dict[int, Any]:
        """By the body's column. One that has neither a name nor cells is none."""
        used = self.body.columns[self.body.notna().any()].tolist()
        if header is None:
            return {at: number for number, at in enumerate(used)}
        if used[-1] == len(header) and self._starts_with_row_names(used[-1]):
            header = ["", *header]  # R writes none above its row names
        names = {
            at: "".join(header[at : at + 1])
            for at in sorted({*used, *(j for j, n in enumerate(header) if n)})
        }
        for at in list(names)[1:]:
            if not names[at]:
                raise ValueError(
                    f"{self.path}: line {self.body[at].first_valid_index()} has a cell in column "
                    f"{at + 1}, which has no name. Name it, or check sep, decimal and header."
                )
        if len(set(names.values())) < len(names):
            twice = pd.Series(names)[pd.Series(names).duplicated()].iloc[0]
            raise ValueError(f"{self.path} has two columns named {twice!r}. Rename one.")
        return names

    def _starts_with_row_names(self, last: int) -> bool:
        """Not just any extra column: that could be half of a number with a decimal comma."""
        first = self.body[0]
        counted = first.dtype.kind not in "iuf" or (first.diff().dropna() == 1).all()
        quoted = f'\n"{first.iloc[0]}"' in getattr(self.sheet, "text", "")
        return bool(self.body[last].notna().all() and first.is_unique and (counted or quoted))

    def has(self, column: Any) -> bool:
        return len(self._matches(column)) == 1

    def _matches(self, column: Any) -> list[int]:
        if isinstance(column, int | np.integer):
            return [self._order[column]] if -len(self.names) <= column < len(self.names) else []
        if isinstance(column, str) and column in self._positions:
            return [self._positions[column]]
        return self._by_spelling.get(normal(column), [])

    @functools.cached_property
    def _positions(self) -> dict[Any, int]:
        return {name: at for at, name in self.names.items()}

    @functools.cached_property
    def _by_spelling(self) -> dict[str, list[int]]:
        found: dict[str, list[int]] = {}
        for at, name in self.names.items():
            found.setdefault(normal(name), []).append(at)
        return found

    def find(self, column: Any) -> int:
        if len(found := self._matches(column)) == 1:
            return found[0]
        known = [str(name) for name in self.names.values()]
        if all(isinstance(name, int) for name in self.names.values()):
            advice = f"It has no header, so give a position from 0 to {len(known) - 1}."
        else:
            near = difflib.get_close_matches(str(column), known) or known
            advice = f"It has {', '.join(map(repr, near[:12]))}{', …' * (len(near) > 12)}."
        raise ValueError(f"{self.path} has no single column {column!r}. {advice}")

    def split(
        self,
        target: Any,
        features: Any = None,
        drop: Any = (),
        keep: Any = (),
        categorical: Any = (),
        labels: Any = (),
    ) -> tuple[pd.DataFrame, pd.Series | None]:
        """As `read_table`. With `features`, the columns in `labels` name the rows too."""
        goal, dropped, kept, labelled = (
            [self.find(column) for column in as_list(names)]
            for names in (target, drop, keep, categorical)
        )
        if len(goal) > 1:
            raise ValueError(f"target must be one column; got {target!r}.")
        body = self._read(labelled) if labelled else self.body
        if features is None:
            names = {at: name for at, name in self.names.items() if at not in (*goal, *dropped)}
        else:
            names = {self.find(name): name for name in as_list(features)}

        def read(at: int) -> pd.Series:
            if at in labelled:
                return columns.as_categories(body[at])
            return columns.typed(self.path, self.names[at], body[at], self.decimal, self.thousands)

        plain = columns.plain_numbers(body, names) - {*labelled}
        values = {at: read(at) for at in names if at not in plain}
        if features is None:
            suspects = [at for at in values if at not in (*kept, *labelled) and len(names) > 1]
            ids = [
                at for at in suspects if columns.names_the_rows(self.path, names[at], values[at])
            ]
        else:  # the others are of no concern, but IDs still label the rows
            spare = [at for at in self.names if at not in names and at not in goal]
            ids = [at for at in spare if columns.is_called_id(n := self.names[at]) or n in labels]
        if not (order := [at for at in names if at not in ids]):
            raise ValueError(
                f"{self.path} has no column of features. Check sep, or name one in keep."
            )
        others = pd.DataFrame({at: values[at] for at in order if at not in plain}, body.index)
        X = pd.concat([body[sorted(plain)].copy(), others], axis=1)[order]
        X.index, X.columns = self._index(ids), pd.Index([names[at] for at in order])
        return X, self._target(goal[0], read(goal[0])).set_axis(X.index) if goal else None

    def _index(self, ids: list[int]) -> pd.Index:
        """IDs as they are written, with any leading zeros."""
        if not ids:
            return pd.RangeIndex(len(self.body))
        texts = self._read(ids)
        table = pd.DataFrame(
            {self.names[at] or None: texts[at].astype(str).str.strip() for at in ids}
        )
        return pd.MultiIndex.from_frame(table) if len(ids) > 1 else pd.Index(table.iloc[:, 0])

    def _target(self, at: int, values: pd.Series) -> pd.Series:
        spelt_out = values.dtype != "category" and values.dtype.kind not in "biuf"
        if (gaps := values.isna() | (spelt_out and values.str.casefold().isin(MISSING))).any():
            raise ValueError(
                f"{self.path}: the target {self.names[at]!r} is missing in line "
                f"{gaps.idxmax()}. Fill it in, or delete the line."
                + " If that is a class, list the target in categorical."
                * spelt_out
            )
        return values.rename(self.names[at])
