"""Searches: meta-estimators that refit the best candidate on all the data. The two plain ones."""

import abc
import copy
import dataclasses
import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any, Self, TypeVar

import numpy as np
from sklearn.utils import Tags, get_tags

from kernelmethods.base.parameters import parameters
from kernelmethods.base.progress import Progress
from kernelmethods.base.sharing import Candidate, candidate_key
from kernelmethods.base.types import Data
from kernelmethods.base.validation import check_choice, check_number, seed_of, unchanged_on_error
from kernelmethods.selection import grids
from kernelmethods.selection.chooser import report_failures
from kernelmethods.selection.default_spaces import default_grid, default_space
from kernelmethods.selection.simplicity import RULES
from kernelmethods.selection.spaces import MOST_CANDIDATES, Point, Space, combinations, grid_size
from kernelmethods.selection.study import Study
from kernelmethods.selection.winner import Winner, refit

Proposal = TypeVar("Proposal")
_TRIES = 20


class EdgeWarning(UserWarning):
    """The score was still improving at the edge of a grid."""


@parameters
class Search(Winner, abc.ABC):
    """Looks for the parameters with the best held-out score.

    Parameters
    ----------
    estimator : estimator
        This package's models share work between candidates and folds, also at the end of a
        Pipeline. Any other is refitted.
    space : dict, list of dicts, or None
        Each parameter has a list of values or a SciPy distribution. Supervised SVMs and networks
        have a default.
    select : "best" or "one-se"
        The simplest of the best, or the simplest within one standard error of the best.
    """

    estimator: Any
    space: Any = None
    _: dataclasses.KW_ONLY
    select: str = "best"

    @abc.abstractmethod
    def _explore(self, study: Study) -> None:
        """Proposes batches of candidates to the study."""

    def _check_params(self) -> None:
        check_choice("select", self.select, RULES)

    def _choose(self, study: Study) -> int:
        return study.best(self.select)

    def fit(self, X: Data, y: Data = None, sample_weight: Data = None, groups: Data = None) -> Self:
        """Sets `best_params_`, `best_score_`, `best_estimator_` and `cv_results_`."""
        self._check_params()
        if self.space is not None:
            Space(self.space)
        with unchanged_on_error(self):
            study = self._study(self.estimator, X, y, sample_weight, groups)
            self._explore(study)
            report_failures(study)
            best = self._choose(study)
            self._crown(study, best, refit(study, best, X, y))
        return self

    def _template(self) -> Any:
        return self.estimator

    def _progress(self, total: float) -> Progress:
        return Progress(type(self).__name__, total, self.verbose)

    def __sklearn_tags__(self) -> Tags:
        return dataclasses.replace(copy.deepcopy(get_tags(self.estimator)), transformer_tags=None)


@parameters
class GridSearch(Search):
    """Cross-validates every combination of parameters.

    The default grid grows while the score improves at its edge. `on_edge_` names the parameters
    whose best value is the lowest or the highest of the grid.

    Parameters
    ----------
    refine : int
        How many finer grids follow, each around the best so far and twice as dense.
    """

    _: dataclasses.KW_ONLY
    refine: int = 0

    def _check_params(self) -> None:
        super()._check_params()
        check_number("refine", self.refine, at_least=0, at_most=30, whole=True)

    def _explore(self, study: Study) -> None:
        default = self.space is None
        listed = Space(default_grid(self.estimator, study.task) if default else self.space).grids()
        with self._progress(
            sum(map(grid_size, listed)) * (1.2 if default else 1) + 8 * self.refine
        ):
            study.evaluate(itertools.chain(*map(combinations, listed)))
            listed = [grids.grown(study, listed[0])] if default else listed
            best = study.candidates[study.best()]
            fine = grid = next(grid for grid in listed if grids.contains(grid, best))
            self.on_edge_ = grids.edges(grid, best)
            if not default:
                _warn_of_edges(grids.rising_edges(study, grid, best), grid, best)
            for _ in range(self.refine):
                fine, best = grids.refined(study, fine, best)


def _warn_of_edges(rising: dict[str, str], grid: dict[str, list[Any]], best: Candidate) -> None:
    found = [f"{n}={best[n]:g}, the {side}" for n, side in rising.items() if len(grid[n]) > 2]
    if found:
        warnings.warn(
            f"The score was still improving at the edge of the grid: {'; '.join(found)}. Extend "
            "the grid there.",
            EdgeWarning,
            stacklevel=4,
        )


@parameters
class BudgetedSearch(Search):
    """Evaluates a given number of candidates.

    Parameters
    ----------
    budget : int
        How many distinct candidates to evaluate; fewer if the space has no more.
    """

    _: dataclasses.KW_ONLY
    budget: int = 60

    @abc.abstractmethod
    def _spend(self, study: Study, space: Space, rng: np.random.Generator) -> None: ...

    def _check_params(self) -> None:
        super()._check_params()
        check_number("budget", self.budget, at_least=1, at_most=MOST_CANDIDATES, whole=True)

    def _share_spent(self, study: Study, opening: int) -> float:
        """Of the budget beyond the opening, which a small space may not have filled."""
        return max(0, len(study) - opening) / max(1, self.budget - opening)

    def _explore(self, study: Study) -> None:
        space = Space(
            default_space(self.estimator, study.task) if self.space is None else self.space
        )
        rng = np.random.default_rng(seed_of(self.random_state))
        with self._progress(self.budget):
            self._spend(study, space, rng)
            if len(study) < self.budget and space.size <= MOST_CANDIDATES:  # what chance missed
                everything = itertools.chain(*map(combinations, space.grids()))
                rest = {candidate_key(c): c for c in everything if c not in study}
                study.evaluate(itertools.islice(rest.values(), self.budget - len(study)))


def new_proposals(
    study: Study,
    count: int,
    propose: Callable[[], Proposal],
    otherwise: Callable[[], Proposal],
    decode: Callable[[Proposal], Candidate],
) -> list[tuple[Proposal, float]]:
    """Evaluates up to so many proposals that are new, and gives their scores; -inf if they fail."""
    batch: dict[Any, tuple[Proposal, Candidate]] = {}
    for _ in range(count):
        for attempt in range(10 * _TRIES):
            proposal = propose() if attempt < _TRIES else otherwise()
            candidate = decode(proposal)
            if candidate not in study and (key := candidate_key(candidate)) not in batch:
                batch[key] = proposal, candidate
                break
        else:
            break
    found = study.evaluate(candidate for _, candidate in batch.values())
    scores = (-np.inf if evaluation.failure else evaluation.score for evaluation in found)
    return [(proposal, score) for (proposal, _), score in zip(batch.values(), scores, strict=True)]


def opening(
    study: Study, space: Space, count: int, rng: np.random.Generator
) -> list[tuple[Point, float]]:
    """Evaluates so many points that cover the space evenly."""
    points, draw = iter(space.spread_out(count, rng)), functools.partial(space.draw, rng)
    return new_proposals(study, count, lambda: next(points, None) or draw(), draw, space.candidate)


@parameters
class RandomSearch(BudgetedSearch):
    """Cross-validates candidates drawn at random: first a dict, then each of its parameters.

    Parameters
    ----------
    """

    def _spend(self, study: Study, space: Space, rng: np.random.Generator) -> None:
        draw = functools.partial(space.draw, rng)
        new_proposals(study, self.budget, draw, draw, space.candidate)
