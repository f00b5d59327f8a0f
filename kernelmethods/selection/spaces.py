"""Spaces of candidates: a dict, or a list of dicts, of lists and SciPy distributions."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from scipy.stats import qmc

from kernelmethods.base.encoding import identity
from kernelmethods.base.sharing import Candidate

MOST_CANDIDATES = 1_000_000
_GRID_QUANTILES = 7
_NEAR_END = 1e-6  # a distribution's ends may be infinite

Grid: TypeAlias = dict[str, list[Any]]


def is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value


class Axis:
    """One parameter's values, as a function of a share between 0 and 1."""

    def __init__(self, name: str, values: Any) -> None:
        self._quantile = getattr(values, "ppf", None) or getattr(values, "icdf", None)
        self._whole = self._quantile is not None and hasattr(getattr(values, "dist", None), "pmf")
        self.values: list[Any] = []
        if self._quantile is None:
            listed = isinstance(values, Sequence | set) or np.ndim(values) > 0
            if isinstance(values, str) or not listed or not len(values):
                raise ValueError(
                    f"{name} needs a list of values or a SciPy distribution; got {values!r}. "
                    "Write a single value as a list of one."
                )
            plain = (
                values.tolist() if np.ndim(values) == 1 and hasattr(values, "tolist") else values
            )
            self.values = list({identity(value): value for value in plain}.values())
        self.is_ordered = all(map(is_number, self.values))
        self._sorted = sorted(self.values, key=float if self.is_ordered else _any_order)

    @property
    def size(self) -> float:
        return len(self.values) or math.inf

    def at(self, share: float) -> Any:
        if self._quantile is None:
            return self._sorted[min(int(share * len(self._sorted)), len(self._sorted) - 1)]
        value = float(self._quantile(min(max(share, _NEAR_END), 1 - _NEAR_END)))
        return round(value) if self._whole else value

    def listed(self) -> list[Any]:
        """A distribution stands for evenly spaced quantiles."""
        shares = (np.arange(_GRID_QUANTILES) + 0.5) / _GRID_QUANTILES
        return self.values or list(dict.fromkeys(map(self.at, shares)))


def _any_order(value: Any) -> str:
    return repr(identity(value))


class Point(NamedTuple):
    """It has a share for every name in the space, so that they survive a change of branch."""

    branch: int
    shares: np.ndarray


class Space:
    def __init__(self, space: Any) -> None:
        branches = [space] if isinstance(space, Mapping) else space
        if not (isinstance(branches, Sequence) and branches) or not all(
            isinstance(branch, Mapping) and all(isinstance(name, str) for name in branch)
            for branch in branches
        ):
            raise ValueError(
                f"space must be a dict such as {{'C': [1, 10]}}, or a list of them; got {space!r}."
            )
        self.branches = [{name: Axis(name, b[name]) for name in sorted(b)} for b in branches]
        self.names = sorted({name for branch in self.branches for name in branch})

    @property
    def size(self) -> float:
        return sum(math.prod(axis.size for axis in branch.values()) for branch in self.branches)

    def grids(self) -> list[Grid]:
        grids = [{name: axis.listed() for name, axis in b.items()} for b in self.branches]
        if (size := sum(map(grid_size, grids))) > MOST_CANDIDATES:
            raise ValueError(
                f"The grid has {size:,} combinations; the limit is {MOST_CANDIDATES:,}. Search a "
                "coarse grid with refine=2, or use RandomSearch or AnnealingSearch."
            )
        return grids

    def candidate(self, point: Point) -> Candidate:
        shares = dict(zip(self.names, point.shares.tolist(), strict=True))
        return {name: axis.at(shares[name]) for name, axis in self.branches[point.branch].items()}

    def draw(self, rng: np.random.Generator) -> Point:
        return Point(int(rng.integers(len(self.branches))), rng.random(len(self.names)))

    def spread_out(self, count: int, rng: np.random.Generator) -> list[Point]:
        """Points that cover the space evenly. A branch gets more of them if it has more to vary."""
        sizes = np.array([0.5 + len(self.varying(b)) for b in range(len(self.branches))])
        places = (np.arange(count) + 0.5) / count * sizes.sum()
        counts = np.bincount(sizes.cumsum().searchsorted(places), minlength=len(sizes))
        points = []
        for branch, size in enumerate(counts):
            shares, varying = rng.random((size, len(self.names))), self.varying(branch)
            if size and varying:
                shares[:, varying] = qmc.Halton(len(varying), rng=rng).random(size)
            points += [Point(branch, row) for row in shares]
        return points

    def varying(self, branch: int) -> list[int]:
        """The positions, among a point's shares, that make a difference in that branch."""
        axes = self.branches[branch]
        return [at for at, name in enumerate(self.names) if name in axes and axes[name].size > 1]

    def near(self, point: Point, step: float, rng: np.random.Generator) -> Point:
        """Numbers move by about `step` of their range; other choices change with that chance."""
        branch = point.branch
        if rng.random() < step / 2 or not self.varying(branch):
            branch = int(rng.integers(len(self.branches)))
        shares = point.shares.copy()
        for at in self.varying(branch):
            axis = self.branches[branch][self.names[at]]
            if axis.is_ordered:
                shares[at] += rng.normal() * max(step, 0.5 / axis.size)
            elif rng.random() < step:
                shares[at] = rng.random()
        return Point(branch, folded(shares))


def folded(shares: np.ndarray) -> np.ndarray:
    """Reflected into [0, 1]."""
    return np.asarray(1 - abs(shares % 2 - 1))


def grid_size(grid: Grid) -> int:
    return math.prod(map(len, grid.values()))


def combinations(grid: Grid) -> Iterator[Candidate]:
    return (dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values()))
