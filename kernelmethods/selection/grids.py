"""Grids that grow past their edges, and finer grids around a candidate."""

import math
from numbers import Integral
from typing import Any

from kernelmethods.base.encoding import identity
from kernelmethods.base.sharing import Candidate
from kernelmethods.selection.simplicity import winner
from kernelmethods.selection.spaces import Grid, combinations, is_number
from kernelmethods.selection.study import Study

_MOST_GROWTH = 10  # rounds
_WORTHWHILE = 0.02  # of a standard error
_CONTINUOUS = {"C", "gamma", "alpha", "epsilon", "nu", "coef0", "bandwidth", "weight", "period"}
_LARGEST = {"nu": 1.0}
_SMALLEST = {"alpha": 1e-12}


def best_in(study: Study, grid: Grid) -> Candidate:
    """Evaluates what is new in the grid."""
    candidates = list(combinations(grid))
    return candidates[winner(study.estimator, candidates, study.evaluate(candidates))]


def contains(grid: Grid, candidate: Candidate) -> bool:
    return grid.keys() == candidate.keys() and all(
        identity(value) in map(identity, grid[name]) for name, value in candidate.items()
    )


def _numbers(values: list[Any]) -> list[Any]:
    return sorted(filter(is_number, values))


def _is_continuous(name: str, values: list[Any]) -> bool:
    whole = all(isinstance(value, Integral) for value in _numbers(values))
    return not whole or name.rpartition("__")[2] in _CONTINUOUS


def edges(grid: Grid, best: Candidate) -> dict[str, str]:
    """The parameters whose best value is the "lowest" or the "highest" that was tried."""
    found = {}
    for name, value in best.items():
        values = _numbers(grid[name])
        if len(values) > 1 and is_number(value) and value in (values[0], values[-1]):
            found[name] = "lowest" if value == values[0] else "highest"
    return found


def rising_edges(study: Study, grid: Grid, best: Candidate) -> dict[str, str]:
    """The edges at which the score is still improving, and beyond which there can be values."""
    (top,), rising = study.evaluate([best]), {}
    margin = _WORTHWHILE * top.standard_error if top.standard_error > 0 else 0
    for name, side in edges(grid, best).items():
        inside = [value for value in grid[name] if identity(value) != identity(best[name])]
        (rival,) = study.evaluate([best_in(study, grid | {name: inside})])
        lowest_possible = (
            side == "lowest" and best[name] == 1 and not _is_continuous(name, grid[name])
        )
        if top.score > rival.score + margin and best[name] and not lowest_possible:
            rising[name] = side
    return rising


def grown(study: Study, grid: Grid, rounds: int = _MOST_GROWTH, only: str | None = None) -> Grid:
    """Evaluates a grid of geometric series, and continues them while that improves the score."""
    for _ in range(rounds):
        rising = rising_edges(study, grid, best_in(study, grid)).items()
        more = {n: _continued(n, grid[n], side) for n, side in rising if only in (None, n)}
        if all(len(values) == len(grid[name]) for name, values in more.items()):
            return grid
        grid = grid | more
    best_in(study, grid)
    return grid


def _continued(name: str, values: list[float], side: str) -> list[float]:
    edge, inner = sorted(values, reverse=side == "highest")[:2]
    beyond, short = edge * (edge / inner), name.rpartition("__")[2]
    allowed = 0.99 * _SMALLEST.get(short, 0) < beyond <= _LARGEST.get(short, math.inf)
    return sorted([*values, beyond]) if allowed else values


def refined(study: Study, grid: Grid, best: Candidate) -> tuple[Grid, Candidate]:
    """Tries the points half-way to the best's neighbours. Returns the denser grid and its best."""
    middles = {name: _middles(name, value, grid[name]) for name, value in best.items()}
    fine = {name: [best[name], *more] for name, more in middles.items()}
    denser = {name: _distinct([*grid[name], *more]) for name, more in middles.items()}
    return denser, best_in(study, fine)


def _distinct(values: list[Any]) -> list[Any]:
    return list({identity(value): value for value in values}.values())


def _middles(name: str, value: Any, values: list[Any]) -> list[Any]:
    """On a log scale where both ends are positive, and whole where the parameter may need it."""
    numbers = [number for number in _numbers(values) if math.isfinite(number)]
    if not is_number(value) or value not in numbers:
        return []
    at, whole = numbers.index(value), not _is_continuous(name, numbers)
    others = numbers[max(0, at - 1) : at] + numbers[at + 1 : at + 2]
    middles = [math.sqrt(value * v) if min(value, v) > 0 else (value + v) / 2 for v in others]
    return [middle for middle in (map(round, middles) if whole else middles) if middle != value]
