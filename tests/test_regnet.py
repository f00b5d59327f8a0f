"""Networks against the textbook system, refits, scikit-learn and laws."""

import pickle
import tracemalloc

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone
from sklearn.datasets import load_iris
from sklearn.kernel_approximation import Nystroem
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LinearRegression, Ridge, RidgeClassifier, RidgeCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelmethods as km
from kernelmethods import RegularizationNetwork as Network
from kernelmethods import RegularizationNetworkClassifier as Classifier
from kernelmethods.base.errors import BudgetError, ConvergenceError
from kernelmethods.gram import memory_budget
from kernelmethods.regnet import leave_one_out_loss
from kernelmethods.ridge import dense


def data(rng, rows=40, features=3):
    X = rng.normal(size=(rows, features))
    Y = np.c_[np.sin(X[:, 0]) + 5, X[:, 0] * X[:, -1]] + [0.05, 1] * rng.normal(size=(rows, 2))
    return X, Y, np.geomspace(1, 0.01, rows)


def smoother(K, cross, alpha, weights, intercept):
    """The matrix from y to predictions, by the bordered system."""
    A = K + np.diag(alpha / weights)
    if not intercept:
        return np.linalg.solve(A, cross.T).T
    ones = np.ones((len(K), 1))
    return np.linalg.solve(np.block([[A, ones], [ones.T, 0]]), np.c_[cross, np.ones(len(cross))].T)[
        :-1
    ].T


def refits(model, X, y, weights, method="predict"):
    def without(row):
        kept = np.arange(len(y)) != row
        return getattr(clone(model).fit(X[kept], y[kept], weights[kept]), method)(X[[row]])[0]

    return np.array([without(row) for row in range(len(y))])


@parametrize_with_checks(
    [
        Network(),
        Network("linear"),
        Network(alpha=(0.1, 1.0)),
        Network(solver="cg"),
        Network(n_centers=150),
        Classifier(),
    ],
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


jitted_loss = jax.jit(leave_one_out_loss, static_argnums=5)
KERNELS = [km.RBF(0.4), km.Linear(), km.Linear(2), km.Polynomial(2, 1, 1), km.Sigmoid(0.6, -0.5)]


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("alpha", [0.3, [0.3], [0.3, 1e6]], ids=str)
@pytest.mark.parametrize("kernel", KERNELS, ids=repr)
def test_every_shortcut_equals_the_long_way(kernel, alpha, intercept, rng):
    X, Y, weights = data(rng)
    Y, queries = Y[:, :1], rng.normal(size=(5, 3))
    model = Network(kernel, alpha=alpha, fit_intercept=intercept).fit(X, Y, weights)
    hat, new = (
        smoother(kernel(X), kernel(A, X), model.alpha_, weights, intercept) for A in (X, queries)
    )
    assert_allclose(model.predict(queries), new @ Y, atol=1e-9)
    assert_allclose(kernel(queries, X) @ model.dual_coef_ + model.intercept_, new @ Y, atol=1e-8)
    assert_allclose(model.leverages_, hat.diagonal(), atol=1e-9)
    assert_allclose(model.degrees_of_freedom_, hat.trace(), atol=1e-8)
    held_out = refits(clone(model).set_params(alpha=model.alpha_), X, Y, weights)
    assert_allclose(model.loo_predictions_, held_out, atol=1e-8)
    assert_allclose(model.predict(queries), new @ Y, atol=1e-9)  # the diagnostics changed nothing
    loss = np.average((Y - held_out)[:, 0] ** 2, weights=weights)
    arguments = kernel, model.alpha_, X, Y, weights, intercept
    with jax.enable_x64(True):
        traced = float(jitted_loss(*arguments))
    assert_allclose([leave_one_out_loss(*arguments), traced], loss, rtol=1e-8)
    if not isinstance(kernel, km.Sigmoid):
        assert_allclose(model.leverage(X) * weights / weights.mean(), hat.diagonal(), atol=1e-8)


@pytest.mark.parametrize("solver", ["cholesky", "cg"])
@pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "linear"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_without_an_intercept_it_is_kernel_ridge(layout, kernel, solver, rng):
    X, Y, weights = data(rng, 300)
    params = {"kernel": kernel, "gamma": 0.3, "coef0": 1, "alpha": 0.1}
    ours = Network(fit_intercept=False, solver=solver, **params).fit(layout(X), Y, weights)
    theirs = KernelRidge(**params).fit(X, Y, weights)
    assert_allclose(ours.predict(layout(X + 0.1)), theirs.predict(X + 0.1), atol=1e-7)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-7)


