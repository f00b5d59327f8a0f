"""Bandwidths that minimise an estimate of the asymptotic integrated squared error.

ψᵣ = ∫ f⁽ʳ⁾ f is estimated from all pairs of points, with a pilot width of its own. Each rule here
takes data whose spread is about 1.
"""

import itertools
import math
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq, minimize

from kernelmethods.base.types import Floats
from kernelmethods.smoothing.pairs import MOST_EXACT_ROWS, Pairs, differences
from kernelmethods.smoothing.sample import Sample

MOST_DIMENSIONS = 6
_ROUGHNESS = 1 / (2 * math.sqrt(math.pi))  # ∫ φ²
_ISJ_ORDER = 14
_SEARCH_STEP, _NARROWEST = 1.3, 1e-12


def _optimal(psi4: float, size: float) -> float:
    return float((_ROUGHNESS / (size * psi4)) ** 0.2)


def _magnitude(pairs: Pairs, order: int, width: float) -> float:
    return max(abs(pairs.functional(order, width)), 1e-300)


def sheather_jones(pairs: Pairs, solved: bool, floor: float) -> float:
    """With the constants of R's bw.SJ, which divides by n (n - 1)."""
    n = pairs.sample.size

    def psi(order: int, width: float) -> float:
        return _magnitude(pairs, order, width) * n / (n - 1)

    psi6 = psi(6, 1.23 * n ** (-1 / 9))
    if not solved:
        return _optimal(psi(4, (2.394 / (n * psi6)) ** (1 / 7)), n)
    factor = 1.357 * (psi(4, 1.24 * n ** (-1 / 7)) / psi6) ** (1 / 7)
    return _fixed_point(
        lambda h: _optimal(psi(4, factor * h ** (5 / 7)), n), 1.144 * n**-0.2, floor
    )


