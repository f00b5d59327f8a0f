"""Simulated annealing over a space of candidates."""

import functools
import math

import numpy as np

from kernelmethods.base.parameters import parameters
from kernelmethods.selection.search import BudgetedSearch, new_proposals, opening
from kernelmethods.selection.spaces import Space
from kernelmethods.selection.study import Study

_OPENING = 0.3  # of the budget
_FIRST_STEP, _LAST_STEP = 0.25, 0.06  # of each parameter's range
_HEAT = 0.1  # of the best's standard error


@parameters
class AnnealingSearch(BudgetedSearch):
    """Walks from the best of a few spread-out candidates, in shrinking steps, ever less often to
    a worse one.

    Parameters
    ----------
    """

    def _spend(self, study: Study, space: Space, rng: np.random.Generator) -> None:
        count = math.ceil(_OPENING * self.budget)
        point, score = max(opening(study, space, count, rng), key=lambda found: found[1])
        # Differences well within the noise of cross-validation say little, so that sets the heat.
        noise = np.nan_to_num(study.evaluations[study.best()].standard_error)
        while len(study) < self.budget:
            done = self._share_spent(study, count)
            step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** done
            near, anywhere = (
                functools.partial(space.near, point, step, rng),
                lambda: space.draw(rng),
            )
            if not (found := new_proposals(study, 1, near, anywhere, space.candidate)):
                return
            if found[0][1] >= score - _HEAT * noise * (1 - done) * rng.exponential():
                point, score = found[0]