@pytest.mark.parametrize("rows", [8, 200])
@pytest.mark.parametrize("offset", [0, 1e6])
def test_a_linear_kernel_is_ridge_regression(offset, rows, rng):
    X, Y, weights = data(rng, rows, 12)
    ours, theirs = Network("linear").fit(X + offset, Y, weights), Ridge().fit(X, Y, weights)
    assert ours.solver_ == ("primal" if rows > 12 else "cholesky")
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-8)
    assert_allclose(ours.predict(X + offset), theirs.predict(X), atol=1e-8)


def test_alpha_zero_is_least_squares_on_unscaled_and_repeated_features(rng):
    X, Y, _ = data(rng, 100)
    unscaled = np.c_[X * [1e6, 1, 1e-4], X[:, 1]]
    model = Network("linear", alpha=0).fit(unscaled, Y)
    assert_allclose(model.predict(unscaled), LinearRegression().fit(X, Y).predict(X), atol=1e-5)
    assert_allclose(model.degrees_of_freedom_, 4, atol=1e-5)


@pytest.mark.parametrize("per_target", [False, True])
def test_the_choice_of_alpha_matches_ridge_cv(per_target, rng):
    X, Y, _ = data(rng, 30, 8)
    alphas = np.logspace(-2, 3, 21)
    theirs = RidgeCV(alphas, alpha_per_target=per_target, store_cv_results=True).fit(X, Y)
    for solver in "primal", "cholesky":
        ours = Network("linear", alpha=alphas, alpha_per_target=per_target, solver=solver).fit(X, Y)
        errors = theirs.cv_results_.mean(axis=0).T
        assert_allclose(ours.alpha_errors_, errors if per_target else errors.mean(axis=1))
        assert_allclose(ours.alpha_, theirs.alpha_)
        assert_allclose(ours.predict(X), theirs.predict(X))


def test_each_target_with_its_own_alpha_equals_its_own_fit(rng):
    X, Y, weights = data(rng)
    model = Network(alpha=np.logspace(-6, 1, 15), alpha_per_target=True)
    both = clone(model).fit(X, Y, weights)
    assert both.alpha_[0] != both.alpha_[1]
    for target in 0, 1:
        one = clone(model).fit(X, Y[:, target], weights)
        for name in ["alpha_", "loo_predictions_", "leverages_", "noise_", "leverage_threshold_"]:
            assert_allclose(getattr(both, name)[..., target], getattr(one, name), err_msg=name)
        assert_allclose(
            np.array(both.predict_interval(X, 0.8))[..., target], one.predict_interval(X, 0.8)
        )


def test_gcv(rng):
    X, Y, _ = data(rng)
    K, y, alphas = km.RBF()(X), Y[:, 0], [0.01, 1]
    hats = [smoother(K, K, alpha, np.ones(40), True) for alpha in alphas]
    expected = [np.mean((y - H @ y) ** 2) / (1 - H.trace() / 40) ** 2 for H in hats]
    assert_allclose(
        Network(km.RBF(), alpha=alphas, criterion="gcv").fit(X, y).alpha_errors_, expected
    )


def test_the_intercept_is_not_penalised():
    model = Network(gamma=1).fit(np.arange(5)[:, None], np.full(5, 100))
    assert_array_equal(model.predict([[2], [50]]), 100)


def test_interpolation_with_a_singular_matrix(rng):
    X, between = np.linspace(0, 4 * np.pi, 100)[:, None], np.linspace(0, 4 * np.pi, 777)[:, None]
    model = Network(gamma=0.23, alpha=0)
    assert_allclose(model.fit(X, np.sin(X)).predict(between), np.sin(between), atol=1e-6)
    noisy = np.sin(X) + 0.1 * rng.normal(size=X.shape)
    assert_allclose(model.fit(X, noisy).predict(between), np.sin(between), atol=0.3)
    assert 20 < model.degrees_of_freedom_ < 32
    assert 0.05 < np.median(model.predict(X, return_std=True)[1]) < 0.2


def test_leave_one_out_at_alpha_zero_with_and_without_repeated_rows(rng):
    X, Y, _ = data(rng, 20)
    for repeats in 0, 2:
        X[:repeats], model = X[5 : 5 + repeats], Network(gamma=1, alpha=0)
        assert_allclose(
            model.fit(X, Y).loo_predictions_, refits(model, X, Y, np.ones(20)), atol=1e-8
        )