def improved_sheather_jones(pairs: Pairs, floor: float) -> float | None:
    """Botev, Grotowski and Kroese (2010): no normal reference, but a fixed point through ψ₁₄ … ψ₄.

    The first fixed point below the Sheather-Jones width, or else above it. None if there is none.
    """
    n = pairs.sample.size

    def implied(h: float) -> float:
        psi = _magnitude(pairs, _ISJ_ORDER, math.sqrt(2) * h)
        for s in range(_ISJ_ORDER // 2 - 1, 1, -1):
            peak = math.prod(range(1, 2 * s, 2)) / math.sqrt(2 * math.pi)
            variance = (2 * (1 + 0.5 ** (s + 0.5)) / 3 * peak / (n * psi)) ** (2 / (3 + 2 * s))
            psi = _magnitude(pairs, 2 * s, math.sqrt(2 * variance))
        return _optimal(psi, n)

    found = _fixed_point(implied, sheather_jones(pairs, True, floor), floor, ceiling=3.0)
    return found if found < 3.0 else None


def _fixed_point(
    implied: Callable[[float], float], start: float, floor: float, ceiling: float = 1e6
) -> float:
    """The nearest h with implied(h) = h, in the direction in which `start` is pulled."""

    def excess(log_h: float) -> float:
        return math.log(implied(math.exp(log_h))) - log_h

    lowest, highest = math.log(max(floor, _NARROWEST)), math.log(ceiling)
    here = max(math.log(start), lowest)
    pull = excess(here)
    while lowest < here if pull < 0 else here < highest:
        there = max(lowest, here + math.copysign(max(abs(pull), math.log(_SEARCH_STEP)), pull))
        if (next_pull := excess(there)) * pull <= 0:
            return math.exp(brentq(excess, here, there, xtol=1e-9))
        here, pull = there, next_pull
    return math.exp(here)


def plug_in_matrix(sample: Sample, full: bool, reference: Floats) -> Floats:
    """Duong and Hazelton (2003): two stages, each with one pilot for all functionals of an order.

    `reference` is the covariance of the normal density that the first stage assumes.
    """
    n, d = sample.size, sample.dimensions
    psi = _normal_functionals(8, reference)
    for order in 6, 4:
        pilot = _pilot(order, psi, n, d)
        if (table := differences(sample, pilot)) is None:
            fewer = sample.thinned(MOST_EXACT_ROWS)
            return plug_in_matrix(fewer, full, reference) * (fewer.size / n) ** (2 / (d + 4))
        orders = _orders(order, d, even=order == 6 or not full)
        psi = dict(zip(orders, table.functionals(orders, pilot).tolist(), strict=True))
    tensor = np.zeros((d,) * 4)
    for axes in itertools.product(range(d), repeat=4):
        tensor[axes] = psi.get(tuple(np.bincount(axes, minlength=d).tolist()), 0.0)
    return _least_error(tensor, n, full)


def _orders(total: int, dimensions: int, even: bool) -> list[tuple[int, ...]]:
    picks = itertools.combinations_with_replacement(range(dimensions), total // (1 + even))
    return [tuple(((1 + even) * np.bincount(p, minlength=dimensions)).tolist()) for p in picks]


def _normal_functionals(total: int, covariance: Floats) -> dict[tuple[int, ...], float]:
    """Derivatives at 0 of the normal density with twice that covariance, by their recurrence."""
    precision, d = np.linalg.inv(2 * covariance), len(covariance)
    known = {(0,) * d: math.sqrt(np.linalg.det(precision / (2 * math.pi)))}

    def derivative(order: tuple[int, ...]) -> float:
        if order not in known:
            rest = _plus(order, first := int(np.flatnonzero(order)[0]), -1)
            terms = (
                precision[first, j] * r * derivative(_plus(rest, j, -1))
                for j, r in enumerate(rest)
                if r
            )
            known[order] = -sum(terms)
        return known[order]

    return {order: derivative(order) for order in _orders(total, d, even=True)}


def _plus(order: tuple[int, ...], axis: int, more: int) -> tuple[int, ...]:
    return tuple(r + more * (j == axis) for j, r in enumerate(order))


def _pilot(total: int, higher: dict[tuple[int, ...], float], n: float, d: int) -> float:
    """Minimises Σᵣ (φ⁽ʳ⁾(0) / (n g^(d + |r|)) + g² Σⱼ ψ(r + 2eⱼ) / 2)² over the width g."""
    at_zero, power = _normal_functionals(total, np.eye(d) / 2), d + total
    peaks = np.array(list(at_zero.values()))
    biases = np.array([sum(higher[_plus(r, j, 2)] for j in range(d)) for r in at_zero])
    a, b, c = power * peaks @ peaks, (1 - power / 2) * peaks @ biases, biases @ biases / 2
    return float((2 * a / (b + math.sqrt(b**2 + 4 * a * c)) / n) ** (1 / (power + 2)))


def _least_error(psi: Floats, n: float, full: bool) -> Floats:
    """H = L Lᵀ that minimises 1 / (n √det(4πH)) + Σ Hᵢⱼ Hₖₗ ψᵢⱼₖₗ / 4."""
    d = len(psi)
    start = np.einsum("iiii->i", psi) ** -0.25
    start *= (n * (4 * math.pi) ** (d / 2) * start.prod()) ** (-1 / (d + 4))

    def matrix(point: Floats) -> Floats:
        root = np.diag(np.exp(point[:d]))
        if full:
            root[np.tril_indices(d, -1)] = point[d:]
        return np.asarray(np.outer(start, start) * (root @ root.T))

    def log_error(point: Floats) -> float:
        H, variance = matrix(point), 1 / (n * (4 * math.pi) ** (d / 2) * start.prod())
        return math.log(
            variance * math.exp(-point[:d].sum()) + abs(np.einsum("ij,ijkl,kl", H, psi, H)) / 4
        )

    return matrix(minimize(log_error, np.zeros(d * (d + 1) // 2 if full else d)).x)
