"""What `tune` chose, what came close, and how well it is likely to do."""

import dataclasses
import math
from typing import Any, NamedTuple

from kernelmethods.base.encoding import changed_params
from kernelmethods.base.sharing import Candidate, with_params
from kernelmethods.selection.simplicity import winner
from kernelmethods.selection.study import Study
from kernelmethods.selection.tuning.families import MODEL, family_of
from kernelmethods.selection.tuning.schedule import rows_used


class Line(NamedTuple):
    model: str
    score: float
    standard_error: float


@dataclasses.dataclass(frozen=True)
class Report:
    """Scores are such that more is better. Printed, errors and losses have their own sign."""

    data: str
    metric: str
    choice: Line
    runners_up: list[Line]
    linear: Line | None
    trivial: Line
    estimate: Line  # `model` says how it was made
    notes: list[str]

    def __repr__(self) -> str:
        rows = [("Chosen", self.choice)]
        rows += [("" if at else "Runners-up", line) for at, line in enumerate(self.runners_up)]
        rows += [("Linear", self.linear)] if self.linear else []
        rows += [("Trivial", self.trivial)]
        width = max(len(line.model) for _, line in rows)
        table = [f"{name:12}{line.model:{width}}  {self._figure(line)}" for name, line in rows]
        name = _NAMES.get(self.metric, self.metric.removeprefix("neg_").replace("_", " "))
        if math.isnan(self.estimate.score):
            expected = f"No estimate for new data: {self.estimate.model}."
        else:
            expected = f"Expected {name} on new data: {self._figure(self.estimate)}"
            expected += f"\n({self.estimate.model})"
        heading = (
            f"Cross-validated {name}, ± one standard error. Choosing flatters the best of these."
        )
        return "\n".join(
            [self.data, "", expected, "", heading, *table, *[""] * bool(self.notes), *self.notes]
        )

    def _figure(self, line: Line) -> str:
        value = -line.score + 0.0 if self.metric.startswith("neg_") else line.score
        error = "" if math.isnan(line.standard_error) else f" ± {_short(line.standard_error, 2)}"
        return _short(value, 4) + error


_NAMES = {"r2": "R²", "neg_root_mean_squared_error": "RMSE"}


def _short(value: float, digits: int) -> str:
    rounded = float(f"{value:.{digits}g}")
    return f"{rounded:,.0f}" if 10**digits <= abs(rounded) < 1e12 else f"{rounded:.{digits}g}"


def describe(candidate: Candidate) -> str:
    own = {key.removeprefix(f"{MODEL}__"): v for key, v in candidate.items() if key != MODEL}
    model = with_params(candidate[MODEL], own)
    params = changed_params(model, ["kernel"]) | own
    shown = (f"{name}={_show(value)}" for name, value in sorted(params.items()))
    return f"{type(model).__name__}({', '.join([repr(model.kernel), *shown])})"


def _show(value: Any) -> str:
    return f"{value:.3g}" if isinstance(value, float) else repr(value)


def standings(choice: list[Study]) -> tuple[Line, list[Line], Line | None]:
    """The winner, the best of each other family, and the best linear model."""
    study = choice[-1]
    lines = _best_of_each_family(study)
    for earlier in choice[-2::-1]:
        rows = len(rows_used(earlier.split))
        for family, line in _best_of_each_family(earlier).items():
            lines.setdefault(family, line._replace(model=f"{line.model}, on {rows:,} rows"))
    linear = next((line for family, line in lines.items() if family[1] == "linear"), None)
    chosen = lines.pop(family_of(study.candidates[study.best()]))
    return chosen, [line for line in lines.values() if line is not linear][:4], linear


def _best_of_each_family(study: Study) -> dict[tuple[bool, str], Line]:
    """The best first."""
    members: dict[tuple[bool, str], list[int]] = {}
    for position, candidate in enumerate(study.candidates):
        if study.evaluations[position].failure is None:
            members.setdefault(family_of(candidate), []).append(position)
    lines = {}
    for family, positions in members.items():
        candidates = [study.candidates[position] for position in positions]
        found = [study.evaluations[position] for position in positions]
        best = winner(candidates, found)
        score, error, fold_scores, _ = found[best]
        too_few = 0 < len(fold_scores) < 3
        lines[family] = Line(describe(candidates[best]), score, math.nan if too_few else error)
    return dict(sorted(lines.items(), key=lambda item: -item[1].score))
