"""The solutions themselves: against LIBSVM, the optimality conditions, and laws."""

import re

import numpy as np
import pytest
from conftest import SEEDS
from libsvm import svm as libsvm_core
from libsvm import svmutil
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_iris, load_wine
from sklearn.exceptions import ConvergenceWarning
from svm_checks import column, violation

import kernelmethods as km
from kernelmethods.base.errors import ConvergenceError
from kernelmethods.svm import small_pairs, solver

TYPES = [km.SVC, km.NuSVC, km.OneClassSVM, km.SVR, km.NuSVR]  # in LIBSVM's order
KERNELS = ["linear", "poly", "rbf", "sigmoid"]


def problem(kind, rng, rows=150, features=4):
    X = rng.normal(size=(rows, features)) + 0.5
    signal = np.sin(X[:, 0]) + X[:, -1] - 0.9 + 0.3 * rng.normal(size=rows)
    return X, signal if kind in (km.SVR, km.NuSVR) else np.where(signal > np.median(signal), 1, -1)


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


@pytest.mark.parametrize("kernel", KERNELS)
@pytest.mark.parametrize("kind", TYPES)
def test_agrees_with_libsvm(kind, kernel, rng):
    X, y = problem(kind, rng)
    gamma, coef0 = (0.02, -0.3) if kernel == "sigmoid" else (0.3, 1)
    model = kind(kernel, gamma=gamma, coef0=coef0, tol=1e-9).fit(X, y)
    log = []
    options = f"-s {TYPES.index(kind)} -t {KERNELS.index(kernel)} -g {gamma} -r {coef0} -e 1e-9"
    parameter = svmutil.svm_parameter(options)
    parameter.print_func = libsvm_core.PRINT_STRING_FUN(log.append)
    theirs = svmutil.svm_train(svmutil.svm_problem(y.tolist(), X.tolist()), parameter)
    decisions = np.ravel(svmutil.svm_predict([], X.tolist(), theirs, "-q")[2])
    objective = float(re.search(rb"obj = (\S+),", b"".join(log))[1])
    # LIBSVM keeps kernel values in float32, which limits the agreement.
    assert_allclose(values(model, X), decisions, atol=1e-4 * max(1, abs(decisions).max()))
    assert_allclose(model.dual_objective_, objective, rtol=1e-5, atol=1e-5)
    assert violation(model, X, y) < 2e-9
    assert model.gap_ <= 1e-9


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_problems_meet_the_optimality_conditions(seed):
    rng = np.random.default_rng(seed)
    kind, rows = TYPES[seed % 5], int(np.exp(rng.uniform(np.log(4), np.log(700))))
    X, y = problem(kind, rng, rows, rng.integers(1, 7))
    if rng.random() < 0.3:
        X = X.round()  # repeated rows, some with different labels
    weights = (
        rng.choice([0, 0.1, 1, 3], rows) if rows > 30 and rng.random() < 0.5 else np.ones(rows)
    )
    model = kind(
        rng.choice([*KERNELS, "laplacian", "matern", "tanimoto"]),
        gamma=10 ** rng.uniform(-2, 0),
        tol=10.0 ** rng.integers(-7, -2),
        shrinking=bool(rng.integers(2)),
        cache_size=rng.choice([0.05, 1, 200]),
    )
    drawn = {
        "C": 10 ** rng.uniform(-2, 3),
        "nu": rng.uniform(0.1, 0.6),
        "epsilon": rng.choice([0, 0.2]),
    }
    model.set_params(**{name: drawn[name] for name in drawn.keys() & model.get_params()})
    X = sparse.csr_array(X) if rng.random() < 0.3 else X
    try:
        model.fit(X, y, weights)
    except ConvergenceError as error:
        refusal = str(error)
    else:
        flipped = kind is km.NuSVC and model.dual_objective_ < 0  # by a negative margin
        assert (model.gap_ if flipped else violation(model, X, y, weights)) <= 2 * model.tol
        return
    assert "no margin is left" in refusal


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("kind", TYPES)
def test_large_problems_are_solved_in_parts(kind, kernel, rng):
    X, y = problem(kind, rng, 2500)
    model = kind(kernel, tol=1e-6).set_params(**{"C": 30} if kind in (km.SVC, km.SVR) else {})
    assert violation(model.fit(X, y), X, y) <= 2e-6


