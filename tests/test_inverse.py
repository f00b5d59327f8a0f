import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

import kernelmethods as km

TIMES, RATES = np.linspace(0.02, 6, 120), np.geomspace(0.05, 30, 61)
DENSITY = stats.lognorm(0.5, scale=1.5).pdf(RATES)


def decay(t, rate):
    return np.exp(-t * rate)


def decay_curve(rng, noise=1e-3):
    exact = [stats.lognorm(0.5, scale=1.5).expect(lambda s, t=t: np.exp(-t * s)) for t in TIMES]
    return exact + noise * rng.normal(size=len(TIMES))


@pytest.fixture(scope="module")
def curve():
    return decay_curve(np.random.default_rng(0))


@pytest.mark.parametrize("signed", [False, True])
@pytest.mark.parametrize("zero_ends", [False, True])
@pytest.mark.parametrize("order", [0, 1, 2, 3])
def test_a_given_regulariser_matches_bounded_least_squares(order, zero_ends, signed, rng):
    A, B, weights = rng.random((30, 12)), np.c_[np.ones(30), np.linspace(0, 1, 30)], rng.random(30)
    y = A @ rng.normal(size=12) + B @ [2, -3]
    found = km.invert(
        A, y, regularizer=0.3, order=order, zero_ends=zero_ends,
        weights=weights, baseline=B, signed_baseline=signed,
    )  # fmt: skip
    stencil = np.poly(np.ones(order))
    R = np.array([np.convolve(e, stencil, "full" if zero_ends else "valid") for e in np.eye(12)]).T
    top = np.sqrt(weights)[:, None] * np.c_[A, B]
    stacked = np.r_[top, np.c_[0.3 * R, np.zeros((len(R), 2))]]
    lower = np.r_[np.zeros(12), np.full(2, -np.inf if signed else 0)]
    x = optimize.lsq_linear(
        stacked, np.r_[np.sqrt(weights) * y, np.zeros(len(R))], (lower, np.inf), "bvls"
    ).x
    assert_allclose(np.r_[found.solution, found.baseline], x, atol=1e-8)
    assert_allclose(found.fit + found.residuals, y)
    assert_allclose(found.residual_sum_of_squares, weights @ found.residuals**2)
    free = abs(x) > 1e-12
    hat = top[:, free] @ np.linalg.solve(stacked[:, free].T @ stacked[:, free], top[:, free].T)
    assert_allclose(found.degrees_of_freedom, hat.trace())


@pytest.mark.parametrize("rule", ["provencher", "gcv"])
def test_a_density_is_recovered(rule, curve):
    found = km.invert(decay, curve, points=TIMES, grid=RATES, regularizer=rule)
    assert (found.solution >= 0).all()
    assert_allclose(np.trapezoid(found.solution, RATES), 1, atol=0.02)
    assert np.trapezoid(abs(found.solution - DENSITY), RATES) < 0.25
    assert found.path.regularizer.is_monotonic_increasing
    assert (np.diff(found.path.residual_sum_of_squares) > -1e-12).all()
    (row,) = np.flatnonzero(found.path.regularizer == found.regularizer)
    assert_allclose(found.path_solutions[row], found.solution)
    if rule == "gcv":
        assert found.path.gcv[row] == found.path.gcv[1:].min()
    else:
        assert found.prob1 == pytest.approx(0.5)
    assert repr(found).startswith("Inversion(61 unknowns from 120 values, regularizer=")


@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_units_do_not_matter(unit, curve):
    A = decay(TIMES[:, None], RATES)
    expected = km.invert(A, curve).solution
    assert_allclose(km.invert(A * unit, curve).solution * unit, expected, atol=1e-6)
    assert_allclose(km.invert(A, curve * unit).solution / unit, expected, atol=1e-6)


@pytest.mark.parametrize(
    "grid", [np.linspace(1, 3, 40), np.geomspace(1, 3, 41), 1 + 2 * np.linspace(0, 1, 200) ** 2]
)
def test_a_kernel_function_is_integrated_on_any_grid(grid):
    t = np.linspace(0.1, 1, 20)
    y = (np.exp(-t) - np.exp(-3 * t)) / t  # of the density 1
    found = km.invert(decay, y, points=t, grid=grid, order=1, zero_ends=False, regularizer=10)
    assert_allclose(found.solution, 1, atol=1e-3)


@pytest.mark.parametrize("rule", ["provencher", "gcv"])
def test_no_noise_and_no_signal(rule, rng):
    A = decay(TIMES[:, None], RATES)
    assert_allclose(km.invert(A, A @ DENSITY, regularizer=rule).fit, A @ DENSITY, atol=1e-6)
    for y in np.zeros(120), -rng.random(120):
        assert not km.invert(A, y, regularizer=rule).solution.any()


@pytest.mark.parametrize(
    ("A", "options", "message"),
    [
        (np.ones((4, 2)), {}, "each of the 4 points"),
        (np.full((3, 2), np.nan), {}, "NaN"),
        (np.eye(3), {}, "cannot estimate the noise"),
        (np.eye(3), {"regularizer": -1}, "at least 0"),
        (np.eye(3), {"regularizer": "l-curve"}, "'provencher', 'gcv'"),
        (np.eye(3), {"order": 3, "zero_ends": False}, "at most 2"),
        (np.eye(3), {"weights": [1, -1, 1]}, "weights must be finite and not negative"),
        (np.eye(3), {"baseline": [1, 1]}, "baseline must be"),
        (decay, {"grid": [1, 2]}, "needs points="),
        (decay, {"points": [1, 2, 3], "grid": [2, 1]}, "rising order"),
        (decay, {"points": [1, 2, 3], "grid": np.arange(10**6)}, "coarser grid"),
        (lambda t, s: t, {"points": [1, 2, 3], "grid": [1, 2]}, r"\(3, 2\)"),
    ],
)
def test_bad_input_is_named(A, options, message):
    with pytest.raises(ValueError, match=message):
        km.invert(A, [1.0, 2.0, 3.0], **options)
