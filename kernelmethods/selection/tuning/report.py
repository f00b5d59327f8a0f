"""What `tune` chose, what came close, and how well it is likely to do."""

import dataclasses
import html
import math
from typing import NamedTuple

from kernelmethods.base.display import html_table, short
from kernelmethods.base.encoding import changed_params
from kernelmethods.base.sharing import Candidate, with_params
from kernelmethods.selection.scoring import readable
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
        rows = self._rows()
        width = max(len(model) for _, model, _ in rows)
        table = [f"{role:12}{model:{width}}  {figure}" for role, model, figure in rows]
        notes = ["", *self.notes] if self.notes else []
        return "\n".join([self.data, "", self._expected(), "", self._heading(), *table, *notes])

    def _repr_html_(self) -> str:
        table = html_table(self._heading(), ["", "Model", readable(self.metric)[0]], self._rows())
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self.notes)
        expected = f"<p><b>{html.escape(self._expected())}</b></p>"
        return f"<p>{html.escape(self.data)}</p>{expected}{table}{notes}"

    def _rows(self) -> list[tuple[str, str, str]]:
        lines = [("Chosen", self.choice)]
        lines += [("" if at else "Runners-up", line) for at, line in enumerate(self.runners_up)]
        lines += [("Linear", self.linear)] if self.linear else []
        lines += [("Trivial", self.trivial)]
        return [(role, line.model, self._figure(line)) for role, line in lines]

    def _expected(self) -> str:
        if math.isnan(self.estimate.score):
            return f"No estimate for new data: {self.estimate.model}."
        name, figure = readable(self.metric)[0], self._figure(self.estimate)
        return f"Expected {name} on new data: {figure}\n({self.estimate.model})"

    def _heading(self) -> str:
        name = readable(self.metric)[0]
        return f"Cross-validated {name} ± one standard error. Choosing flatters the best of these."

    def _figure(self, line: Line) -> str:
        error = "" if math.isnan(line.standard_error) else f" ± {short(line.standard_error, 2)}"
        return short(readable(self.metric)[1] * line.score + 0.0) + error


def describe(candidate: Candidate) -> str:
    own = {key.removeprefix(f"{MODEL}__"): v for key, v in candidate.items() if key != MODEL}
    model = with_params(candidate[MODEL], own)
    params = changed_params(model, ["kernel"]) | own
    params |= {"degree": model.degree} if model.kernel == "poly" else {}
    shown = (f"{name}={short(value, 3).replace(',', '')}" for name, value in sorted(params.items()))
    return f"{type(model).__name__}({', '.join([repr(model.kernel), *shown])})"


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
        best = winner(study.estimator, candidates, found)
        score, error, fold_scores, _ = found[best]
        too_few = 0 < len(fold_scores) < 3
        lines[family] = Line(describe(candidates[best]), score, math.nan if too_few else error)
    return dict(sorted(lines.items(), key=lambda item: -item[1].score))
