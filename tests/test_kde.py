import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelmethods as km
from kernelmethods.smoothing.shapes import SHAPES

SETTINGS = [
    {},
    {"bounds": (0, None), "transform": "reflect"},
    {"bounds": (None, 1), "transform": "reflect", "adaptive": True},
    {"bounds": (0, 1), "transform": "reflect", "bandwidth": 0.7},
    {"transform": "log"},
    {"bounds": (None, 1), "transform": "log"},
    {"bounds": (0, 1), "transform": "log"},
    {"transform": "logit", "adaptive": 0.3},
]


def naive(points, queries, covariance):
    terms = [stats.multivariate_normal(p, covariance).logpdf(queries) for p in points]
    return logsumexp(terms, axis=0) - np.log(len(points))


@pytest.mark.parametrize("bandwidth", [0.3, [0.2, 0.5], [[0.2, 0.1], [0.1, 0.3]]])
def test_it_is_the_naive_sum_near_and_far(bandwidth, rng):
    X, queries = rng.normal(size=(30, 2)), rng.normal(size=(40, 2)) * np.logspace(0, 4, 40)[:, None]
    covariance = bandwidth if np.ndim(bandwidth) == 2 else np.square(bandwidth)
    assert_allclose(km.KDE(bandwidth).fit(X).logpdf(queries), naive(X, queries, covariance), 1e-12)


@pytest.mark.parametrize("dimensions", [1, 2, 5])
def test_it_equals_scipy_on_many_rows(dimensions, rng):
    X, weights = rng.standard_t(2, (3000, dimensions)), rng.random(3000)
    theirs = stats.gaussian_kde(X.T, 0.05, weights)
    ours = km.KDE(theirs.covariance).fit(X, sample_weight=weights)
    assert_allclose(ours.logpdf(3 * X), theirs.logpdf(3 * X.T), 1e-9, 1e-10)


def test_the_far_tails():
    X = np.random.default_rng(0).normal(size=(1000, 2))
    assert km.KDE(0.1).fit(X).logpdf([5, 0]) == pytest.approx(-279.854, abs=1e-3)
    kde = km.KDE().fit([-1, 0, 1])
    assert_allclose(kde.sf(10), kde.cdf(-10), 1e-12)
    assert_allclose(kde.sf(10), stats.norm.sf(10, [-1, 0, 1], kde.bandwidth_).mean(), 1e-12)
    assert_array_equal(kde.pdf([-np.inf, 1e300]), 0)
    assert_array_equal(kde.cdf([-np.inf, np.inf]), [0, 1])


@pytest.mark.parametrize("kernel", SHAPES)
@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_each_kernel_has_mass_one_and_the_bandwidth_as_its_sd(kernel, dimensions):
    kde, axis = (
        km.KDE(2, kernel=kernel).fit(np.zeros((1, dimensions))),
        np.linspace(-12, 12, 4001 if dimensions == 1 else 81),
    )
    mesh = np.stack(np.meshgrid(*[axis] * dimensions), axis=-1).reshape(-1, dimensions)
    masses = kde.pdf(mesh) * (axis[1] - axis[0]) ** dimensions
    assert_allclose(
        [masses.sum(), masses @ mesh[:, 0] ** 2], [1, 4], 0.03 if kernel == "uniform" else 2e-3
    )
    drawn = kde.sample(50_000, random_state=0)
    assert_allclose([drawn.std(), (drawn[:, 0] ** 4).mean()], [2, masses @ mesh[:, 0] ** 4], 0.06)