@pytest.mark.parametrize("kind", TYPES)
def test_weights_equal_repeats_and_order_does_not_matter(kind, rng):
    X, y = problem(kind, rng, 60)
    counts = rng.integers(0, 4, 60)
    repeats = rng.permutation(np.repeat(np.arange(60), counts))
    weighted, repeated = (
        kind(tol=1e-10).fit(X, y, counts),
        kind(tol=1e-10).fit(X[repeats], y[repeats]),
    )
    assert_allclose(values(weighted, X), values(repeated, X), atol=1e-7)
    assert_allclose(values(weighted, X[7:8]), values(weighted, X)[7], atol=1e-13)


@pytest.mark.parametrize("unit", [1e-6, 1e6])
def test_regression_follows_the_units_of_y(unit, rng):
    X, y = problem(km.SVR, rng)
    scaled = km.SVR(C=unit, epsilon=0.1 * unit).fit(X, unit * y + 1e3 * unit).predict(X)
    assert_allclose(scaled / unit - 1e3, km.SVR(tol=1e-8).fit(X, y).predict(X), atol=5e-3)


@pytest.mark.parametrize("kind", TYPES)
def test_a_warm_start_saves_steps_and_changes_nothing(kind, rng):
    X, y = problem(kind, rng, 400)
    change = {"C": 1.05} if kind in (km.SVC, km.SVR) else {"nu": 0.49}
    cold, warm = kind(tol=1e-8, **change).fit(X, y), kind(tol=1e-8, warm_start=True).fit(X, y)
    assert np.sum(warm.fit(X, y).n_iter_) < np.sum(cold.n_iter_) / 10
    assert_allclose(values(warm.set_params(**change).fit(X, y), X), values(cold, X), atol=1e-5)
    other = X[:90] * 2, y[::-1][:90]
    assert_allclose(values(warm.fit(*other), X), values(cold.fit(*other), X), atol=1e-5)


def test_hard_margin():
    X, y = load_iris(return_X_y=True)
    model = km.SVC("linear", C=np.inf, tol=1e-9).fit(X, y == 0)
    assert_allclose(abs(model.decision_function(X)).min(), 1)
    assert km.SVC(C=np.inf, gamma=1).fit(X, y).score(X, y) == 1
    assert abs(km.SVR(C=np.inf, gamma=5).fit(X, y).predict(X) - y).max() < 0.101


@pytest.mark.parametrize("rows", [4, 200, 5000])
@pytest.mark.parametrize("kernel", ["linear", "poly", "sigmoid", "rbf"])
def test_hard_margin_refuses_classes_that_cannot_be_separated(kernel, rows, rng):
    X, y = rng.normal(size=(rows, 2)), np.arange(rows) % 2
    X[1] = X[0]
    with pytest.raises(ConvergenceError, match=r"cannot be separated.*finite C"):
        km.SVC(kernel, C=np.inf).fit(X, y)


def test_unscaled_features_converge():
    X, y = load_breast_cancer(return_X_y=True)
    assert violation(km.SVC("linear", C=100).fit(X, y), X, y) < 2e-3


def test_a_kernel_too_large_for_float64_is_named():
    X, y = load_iris(return_X_y=True)
    with pytest.raises(ConvergenceError, match=r"kernel's values reach .*e\+.*Scale the features"):
        km.SVC("poly", degree=7, gamma=4178, C=0.665).fit(X[:, :2], y)
    with pytest.raises(ValueError, match="not finite"):
        km.SVC("poly", degree=40, gamma=1e9).fit(X, y)


def test_only_a_users_limit_gives_an_unconverged_model(rng):
    X, y = problem(km.SVC, rng)
    for kind in TYPES:
        with pytest.warns(ConvergenceWarning, match="max_iter=3"):
            model = kind(max_iter=3).fit(X, y)
        assert (model.fit_status_, model.n_iter_) == (1, 3)
        assert model.gap_ > model.tol


