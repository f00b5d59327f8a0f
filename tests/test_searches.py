import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.datasets import load_wine, make_classification, make_friedman1
from sklearn.feature_selection import SequentialFeatureSelector
from sklearn.model_selection import KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import parametrize_with_checks

import kernelmethods as km
from kernelmethods.selection import EdgeWarning, LeastLoss

X, Y = make_classification(150, 4, n_redundant=0, flip_y=0.1, random_state=0)
F, TARGET = make_friedman1(150, 8, noise=0.3, random_state=0)
SPACE = [
    {"kernel": ["linear"], "C": stats.loguniform(1e-2, 1e2)},
    {"kernel": ["poly"], "degree": stats.randint(2, 4), "gamma": [0.1], "coef0": [1]},
    {"kernel": ["rbf"], "C": stats.loguniform(1e-2, 1e3), "gamma": stats.loguniform(1e-3, 10)},
]
BUDGETED = km.RandomSearch, km.GeneticSearch, km.AnnealingSearch


def test_the_default_grid_is_libsvms_and_grows_to_the_best():
    table = pd.DataFrame(km.GridSearch(km.SVC()).fit(X, Y).cv_results_)[:110]
    assert sorted(set(np.log2(table.param_C.astype(float)))) == list(range(-5, 16, 2))
    assert sorted(set(np.log2(table.param_gamma.astype(float)))) == list(range(-15, 4, 2))
    grid = np.linspace(0, 1, 150)[:, None]
    search = km.GridSearch(make_pipeline("passthrough", km.SVC())).fit(
        grid, np.sin(22 * grid[:, 0]) > 0
    )
    assert search.best_params_["svc__gamma"] > 8
    assert search.best_score_ > 0.85


def test_default_grids_follow_the_units():
    plain, large = (km.GridSearch(km.SVR()).fit(F, TARGET * unit) for unit in (1, 1e6))
    assert_allclose(large.best_score_, plain.best_score_, atol=1e-3)
    assert km.GridSearch(km.SVC()).fit(X * 1e6, Y).best_score_ > 0.8
    alphas = km.GridSearch(km.RegularizationNetwork("linear")).fit(F, TARGET).cv_results_
    assert_allclose(min(alphas["param_alpha"]), 1e-12)


def test_a_users_grid_reports_its_edge_and_can_be_refined():
    with pytest.warns(EdgeWarning, match="C=0.1, the highest"):
        assert km.GridSearch(km.SVR(), {"C": [0.001, 0.1, 0.01]}).fit(F, TARGET).on_edge_ == {
            "C": "highest"
        }
    space, model = {"gamma": [0.001, 0.1, 10]}, km.RegularizationNetwork(alpha=0.01)
    coarse, fine = (km.GridSearch(model, space, refine=k).fit(F, TARGET) for k in (0, 5))
    dense = km.GridSearch(model, {"gamma": np.logspace(-3, 1, 100)}).fit(F, TARGET)
    assert coarse.best_score_ < fine.best_score_ > dense.best_score_ - 1e-4
    assert len(fine.cv_results_["params"]) == 13
    neighbours = km.GridSearch(KNeighborsClassifier(), {"n_neighbors": [1, 9, 99]}, refine=2)
    assert all(type(k) is int for k in neighbours.fit(X, Y).cv_results_["param_n_neighbors"])


def test_leave_one_out_chooses_by_pooled_predictions():
    x = np.arange(8.0)
    search = km.GridSearch(km.RegularizationNetwork("linear"), {"alpha": [1000, 0.001]}, cv="loo")
    assert search.fit(x[:, None], 2 * x).best_params_ == {"alpha": 0.001}


def test_ties_go_to_the_simplest_in_any_order():
    x, y = np.r_[-5:-2:0.25, 2:5:0.25][:, None], np.arange(24) // 12
    space = {"kernel": ["rbf", "linear"], "C": [10, 1, 100], "gamma": [0.1, 0.01]}
    for step in 1, -1:
        search = km.GridSearch(km.SVC(), {k: v[::step] for k, v in space.items()}).fit(x, y)
        assert search.best_params_ == {"kernel": "linear", "C": 1, "gamma": 0.01}
        other = km.GridSearch(KNeighborsClassifier(), {"n_neighbors": [1, 5][::step]}).fit(x, y)
        assert other.best_params_ == {"n_neighbors": 5}


def test_the_one_standard_error_rule():
    space, model = {"alpha": np.logspace(-5, 1, 25)}, km.RegularizationNetwork(gamma=0.1)
    best, simple = (
        km.GridSearch(model, space, select=s).fit(F, TARGET) for s in ("best", "one-se")
    )
    table = pd.DataFrame(best.cv_results_)
    near = table.mean_test_score >= best.best_score_ - table.standard_error[best.best_index_]
    assert (
        simple.best_params_["alpha"] == table.param_alpha[near].max() > best.best_params_["alpha"]
    )


