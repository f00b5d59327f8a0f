"""A text file or a worksheet as cells, and where in them the table begins."""

import csv
import io
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pandas as pd

from kernelmethods.base.files import read_text

_EXCEL = (".xlsx", ".xlsm", ".xls")
_SEPARATORS = ("\t", ";", "|", ",", " ")
_HEAD_ROWS = 60
_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")
MISSING = ("", "na", "n/a", "#n/a", "nan", "null")


def normal(name: Any) -> str:
    """What is compared when a column is looked up."""
    return " ".join(str(name).replace("_", " ").split()).casefold()


class Sheet:
    """`head` has the first rows that are not empty, as stripped text, by their line number."""

    def __init__(self, path: Any, sep: str | None, encoding: str, sheet: Any) -> None:
        self.path, self.sep, self.cells = path, sep, None
        if Path(path).suffix.lower() in _EXCEL:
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


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_header(sheet: Sheet, names: list[Any]) -> tuple[int | None, int]:
    """The header's line, or None; and the first line of data. `names` are columns to expect."""
    head, wanted = sheet.head, {normal(name) for name in names if isinstance(name, str)}
    filled = {line: sum(map(bool, row)) for line, row in head.items()}
    width = max(list(filled.values())[len(head) // 2 :])
    # A title has fewer cells than the table. A header may lack one, above the row names.
    full = [line for line in head if filled[line] >= max(min(2, width), width - 1)]

    def recurs(line: int) -> bool:
        """A label comes again in its column, and a column's name does not."""
        below = [head[later] for later in full if later > line and head[later] != head[line]]
        labels = [(j, c) for j, c in enumerate(head[line]) if c and not looks_numeric(c)]
        return any(row[j : j + 1] == [cell] for j, cell in labels for row in below)

    def is_data(line: int) -> bool:
        return recurs(line) and (line != full[0] or any(map(looks_numeric, head[line])))

    for line in full[:5]:
        if (
            wanted
            and not (len(wanted) == 1 and is_data(line))
            and 2 * len(wanted & set(map(normal, head[line]))) >= len(wanted)
        ):
            return line, line + 1
    lower = [head[line] for line in full[(len(full) + 1) // 2 :]]
    numeric = [
        j for j in range(width) if _mostly_numbers([row[j] for row in lower if j < len(row)])
    ]

    def words(line: int) -> int:
        cells = (head[line][j] for j in numeric if j < len(head[line]))
        return sum(not looks_numeric(cell) and cell.casefold() not in MISSING for cell in cells)

    first = full[0]
    if len(full) > 1 and filled[first] < filled[full[1]] and words(full[1]) == len(numeric) > 0:
        first = full[1]
    cells = [cell for cell in head[first] if cell]
    counted = len(cells) > 2 and cells == [str(j) for j in range(len(cells))]  # as pandas writes
    if counted or (2 * words(first) >= len(numeric) and (words(first) > 1 or not recurs(first))):
        return first, first + 1
    above = [line for line in head if line < first]
    if words(first) or not numeric or above or _is_a_scale([head[line] for line in full], numeric):
        line = above[0] if above else first
        raise ValueError(
            f"{sheet.path}: line {line} ({' '.join(head[line]):.60}) could be a header, a title or "
            "data. Give header: the header's line number, or 0 for none. If commas are decimal "
            "marks, give sep and decimal."
        )
    return None, first


def _mostly_numbers(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell.casefold() not in MISSING]
    return 2 * sum(map(looks_numeric, present)) > len(present)


def _is_a_scale(rows: list[list[str]], numeric: list[int]) -> bool:
    """Whether the first row rises or falls evenly, as wavelengths do, and the second does not."""

    def is_even(row: list[str]) -> bool:
        cells = pd.Series([row[j].replace(",", ".") for j in numeric if j < len(row)])
        steps = pd.to_numeric(cells, errors="coerce").diff().dropna()
        usual = steps.median()
        years = all(re.fullmatch(r"(19|20)\d\d", cell) for cell in cells)
        return bool(
            len(steps) >= (1 if years else 4)
            and usual
            and (abs(steps / usual - 1) < 0.2).mean() > 0.75
        )

    return len(rows) > 1 and is_even(rows[0]) and not is_even(rows[1])
