import pickle

import jax.numpy as jnp
import joblib
import numpy as np
import pandas as pd
import pytest
import rdata
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import kernelmethods as km
from kernelmethods.resampling.result import METHODS
from kernelmethods.smoothing.draws import rows_at_random, subkey, with_noise
from kernelmethods.smoothing.shapes import SHAPES

X = np.random.default_rng(1).gamma(2, size=(15, 2)) @ [[1, 1], [0, 2]]


def boot(data, statistic, *args, **options):
    return km.smoothed_bootstrap(data, statistic, *args, **{"random_state": 0} | options)


def pooled(data, **options):
    """The rows of many resamples."""
    return boot(data, lambda rows, axis: rows, 4000, vectorized=True, **options).replicates


def test_the_draws_are_uniform_normal_and_independent():
    normal = with_noise(
        subkey(0, 1), np.zeros((400_000, 1)), SHAPES["gaussian"], np.ones(1)
    ).ravel()
    assert stats.kstest(normal, "norm").pvalue > 0.01
    assert_allclose(stats.kurtosis(normal), 0, atol=0.03)
    for lag in 1, 16, 32:
        assert abs(np.corrcoef(normal[lag:] ** 2, normal[:-lag] ** 2)[0, 1]) < 0.006
    pairs = rows_at_random(subkey(0, 2), np.c_[:15.0], 200_000).reshape(-1, 2) @ [15, 1]
    assert stats.chisquare(np.bincount(pairs.astype(int))).pvalue > 0.01


@pytest.mark.parametrize("method", ["percentile", "basic", "bca"])
@pytest.mark.parametrize("alternative", ["two-sided", "less"])
@pytest.mark.parametrize(
    ("data", "statistic", "paired"),
    [
        ((X[:, 0],), np.std, None),
        (tuple(X.T), lambda x, y, axis: stats.pearsonr(x, y, axis=axis)[0], True),
        ((X[:, 0], X[:8, 1]), lambda x, y, axis: x.mean(axis) / y.mean(axis), False),
    ],
)
def test_without_smoothing_it_is_scipys(data, statistic, paired, method, alternative):
    options = {"method": method, "alternative": alternative}
    theirs = stats.bootstrap(
        data, statistic, paired=bool(paired), n_resamples=30_000, rng=0, **options
    )
    ours = boot(data, statistic, 30_000, 0, paired=paired)
    assert_allclose(ours.standard_error, theirs.standard_error, 0.03)
    assert_allclose(
        ours.confidence_interval(**options),
        theirs.confidence_interval,
        atol=0.2 * ours.standard_error,
    )


@pytest.mark.parametrize("name", ["mean", "median", "std"])
@pytest.mark.parametrize("size", [14, 15, 1200])
def test_every_kind_of_statistic_gives_the_same(name, size, rng):
    x, extra = rng.normal(size=size), {"ddof": 1} if name == "std" else {}
    named = boot(x, name, 200)
    for function in (
        lambda x: getattr(np, name)(x, **extra),
        lambda x, axis: getattr(np, name)(x, axis, **extra),
        lambda x: getattr(jnp, name)(x, **extra),
    ):
        other = boot(x, function, 200)
        assert_allclose(other.replicates, named.replicates, 1e-9, 1e-12)
        assert_allclose(other.confidence_interval(), named.confidence_interval(), 1e-6)
    assert other._experiment.statistic.kind == "jax"


def test_vectors_come_out_alike_from_either_convention():
    by_column = boot(X, "mean", 99, 0.5)
    assert_allclose(boot(X, np.mean, 99, 0.5).replicates, by_column.replicates)
    stacked = boot(
        tuple(X.T), lambda x, y, axis: [x.mean(axis), y.mean(axis)], 99, 0.5, paired=True
    )
    assert_allclose(stacked.replicates, by_column.replicates)
    assert all(np.shape(by_column.confidence_interval(method=m)) == (2, 2) for m in METHODS)