@pytest.mark.parametrize("search", BUDGETED)
def test_a_budget_counts_distinct_candidates_and_a_seed_repeats(search):
    runs = [search(km.SVC(), SPACE, budget=20, n_jobs=n).fit(X, Y).cv_results_ for n in (None, 1)]
    assert len({str(params) for params in runs[0]["params"]}) == len(runs[0]["params"]) == 20
    assert runs[0]["params"] == runs[1]["params"]
    assert_array_equal(runs[0]["mean_test_score"], runs[1]["mean_test_score"])
    assert (
        search(km.SVC(), SPACE, budget=20, random_state=1).fit(X, Y).cv_results_["params"]
        != runs[0]["params"]
    )
    small = search(km.SVC(), {"C": [1, 2, 4], "shrinking": [True, False]}, budget=50).fit(X, Y)
    assert len(small.cv_results_["params"]) == 6
    assert len(search(km.SVR(), budget=1).fit(F, TARGET).best_params_) == 3


@pytest.mark.parametrize("search", BUDGETED[1:])
def test_strategies_climb_higher_than_chance(search):
    def mean(kind):
        runs = (
            kind(km.RegularizationNetwork(), budget=30, random_state=s, cv=KFold(3))
            for s in range(4)
        )
        return np.mean([run.fit(F[:80], TARGET[:80]).best_score_ for run in runs])

    assert mean(search) > mean(km.RandomSearch)


def test_sums_and_products_of_kernels_evolve(rng):
    x = rng.uniform(-10, 10, (120, 1))
    y, space = 3 * x[:, 0] + np.sin(4 * x[:, 0]), [{"kernel": ["linear"]}, {"gamma": [1, 2, 4]}]
    model = km.RegularizationNetwork(alpha=1e-3, gamma=1)
    single, composed = (
        km.GeneticSearch(model, space, max_kernels=k, budget=40).fit(x, y) for k in (1, 3)
    )
    assert "+" in repr(composed.best_params_["kernel"])
    assert 1 - composed.best_score_ < (1 - single.best_score_) / 2
    with pytest.raises(ValueError, match="Add gamma to the space"):
        km.GeneticSearch(km.SVR(), {"C": [1]}, max_kernels=2).fit(x, y)


def test_gradients_switch_noise_features_off():
    x, y = make_friedman1(250, 8, noise=0.3, random_state=0)
    search = km.GradientSearch(km.RegularizationNetwork()).fit(scale(x), y)
    gamma = search.best_params_["kernel"].gamma
    assert gamma[5:].max() < gamma[:3].min() / 10
    assert search.best_score_ > 0.99
    assert search.cv_results_["mean_test_score"][:-1].max() < 0.985
    assert_allclose(search.loss_curve_.min(), (1 - search.best_score_) * y.var(), 1e-3)


def test_gradients_learn_kernel_weights_for_classes():
    kernel = 1.0 * km.RBF(0.1).on([0, 1]) + 1.0 * km.Linear()
    model = km.RegularizationNetworkClassifier(kernel)
    search = km.GradientSearch(model, {"alpha": [1.0]}, steps=15).fit(X, Y)
    assert search.loss_curve_.min() < search.loss_curve_[0]
    assert search.best_estimator_.kernel_.k2.weight != 1
    with pytest.raises(ValueError, match="needs a regularization network"):
        km.GradientSearch(km.SVC()).fit(X, Y)


@pytest.mark.parametrize(
    "model", [km.SVC(), make_pipeline(StandardScaler(), KNeighborsClassifier())]
)
def test_forward_selection_equals_scikit_learns(model):
    wine, y = load_wine(return_X_y=True, as_frame=True)
    wine, cv = wine.iloc[:, 5:] / wine.iloc[:, 5:].std(), KFold(3, shuffle=True, random_state=0)
    ours = km.ForwardSelection(model, 2, cv=cv).fit(wine, y)
    plain = SequentialFeatureSelector(model, n_features_to_select=2, cv=cv).fit(wine, y)
    assert_array_equal(ours.transform(wine), plain.transform(wine))
    assert_allclose(
        ours.path_.score[2], km.cross_validate(model, wine[ours.path_.feature], y, cv=cv).score
    )


def test_forward_selection_stops_by_itself_and_shows_in_nested_folds():
    select = km.ForwardSelection(km.SVR(C=30), tol=0.01, cv=3)
    assert sorted(select.fit(F, TARGET).selected_) == [0, 1, 2, 3, 4]
    found = km.cross_validate(
        make_pipeline(StandardScaler(), select, km.SVR(C=30)), F, TARGET, cv=2
    )
    assert all(3 in features and 7 not in features for features in found.features)


