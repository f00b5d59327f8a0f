"""A genetic algorithm over individuals: a kernel, its parameters and the regularisation."""

import dataclasses
import functools
import math
from typing import Any, NamedTuple

import numpy as np

from kernelmethods.base.parameters import parameters
from kernelmethods.base.sharing import Candidate, final_step
from kernelmethods.base.validation import check_number
from kernelmethods.kernel_choice import DEFAULTS, NAMED, named_kernel, reads_gamma
from kernelmethods.kernels import Kernel
from kernelmethods.selection.search import BudgetedSearch, new_proposals, opening
from kernelmethods.selection.spaces import Point, Space, folded
from kernelmethods.selection.study import Study

_FIRST_STEP, _LAST_STEP = 0.2, 0.05  # of each parameter's range
_BLEND = 0.25  # how far beyond its parents a child may lie
_WEIGHT_RANGE = 100  # a summand weighs from its inverse to this


class Term(NamedTuple):
    """One more kernel, which multiplies those before it or is added to them."""

    point: Point
    is_factor: bool
    weight_share: float


class Individual(NamedTuple):
    point: Point  # the first kernel, and every parameter that is not a kernel's
    terms: tuple[Term, ...] = ()


@parameters
class GeneticSearch(BudgetedSearch):
    """Breeds the best candidates: crossover, mutation, and survival of the fittest.

    Parameters
    ----------
    population : int or None
        The size of the first generation. None takes it from the budget.
    max_kernels : int
        Above 1, sums and products of up to so many of the space's kernels evolve too.
    """

    _: dataclasses.KW_ONLY
    population: int | None = None
    max_kernels: int = 1

    def _check_params(self) -> None:
        super()._check_params()
        check_number("max_kernels", self.max_kernels, at_least=1, at_most=10, whole=True)
        if self.population is not None:
            check_number("population", self.population, at_least=2, whole=True)

    def _spend(self, study: Study, space: Space, rng: np.random.Generator) -> None:
        size = min(self.budget, self.population or round(2 * math.sqrt(self.budget)))
        breeder = _Breeder(space, self.estimator, self.max_kernels, rng)
        living = [(Individual(point), score) for point, score in opening(study, space, size, rng)]
        while left := self.budget - len(study):
            living = sorted(living, key=lambda found: -found[1])[: max(2, size // 2)]
            done = self._share_spent(study, size)
            step = _FIRST_STEP * (_LAST_STEP / _FIRST_STEP) ** done
            breed = functools.partial(breeder.child, [parent for parent, _ in living], step)
            count = min(left, math.ceil(size / 3))
            if not (
                born := new_proposals(study, count, breed, breeder.stranger, breeder.candidate)
            ):
                return
            living = born + living  # of equals, the younger survives


class _Breeder:
    def __init__(
        self, space: Space, estimator: Any, kernels: int, rng: np.random.Generator
    ) -> None:
        self.space, self.most_terms, self.rng = space, kernels - 1, rng
        self.prefix, self.model = final_step(estimator)
        for branch in range(len(space.branches) if self.most_terms else 0):
            self._kernel(Point(branch, np.full(len(space.names), 0.5)))

    def stranger(self) -> Individual:
        return Individual(self.space.draw(self.rng))

    def child(self, ranked: list[Individual], step: float) -> Individual:
        """Each parent wins a tournament of three."""
        first, second = sorted(self.rng.integers(len(ranked), size=(2, 3)).min(axis=1))
        mother, father = ranked[first], ranked[second]
        shares = mother.point.shares
        if mother.point.branch == father.point.branch:
            blend = self.rng.uniform(-_BLEND, 0.5 + _BLEND)
            shares = folded(shares + blend * (father.point.shares - shares))
        point = self.space.near(Point(mother.point.branch, shares), step, self.rng)
        return Individual(point, self._terms(mother, father, step) if self.most_terms else ())

    def _terms(self, mother: Individual, father: Individual, step: float) -> tuple[Term, ...]:
        rng = self.rng
        terms = [
            Term(
                self.space.near(point, step, rng),
                is_factor != (rng.random() < step),
                float(folded(share + step * rng.normal(size=1))[0]),
            )
            for point, is_factor, share in mother.terms
            if rng.random() > step
        ]
        if len(terms) < self.most_terms and rng.random() < 0.5 / (1 + len(terms)):
            point = father.point if father is not mother else self.space.draw(rng)
            terms.append(Term(point, rng.random() < 0.3, rng.uniform(0.25, 0.75)))
        return tuple(terms)

    def candidate(self, individual: Individual) -> Candidate:
        params = self.space.candidate(individual.point)
        if not individual.terms:
            return params
        kernel = self._kernel(individual.point)
        for point, is_factor, share in individual.terms:
            weight = _WEIGHT_RANGE ** (2 * share - 1)
            other = self._kernel(point)
            kernel = kernel * other if is_factor else kernel + weight * other
        rest = {k: v for k, v in params.items() if not k.startswith(f"{self.prefix}kernel")}
        # Where the estimator or the space sets them, they go back to what a Kernel requires.
        for name, default in DEFAULTS.items():
            rest.pop(self.prefix + name, None)
            if not np.array_equal(getattr(self.model, name), default):
                rest[self.prefix + name] = default
        return rest | {f"{self.prefix}kernel": kernel}

    def _kernel(self, point: Point) -> Kernel:
        params = self.space.candidate(point)
        kernel, *values = (
            params.get(self.prefix + name, getattr(self.model, name, None))
            for name in ("kernel", *DEFAULTS)
        )
        named, inner = dict(zip(DEFAULTS, values, strict=True)), f"{self.prefix}kernel__"
        if isinstance(kernel, Kernel):
            changes = {k.removeprefix(inner): v for k, v in params.items() if k.startswith(inner)}
            return kernel.replace(**changes)
        if str(kernel) not in NAMED or (reads_gamma(kernel) and isinstance(named["gamma"], str)):
            raise ValueError(
                f"max_kernels above 1 needs a Kernel, or a kernel's name with a numeric gamma; got "
                f"kernel={kernel!r} and gamma={named['gamma']!r}. Add gamma to the space."
            )
        return named_kernel(str(kernel), named)
