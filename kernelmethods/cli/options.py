"""The options of any command, and the data that they name."""

import re
import types
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kernelmethods.base.files import read_text
from kernelmethods.readers import read_libsvm
from kernelmethods.readers.tables import Table

_LIBSVM_LINE = re.compile(r"^\s*[^\s,;]+([ \t]+(qid|\d+):[^\s,;:]+)+[ \t]*(#.*)?$", re.MULTILINE)


class Dataset(NamedTuple):
    X: Any
    y: Any
    groups: Any = None


class Options(types.SimpleNamespace):
    @property
    def folds(self) -> Any:
        return int(self.cv) if self.cv.isdigit() else self.cv

    @property
    def is_libsvm(self) -> bool:
        if Path(self.data).suffix.lower() in (".csv", ".tsv", ".xlsx", ".xlsm", ".xls"):
            return False
        return bool(_LIBSVM_LINE.search(read_text(self.data, self.encoding, 2**16)))

    def table(self, expected: list[Any]) -> Table:
        sep = "\t" if self.sep in ("\\t", "tab") else self.sep
        marks = sep, self.decimal, self.thousands
        return Table(self.data, expected, self.header, *marks, self.encoding, self.sheet)

    def training_data(self, needs_target: bool = True) -> Dataset:
        if self.is_libsvm:
            if self.group is not None:
                raise ValueError("A LIBSVM file has no columns to group by. Drop --group.")
            rows, labels = read_libsvm(self.data)
            whole = (labels % 1 == 0).all() and abs(labels).max() < 2**53
            return Dataset(rows, pd.Series(labels.astype(int) if whole else labels))
        if self.target is None and needs_target:
            raise ValueError("Say which column to predict, with --target COLUMN.")
        table = self.table([self.target])
        target, group = (
            None if c is None else column_in(table, c) for c in (self.target, self.group)
        )
        drop, keep, labelled = (
            [column_in(table, c) for c in given or ()]
            for given in (self.drop, self.keep, self.categorical)
        )
        X, y = table.split(target, None, drop + [group] * (group is not None), keep, labelled)
        if group is None:
            return Dataset(X, y)
        members = table.split(group, list(X.columns[:1]), categorical=[group, *labelled])[1]
        return Dataset(X, y, pd.factorize(members)[0])


def column_in(table: Table, column: str) -> Any:
    """A name if the table has it; else a whole number is a position."""
    return int(column) if not table.has(column) and re.fullmatch(r"-?\d+", column) else column
