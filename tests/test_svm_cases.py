"""Small inputs that other libraries get wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.svm import NuSVC
from svm_checks import column

import kernelmethods as km
from kernelmethods.base.errors import ConvergenceError


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("offset", [0, 1e4, 1e9])
def test_a_linear_model_ignores_an_offset(offset, layout):
    X = layout(offset + column(0, 1, 2, 3))
    decisions = km.SVC("linear", C=10).fit(X, [0, 0, 1, 1]).decision_function(X)
    assert_allclose(decisions, [-3, -1, 1, 3], atol=1e-6)
    assert_allclose(
        km.SVR("linear", C=10, epsilon=0).fit(X, range(4)).predict(X), range(4), atol=1e-6
    )


def test_a_polynomial_on_a_large_constant_feature():
    X = [[1, 99999], [2, 99999]]
    model = km.SVC("poly", degree=2, gamma=0.5).fit(X, [0, 1])
    assert_allclose(model.decision_function(X), [-1, 1], atol=1e-4)


def test_a_huge_polynomial_gives_a_solution_or_names_its_scale():
    X, y = load_iris(return_X_y=True)
    try:
        outcome = km.SVC("poly", degree=7, gamma=4178, C=0.665).fit(X, y).score(X, y)
    except ConvergenceError as error:
        outcome = "kernel's values reach" in str(error)
    assert outcome == 1


def test_support_counts_rows_of_weight_zero():
    X, y, weights = column(*range(6)), [0, 0, 0, 1, 1, 1], [0, 0, 1, 1, 1, 1]
    linear = km.SVC("linear", C=10).fit(X, y, weights)
    given = km.SVC("precomputed", C=10).fit(X @ X.T, y, weights)
    assert linear.support_.tolist() == given.support_.tolist() == [2, 3]
    assert_allclose(given.decision_function(X @ X.T), linear.decision_function(X))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_default_width_uses_the_weights(layout):
    X, y, counts = column(0, 1, 2, 10), np.array([0, 0, 1, 1]), [5, 1, 1, 1]
    weighted = km.SVC(tol=1e-9).fit(layout(X), y, counts)
    repeated = km.SVC(tol=1e-9).fit(X.repeat(counts, axis=0), y.repeat(counts))
    assert_allclose(weighted.kernel_.gamma, 1 / X.repeat(counts).var())
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-8)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_constant_features_have_gamma_one(layout):
    assert km.SVC().fit(layout(np.full((7, 3), 0.1)), np.arange(7) % 2).kernel_ == km.RBF(1)


def test_class_weights_act_on_nu_svc(rng):
    X, y = rng.normal(size=(40, 2)), np.arange(40) % 2
    found = km.NuSVC(class_weight={1: 2}).fit(X, y).decision_function(X)
    assert abs(found - km.NuSVC().fit(X, y).decision_function(X)).max() > 0.1
    assert_allclose(
        found, km.NuSVC(gamma=0.5 / X.var()).fit(X, y, 1 + y).decision_function(X), atol=0.01
    )


def test_the_largest_feasible_nu():
    X, y = column(*range(6)), [0, 0, 0, 0, 1, 1]
    with pytest.raises(ValueError, match=r"largest feasible nu is 0\.6666\."):
        km.NuSVC(nu=0.7).fit(X, y)
    assert km.NuSVC(nu=0.6666).fit(X, y).score(X, y) == 1
    assert km.NuSVC(nu=1).fit(X, [0, 0, 0, 1, 1, 1]).predict(X).tolist() == [0, 0, 0, 1, 1, 1]


def test_one_class_keeps_its_boundary_inside(rng):
    X = column(3.0, 3.1, 3.2)
    model = km.OneClassSVM(gamma=1 / 3, nu=0.02).fit(X)
    assert model.predict(X).tolist() == [1, 1, 1]
    assert model.predict([[2.9], [3.3]]).tolist() == [-1, -1]
    X = rng.normal(size=(300, 5))
    for nu in 0.003, 0.05, 0.5, 1:
        assert (km.OneClassSVM(nu=nu).fit(X).predict(X) == -1).mean() <= nu


def test_regression_inside_the_tube_has_no_support_vectors():
    model = km.SVR(epsilon=0.1).fit(column(0, 1, 2, 3), [0.04, 0.04, 0.10, 0.16])
    assert (model.support_.size, model.dual_coef_.shape) == (0, (1, 0))
    assert_allclose(model.predict([[7]]), 0.10)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("kind", [km.SVC, km.NuSVC])
def test_probabilities_on_four_rows(kind, seed):
    X, y = column(0, 1, 2, 3), [0, 0, 1, 1]
    model = kind("linear" if seed % 2 else "rbf", probability=True, random_state=seed).fit(X, y)
    p = model.predict_proba(X)
    assert (np.diff(p[:, 1]) > -1e-3).all()  # with RBF, a class can lie wholly on its margin
    assert p[1, 1] < 0.46 < 0.54 < p[2, 1]
    assert p.argmax(axis=1).tolist() == model.predict(X).tolist() == y


def test_a_tied_vote_follows_the_decision_function(rng):
    X, y, queries = rng.normal(size=(30, 2)), np.arange(30) % 3, 3 * rng.normal(size=(3000, 2))
    model = km.SVC("linear").fit(X, y)
    scores = model.decision_function(queries)
    tied = (scores.round() == 1).all(axis=1)
    assert tied.any()
    for shape in "ovr", "ovo":
        model.set_params(decision_function_shape=shape, break_ties=True)
        assert_array_equal(model.predict(queries), scores.argmax(axis=1))
        assert (model.set_params(break_ties=False).predict(queries)[tied] == 0).all()


def test_positive_means_the_later_label():
    X = column(0, 1, 2, 3)
    for labels in "bbaa", "aabb":
        decisions = km.SVC().fit(X, list(labels)).decision_function(X)
        assert (decisions > 0).tolist() == [label == "b" for label in labels]


def test_nu_svc_divides_by_a_negative_margin_as_libsvm_does():
    X, y = load_iris(return_X_y=True)
    ours, theirs = (kind(kernel="sigmoid", tol=1e-8).fit(X, y) for kind in (km.NuSVC, NuSVC))
    assert (ours.predict(X) == theirs.predict(X)).mean() > 0.95


def test_an_indefinite_kernel_takes_no_warm_start(rng):
    X, y = rng.normal(size=(200, 8)), np.arange(200) % 2
    cold = km.SVC(2 * km.Sigmoid())
    warm = km.SVC(2 * km.Sigmoid(), C=0.1, warm_start=True).fit(X, y).set_params(C=1)
    assert_array_equal(warm.fit(X, y).dual_coef_, cold.fit(X, y).dual_coef_)


def test_calibration_survives_a_fold_with_no_margin():
    X, y = column(*range(20)), np.arange(20) // 10
    y[[8, 11]] = 1, 0
    for seed in range(10):
        model = km.NuSVC("linear", nu=0.29, probability=True, random_state=seed).fit(X, y)
        assert model.score(X, y) == 0.9


def test_a_class_without_weight_may_still_be_named():
    X, y = load_iris(return_X_y=True)
    assert km.SVC(class_weight={0: 2}).fit(X, y, y != 0).classes_.tolist() == [1, 2]
    with pytest.raises(ValueError, match="at least 2 classes"):
        km.SVC(class_weight=dict.fromkeys(range(3), 0)).fit(X, y)


def test_targets_with_next_to_no_spread():
    X, y = load_iris(return_X_y=True)
    assert_allclose(km.NuSVR().fit(X, 0.3 + y * 1e-16).predict(X), 0.3, atol=1e-3)
    with pytest.raises(ConvergenceError, match=r"sd of y is 8\.16e-14\. Scale the features and y"):
        km.NuSVR().fit(X, y * 1e-13)
