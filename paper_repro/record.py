"""What an experiment leaves behind: figures compared with their targets, tables and pictures."""

import dataclasses
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

SEED = 0


class Check(NamedTuple):
    quantity: str
    status: str  # published, reference or protocol
    target: float | None
    ours: Any
    tolerance: float | None
    verdict: str


@dataclasses.dataclass
class Record:
    name: str
    title: str
    full: bool = False
    seed: int = SEED
    skipped: str = ""
    seconds: float = 0.0
    checks: list[Check] = dataclasses.field(default_factory=list)
    notes: list[str] = dataclasses.field(default_factory=list)
    tables: dict[str, pd.DataFrame] = dataclasses.field(default_factory=dict)
    figures: dict[str, Figure] = dataclasses.field(default_factory=dict)

    def published(self, quantity: str, target: float, ours: float, tolerance: float) -> None:
        """The target was read in the source."""
        self._check(quantity, "published", target, ours, tolerance)

    def reference(self, quantity: str, target: float, ours: float, tolerance: float) -> None:
        """The target was computed with R or LIBSVM, or is quoted without the source at hand."""
        self._check(quantity, "reference", target, ours, tolerance)

    def protocol(self, quantity: str, ours: Any) -> None:
        """The source's data is not public, so there is no target."""
        self.checks.append(Check(quantity, "protocol", None, ours, None, "shown"))

    def _check(
        self, quantity: str, status: str, target: float, ours: float, tolerance: float
    ) -> None:
        verdict = "ok" if abs(ours - target) <= tolerance * (1 + 1e-9) else "MISS"
        self.checks.append(
            Check(quantity, status, float(target), float(ours), float(tolerance), verdict)
        )

    def axes(
        self, name: str, rows: int = 1, columns: int = 1, size: tuple[float, float] = (5.5, 4)
    ) -> Any:
        """Of a new figure. `size` is each panel's."""
        self.figures[name] = Figure((columns * size[0], rows * size[1]), layout="constrained")
        return self.figures[name].subplots(rows, columns)

    @property
    def misses(self) -> int:
        return sum(check.verdict == "MISS" for check in self.checks)

    def summary(self) -> pd.DataFrame:
        """As text."""
        return pd.DataFrame(
            [list(map(shown, check)) for check in self.checks], columns=Check._fields
        )

    def write(self, folder: Path) -> None:
        pd.DataFrame(self.checks, columns=Check._fields).to_csv(
            folder / f"{self.name}.csv", index=False
        )
        for name, table in self.tables.items():
            table.to_csv(folder / f"{self.name}_{name}.csv", index=False)
        for name, figure in self.figures.items():
            figure.savefig(folder / f"{self.name}_{name}.png", dpi=130)


def shown(value: Any) -> str:
    return "" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