def test_a_seed_fixes_the_replicates_however_they_are_run(rng):
    from distributed import Client, LocalCluster

    x, median = rng.normal(size=500), lambda x: np.median(x)
    expected = boot(x, median, 400).replicates
    for options in {"batch": 7}, {"n_jobs": 2}:
        assert_array_equal(boot(x, median, 400, **options).replicates, expected)
    local = {"processes": False, "dashboard_address": None}
    with LocalCluster(**local) as cluster, Client(cluster), joblib.parallel_config("dask"):
        assert_array_equal(boot(x, median, 400).replicates, expected)
    result = boot(x, median, 100)
    assert_array_equal(result.replicates, expected[:100])
    assert pickle.loads(pickle.dumps(result)).confidence_interval() == result.confidence_interval()


@pytest.mark.parametrize("kernel", ["gaussian", "uniform"])
@pytest.mark.parametrize("unsmoothed", [None, 0])
def test_shrinking_keeps_mean_and_covariance(kernel, unsmoothed):
    rows = pooled(X * 1e-3, bandwidth=1, kernel=kernel, unsmoothed=unsmoothed).reshape(-1, 2) * 1e3
    assert_allclose(rows.mean(axis=0), X.mean(axis=0), 0.01)
    assert_allclose(np.cov(rows.T), np.cov(X.T, ddof=0), 0.025)
    assert (len(np.unique(rows[:, 0])) == 15) == (unsmoothed == 0)
    wider = pooled(X, bandwidth=1, kernel=kernel, shrink=False).reshape(-1, 2)
    assert_allclose(np.cov(wider.T), 2 * np.cov(X.T, ddof=0), 0.025)


def test_strata_bounds_and_labels():
    strata = np.arange(15) % 3 == 0
    x = np.where(strata, 100 * X[:, 0], X[:, 0])
    rows = pooled(x, strata=strata)
    assert_allclose(
        [rows[:, strata].std(), rows[:, ~strata].std()], [x[strata].std(), x[~strata].std()], 0.03
    )
    assert pooled(x, bounds=(0, None), bandwidth=1).min() > 0 > pooled(x, bandwidth=1).min()
    table = pd.DataFrame({"arm": np.where(strata, "a", "b"), "x": x})
    means = boot(table, lambda t: t.x[t.arm == "a"].mean(), 300, strata="arm")
    assert_allclose(means.standard_error, x[strata].std() / np.sqrt(5), 0.15)
    by_place = boot(x, lambda v: v[strata].mean(), 300, strata=strata)
    assert_allclose(
        by_place.confidence_interval(), means.confidence_interval(), atol=0.5 * means.standard_error
    )


def test_bias_and_pivots_are_about_the_smoothed_value():
    x = np.r_[0:1:8j, 5:20:7j]
    result, population = boot(x, "median", bandwidth=1), pooled(x, bandwidth=1)
    assert_allclose(result.smoothed_value, np.median(population), atol=0.15)
    assert abs(result.bias) < 0.2 < 3 < result.replicates.mean() - result.estimate
    for method in "basic", "normal", "studentized":
        assert_allclose(np.mean(result.confidence_interval(0.5, method)), result.estimate, atol=0.5)
    total = boot(x, np.sum)
    assert abs(total.bias) < 0.05 * total.standard_error


def test_the_studentized_mean_is_close_to_students(rng):
    x = stats.norm.ppf((np.arange(10) + 0.5) / 10)
    exact = stats.t.interval(0.95, 9, 0, stats.sem(x))
    assert_allclose(boot(x, "mean").confidence_interval(method="studentized"), exact, 0.06)
    assert_allclose(boot(x, np.mean).confidence_interval(method="studentized"), exact, 0.15)
    given = boot(x, np.mean).confidence_interval(method="studentized", standard_error=stats.sem)
    assert_allclose(given, exact, 0.06)


def test_degenerate_samples():
    for method in METHODS:
        assert boot([10_000] * 35, "mean", 99).confidence_interval(method=method) == (
            10_000,
            10_000,
        )
    assert np.isfinite(
        boot([1, 2, 2, 2, 2, 3, 4], "median", bandwidth=0).confidence_interval()
    ).all()
    few = boot(([1, 2, 3, 4], [2, 1, 4, 3]), "correlation", bandwidth=0)
    assert_allclose(few.n_failed, 9999 / 64, 0.25)
    assert np.isfinite(few.confidence_interval()).all()
    assert f"n_failed={few.n_failed}" in repr(few)