@pytest.mark.parametrize(("entry", "alpha"), [(1, 0), (1e3, 1e-12), (1e4, 1e-6), (1e6, 1)])
@pytest.mark.parametrize("alone", [True, False])
def test_primal_leave_one_out_of_a_row_with_leverage_near_one(alone, entry, alpha, rng):
    X, Y, _ = data(rng)
    X = np.c_[X, np.r_[entry, rng.normal(size=39) * (not alone)]]
    model = Network("linear", alpha=alpha)
    assert_allclose(model.fit(X, Y).loo_predictions_, refits(model, X, Y, np.ones(40)), rtol=1e-3)


@pytest.mark.parametrize("alpha", [0, 1e-12, 1e-8])
def test_leave_one_out_with_every_row_a_centre_at_a_tiny_alpha(alpha, rng):
    X, Y, _ = data(rng)
    exact, full = (Network(alpha=alpha, n_centers=m).fit(X, Y) for m in (None, 40))
    assert_allclose(full.loo_predictions_, exact.loo_predictions_, atol=1e-6)


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(("centres", "alpha"), [(30, 1e-4), (30, 1e-8), (200, 1e-12)])
def test_error_bars_with_centres_have_the_size_of_the_errors(centres, alpha, intercept, rng):
    X = rng.normal(size=(1500, 4))
    y = np.sin(X[:, 0]) + 0.1 * rng.normal(size=1500)
    model = Network(alpha=alpha, n_centers=centres, fit_intercept=intercept).fit(X[:500], y[:500])
    mean, std = model.predict(X[500:], return_std=True)
    assert 0.4 < np.median(abs(mean - y[500:]) / std) < 0.9  # 0.67 for normal errors
    assert_allclose(model.leverage(X[:500]), model.leverages_, atol=1e-5)
    assert model.leverage([[30, 0, 0, 0]]) > model.leverage_threshold_


@pytest.mark.parametrize("params", [{}, {"n_centers": 30}, {"alpha": [0.1, 1]}], ids=str)
def test_a_feature_that_would_drown_the_others_is_refused(params, rng):
    X = rng.normal(size=(40, 60)) * np.r_[np.ones(59), 1e8]
    with pytest.raises(ConvergenceError, match=r"lost in float64's rounding.*Scale the features"):
        Network("linear", **params).fit(X, X[:, 0])


def test_the_loss_with_an_offset_a_zero_weight_and_bad_input(rng):
    X, Y, weights = data(rng)
    weights[0] = 0
    for kernel, alpha, shift in (km.Linear(), 1e-3, 1e6), (km.RBF(), 0.0, 0):
        with jax.enable_x64(True):
            traced = float(jitted_loss(kernel, alpha, X + shift, Y, weights, True))
        assert_allclose(traced, leave_one_out_loss(kernel, alpha, X, Y, weights), rtol=1e-6)
    for kernel, alpha, message in ("rbf", 1, "takes a Kernel"), (km.RBF(), -1, "alpha must be"):
        with pytest.raises(ValueError, match=message):
            leave_one_out_loss(kernel, alpha, X, Y)


def test_more_targets_than_rows(rng):
    X, Y = rng.normal(size=(5, 2)), rng.normal(size=(5, 9))
    expected = [Network().fit(X, y).predict(X) for y in Y.T]
    assert_allclose(Network().fit(X, Y).predict(X).T, expected)


@pytest.mark.parametrize("params", [{}, {"kernel": "linear"}, {"solver": "cg"}], ids=str)
def test_weights_equal_repeats(params, rng):
    X, Y, _ = data(rng)
    counts = rng.integers(0, 3, 40)
    model = Network(**params).fit(X, Y, counts)
    expected = Network(**params).fit(X.repeat(counts, 0), Y.repeat(counts, 0)).predict(X)
    assert_allclose(model.predict(X), expected, atol=1e-8)
    assert_allclose(model.loo_predictions_[counts == 0], expected[counts == 0], atol=1e-8)


def test_every_way_to_give_a_kernel(rng):
    X, Y, weights = data(rng)
    kernel, queries = km.RBF(0.3), rng.normal(size=(4, 3))
    expected = Network(gamma=0.3).fit(X, Y, weights).predict(queries, return_std=True)
    for given, train, test in [
        (kernel.__call__, X, queries),
        ("precomputed", kernel(X), kernel(queries, X)),
        (kernel, pd.DataFrame(X, columns=list("abc")), pd.DataFrame(queries, columns=list("abc"))),
        (kernel, sparse.csr_array(X), sparse.csr_array(queries)),
    ]:
        assert_allclose(
            Network(given).fit(train, Y, weights).predict(test, return_std=True), expected
        )