@pytest.mark.parametrize("kernel", ["gaussian", "epanechnikov", "cosine", "triangular"])
@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_all_methods_describe_one_distribution(kernel, settings, rng):
    kde = km.KDE(kernel=kernel, **settings).fit(rng.beta(1.5, 2, 40), sample_weight=rng.random(40))
    levels = np.array([1e-6, 0.01, 0.3, 0.5, 0.9, 1 - 1e-6])
    x = kde.ppf(levels)
    assert_allclose([kde.cdf(x), 1 - kde.sf(x)], [levels, levels], 1e-6)
    assert_allclose(
        (kde.cdf(x[1:-1] + 1e-7) - kde.cdf(x[1:-1] - 1e-7)) / 2e-7, kde.pdf(x[1:-1]), 1e-4
    )
    drawn = kde.sample(3000, random_state=0)
    assert stats.kstest(drawn, kde.cdf).pvalue > 1e-3
    assert kde.ppf(0) <= drawn.min() < drawn.max() <= kde.ppf(1)
    (axis,), density = kde.grid()
    assert_allclose(np.trapezoid(density, axis), 1, 2e-3)
    assert_allclose(density, kde.pdf(axis), 1e-2, 3e-3 * density.max())
    assert_array_equal(pickle.loads(pickle.dumps(kde)).pdf(x), kde.pdf(x))


@pytest.mark.parametrize("bandwidth", [[0.1, 0.4, 0.2], [[0.02, 0.01], [0.01, 0.03]], "auto"])
def test_bounds_and_grids_in_several_dimensions(bandwidth, rng):
    d = 2 if bandwidth == "auto" else len(bandwidth)
    kde = km.KDE(bandwidth, bounds=[(0, 1), (0, None), None][:d]).fit(rng.beta(2, 2, (60, d)))
    axes, density = kde.grid([41, 60, 30][:d])
    assert_allclose(density, kde.pdf(np.stack(np.meshgrid(*axes, indexing="ij"), -1)), 2e-2, 2e-3)
    for axis in axes:
        density = np.trapezoid(density, axis, axis=0)
    assert_allclose(density, 1, 1e-2)
    assert kde.sample(999)[:, :2].min() >= 0


def test_reflection_keeps_a_flat_density_flat():
    kde = km.KDE(bounds=(0, 1), transform="reflect").fit(np.linspace(0, 1, 1001))
    assert_allclose(kde.pdf([-1e-9, 0, 0.5, 1, 1 + 1e-9]), [0, 1, 1, 1, 0], 0.02)
    assert 0 <= kde.sample(9999).min() < kde.sample(9999).max() <= 1


def test_the_default_scale_follows_the_likelihood(rng):
    assert km.KDE(bounds=(0, None)).fit(rng.lognormal(0, 2, 500)).transform_ == "log"
    assert km.KDE(bounds=(0, 1)).fit(rng.random(500)).transform_ == "reflect"
    assert km.KDE(0.1, bounds=(0, None)).fit(rng.lognormal(0, 2, 500)).transform_ == "reflect"
    touching = km.KDE(bounds=(1, None)).fit(np.r_[1, 1, 1 + rng.pareto(1, 500)])
    assert touching.transform_ == "log"
    assert 0.3 < touching.pdf(1) < 2


def test_a_grid_follows_heavy_tails(rng):
    kde = km.KDE().fit(rng.standard_cauchy(20_000))
    (axis,), density = kde.grid()
    assert_allclose(density, kde.pdf(axis), 1e-3, 1e-6)
    assert_allclose(np.trapezoid(density, axis), 1, 0.01)
    (axis,), density = kde.grid(50, limits=(-3, 3))
    assert_allclose(density, kde.pdf(np.linspace(-3, 3, 50)), 1e-3)


@pytest.mark.parametrize("dimensions", [1, 2])
@pytest.mark.parametrize("rtol", [1e-2, 1e-6, 1e-10])
def test_rtol_holds_at_every_query(dimensions, rtol, rng):
    X, queries = rng.standard_t(9, (6000, dimensions)), 3 * rng.normal(size=(3000, dimensions))
    fast, exact = (km.KDE(0.3, rtol=r).fit(X).logpdf(queries) for r in (rtol, 0))
    assert 0 < abs(fast - exact).max() <= rtol


def test_adaptive_kernels_are_abramsons(rng):
    x, queries = rng.lognormal(size=50), np.linspace(-50, 90, 30)
    pilot = km.KDE(0.3).fit(x).pdf(x)
    widths = 0.3 * (pilot / stats.gmean(pilot)) ** -0.5
    expected = logsumexp(stats.norm.logpdf(queries[:, None], x, widths), axis=1) - np.log(50)
    assert_allclose(km.KDE(0.3, adaptive=True).fit(x).logpdf(queries), expected, 1e-10)


