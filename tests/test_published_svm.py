"""Published and reference figures for the SVMs."""

import numpy as np
import pytest
import rdata
from numpy.testing import assert_allclose
from sklearn.datasets import load_svmlight_file
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import kernelmethods as km
from kernelmethods.svm import svm


def read(path):
    if path.suffix == ".csv":
        table = np.loadtxt(path, delimiter=",", skiprows=1)
        return table[:, 1:], table[:, 0]
    X, y = load_svmlight_file(path)
    return X.toarray(), y


def guide_models(C, gamma):
    """Hsu, Chang and Lin, A Practical Guide to Support Vector Classification."""
    scaled = [km.SVC(gamma="auto"), km.SVC(C=C, gamma=gamma)]
    return [km.SVC(gamma="auto"), *(make_pipeline(MinMaxScaler((-1, 1)), svc) for svc in scaled)]


@pytest.mark.parametrize(
    ("files", "tuned", "percent"),
    [
        (("svmguide1", "svmguide1.t"), (2, 2), [66.925, 96.15, 96.875]),
        (("svmguide3.csv", "svmguide3.t.csv"), (128, 0.125), [2.44, 12.20, 87.80]),
    ],
)
def test_practical_guide_test_accuracy(files, tuned, percent, published):
    train, test = (read(published(name)) for name in files)
    found = [100 * model.fit(*train).score(*test) for model in guide_models(*tuned)]
    # Scaled svmguide1 has a test row with a decision of 0.0002, within the published run's
    # tolerance of the boundary. The exact optimum gets it wrong, and so scores 96.125.
    assert_allclose(found, percent, atol=0.026)


def test_practical_guide_cross_validation(published):
    X, y = read(published("svmguide2"))
    found = [100 * km.cross_validate(model, X, y).score for model in guide_models(2, 0.5)]
    assert_allclose(found, [56.5, 78.5, 85.2], atol=2.5)  # the folds were not published


@pytest.mark.filterwarnings("ignore:Unknown encoding")
@pytest.mark.parametrize(
    ("name", "rows", "C", "gamma", "percent"),
    [("DNA", 2000, 8, 2**-6, 95.447), ("Satellite", 4435, 16, 1, 91.3)],
)
def test_hsu_and_lin_multi_class(name, rows, C, gamma, percent, published):
    table = rdata.read_rda(published(f"{name}.rda"))[name]
    X, y = table.iloc[:, :-1].astype(float).to_numpy(), table.iloc[:, -1].cat.codes.to_numpy()
    X = MinMaxScaler((-1, 1)).fit(X[:rows]).transform(X) if name == "Satellite" else X
    model = km.SVC(C=C, gamma=gamma, break_ties=False).fit(X[:rows], y[:rows])
    assert_allclose(100 * model.score(X[rows:], y[rows:]), percent, atol=0.001)


def test_hard_margin_quadratic(rng):
    X, y = [(1, 0), (0, 1), (0, -1), (-1, 0), (0, 2), (0, -2), (-2, 0)], [-1] * 3 + [1] * 4
    model = km.SVC(km.Polynomial(2, 1, 1), C=np.inf, tol=1e-9).fit(X, y)
    u, v = queries = rng.normal(size=(2, 20))
    assert_allclose(model.decision_function(queries.T), (8 * u**2 - 16 * u + 6 * v**2 - 15) / 9)


@pytest.mark.parametrize("g", [0.001, 1, 1000])
def test_the_quadratic_kernel_is_its_feature_map(g, rng):
    X = rng.normal(size=(40, 2))
    y, (u, v) = (X**2).sum(axis=1) > 1.2, X.T
    mapped = np.c_[np.sqrt(2 * g) * X, g * u**2, g * v**2, np.sqrt(2) * g * u * v]
    found = km.SVC(km.Polynomial(2, g, 1), tol=1e-8).fit(X, y).decision_function(X)
    assert_allclose(
        found, km.SVC("linear", tol=1e-8).fit(mapped, y).decision_function(mapped), atol=1e-5
    )


@pytest.mark.parametrize(
    ("kernel", "C", "digits", "errors"),
    [
        (km.Polynomial(2, 1, 1), 0.01, [0], (0.10588, 0.11161)),
        (km.Polynomial(2, 1, 1), 0.01, [1], (0.01440, 0.02192)),
        (km.RBF(1), 0.01, [1, 5], (0.00384, 0.02358)),
        (km.RBF(1), 1, [1, 5], (0.00448, 0.02123)),
        (km.RBF(1), 100, [1, 5], (0.00320, 0.01887)),
        (km.RBF(1), 1e4, [1, 5], (0.00256, 0.02358)),
        (km.RBF(1), 1e6, [1, 5], (0.00064, 0.02358)),
    ],
)
def test_learning_from_data_digits(kernel, C, digits, errors, published):
    parts = [np.loadtxt(published(f"usps_features.{part}")) for part in ("train", "test")]
    parts = [part[np.isin(part[:, 0], digits) | (len(digits) == 1)] for part in parts]
    parts = [(part[:, 1:], part[:, 0] == digits[0]) for part in parts]
    model = km.SVC(kernel, C=C).fit(*parts[0])
    assert_allclose([1 - model.score(*part) for part in parts], errors, atol=1e-5)


def test_the_esproc_example():
    series = [17.6, 17.7, 17.7, 17.7, 17.8, 17.8, 17.9, 18, 18.1, 18.2, 18.4]
    series += [18.6, 18.7, 18.9, 19.1, 19.3, 19.6, 19.9, 20.2, 20.6, 21, 21.5]
    windows = np.lib.stride_tricks.sliding_window_view(series, 4)
    param = [3, 0, 3, 100, 0.00001, 1, 0.25, 0, 0.5, 0.1, 1, 1, 1]
    expected = [19.5605, 19.8535, 20.1814, 20.5372, 20.9558, 21.4093, 21.9326]
    assert_allclose(svm(windows[:12], series[4:16], param, windows[12:]), expected, atol=1e-3)