@pytest.mark.parametrize(
    ("model", "space"),
    [(km.SVC(), {"C": [1, 10]}), (KNeighborsClassifier(), {"n_neighbors": [15]})],
)
@pytest.mark.parametrize("classes", [2, 3])
def test_decisions_minimise_the_loss(model, space, classes, rng):
    y = rng.integers(classes, size=3600)
    x, loss = y[:, None] + rng.normal(size=(3600, 1)), 1 - np.eye(classes)
    loss[0] *= 6
    search = km.GridSearch(model, space, loss=loss).fit(x[:600], y[:600])
    bayes = (stats.norm.pdf(x[600:], np.arange(classes)) @ loss).argmin(axis=1)
    cost, plain = -search.score(x[600:], y[600:]), model.fit(x[:600], y[:600]).predict(x[600:])
    assert cost < 1.12 * loss[y[600:], bayes].mean() < loss[y[600:], plain].mean()
    assert_array_equal(search.predict(x), (search.predict_proba(x) @ loss).argmin(axis=1))
    alone = LeastLoss(search.best_estimator_.estimator, loss).fit(x[:600], y[:600])
    assert_array_equal(alone.predict(x), search.predict(x))


def test_intervals_cover_new_rows():
    x, y = make_friedman1(2400, noise=1, random_state=0)
    search = km.GridSearch(km.SVR(), {"C": [3, 30]}).fit(x[:400], y[:400])
    low, high = search.predict_interval(x[400:], 0.9)
    assert 0.88 < np.mean((low < y[400:]) & (y[400:] < high)) < 0.95
    assert not hasattr(km.GridSearch(km.SVC()), "predict_interval")


def test_the_last_step_itself_can_be_searched():
    pipeline = Pipeline([("scale", StandardScaler()), ("m", km.SVC())])
    space = [{"m": [km.NuSVC()], "m__nu": [0.4]}, {"m": [KNeighborsClassifier()], "scale": [None]}]
    search = km.GridSearch(pipeline, space).fit(X, Y)
    for params, score in zip(
        *map(search.cv_results_.get, ("params", "mean_test_score")), strict=True
    ):
        assert_allclose(
            score, km.cross_validate(Pipeline(pipeline.steps[:]).set_params(**params), X, Y).score
        )


@pytest.mark.parametrize("space", [{"C": 1}, {"C": []}, {"kernel": "rbf"}, [], "C", [1]])
def test_a_bad_space_is_named(space):
    with pytest.raises(ValueError, match=r"needs a list|space must be"):
        km.RandomSearch(km.SVC(), space).fit(X, Y)


def _exemptions(estimator):
    if not isinstance(estimator, km.GridSearch):
        return {}
    names = itertools.product(["check_sample_weight_equivalence_on"], ["dense_data", "sparse_data"])
    return dict.fromkeys(map("_".join, names), "folds split rows, so weights cannot equal repeats")


@parametrize_with_checks(
    [
        km.GridSearch(km.SVC(), {"C": [1, 2]}, cv=2),
        km.AnnealingSearch(km.RegularizationNetwork(), {"alpha": [0.1, 1]}, cv=2),
        km.ForwardSelection(km.SVR(), 1, cv=2),
    ],
    expected_failed_checks=_exemptions,
)
def test_scikit_learn_contract(estimator, check):
    check(estimator)


@pytest.mark.parametrize("settings", [{"scoring": "roc_auc"}, {"loss": [[0, 3], [1, 0]]}])
def test_each_kind_of_estimator_answers_in_its_own_way(settings):
    models = [km.SVC(), KNeighborsClassifier()]
    alone = [km.GridSearch(model, {}, **settings).fit(X, Y).best_score_ for model in models]
    for template in models:
        search = km.GridSearch(Pipeline([("m", template)]), {"m": models}, **settings).fit(X, Y)
        assert_allclose(search.cv_results_["mean_test_score"], alone)


def test_ties_count_what_a_candidate_leaves_to_its_model():
    x, y = np.r_[-5:-2:0.25, 2:5:0.25][:, None], np.arange(24) // 12
    assert (
        km.GridSearch(km.SVC(), [{"gamma": [0.1]}, {"kernel": ["linear"]}]).fit(x, y).best_index_
        == 1
    )
    space = {"m": [km.SVC(C=100), km.SVC(C=20)]}
    assert km.GridSearch(Pipeline([("m", km.SVC())]), space).fit(x, y).best_index_ == 1


@pytest.mark.parametrize("kind", [km.GeneticSearch, km.AnnealingSearch])
@pytest.mark.parametrize("budget", [3, 4, 30])
def test_a_space_smaller_than_the_budget_is_exhausted(kind, budget, rng):
    X = rng.normal(size=(40, 2))
    search = kind(km.SVC(), {"C": [1, 10]}, budget=budget).fit(X, X[:, 0] > 0)
    assert sorted(search.cv_results_["param_C"]) == [1, 10]