def test_nu_below_the_overlap_is_refused():
    with pytest.raises(ConvergenceError, match=r"nu=0\.1 is too small"):
        km.NuSVC("linear", nu=0.1).fit(column(*range(20)), np.arange(20) % 2)


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_small_pairs_in_bulk_equal_the_solver_proper(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    kind = km.SVC(C=10 ** rng.uniform(-2, 3)) if seed % 2 else km.NuSVC(nu=rng.uniform(0.2, 0.4))
    sizes = rng.integers(*((1, 60) if seed % 2 else (20, 40)), rng.integers(2, 9))
    y = rng.permutation(np.arange(len(sizes)).repeat(sizes))
    X, weights = rng.normal(size=(len(y), 3)) + y[:, None] % 3, rng.uniform(0.5, 2, len(y))
    model = kind.set_params(tol=1e-9, probability=seed % 3 == 0, decision_function_shape="ovo")
    monkeypatch.setattr(small_pairs, "_LARGEST_CLASS", rng.choice([35, 300]))
    monkeypatch.setattr(small_pairs, "_BAND_ENTRIES", rng.choice([1, 5000, 10**6]))
    bulk = clone(model).fit(X, y, weights)
    monkeypatch.setattr(small_pairs, "_LARGEST_CLASS", 0)
    expected = model.fit(X, y, weights).decision_function(X)
    assert_allclose(bulk.decision_function(X), expected, rtol=1e-4, atol=1e-4)
    assert_allclose(bulk.dual_objective_, model.dual_objective_, rtol=1e-6)
    assert bulk.gap_.max() <= 1e-9


@pytest.mark.parametrize("seed", range(SEEDS // 4))
def test_rotations_shifts_and_idle_columns_do_not_matter(seed):
    rng = np.random.default_rng(seed)
    kind, features = TYPES[seed % 5], rng.choice([3, 20, 260])
    X, y = problem(kind, rng, rng.integers(10, 900), features)
    rotation = np.linalg.qr(rng.normal(size=(features, features)))[0]
    moved = np.column_stack([X @ rotation + 10 ** rng.uniform(0, 5), np.full(len(X), 7)])
    model, order = kind(gamma=1 / features, tol=1e-8), rng.permutation(len(X))
    expected = values(model.fit(X, y), X)
    assert violation(model, X, y) <= 2e-8
    found = values(model.fit(moved[order], y[order]), moved)
    assert_allclose(found, expected, atol=1e-5 * max(1, abs(expected).max()))


@pytest.mark.parametrize("seed", range(SEEDS // 2))
def test_degenerate_data_gives_an_optimum_or_a_named_refusal(seed):
    rng = np.random.default_rng(seed)
    kind, rows = TYPES[seed % 5], 2 * int(np.exp(rng.uniform(0, 6)))
    X, y = problem(kind, rng, rows, 3)
    X = [
        0 * X, X[rng.integers(2, size=rows)], X[:, :1] * [1, 2, 3], X * [1e-9, 1, 1e5],
        np.sign(X), X * 1e-30, np.vstack([X[1:], 1e6 * X[:1]]),
    ][rng.integers(7)]  # fmt: skip
    model = kind(rng.choice(["linear", "rbf", "poly", "laplacian"]))
    if kind in (km.SVC, km.NuSVC) and rows > 12:
        y = rng.permutation(rows) % rng.integers(2, 5)
        model.set_params(probability=bool(rng.integers(2)), gamma=rng.choice(["scale", "auto"]))
    model.set_params(**{"C": 10 ** rng.uniform(-6, 4)} if hasattr(model, "C") else {})
    try:
        model.fit(X, y)
    except ConvergenceError as error:
        refusal = str(error)
    else:
        assert np.max(model.gap_) <= 1e-3
        assert np.isfinite(values(model, X)).all()
        return
    assert "cale the features" in refusal


def test_small_pairs_hand_back_what_rounding_stalls():
    X, y = load_wine(return_X_y=True)
    model = km.NuSVC("poly", gamma="auto")
    assert model.fit(X, y).score(X, y) == model.set_params(max_iter=10**7).fit(X, y).score(X, y)


@pytest.mark.parametrize("C", [1e-2, 1e-3, 1e-5])
@pytest.mark.parametrize("rows", [200, 800])
def test_probabilities_converge_where_decisions_barely_vary(rows, C, rng):
    y = np.arange(rows) % 5
    X = rng.normal(size=(rows, 4)) + y[:, None]
    found, exact = (km.SVC(C=C, probability=True, tol=tol).fit(X, y == 2) for tol in (1e-3, 1e-12))
    assert_allclose(found.predict_proba(X), exact.predict_proba(X), atol=0.01)


@pytest.mark.parametrize("kind", TYPES)
def test_working_sets_of_a_linear_kernel_nest(kind, monkeypatch, rng):
    monkeypatch.setattr(solver, "_NESTED_FROM", 2000)
    X, y = problem(kind, rng, 4000)
    assert violation(kind("linear", tol=1e-6, cache_size=0.5).fit(X, y), X, y) <= 2e-6
