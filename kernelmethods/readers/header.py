"""Where in a sheet the table begins."""

import re
from typing import Any

import pandas as pd

from kernelmethods.readers.sheets import MISSING, Sheet, normal

_NUMBER = re.compile(r"[+-]?(\d[\d.,]*|[.,]\d+)([eE][+-]?\d+)?")


def looks_numeric(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(cell))


def find_header(sheet: Sheet, names: list[Any]) -> tuple[int | None, int]:
    """The header's line, or None; and the first line of data. `names` are columns to expect."""
    filled = {line: sum(map(bool, row)) for line, row in sheet.head.items()}
    width = max(list(filled.values())[len(filled) // 2 :])
    # A title has fewer cells than the table. A header may lack one, above the row names.
    rows = {
        line: row
        for line, row in sheet.head.items()
        if filled[line] >= max(min(2, width), width - 1)
    }
    if (line := _line_with(rows, names)) is not None:
        return line, line + 1
    return _from_the_cells(sheet, rows, width)


def _recurs(rows: dict[int, list[str]], line: int) -> bool:
    """A label comes again in its column, and a column's name does not."""
    below = [row for later, row in rows.items() if later > line and row != rows[line]]
    labels = [(j, cell) for j, cell in enumerate(rows[line]) if cell and not looks_numeric(cell)]
    return any(row[j : j + 1] == [cell] for j, cell in labels for row in below)


def _line_with(rows: dict[int, list[str]], names: list[Any]) -> int | None:
    wanted = {normal(name) for name in names if isinstance(name, str)}
    for place, line in enumerate(list(rows)[:5] if wanted else ()):
        if 2 * len(wanted & set(map(normal, rows[line]))) >= len(wanted):
            may_be_data = len(wanted) == 1 and (place or any(map(looks_numeric, rows[line])))
            if not (may_be_data and _recurs(rows, line)):
                return line
    return None


def _from_the_cells(sheet: Sheet, rows: dict[int, list[str]], width: int) -> tuple[int | None, int]:
    """A header has words above columns of numbers."""
    head, full = sheet.head, list(rows)
    lower = [head[line] for line in full[(len(full) + 1) // 2 :]]
    numeric = [
        j for j in range(width) if _mostly_numbers([row[j] for row in lower if j < len(row)])
    ]

    def words(line: int) -> int:
        cells = (head[line][j] for j in numeric if j < len(head[line]))
        return sum(not looks_numeric(cell) and cell.casefold() not in MISSING for cell in cells)

    first = full[0]
    is_short = len(full) > 1 and sum(map(bool, head[first])) < sum(map(bool, head[full[1]]))
    if is_short and words(full[1]) == len(numeric) > 0:
        first = full[1]
    cells = [cell for cell in head[first] if cell]
    counted = len(cells) > 2 and cells == [str(j) for j in range(len(cells))]  # as pandas writes
    if counted or (
        2 * words(first) >= len(numeric) and (words(first) > 1 or not _recurs(rows, first))
    ):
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
