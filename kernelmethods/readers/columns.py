"""What a column of cells holds: numbers, categories, or the rows' names."""

import re
from typing import Any

import numpy as np
import pandas as pd

from kernelmethods.readers.sheets import MISSING, normal

_ID_NAME = re.compile(
    r"|#|n[or]|index|(.* )?id|unnamed: 0"
    r"|(row|sample|record|case|obs|observation|subject|patient)( ?(names?|no|number|id))?"
)
_SPACES = " '\N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}"
_WITH_COMMA = rf"[+\-−]?(?:\d{{1,3}}(?:[.{_SPACES}]\d{{3}})+|\d*),\d+(?:[eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{0,2}(?:,\d{3})+"
# A number, whatever its marks, with at most a sign of currency or percent.
_NUMBER_LIKE = rf"[+\-−(]?[$€£]? ?[+\-−]?[.,]?\d[\d.,{_SPACES}]*(?:[eE][+-]?\d+)?[%$€£)]?|[+-]?inf"
_PLACEHOLDERS = ("?", ".", "-", "--")
_SURELY_COUNTED = 10  # rows


def _texts(cells: pd.Series) -> pd.Series:
    return cells.dropna().astype(str).str.strip()


def _are_mostly_numbers(texts: pd.Series) -> bool:
    telling = texts[~texts.str.casefold().isin(MISSING + _PLACEHOLDERS)]
    numbers = telling.str.fullmatch(_NUMBER_LIKE).sum()
    return bool(2 * numbers >= len(telling) and (numbers or not texts.isin(_PLACEHOLDERS).any()))


def find_decimal(path: Any, body: pd.DataFrame, sep: str | None) -> str:
    """`body` was read with a decimal point."""
    worded = (_texts(cells[:1000]) for _, cells in body.select_dtypes(exclude="number").items())
    numbers = pd.concat([pd.Series([], dtype=str), *filter(_are_mostly_numbers, worded)])
    if (commas := numbers[numbers.str.fullmatch(_WITH_COMMA)]).empty:
        return "."
    pointed = bool((body.select_dtypes(float).to_numpy() % 1 > 1e-3).any())
    pointed |= bool(numbers.str.fullmatch(r"[+-]?\d*\.(?!\d{3}$)\d+").any())
    if commas.str.fullmatch(_GROUPED).all() and (sep != ";" or pointed):
        raise ValueError(
            f"{path}: the comma in {commas.iloc[0]!r}, line {commas.index[0]}, could mark decimals "
            "or thousands. Give decimal or thousands."
        )
    return "." if len(commas) == 1 and pointed else ","  # just one is a bad cell


def typed(path: Any, name: Any, cells: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """Numbers if most cells are, and then all must be. Otherwise stripped text, or truth values."""
    if cells.dtype.kind not in "iuf":
        texts = _texts(cells)
        present = texts[~texts.str.casefold().isin(MISSING)]
        if len(present) and present.str.casefold().isin(["true", "false"]).all():
            truth = present.str.casefold() == "true"
            return truth if len(truth) == len(cells) else truth.astype(float).reindex(cells.index)
        if not _are_mostly_numbers(texts):
            return texts.reindex(cells.index)
        is_text = cells[present.index].map(type).eq(str)  # a worksheet's numbers have no marks
        plain = _unmarked(present, decimal, thousands).where(is_text, present)
        if (bad := pd.to_numeric(plain, errors="coerce").isna()).any():
            raise ValueError(
                f"{path}: column {name!r} holds numbers, but line {bad.idxmax()} has "
                f"{present[bad].iloc[0]!r}. Correct the cell, give decimal or thousands, or list "
                "the column in categorical or drop."
            )
        cells = plain.map(float).astype(float).reindex(cells.index)
    if np.isinf(values := cells.to_numpy()).any():
        raise ValueError(f"{path}: column {name!r} is infinite in line {np.isinf(cells).idxmax()}.")
    whole = values.dtype.kind == "f" and (values % 1 == 0).all() and (abs(values) < 2**53).all()
    return cells.astype(np.int64) if whole else cells


def plain_numbers(body: pd.DataFrame, names: dict[int, Any]) -> set[int]:
    """The columns that `typed` would leave as they are, and that cannot name the rows.

    Looking at each of a spectrum's thousands of columns would take seconds.
    """
    kinds, plain = np.array([dtype.kind for dtype in body.dtypes]), set[int]()
    floats, whole = (body.loc[:, kinds == kind] for kind in "fi")
    values = floats.to_numpy(float)
    plain.update(floats.columns[(np.floor(values) < values).any(0) & ~np.isinf(values).any(0)])
    plain.update(whole.columns[np.ptp(whole.to_numpy(float), axis=0) != len(body) - 1])
    return {at for at in plain & names.keys() if not is_called_id(names[at])}


def _unmarked(texts: pd.Series, decimal: str, thousands: str | None) -> pd.Series:
    """With a decimal point. Thousands lose their marks where one cell leaves no doubt of them."""
    texts, point, other = texts.str.replace("−", "-"), re.escape(decimal), ",."[decimal == ","]
    sure = texts.str.contains(rf"{re.escape(other)}\d{{3}}[.,]\d").any()
    marks = re.escape(_SPACES + (thousands or (other if sure else "")))
    grouped = texts.str.fullmatch(rf"[+-]?\d{{1,3}}(?:[{marks}]\d{{3}})+(?:{point}\d*)?")
    texts = texts.mask(grouped, texts.str.replace(f"[{marks}]", "", regex=True))
    return texts.str.translate({ord(decimal): ".", ord("."): decimal})


def as_categories(cells: pd.Series) -> pd.Series:
    return _texts(cells).reindex(cells.index).astype("category")


def _spelt(name: Any) -> str:
    return normal(re.sub(r"(?<=[a-z])(?=I[Dd]$)|[.-]", " ", name)) if isinstance(name, str) else "?"


def is_called_id(name: Any) -> bool:
    return bool(_ID_NAME.fullmatch(_spelt(name)))


def names_the_rows(path: Any, name: Any, cells: pd.Series) -> bool:
    """Raises where it cannot tell. A measurement is never taken for a name."""
    kind, values = cells.dtype.kind, cells.to_numpy()
    if name == "":
        return True
    if kind == "b" or (kind == "f" and (values % 1 > 0).any()):
        return False
    present, is_number = cells.dropna(), kind in "iuf"
    long = len(present) >= _SURELY_COUNTED
    if present.is_unique and (is_called_id(name) or (long and not is_number)):
        return True
    counts = is_number and long and (np.diff(np.sort(values)) == 1).all() and values.min() in (0, 1)
    if counts or _spelt(name).split()[-1:] == ["id"]:
        raise ValueError(
            f"{path}: column {name!r} looks like {'row numbers' if counts else 'an ID'}, which a "
            "model should not learn from. List it in drop, or in keep if it is a feature."
        )
    return False
