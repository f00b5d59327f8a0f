"""Tables for notebooks."""

import html
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np


def short(value: Any, digits: int = 4) -> str:
    """A number to so many significant digits, in plain notation where that is readable."""
    if not isinstance(value, float | np.floating):
        return "" if value is None else str(value)
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10**digits <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def html_table(caption: str, header: Sequence[Any], rows: Iterable[Sequence[Any]]) -> str:
    def line(tag: str, cells: Sequence[Any]) -> str:
        parts = (
            f'<{tag} style="text-align: left">{html.escape(short(cell))}</{tag}>' for cell in cells
        )
        return f"<tr>{''.join(parts)}</tr>"

    body = "".join(line("td", row) for row in rows)
    table = f"<table><thead>{line('th', header)}</thead><tbody>{body}</tbody></table>"
    return f"<p>{html.escape(caption)}</p>{table}"
