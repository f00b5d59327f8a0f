import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import minimize_scalar

import kernelmethods as km
from kernelmethods.smoothing.rules import RULES

ONE_COLUMN_ONLY = ("sheather-jones", "isj")
CASES = [(rule, d) for rule in RULES for d in (1, 2, 3) if d == 1 or rule not in ONE_COLUMN_ONLY]


@pytest.mark.parametrize(("rows", "d"), [(20_000, 2), (3000, 4)])
def test_plug_in_approaches_the_optimum_for_normal_data(rows, d, rng):
    covariance = 0.5 + 0.5 * np.eye(d)
    H = km.select_bandwidth(rng.multivariate_normal(np.zeros(d), covariance, rows), "plug-in-full")
    assert_allclose(H, (4 / (d + 2) / rows) ** (2 / (d + 4)) * covariance, 0.25)


@pytest.mark.parametrize(("rule", "d"), CASES)
def test_units_shifts_and_repeats_do_not_matter(rule, d, rng):
    X, counts = rng.gamma(2, size=(60, d)), rng.integers(0, 4, 60)
    plain, power = km.select_bandwidth(X, rule), 1 + (rule == "plug-in-full" and d > 1)
    for unit in 0.01, 100:
        assert_allclose(km.select_bandwidth(X * unit, rule), plain * unit**power, 1e-3)
    assert_allclose(km.select_bandwidth(X + 1e9, rule), plain, 1e-3)
    before, repeated = counts.copy(), km.select_bandwidth(X.repeat(counts, axis=0), rule)
    assert_allclose(km.select_bandwidth(X, rule, sample_weight=counts), repeated, 1e-4)
    assert_array_equal(counts, before)
    assert_allclose(km.select_bandwidth(X, rule, sample_weight=np.full(60, 0.3)), plain, 1e-4)


@pytest.mark.parametrize("rule", RULES)
def test_ties_do_not_collapse_the_width(rule, rng):
    assert 0.25 < km.select_bandwidth([1, 1, 1, 1, 2], rule) < 1.5
    assert (
        0.4
        < km.select_bandwidth(rng.normal(0, 3, 2000).round(), rule)
        < (3 if "like" in rule else 1.5)
    )
    assert km.select_bandwidth([0, 1], rule) > 0


@pytest.mark.parametrize("rule", ["auto", "isj", "lscv", "likelihood"])
def test_replicates_and_spikes_do_not_either(rule, rng):
    x = rng.normal(size=300)
    plain = km.select_bandwidth(x, rule)
    assert_allclose(km.select_bandwidth(x.repeat(2), rule), plain, 0.02)
    assert km.select_bandwidth(np.r_[x, np.zeros(200)], rule) > plain / 3


@pytest.mark.parametrize("rule", [r for r in RULES if r not in (*ONE_COLUMN_ONLY, "plug-in-full")])
def test_collinear_columns_have_a_diagonal_bandwidth(rule):
    first, second = km.select_bandwidth([(1, 2), (2, 4), (3, 6), (4, 8)], rule)
    assert_allclose(second, 2 * first, 1e-3)


@pytest.mark.parametrize("d", [1, 2])
def test_cross_validated_rules_find_the_naive_optimum(d, rng):
    X = rng.gamma(3, size=(80, d))
    gaps, others = X[:, None] - X, ~np.eye(80, dtype=bool)

    def kernel(widths):
        return stats.norm.pdf(gaps, scale=widths).prod(axis=-1)

    def unlikeliness(widths):
        return -np.log((kernel(widths) * others).sum(axis=1)).sum()

    def squared_error(widths):
        return kernel(np.sqrt(2) * widths).mean() - 2 * kernel(widths)[others].mean()

    for rule, loss in ("likelihood", unlikeliness), ("lscv", squared_error):
        found = km.select_bandwidth(X, rule)
        assert_allclose(minimize_scalar(lambda f: loss(f * found), bounds=(0.2, 5)).x, 1, 1e-3)  # noqa: B023
    free = km.select_bandwidth(X, "likelihood-per-column")
    assert all(
        unlikeliness(free) < unlikeliness(free * f) for f in 1 + 0.02 * rng.normal(size=(9, d))
    )


@pytest.mark.parametrize("d", [1, 2, 4])
def test_the_default_resolves_narrow_modes_among_outliers(d, rng):
    X = rng.normal(size=(2000, d))
    X[:, 0] += 30 * rng.integers(4, size=2000)
    X[:3] = 1e6 * rng.normal(size=(3, d))
    assert 0.2 < np.ravel(km.select_bandwidth(X))[0] < 0.9


@pytest.mark.parametrize("rule", ["auto", "isj", "lscv", "likelihood"])
def test_near_ties_are_ties(rule, rng):
    x = rng.normal(0, 3, 2000).round()
    assert_allclose(
        km.select_bandwidth(x + 1e-9 * rng.random(2000), rule), km.select_bandwidth(x, rule), 0.01
    )


def test_heaps_and_excess_zeros_leave_the_default_wide(rng):
    x = rng.normal(0, 3, 20_000)
    assert km.select_bandwidth(np.r_[x[:19_000].round(), x[19_000:].round(1)]) > 0.5
    X = rng.normal(size=(1000, 3))
    X[:900, 0] = 0
    assert km.select_bandwidth(X).min() > 0.2