def test_a_model_holds_no_factorisation_in_a_pickle_and_no_view_of_its_data(rng):
    X, Y, _ = data(rng, 500)
    model, given = Network(alpha=[0.1, 1]).fit(X, Y), X.copy()
    late, stored = Network(alpha=model.alpha_).fit(given, Y), pickle.dumps(model)
    given[:] = 0
    assert len(stored) < 100_000
    assert_allclose(late.loo_predictions_, model.loo_predictions_)
    assert_allclose(pickle.loads(stored).predict_interval(X), model.predict_interval(X))


@pytest.mark.parametrize("intercept", [True, False])
def test_a_large_fit_is_exact_in_one_matrix_or_less(intercept, rng):
    X, Y, weights = data(rng, 3200, 2)
    model = Network(gamma=1, alpha=0.05, fit_intercept=intercept)
    tracemalloc.start()
    refined = model.fit(X, Y, weights).predict(X[:99])
    assert model.n_iter_ > 1
    diagnostics_start = tracemalloc.get_traced_memory()[1]
    model.leverages_.sum()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert diagnostics_start < 0.8 * 8 * 3200**2
    assert peak < 1.3 * 8 * 3200**2
    assert_allclose(
        refined,
        clone(model).set_params(alpha=[0.05]).fit(X, Y, weights).predict(X[:99]),
        atol=1e-10,
    )


@pytest.mark.parametrize("kernel", ["rbf", "matern", "poly"])
def test_past_the_budget_it_is_still_exact(kernel, rng):
    X, Y, weights = data(rng, 1500)
    model = Network(kernel, alpha=0.01)
    expected = model.fit(X, Y, weights).predict(X)
    with memory_budget(4):
        assert_allclose(model.fit(X, Y, weights).predict(X), expected, atol=1e-7)
        assert (model.solver_, model.residual_ < 1e-9) == ("cg", True)
        assert not hasattr(model, "leverages_")
        for refused in lambda: model.loo_predictions_, lambda: Network(alpha=[1, 2]).fit(X, Y):
            with pytest.raises(BudgetError, match=r"k-fold.*n_centers"):
                refused()


def test_an_iterative_solve_that_cannot_converge_says_why(rng):
    X, Y, _ = data(rng, 400, 1)
    with pytest.raises(ConvergenceError, match=r"relative residual .* at alpha=0\. Raise alpha"):
        Network(alpha=0, solver="cg").fit(X, Y)


@pytest.mark.parametrize("alpha", [1e-7, 0.1, 100])
@pytest.mark.parametrize("intercept", [True, False])
def test_centres_solve_the_reduced_problem(intercept, alpha, rng):
    X, Y, weights = data(rng, 400)
    kernel = km.RBF(0.3)
    with memory_budget(1):
        model = Network(kernel, alpha=alpha, n_centers=60, fit_intercept=intercept).fit(
            X, Y, weights
        )
    centres = X[model.center_indices_]
    features = np.linalg.solve(np.linalg.cholesky(kernel(centres)), kernel(centres, X)).T
    plain = Network("linear", alpha=alpha, fit_intercept=intercept).fit(features, Y, weights)
    assert len(centres) == 60
    assert_allclose(
        model.predict(X),
        Ridge(alpha, fit_intercept=intercept, solver="svd")
        .fit(features, Y, weights)
        .predict(features),
        atol=1e-7,
    )
    assert_allclose(
        kernel(X, centres) @ model.dual_coef_ + model.intercept_, model.predict(X), atol=1e-7
    )
    assert_allclose(model.loo_predictions_, plain.loo_predictions_, atol=1e-5)
    assert model.leverage([[30, 0, 0]]) > model.leverage_threshold_


def test_centres_are_those_of_scikit_learn_for_the_same_seed(rng):
    X, Y, _ = data(rng, 300)
    theirs = make_pipeline(Nystroem(gamma=0.3, n_components=40, random_state=7), Ridge()).fit(X, Y)
    ours = Network(gamma=0.3, n_centers=40, random_state=7).fit(X, Y)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-8)


def test_with_every_row_a_centre_nothing_is_approximated(rng):
    X, Y, weights = data(rng, 700, 5)
    exact, full = (Network(alpha=0.1, n_centers=m).fit(X, Y, weights) for m in (None, 999))
    assert_allclose(
        full.predict(X + 0.2, return_std=True), exact.predict(X + 0.2, return_std=True), atol=1e-7
    )


