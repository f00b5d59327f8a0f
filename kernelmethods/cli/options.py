"""The options of any command, and the data that they name."""

import re
import sys
import types
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from kernelmethods.base.files import read_text
from kernelmethods.readers import read_libsvm
from kernelmethods.readers.columns import is_called_id
from kernelmethods.readers.sheets import EXCEL
from kernelmethods.readers.tables import Table

_LIBSVM_PAIR = re.compile(r"(qid|\d+):[^,;:]+")


class Dataset(NamedTuple):
    X: Any
    y: Any
    groups: Any = None
    width: int | None = None  # of the file

    def description(self) -> dict[str, Any]:
        """What `predict` needs to read another file as this one was read."""
        if self.width is None:
            return {}
        worded = self.X.select_dtypes(exclude=["number", "bool"])
        return {
            "features": list(self.X.columns),
            "categories": {name: sorted(set(cells.dropna())) for name, cells in worded.items()},
            "ids": list(self.X.index.names),
            "target": None if self.y is None else self.y.name,
            "width": self.width,
        }


class Options(types.SimpleNamespace):
    @property
    def folds(self) -> Any:
        return int(self.cv) if self.cv.isdigit() else self.cv

    @property
    def is_libsvm(self) -> bool:
        if Path(self.data).suffix.lower() in (".csv", ".tsv", *EXCEL):
            return False
        lines = read_text(self.data, self.encoding, 2**16).splitlines()
        rows = (words for line in lines if len(words := line.partition("#")[0].split()) > 1)
        return bool(_LIBSVM_PAIR.fullmatch(next(rows, ["", ""])[1]))

    def libsvm(self, features: int | None = None) -> tuple[Any, Any]:
        for name in "target", "group", "drop", "keep", "categorical":
            if getattr(self, name, None):
                raise ValueError(f"A LIBSVM file has no named columns. Leave --{name} out.")
        return read_libsvm(self.data, features, zero_based=self.zero_based, encoding=self.encoding)

    def table(self, expected: list[Any]) -> Table:
        sep = "\t" if self.sep in ("\\t", "tab") else self.sep
        marks = sep, self.decimal, self.thousands
        return Table(self.data, expected, self.header, *marks, self.encoding, self.sheet)

    def training_data(self, needs_target: bool = True) -> Dataset:
        if self.is_libsvm:
            rows, labels = self.libsvm()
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
        if ids := [name for name in X.index.names if name is not None and not is_called_id(name)]:
            print(f"Taken as the rows' names, not as features (see --keep): {ids}", file=sys.stderr)
        if group is None:
            return Dataset(X, y, None, len(table.names))
        members = table.split(group, list(X.columns[:1]), categorical=[group, *labelled])[1]
        return Dataset(X, y, pd.factorize(members)[0], len(table.names))


def column_in(table: Table, column: str) -> Any:
    """A name if the table has it; else a whole number is a position."""
    return int(column) if not table.has(column) and re.fullmatch(r"-?\d+", column) else column
