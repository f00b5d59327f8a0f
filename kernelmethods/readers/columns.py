"""What a column of cells holds: numbers, categories, or the rows' names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kernelmethods.readers.sheets import MISSING, normal

_ID_NAME = re.compile(
    r"|#|n[or]\.?|index|(row|sample|record|case|obs|observation)"
    r"( ?(names?|no\.?|number|id))?|(.* )?id|unnamed: 0"
)
_WITH_COMMA = r"[+-]?(?:\d{1,3}(?:\.\d{3})+|\d*),\d+(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
_SURELY_COUNTED = 10  # rows


def _texts(cells: pd.Series) -> pd.Series:
    return cells.dropna().astype(str).str.strip()


def find_decimal(path: Any, body: pd.DataFrame, sep: str | None) -> str:
    """`body` was read with a decimal point."""
    worded = (_texts(cells[:1000]) for _, cells in body.items() if cells.dtype.kind not in "biuf")
    numbers = [t for t in worded if 2 * t.str.fullmatch(rf"{_WITH_COMMA}|[+-]?\d+").sum() > len(t)]
    commas = pd.concat([pd.Series([], dtype=str), *(t[t.str.contains(",")] for t in numbers)])
    pointed = any(cells.dtype.kind == "f" and (cells % 1 > 0).any() for _, cells in body.items())
    if commas.empty or (len(commas) == 1 and pointed):  # just one is a bad cell
        return "."
    if commas.str.fullmatch(_GROUPED).all() and (sep != ";" or pointed):
        raise ValueError(
            f"{path}: the comma in {commas.iloc[0]!r}, line {commas.index[0]}, could mark decimals "
            "or thousands. Give decimal or thousands."
        )
    return ","


def typed(path: Any, name: Any, cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """Numbers if most cells are, and then all must be. Otherwise stripped text, or truth values."""
    if cells.dtype.kind not in "iuf":
        texts = _texts(cells)
        texts = texts[texts != ""]
        present = texts[~texts.str.casefold().isin(MISSING)]
        if len(present) == len(cells) and present.str.casefold().isin(["true", "false"]).all():
            return present.str.casefold() == "true"
        is_text = cells[present.index].map(type).eq(str)  # a worksheet's numbers have no marks
        plain = present.str.replace(thousands, "") if thousands else present
        plain = plain.str.translate({ord(decimal): ".", ord("."): decimal}).where(is_text, present)
        bad = pd.to_numeric(plain, errors="coerce").isna()
        if 2 * bad.sum() > len(bad):
            return texts.reindex(cells.index)
        if bad.any():
            raise ValueError(
                f"{path}: column {name!r} holds numbers, but line {bad.idxmax()} has "
                f"{present[bad].iloc[0]!r}. Correct the cell, give decimal or thousands, or list "
                "the column in categorical."
            )
        cells = plain.map(float).astype(float).reindex(cells.index)
    if np.isinf(cells).any():
        raise ValueError(f"{path}: column {name!r} is infinite in line {np.isinf(cells).idxmax()}.")
    whole = cells.dtype.kind == "f" and (cells % 1 == 0).all() and (abs(cells) < 2**53).all()
    return cells.astype(np.int64) if whole else cells


def as_categories(cells: pd.Series) -> pd.Series:
    return _texts(cells).replace("", None).reindex(cells.index).astype("category")


def _spelt(name: Any) -> str:
    return normal(re.sub(r"(?<=[a-z])(?=I[Dd]$)", " ", name)) if isinstance(name, str) else "?"


def is_called_id(name: Any) -> bool:
    return bool(_ID_NAME.fullmatch(_spelt(name)))


def names_the_rows(path: Any, name: Any, values: pd.Series, is_first: bool) -> bool:
    """Raises where it cannot tell. A measurement is never taken for a name."""
    called_so, kind = is_called_id(name), values.dtype.kind
    if kind in "fb":
        return False
    if values.is_unique and (called_so or (kind not in "iu" and len(values) >= _SURELY_COUNTED)):
        return True
    counts = is_first and kind in "iu" and len(values) >= _SURELY_COUNTED and values.is_unique
    counts = counts and values.min() in (0, 1) and np.ptp(values) == len(values) - 1
    if counts or _spelt(name).split()[-1:] == ["id"]:
        raise ValueError(
            f"{path}: column {name!r} looks like {'row numbers' if counts else 'an ID'}, which a "
            "model should not learn from. List it in drop, or in keep if it is a feature."
        )
    return False