def test_it_takes_pandas_and_can_be_searched(rng):
    series = pd.Series(rng.normal(size=80), name="x")
    assert (
        km.KDE().fit(series).sample(3).shape == km.KDE().fit(series).pdf(series[:3]).shape == (3,)
    )
    table = pd.DataFrame(rng.normal(size=(80, 2)), columns=["a", "b"])
    with pytest.raises(ValueError, match="feature names"):
        km.KDE().fit(table).pdf(table[["b", "a"]])
    search = km.GridSearch(km.KDE(), {"bandwidth": [0.01, 0.4, 9]}).fit(series)
    assert search.best_params_ == {"bandwidth": 0.4}
    loo = km.cross_validate(km.KDE(0.4), series, cv="loo")
    assert_allclose(loo.fold_scores[0], km.KDE(0.4).fit(series[1:]).logpdf(series[0]))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: km.KDE().fit([1, np.nan]), "NaN"),
        (lambda: km.KDE().fit([]), "0 sample"),
        (lambda: km.KDE().fit([0.83] * 3), "no spread"),
        (lambda: km.KDE(bounds=(0, 1)).fit([0.5, 2]), "value 2, outside"),
        (lambda: km.KDE(transform="log").fit([-1, 2]), "value -1, outside"),
        (lambda: km.KDE(bounds=(1, 0)).fit([0.5, 1]), "low < high"),
        (lambda: km.KDE(0).fit([1, 2]), "bandwidth must be"),
        (lambda: km.KDE([1, 2]).fit([1, 2]), "bandwidth must be"),
        (lambda: km.KDE([[1, 2], [2, 1]]).fit(np.eye(2)), "positive definite"),
        (lambda: km.KDE("sj").fit([1, 2]), "'sheather-jones'"),
        (lambda: km.KDE(1).fit([1]).pdf([np.nan]), "NaN"),
        (lambda: km.KDE(1).fit([1]).ppf(95), "between 0 and 1"),
        (lambda: km.KDE(1).fit(np.eye(2)).cdf(1), "one column"),
        (lambda: km.KDE(1).fit(np.eye(3)).grid(1000), "limit"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        mistake()


@parametrize_with_checks(
    [km.KDE(), km.KernelDiscriminant()],
    expected_failed_checks=lambda model: (
        {"check_fit1d": "a 1-D array is one column"} if isinstance(model, km.KDE) else {}
    ),
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("bounds", [(0, None), (None, 1), (0, 1)])
def test_bounds_keep_the_tails_exact(bounds):
    kde = km.KDE(0.02, bounds=bounds).fit([0.5])
    assert_allclose([kde.sf(0.7), kde.cdf(0.3)], stats.norm.sf(10), 1e-9)
    assert_allclose(kde.ppf(1e-30), stats.norm.ppf(1e-30, 0.5, 0.02))


def test_a_grid_skips_wide_gaps(rng):
    (axis,), density = km.KDE(0.3).fit(rng.normal(size=1000) + 1e4 * (np.arange(1000) % 2)).grid()
    assert_allclose(np.trapezoid(density, axis), 1, 1e-3)


def test_many_reflected_columns_fold_one_by_one(rng):
    X, point = rng.random((9, 12)), rng.random(12)
    each = [
        km.KDE(0.3, bounds=(0, 1)).fit([c]).logpdf(column)
        for c, column in zip(point, X.T, strict=True)
    ]
    assert_allclose(km.KDE(0.3, bounds=(0, 1)).fit([point]).logpdf(X), np.sum(each, axis=0))


def test_a_pole_at_the_bound_does_not_collapse_the_width(rng):
    train, test = rng.beta(0.1, 0.1, (2, 1000))
    assert km.KDE(bounds=(0, 1)).fit(train).score(test.clip(1e-9, 1 - 1e-9)) > 0
