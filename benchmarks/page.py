"""docs/benchmarks.md: each section is a function's docstring, and then what the function prints."""

import contextlib
import inspect
import io
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from benchmarks import measure

PATH = Path(__file__).parents[1] / "docs" / "benchmarks.md"
_OPENING = """\
# Benchmarks

`python -m benchmarks --write` generates this page; `make bench` sets up the peers and runs that.
Name a suite to run only it, and see `--help`. The data is not redistributed: `KERNELMETHODS_BENCH`
names the folder of the sets listed in `benchmarks/datasets.py`.

{machine}

Each library runs in float64 on all cores, beside the others. A time is the median of repeated warm
calls, or a single call if it is long. A ratio is the peer's time over ours, so below 1x is a loss,
and `>` marks a lower bound from a peer that was stopped. Memory is the resident peak above the
imports and the data. Times in a virtual machine vary by about 20% between runs.
"""
Section = Callable[[Any], None]


class _Echo(io.StringIO):
    def write(self, text: str) -> int:
        print(text, end="", file=sys.__stdout__, flush=True)
        return super().write(text)


def _title(section: Section) -> str:
    return inspect.cleandoc(section.__doc__ or "").partition("\n")[0]


def run(section: Section, options: Any) -> str:
    """Prints the section's Markdown as it comes, and returns it."""
    with contextlib.redirect_stdout(_Echo()) as text:
        print(f"\n## {inspect.cleandoc(section.__doc__ or '')}")
        section(options)
    return text.getvalue()


def write(section: Section, text: str, order: Sequence[Section]) -> None:
    """Replaces one section. The others keep their last figures."""
    old = PATH.read_text("utf-8").split("\n## ")[1:] if PATH.exists() else []
    parts = {part.partition("\n")[0]: f"\n## {part}" for part in old} | {_title(section): text}
    body = "".join(parts.get(_title(each), "") for each in order)
    PATH.write_text(_OPENING.format(machine=measure.machine()) + body, "utf-8")