def test_noise_keeps_the_law_schools_correlation(published):
    law = rdata.read_rda(published("law.rda"))["law"]
    assert_allclose(boot(law, "correlation", bandwidth=0.5).smoothed_value, 0.776, atol=0.01)


def test_sensitivity_uses_common_random_numbers():
    table = km.bootstrap_sensitivity(X[:, 0], "median", [0, 1e-9, 0.5], random_state=0)
    assert_allclose(table.standard_error[0], table.standard_error[1], 1e-7)
    assert (
        tuple(table.loc[2, ["low", "high"]])
        == boot(X[:, 0], "median", bandwidth=0.5).confidence_interval()
    )
    assert km.bootstrap_sensitivity(X, "mean", [0.5], n_resamples=99).component.tolist() == [0, 1]


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: boot([1.0], "mean"), "at least 2"),
        (lambda: boot([1, np.nan], "mean"), "row 1"),
        (lambda: boot(tuple(X.T), "mean"), "paired=True"),
        (lambda: boot((X[:, 0], X[1:, 1]), "correlation"), r"lengths \[14, 15\]"),
        (lambda: boot(X[:, 0], "correlation"), "2 paired columns"),
        (lambda: boot(X, lambda x: 1 / 0), "ZeroDivisionError"),
        (lambda: boot(X, lambda x: np.nan), "finite"),
        (lambda: boot([1, 2, 3], lambda x: [1, 2, 3].index(x[0])), "unsmoothed"),
        (lambda: boot(X, "mode"), "statistic must be"),
        (lambda: boot(X, "mean", bandwidth=-1), "bandwidth must be"),
        (lambda: boot(X, "mean", bounds=(0, 1)), "outside the bounds"),
        (lambda: boot(X, "mean", 9).confidence_interval(95), "level must be"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


def test_the_default_is_not_led_astray_by_skew_outliers_or_bounds(rng):
    for data, name, bounds in [
        (rng.lognormal(0, 2, 2000), "median", None),
        (np.r_[rng.normal(size=30), 1000], "median", None),
        (np.r_[rng.lognormal(size=15), 1e-12], "mean", (0, None)),
        (1.0 * (np.arange(300) < 30), "mean", (0, 1)),
    ]:
        smooth, plain = (boot(data, name, 1999, h, bounds=bounds) for h in ("auto", 0))
        assert_allclose(
            smooth.confidence_interval(),
            plain.confidence_interval(),
            atol=1.3 * plain.standard_error,
        )
    extreme = boot(X[:, 0], np.ptp)
    assert np.ptp(extreme.confidence_interval()) > extreme.standard_error


def test_a_statistic_sees_the_types_that_the_data_had():
    assert boot(np.arange(20) < 4, "mean", 9).estimate == 0.2
    assert boot(pd.Series([1.0, 2, 6]), lambda v: v.median(), 9).estimate == 2
    assert boot([1, 2, 2], lambda v: np.bincount(v).argmax(), 9, 0).n_failed == 0
    assert_allclose(boot(pd.DataFrame(X), pd.DataFrame.median, 9).estimate, np.median(X, axis=0))
    for data in (
        pd.Series([10, 20], dtype="category"),
        ["10", "20"],
        np.ma.masked_greater([1, 2, 9], 5),
    ):
        with pytest.raises(ValueError, match=r"needs numbers|masked"):
            boot(data, "mean")


def test_a_far_outlier_does_not_drag_the_low_end_of_an_upper_quantile():
    def upper(x, axis):
        return np.quantile(x, 0.9, axis)

    x = np.array([0.1, 0.2, 0.5, 0.9, 1.5, 3, 7, 300])
    plain, smoothed = (
        km.smoothed_bootstrap(x, upper, bandwidth=h, random_state=0) for h in (0, 0.01)
    )
    assert smoothed.confidence_interval().low < plain.confidence_interval().low + 5


def test_a_vectorised_statistic_that_raises_loses_only_those_resamples():
    def picky(x, axis=None):
        if (np.mean(x, axis) > 5.5).any():
            raise ValueError
        return np.mean(x, axis)

    found, every = (
        km.smoothed_bootstrap(np.arange(10.0), f, 200, random_state=0) for f in (picky, np.mean)
    )
    np.testing.assert_array_equal(np.isnan(found.replicates), every.replicates > 5.5)
