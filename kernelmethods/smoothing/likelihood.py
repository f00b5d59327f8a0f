"""The Gaussian leave-one-out likelihood of distinct rows, with its gradient in the widths.

A search calls this dozens of times, often on a few rows, so it has a loop of its own.
"""

import numpy as np

from kernelmethods.base.compiling import compiled
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.simd import (
    LANES,
    exp,
    fma,
    if_greater,
    largest,
    load,
    maximum,
    splat,
    store,
    total,
)
from kernelmethods.base.types import Floats
from kernelmethods.smoothing.sample import Sample

_PAIRS_PER_CALL = 2**20


class Likelihood:
    def __init__(self, sample: Sample) -> None:
        self.rows, padded = len(sample.points), len(sample.points) + -len(sample.points) % LANES
        self.columns, self.shares = np.zeros((sample.dimensions, padded)), np.zeros(padded)
        self.columns[:, : self.rows], self.shares[: self.rows] = sample.points.T, sample.shares

    def __call__(self, widths: Floats) -> tuple[float, Floats]:
        """The mean held-out log-density, up to a constant, and its slope in each log-width."""
        z, step = self.columns / widths[:, None], max(1, _PAIRS_PER_CALL // self.rows)

        def run(first: int) -> Floats:
            sums = np.zeros(1 + len(z))
            _add_rows(z, self.shares, first, min(first + step, self.rows), sums)
            return sums

        sums = (
            run(0) if step >= self.rows else np.sum(parallel_map(run, range(0, self.rows, step)), 0)
        )
        return float(sums[0] - np.log(widths).sum()), sums[1:] - 1


@compiled
def _add_rows(z: Floats, shares: Floats, first: int, last: int, sums: Floats) -> None:
    """To sums[0] their log-densities, and to the others each column's mean squared distance."""
    terms, lanes = np.empty(len(shares)), range(0, len(shares), LANES)
    for i in range(first, last):
        top = splat(-np.inf)
        for j in lanes:
            squared = splat(0.0)
            for k in range(len(z)):
                difference = load(z, (k, j)) - z[k, i]
                squared = fma(difference, difference, squared)
            exponents = if_greater(squared * load(shares, j), 0.0, squared * -0.5, -np.inf)
            store(terms, j, exponents)
            top = maximum(exponents, top)
        nearest, mass = largest(top), splat(0.0)
        for j in lanes:
            term = exp(load(terms, j) - nearest) * load(shares, j)
            store(terms, j, term)
            mass = mass + term
        sums[0] += shares[i] * (np.log(total(mass)) + nearest)
        for k in range(len(z)):
            squares = splat(0.0)
            for j in lanes:
                difference = load(z, (k, j)) - z[k, i]
                squares = fma(difference * difference, load(terms, j), squares)
            sums[1 + k] += shares[i] * total(squares) / total(mass)
