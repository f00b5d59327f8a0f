"""The SVMs as scikit-learn estimators."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from sklearn import svm as theirs
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelmethods as km
from kernelmethods.svm.probability import couple

NAMES = ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"]


def exemptions(model):
    equivalence = [
        f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")
    ]
    if getattr(model, "probability", False):
        return dict.fromkeys(
            equivalence, "calibration splits rows, so weights cannot equal repeats"
        )
    if isinstance(model, km.NuSVC):
        checks = [*equivalence, "check_class_weight_classifiers"]
        return dict.fromkeys(checks, "the check's weights make nu=0.5 infeasible")
    return {}


@parametrize_with_checks(
    [
        *(getattr(km, name)(tol=1e-11) for name in NAMES),
        km.SVC("linear", tol=1e-11),
        km.SVC(probability=True),
        km.SVR(km.RBF(0.1) + km.Linear(), tol=1e-11),
    ],
    expected_failed_checks=exemptions,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


def dense(value):
    return value.toarray() if sparse.issparse(value) else value


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("name", "classes"), [*((name, 2) for name in NAMES), ("SVC", 3), ("SVC", 6), ("NuSVC", 4)]
)
def test_attributes_mean_what_they_do_in_scikit_learn(name, classes, kernel, layout, rng):
    y = rng.permutation(np.arange(120) % classes)
    X = layout(rng.normal(size=(120, 8)) + 2 * np.eye(8)[y] + 1)
    y = y + rng.normal(size=120) if "SVR" in name else y
    ours, reference = (getattr(m, name)(kernel=kernel, tol=1e-9).fit(X, y) for m in (km, theirs))
    numeric = "support_ support_vectors_ n_support_ dual_coef_ intercept_ coef_ offset_ classes_"
    for attribute in [
        *numeric.split(),
        "class_weight_",
        "fit_status_",
        "shape_fit_",
        "n_features_in_",
    ]:
        assert hasattr(ours, attribute) == hasattr(reference, attribute), attribute
        if hasattr(reference, attribute):
            found, expected = getattr(ours, attribute), getattr(reference, attribute)
            assert sparse.issparse(found) == sparse.issparse(expected), attribute
            assert_allclose(dense(found), dense(expected), atol=2e-3, err_msg=attribute)
            assert np.shape(found) == np.shape(expected), attribute
    assert np.shape(ours.n_iter_) == np.shape(reference.n_iter_)
    for method in "decision_function", "score_samples":
        if hasattr(reference, method):
            assert_allclose(getattr(ours, method)(X), getattr(reference, method)(X), atol=2e-3)


@pytest.mark.parametrize("name", NAMES)
def test_every_scikit_learn_argument_is_taken_with_its_default(name):
    expected = getattr(theirs, name)().get_params()
    deliberate = {"break_ties": True, "probability": False}
    expected |= {key: deliberate[key] for key in deliberate.keys() & expected}
    assert getattr(km, name)().get_params() == expected | {"warm_start": False}
    assert all(f"\n{key} : " in getattr(km, name).__doc__ for key in expected)


@pytest.mark.parametrize("class_weight", [{0: 3, 2: 0.5}, "balanced"])
def test_class_weights_and_the_plain_vote_match_scikit_learn(class_weight, rng):
    X, y, queries = rng.normal(size=(90, 2)), rng.choice(4, 90), rng.normal(size=(500, 2))
    params = {"class_weight": class_weight, "tol": 1e-9, "decision_function_shape": "ovo"}
    ours, reference = km.SVC(break_ties=False, **params).fit(X, y), theirs.SVC(**params).fit(X, y)
    assert_allclose(
        ours.decision_function(queries), reference.decision_function(queries), atol=1e-4
    )
    assert_array_equal(ours.predict(queries), reference.predict(queries))


@pytest.mark.parametrize("name", NAMES)
def test_every_way_to_give_a_kernel(name):
    X, y = load_iris(return_X_y=True)
    kind, kernel = getattr(km, name), km.RBF(0.3)
    expected = kind(gamma=0.3, tol=1e-9).fit(X, y).predict(X[:40] + 0.1)

    def in_jax(A, B):
        return jnp.exp(-0.3 * ((jnp.asarray(A)[:, None] - jnp.asarray(B)[None]) ** 2).sum(axis=2))

    for given in kernel, kernel.__call__, in_jax:
        assert_allclose(kind(given, tol=1e-9).fit(X, y).predict(X[:40] + 0.1), expected, atol=1e-7)
    model = kind("precomputed", tol=1e-9).fit(kernel(X), y)
    assert_allclose(model.predict(kernel(X[:40] + 0.1, X)), expected, atol=1e-7)


def test_a_kernel_function_may_take_text():
    def shared_letters(A, B):
        return np.array([[len(set(a) & set(b)) for b in B] for a in A])

    model = km.SVC(shared_letters).fit(["ab", "ba", "abc", "xy", "yz", "zx"], [0, 0, 0, 1, 1, 1])
    assert model.predict(["cab", "xyz"]).tolist() == [0, 1]


def test_containers_and_feature_names():
    frame, y = load_iris(return_X_y=True, as_frame=True)
    frame = (frame * 10).round()
    model = km.SVC().fit(frame, y.map({0: "a", 1: "b", 2: "c"}))
    assert model.feature_names_in_.tolist() == list(frame)
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame.iloc[:, ::-1])
    expected, X = model.decision_function(frame), frame.to_numpy()
    for given in (
        X.tolist(),
        jnp.asarray(X),
        X.astype(int),
        np.asfortranarray(X),
        sparse.coo_array(X),
    ):
        assert_allclose(model.fit(given, y).decision_function(given), expected, atol=1e-3)
        assert not hasattr(model, "feature_names_in_")
        assert_allclose(model.decision_function(sparse.csc_matrix(X)), expected, atol=1e-3)


def test_a_model_keeps_no_view_of_the_callers_arrays():
    X, y = load_iris(return_X_y=True)
    given, weights = X.copy(), np.ones(150)
    model = km.SVC(class_weight={0: 0, 1: 2}).fit(given, y, weights)
    assert (weights == 1).all()
    assert model.classes_.tolist() == [1, 2]
    stored = pickle.dumps(model)
    given[:] = 0
    assert_array_equal(model.decision_function(X), pickle.loads(stored).decision_function(X))


@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("kind", [km.SVC, km.NuSVC])
def test_probabilities_are_calibrated_and_agree_with_everything(kind, classes):
    X, y = make_classification(
        3000, 6, n_informative=4, n_classes=classes, flip_y=0.1, random_state=0
    )
    model, X, y = kind(probability=True).fit(X[:600], y[:600]), X[600:], y[600:]
    p, decisions = model.predict_proba(X), model.decision_function(X)
    assert_allclose(p.sum(axis=1), 1)
    assert_allclose(decisions, np.log(p[:, 1] / p[:, 0]) if classes == 2 else np.log(p), atol=1e-9)
    assert_allclose(model.predict_log_proba(X), np.log(p), atol=1e-9)
    assert_array_equal(model.predict(X), p.argmax(axis=1))
    assert abs(p.max(axis=1).mean() - model.score(X, y)) < 0.06
    assert log_loss(y, p) < 0.75 * np.log(classes)
    assert (model.probA_ < 0).all()


def test_calibration_is_seeded_and_weighted(rng):
    X, y = rng.normal(size=(200, 2)), np.arange(200) % 2

    def mean_probability(weights=None, **params):
        return km.SVC(probability=True, **params).fit(X, y, weights).predict_proba(X)[:, 1].mean()

    assert mean_probability() == mean_probability() != mean_probability(random_state=1)
    assert_allclose(
        [mean_probability(1 + 3 * y), mean_probability(class_weight={1: 4})], 0.8, atol=0.04
    )


def test_calibration_survives_a_class_of_one_row():
    X, y = load_iris(return_X_y=True)
    assert np.isfinite(km.SVC(probability=True).fit(X[:101], y[:101]).predict_log_proba(X)).all()


def test_coupling_recovers_consistent_probabilities(rng):
    log_p = np.log(rng.dirichlet(np.ones(5), 20))
    first, second = np.triu_indices(5, 1)
    assert_allclose(couple((log_p[:, first] - log_p[:, second]).T, 5), log_p, atol=1e-8)


def test_platt_parameters_follow_libsvm():
    X, y = load_iris(return_X_y=True)
    model = km.SVC(probability=True).fit(X[50:], y[50:])
    libsvm_decisions = -km.SVC().fit(X[50:], y[50:]).decision_function(X)
    first = expit(-(model.probA_ * libsvm_decisions + model.probB_))
    assert_allclose(model.predict_proba(X)[:, 0], first)


def test_fits_in_threads_equal_serial_ones():
    X, y = make_classification(2500, 8, n_informative=5, n_classes=3, random_state=0)

    def fit(C):
        return km.SVC(C=C).fit(X, y).decision_function(X)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(fit, [1, 2, 3, 4])), list(map(fit, [1, 2, 3, 4])))


X4, Y4 = np.arange(8.0).reshape(4, 2), [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("params", "data", "message"),
    [
        ({}, (np.where(X4 == 3, np.nan, X4), Y4), "NaN"),
        ({}, (np.where(X4 == 3, np.inf, X4), Y4), "infinity"),
        ({}, (X4 * 1e200, Y4), "Scale the features"),
        ({}, (X4[:0], []), "0 sample"),
        ({}, (X4[:, 0], Y4), "Reshape your data"),
        ({}, (X4, Y4[:3]), "inconsistent numbers of samples"),
        ({}, (X4, [1, 1, 1, 1]), "1 class"),
        ({}, (X4, [0, 1, np.nan, 1]), "NaN"),
        ({}, (X4, pd.Series(["a", None, "b", "b"])), "NaN or None, first in row 1"),
        ({}, (X4, [0.5, 0.1, 0.2, 0.3]), "continuous"),
        ({}, (X4, Y4, [1, 1, -1, 1]), "row 2 has -1"),
        ({}, (X4, Y4, [1, 1, 0, 0]), "1 class"),
        ({}, (X4, Y4, [1, 1]), "each of the 4 rows"),
        ({"C": 0}, (X4, Y4), "C must be a number, above 0; got C=0"),
        ({"C": np.nan}, (X4, Y4), "C must be"),
        ({"gamma": -1}, (X4, Y4), "gamma must be"),
        ({"gamma": "big"}, (X4, Y4), "'scale', 'auto' or a number"),
        ({"kernel": "gauss"}, (X4, Y4), "one of 'linear'"),
        ({"kernel": km.RBF}, (X4, Y4), "such as RBF"),
        ({"kernel": km.RBF(), "gamma": 2}, (X4, Y4), "would be ignored"),
        ({"kernel": "precomputed"}, (X4, Y4), "square"),
        ({"kernel": "precomputed"}, (np.tri(4), Y4), "symmetric"),
        ({"kernel": lambda A, B: A}, (X4, Y4), r"here shape \(4, 4\)"),
        ({"class_weight": {"1": 2}}, (X4, Y4), "the classes are"),
        ({"class_weight": {1: -2}}, (X4, Y4), r"class_weight\[1\]"),
        ({"tol": 0}, (X4, Y4), "tol must be"),
        ({"max_iter": 1.5}, (X4, Y4), "whole number"),
        ({"probability": "yes"}, (X4, Y4), "True, False"),
        ({"decision_function_shape": "all"}, (X4, Y4), "'ovr', 'ovo'"),
    ],
)
def test_bad_input_is_named_and_loses_nothing(params, data, message):
    with pytest.raises(NotFittedError):
        km.SVC(**params).predict(X4)
    model = km.SVC().fit(np.eye(4, 3), Y4)
    with pytest.raises(ValueError, match=message):
        model.set_params(**params).fit(*data)
    assert model.predict(np.eye(4, 3)).tolist() == Y4