@pytest.mark.parametrize("classes", [2, 3])
def test_the_classifier_is_a_network_on_coded_labels(classes):
    X, y = load_iris(return_X_y=True)
    X, y = X[-50 * classes :: 3], np.array(list("abc"))[y[-50 * classes :: 3]]
    params = {"alpha": 0.5, "class_weight": {"b": 3}}
    ours, theirs = Classifier("linear", **params).fit(X, y), RidgeClassifier(**params).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)
    model, ones = Classifier(gamma=0.5, **params).fit(X, y), np.ones(len(y))
    assert_allclose(model.loo_decisions_, refits(model, X, y, ones, "decision_function"), atol=1e-9)
    assert_array_equal(model.loo_predictions_, refits(model, X, y, ones))


def test_the_loss_has_the_gradient_of_its_values(rng):
    X, Y, weights = data(rng)
    kernel = km.RBF([0.5, 0.2, 0.1])
    with jax.enable_x64(True):
        slopes, along_alpha = jax.jit(jax.grad(leave_one_out_loss, (0, 1)))(
            kernel, 0.1, X, Y, weights
        )

    def loss(step, alpha=0.1):
        return leave_one_out_loss(kernel.replace(gamma=kernel.gamma + step), alpha, X, Y, weights)

    assert_allclose(
        slopes.gamma, [(loss(h) - loss(-h)) / 2e-6 for h in 1e-6 * np.eye(3)], rtol=1e-5
    )
    assert_allclose(along_alpha, (loss(0, 0.100001) - loss(0, 0.099999)) / 2e-6, rtol=1e-5)


@pytest.mark.parametrize("cv", [ms.KFold(3), ms.LeaveOneOut()], ids=["k-fold", "leave-one-out"])
@pytest.mark.parametrize(
    "params",
    [
        {"gamma": 0.3},
        {},
        {"kernel": "linear"},
        {"gamma": 0.3, "fit_intercept": False, "solver": "cg"},
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::kernelmethods.selection.EdgeWarning")
def test_an_alpha_path_through_the_sharing_protocol_equals_refits(params, cv, rng):
    X, Y, weights = data(rng, 18)
    grid, scoring = {"alpha": np.logspace(-3, 1, 16)}, "neg_mean_squared_error"
    ours = km.GridSearch(Network(**params), grid, cv=cv, scoring=scoring).fit(X, Y, weights)
    plain = ms.GridSearchCV(Network(**params), grid, cv=cv, scoring=scoring).fit(
        X, Y, sample_weight=weights
    )
    scores = [plain.cv_results_[f"split{fold}_test_score"] for fold in range(plain.n_splits_)]
    expected = np.average(scores, axis=0, weights=weights if len(scores) == len(X) else None)
    assert_allclose(ours.cv_results_["mean_test_score"], expected, rtol=1e-8)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_leave_one_out_labels_through_the_protocol(class_weight, monkeypatch):
    X, y = (part[:101:2] for part in load_iris(return_X_y=True))  # the last class has one row
    model, built = Classifier(gamma=2, class_weight=class_weight), []
    expected = refits(model, X, y, np.ones(len(y)))
    build = dense.lower_triangle
    monkeypatch.setattr(dense, "lower_triangle", lambda *args: built.append(1) or build(*args))
    assert_array_equal(km.cross_validate(model, X, y, cv=ms.LeaveOneOut()).predictions, expected)
    assert len(built) == (len(y) if class_weight else 2)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"alpha": -1}, "alpha must be a finite number, at least 0"),
        ({"alpha": []}, "a number or a list"),
        ({"alpha": [1, np.nan]}, "alpha must be"),
        ({"criterion": "aic"}, "'loo', 'gcv'"),
        ({"solver": "primal"}, "needs kernel='linear'"),
        ({"solver": "cg", "alpha": [1, 2]}, "k-fold"),
        ({"solver": "cg", "n_centers": 5}, "its own solver"),
        ({"n_centers": 0}, "n_centers must be"),
        ({"n_centers": 30, "kernel": "sigmoid", "gamma": 2}, "indefinite"),
    ],
)
def test_bad_parameters_are_named(params, message, rng):
    with pytest.raises(ValueError, match=message):
        Network(**params).fit(*data(rng))


def test_error_bars_that_cannot_be_had_are_refused(rng):
    X, Y, _ = data(rng, 10)
    with pytest.raises(ValueError, match=r"at least 19 training rows.*highest level is 0\.909"):
        Network().fit(X, Y).predict_interval(X, 0.95)
    with pytest.raises(ValueError, match=r"k\(x, x\)"):
        Network("precomputed").fit(X @ X.T, Y).predict(X @ X.T, return_std=True)
