"""A text file or a worksheet as cells."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kernelmethods.base.files import read_text

EXCEL = (".xlsx", ".xlsm", ".xls")
_SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD_ROWS = 60
MISSING = ("", "na", "n/a", "#n/a", "nan", "null")


def normal(name: Any) -> str:
    """What is compared when a column is looked up."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


class Sheet:
    """`head` has the first rows that are not empty, as stripped text, by their line number."""

    def __init__(self, path: Any, sep: str | None, encoding: str, sheet: Any) -> None:
        self.path, self.sep, self.cells = path, sep, None
        if Path(path).suffix.lower() in EXCEL:
            self.cells = _worksheet(path, sheet)
            texts = (["" if pd.isna(c) else str(c) for c in row] for row in self.cells.to_numpy())
            self.head = _first_rows(enumerate(texts, 1))
        else:
            self.text = read_text(path, encoding)
            if "\0" in self.text:
                raise ValueError(f"{path} is not plain text. If it is UTF-16, give that encoding.")
            if hint := re.match(r'"?sep=(.)"?\n', self.text):  # Excel's
                self.sep, self.text = sep or hint[1], self.text[hint.end() - 1 :]
            self.sep = self.sep or max(_SEPARATORS, key=self._evenness)
            self.head = self._head(self.sep)
        if not self.head:
            raise ValueError(f"{path} has no rows.")

    def _rows(self, sep: str) -> Iterator[tuple[int, list[str]]]:
        if len(sep) != 1:
            raise ValueError(f"sep must be one character, such as ';' or ' '; got sep={sep!r}.")
        found = (match[0] for match in re.finditer(r".*\n|.+", self.text))
        lines = (line.strip(" \n") if sep == " " else line for line in found)
        try:
            yield from enumerate(csv.reader(lines, delimiter=sep, skipinitialspace=True), 1)
        except csv.Error as error:
            raise ValueError(f"{self.path} is not a table: {error}. Check its quotes.") from None

    def _head(self, sep: str) -> dict[int, list[str]]:
        is_wide = len(self.text) > 2**20 and self.text.count("\n", 0, 2**20) < _HEAD_ROWS
        return _first_rows(self._rows(sep), _HEAD_ROWS // 4 if is_wide else _HEAD_ROWS)

    def _evenness(self, sep: str) -> tuple[float, int]:
        """A separator splits the rows evenly. If several do, a comma or space is in the cells."""
        if sep not in self.text:
            return 0, -_SEPARATORS.index(sep)
        try:
            widths = [len(row) for row in self._head(sep).values()] or [1]
        except ValueError:
            return 0, 0
        usual = max(sorted(set(widths), reverse=True), key=widths.count)
        share = widths.count(usual) / len(widths)
        return share if usual > 1 and share >= 0.5 else 0, -_SEPARATORS.index(sep)

    def check_rows(self, first: int, width: int) -> None:
        """A short row may lack any of its cells, and a stray quote swallows rows."""
        if self.cells is not None:
            return
        for line, row in self._rows(str(self.sep)):
            if line >= first and any("\n" in cell and str(self.sep) in cell for cell in row):
                raise ValueError(f"{self.path}: a quote opened in line {line} runs on. Close it.")
            if line >= first and len(row) < width and any(map(str.strip, row)):
                raise ValueError(
                    f"{self.path}: line {line} has {len(row)} cells, and the table has {width} "
                    "columns. Mark the place of each empty cell, or check sep."
                )

    def body(
        self, first: int, decimal: str, thousands: str | None, as_text: list[int]
    ) -> pd.DataFrame:
        """The rows from that line on, by their line number."""
        if self.cells is not None:
            return self.cells.iloc[first - 1 :].set_axis(range(first, len(self.cells) + 1))
        width = max(len(row) for line, row in self.head.items())
        try:
            table = pd.read_csv(
                io.StringIO(self.text), sep=r"\s+" if self.sep == " " else self.sep, header=None,
                names=range(width + 1), skiprows=first - 1, skip_blank_lines=False,
                skipinitialspace=True, keep_default_na=False, na_values=[""], decimal=decimal,
                thousands=thousands, dtype=dict.fromkeys(as_text, str), low_memory=False,
            )  # fmt: skip
        except pd.errors.ParserError as error:
            raise ValueError(f"{self.path} is not a table: {str(error).strip()}.") from None
        return table.set_axis(range(first, first + len(table)))


def _worksheet(path: Any, sheet: Any) -> pd.DataFrame:
    try:
        with pd.ExcelFile(Path(path).expanduser()) as book:
            options = {"header": None, "dtype": object, "keep_default_na": False, "na_values": [""]}
            names = book.sheet_names if sheet is None else [sheet]
            used = [
                name
                for name in names
                if len(names) == 1 or pd.read_excel(book, name, nrows=_HEAD_ROWS, **options).size
            ]
            if len(used) == 1:
                return pd.read_excel(book, used[0], **options)
    except OSError:
        raise
    except Exception as error:  # each engine has its own kinds
        raise ValueError(f"{path} cannot be read as a workbook: {error}.") from None
    raise ValueError(f"{path} has data in the sheets {used}. Choose one with sheet.")


def _first_rows(rows: Any, count: int = _HEAD_ROWS) -> dict[int, list[str]]:
    stripped = ((line, [cell.strip() for cell in row]) for line, row in rows)
    return dict(itertools.islice(((line, row) for line, row in stripped if any(row)), count))
