import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.metrics import f1_score, make_scorer, r2_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder

import kernelmethods as km
from kernelmethods import gram
from kernelmethods.svm.estimator import SVM

X, Y = make_classification(120, 5, n_informative=4, n_redundant=0, n_classes=3, random_state=0)
TARGET = X[:, 0] * X[:, 1] + X[:, 2]
FOLDS = ms.KFold(4, shuffle=True, random_state=1)
GAMMAS = {"gamma": [0.05, "scale"]}
CASES = {
    "two classes": (km.SVC(), {"C": [30, 0.1, 1], **GAMMAS}, Y == 0, "roc_auc"),
    "many classes": (km.SVC(), {"C": [0.1, 5], "class_weight": [None, "balanced"]}, Y, None),
    "kernels": (
        km.SVC(),
        [{"kernel": ["linear", "poly"]}, {"kernel": [km.Matern()]}],
        Y,
        "f1_macro",
    ),
    "kernel fields": (
        km.SVC(km.RBF()),
        {"kernel__gamma": [0.1, 1]},
        Y,
        make_scorer(f1_score, average="macro"),
    ),
    "indefinite": (km.SVC("sigmoid", gamma=1), {"C": [0.1, 1, 100]}, Y, None),
    "nu": (km.NuSVC(), {"nu": [0.2, 0.5], **GAMMAS}, Y, None),
    "regression": (km.SVR(), {"C": [1, 50], "epsilon": [0, 0.5], **GAMMAS}, TARGET, None),
    "linear regression": (km.SVR("linear"), {"C": [1, 50]}, TARGET, "neg_mean_absolute_error"),
    "nu regression": (
        km.NuSVR(),
        {"C": [1, 9], "nu": [0.2, 0.6]},
        TARGET,
        "neg_mean_squared_error",
    ),
    "one class": (km.OneClassSVM(), {"nu": [0.1, 0.5]}, np.where(Y, 1, -1), "roc_auc"),
    "probabilities": (km.SVC(probability=True), {"C": [1, 9]}, Y, "neg_log_loss"),
    "network": (
        km.RegularizationNetwork(),
        {"alpha": np.logspace(-3, 1, 7), **GAMMAS},
        TARGET,
        None,
    ),
    "network classes": (km.RegularizationNetworkClassifier(), {"alpha": [0.1, 1]}, Y, None),
    "hard margin": (km.SVC(gamma=1), {"C": [1, 10, np.inf]}, Y, None),
    "any function": (
        km.SVC(),
        {"C": [1, 9]},
        Y,
        lambda model, X, y: -len(repr(model)) - model.score(X, y),
    ),
}


pytestmark = pytest.mark.filterwarnings("ignore::kernelmethods.selection.EdgeWarning")


@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("case", CASES)
def test_shared_work_gives_the_scores_of_plain_refits(case, piped):
    model, grid, y, scoring = CASES[case]
    model = clone(model).set_params(tol=1e-9)
    if piped:
        model = Pipeline([("scale", StandardScaler()), ("m", model)])
        branches = [grid] if isinstance(grid, dict) else grid
        grid = [
            {f"m__{k}": v for k, v in b.items()} | {"scale__with_std": [True, False]}
            for b in branches
        ]
    ours = km.GridSearch(model, grid, cv=FOLDS, scoring=scoring).fit(X, y)
    plain = ms.GridSearchCV(model, grid, cv=FOLDS, scoring=scoring).fit(X, y)
    for column in "split0_test_score", "split3_test_score", "mean_test_score", "std_test_score":
        assert_allclose(ours.cv_results_[column], plain.cv_results_[column], atol=1e-6)
    assert_allclose(ours.best_score_, plain.best_score_, atol=1e-6)
    assert_allclose(
        ours.predict(X), clone(model).set_params(**ours.best_params_).fit(X, y).predict(X)
    )


def test_one_gram_matrix_serves_each_kernel(monkeypatch):
    entries, fits = [], []
    fill, fit = gram.KernelGram.fill, SVM._fit
    monkeypatch.setattr(
        gram.KernelGram, "fill", lambda g, r, o: (entries.append(len(r)), fill(g, r, o))
    )
    monkeypatch.setattr(SVM, "_fit", lambda *args: (fits.append(1), fit(*args)))
    km.GridSearch(km.SVC(), {"C": [0.1, 1, 10], "gamma": [0.1, 1]}).fit(X, Y == 0)
    assert len(fits) == 1  # the winner
    assert sum(entries) <= 3 * len(X)


@pytest.mark.parametrize("given", ["dense", "sparse", "frame", "precomputed", "no room"])
def test_weighted_predictions_equal_refits(given, rng):
    weights, model = rng.choice([0, 0.5, 2], len(X)), km.SVR(gamma=0.1, tol=1e-9)
    expected = ms.cross_val_predict(model, X, TARGET, cv=FOLDS, params={"sample_weight": weights})
    data = {"sparse": sparse.csc_array(X), "frame": pd.DataFrame(X), "precomputed": km.RBF(0.1)(X)}
    changes = {"precomputed": {"kernel": "precomputed"}, "no room": {"cache_size": 0.01}}
    model.set_params(**changes.get(given, {}))
    found = km.cross_validate(model, data.get(given, X), TARGET, cv=FOLDS, sample_weight=weights)
    assert_allclose(found.predictions, expected, atol=1e-6)
    assert found.score == found.fold_scores.mean()


@pytest.mark.parametrize(
    "model", [KNeighborsClassifier(), make_pipeline(StandardScaler(), km.SVC())]
)
def test_other_estimators_are_refitted(model):
    found = km.cross_validate(model, X, Y, cv=FOLDS)
    assert_allclose(found.fold_scores, ms.cross_val_score(model, X, Y, cv=FOLDS))


def test_a_fold_may_lack_a_class():
    X, y = load_iris(return_X_y=True)
    found = km.cross_validate(km.SVC(), X, y, cv=ms.KFold(3))
    assert_array_equal(found.predictions, ms.cross_val_predict(km.SVC(), X, y, cv=ms.KFold(3)))


def test_an_integer_shuffles_a_sorted_file_and_keeps_groups_together():
    X, y = load_iris(return_X_y=True)
    assert km.cross_validate(km.SVR(), X, y, cv=3).score > 0.9
    assert km.cross_validate(km.SVR(), X, y, cv=3, groups=np.arange(150) // 25).score < 0.9
    assert repr(km.cross_validate(km.SVC(), X, y, cv=3)).startswith("CrossValidation(score=0.9")


def test_an_invalid_candidate_ranks_last_with_its_reason():
    with pytest.warns(FitFailedWarning, match="2 of 3 candidates"):
        search = km.GridSearch(km.NuSVC(), {"nu": [-1, 0.3, 0.99]}).fit(X, Y == 0)
    table = pd.DataFrame(search.cv_results_)
    assert table.rank_test_score.tolist() == [2, 1, 2]
    assert "nu must be" in table.failure[0]
    assert "infeasible" in table.failure[2]
    assert is_classifier(search)
    with pytest.warns(FitFailedWarning, match="class_weight names"):
        km.GridSearch(km.SVC(), {"class_weight": [{7: 1}, None]}).fit(X, Y)
    with pytest.raises(ValueError, match=r"All 2 candidates failed.*C=-1"):
        km.GridSearch(km.SVC(), {"C": [-1, 0]}).fit(X, Y)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: km.cross_validate(km.SVC(), X, Y, cv=1), "cv must be"),
        (lambda: km.cross_validate(km.SVC(C=-1), X, Y), "C must be"),
        (lambda: km.cross_validate(km.SVC(), X, Y[1:]), "inconsistent"),
        (lambda: km.cross_validate(km.SVC(), X * np.nan, Y), "NaN"),
        (lambda: km.cross_validate(km.OneClassSVM(), X), "Pass scoring"),
        (lambda: km.GridSearch(km.SVC(), {"c": [1]}).fit(X, Y), "Invalid parameter 'c'"),
        (
            lambda: km.GridSearch(km.SVC(), dict.fromkeys("abc", range(999))).fit(X, Y),
            "combinations",
        ),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()


@pytest.mark.parametrize(
    ("model", "y"),
    [
        (km.SVC(gamma=0.2, C=5), Y == 0),
        (km.SVC(gamma=0.2, C=5, class_weight={0: 3}), Y),
        (km.SVC(gamma=0.2, C=0.01), Y == 0),
        (km.SVC("linear", C=3), Y),
        (km.SVC(gamma=2, C=np.inf), Y == 0),
        (km.SVC(class_weight="balanced"), Y),
        (km.SVC(C=0.01, gamma=0.1, class_weight="balanced"), Y == 0),
        (km.NuSVC(gamma=0.2, nu=0.3), Y),
        (km.SVR(gamma=0.2, C=10), TARGET),
        (km.SVR("linear", epsilon=0), TARGET),
        (km.SVR(gamma=0.2, epsilon=4), TARGET),
        (km.NuSVR(gamma=0.2), TARGET),
        (km.OneClassSVM(gamma=0.2), Y),
        (km.RegularizationNetwork(gamma=0.2), TARGET),
        (km.RegularizationNetworkClassifier(class_weight="balanced"), Y),
    ],
    ids=lambda value: repr(value) if hasattr(value, "fit") else "",
)
@pytest.mark.parametrize("room", [2048, 0.001])
def test_leave_one_out_equals_refits(model, y, room, rng, monkeypatch):
    rows = np.r_[:40, :6]  # with duplicates
    weights, model = rng.choice([0, 1, 2], 46, p=[0.1, 0.6, 0.3]), clone(model).set_params(tol=1e-9)
    method = "decision_function" if hasattr(model, "decision_function") else "predict"
    expected = [
        getattr(clone(model).fit(X[rows][a], y[rows][a], weights[a]), method)(X[rows][b])[0]
        for a, b in ms.LeaveOneOut().split(rows)
    ]
    seen = []
    scorer = make_scorer(lambda _, values, **__: seen.append(values) or 0.0, response_method=method)
    if isinstance(model, SVM):
        monkeypatch.setattr("kernelmethods.svm.sharing.budget_entries", lambda: room * 2**17)
    km.cross_validate(model, X[rows], y[rows], cv="loo", scoring=scorer, sample_weight=weights)
    assert_allclose(seen[0], expected, atol=1e-5)


def test_leave_one_out_pools_its_predictions():
    model = km.RegularizationNetwork(gamma=0.1)
    found = km.cross_validate(model, X, TARGET, cv="loo")
    assert_allclose(found.score, r2_score(TARGET, found.predictions))
    assert_allclose([found.pooled_score, found.fold_scores.mean()], found.score)
    for cv in ms.LeaveOneOut(), list(ms.LeaveOneOut().split(X)), 120:
        own = km.cross_validate(
            model, X, TARGET, cv=cv, scoring=lambda m, X, y: r2_score(y, m.predict(X))
        )
        assert_allclose(own.score, found.score)
    errors = km.cross_validate(model, X, TARGET, cv="loo", scoring="neg_mean_squared_error")
    assert_allclose(errors.standard_error, errors.fold_scores.std(ddof=1) / np.sqrt(120))
    with pytest.raises(ValueError, match="stratified k-fold"):
        km.cross_validate(km.SVC(), X, Y == 0, cv="loo", scoring="roc_auc")


def test_leave_one_out_of_groups_and_of_a_lone_row():
    groups, y = np.arange(120) // 4, np.r_[7, Y[1:]]
    found = km.cross_validate(km.SVC(gamma=0.1), X, Y, cv="loo", groups=groups)
    plain = ms.cross_val_predict(km.SVC(gamma=0.1), X, Y, cv=ms.LeaveOneGroupOut(), groups=groups)
    assert_array_equal(found.predictions, plain)
    assert km.cross_validate(km.SVC(gamma=0.1), X, y, cv="loo").predictions[0] != 7


def test_repeating_folds_does_not_shrink_the_standard_error_to_nothing():
    found = km.cross_validate(km.SVC(), X, Y, cv=ms.RepeatedKFold(n_repeats=8, random_state=0))
    assert_allclose(found.standard_error, found.fold_scores.std(ddof=1) * np.sqrt(1 / 40 + 1 / 4))
    assert found.predictions is None


def test_a_loss_matrix_is_read_as_true_by_predicted():
    names, loss = np.array(["b", "a", "c"])[Y], np.arange(9).reshape(3, 3) * (1 - np.eye(3))
    found = km.cross_validate(km.SVC(), X, names, cv=FOLDS, loss=loss)
    table = pd.DataFrame(loss, list("abc"), list("abc"))
    costs = [table.loc[pair] for pair in zip(names, found.predictions, strict=True)]
    assert_allclose(found.score, -np.mean(costs))
    assert km.cross_validate(km.SVC(), X, names, cv=FOLDS, loss=table[::-1]).score == found.score
    with pytest.raises(ValueError, match="3 x 3"):
        km.cross_validate(km.SVC(), X, names, loss=np.eye(2))


def test_a_pipeline_shares_and_leaks_nothing(rng, monkeypatch):
    noise, y = rng.normal(size=(60, 2000)), np.arange(60) % 2
    monkeypatch.setattr(SVM, "_fit", None)
    assert km.cross_validate(make_pipeline(SelectKBest(), km.SVC()), noise, y).score < 0.7
    monkeypatch.undo()
    model = make_pipeline(TargetEncoder(cv=ms.KFold(3)), km.SVR(tol=1e-9))
    found = km.cross_validate(model, X.round(), TARGET, cv=FOLDS)
    assert_allclose(
        found.predictions, ms.cross_val_predict(model, X.round(), TARGET, cv=FOLDS), atol=1e-6
    )


def test_distances_are_computed_once_for_all_widths(rng, monkeypatch):
    wide, grid = rng.normal(size=(120, 80)) + Y[:, None] / 4, {"gamma": [0.001, 0.01, "scale"]}
    plain = ms.GridSearchCV(km.SVC(tol=1e-9), grid, cv=FOLDS).fit(wide, Y)
    monkeypatch.setattr(gram.KernelGram, "fill", None)
    monkeypatch.setattr(SVM, "fit", lambda self, *_: self)
    ours = km.GridSearch(km.SVC(tol=1e-9), grid, cv=FOLDS).fit(wide, Y)
    assert_allclose(ours.cv_results_["mean_test_score"], plain.cv_results_["mean_test_score"])


def test_nested_cross_validation_passes_groups_in_and_choices_out(rng):
    groups = np.arange(120) // 4
    replicates = pd.DataFrame(X[groups] + rng.normal(0, 0.01, X.shape), columns=list("abcde"))
    y, space = rng.normal(size=30)[groups], {"svr__C": [1e-3, 100], "svr__gamma": [1e-3, 3]}
    search = km.GridSearch(make_pipeline(SelectKBest(k=4), km.SVR()), space, cv=3)
    search.set_params(estimator__selectkbest__score_func=lambda X, y: X.var(axis=0))
    found = km.cross_validate(search, replicates, y, cv=3, groups=groups)
    train, _ = next(ms.GroupKFold(3, shuffle=True, random_state=0).split(y, y, groups))
    inner = search.fit(replicates.iloc[train], y[train], groups=groups[train])
    assert found.best_params[0] == inner.best_params_
    assert inner.best_score_ < 0.5
    assert found.features[0].tolist() == inner.best_estimator_[:-1].get_feature_names_out().tolist()


@pytest.mark.parametrize(
    ("model", "y"), [(km.SVC(gamma=0.1), Y), (km.RegularizationNetwork(gamma=0.1), TARGET)]
)
def test_permutations_tell_signal_from_noise(model, y, rng):
    found = km.permutation_test(model, X, y, n_permutations=19)
    assert found.pvalue == 0.05
    assert_allclose(found.score, km.cross_validate(model, X, y).score, atol=0.01)
    piped = km.permutation_test(make_pipeline("passthrough", model), X, y, n_permutations=19)
    assert_allclose(piped.permutation_scores, found.permutation_scores, atol=0.02)
    noise = [
        km.permutation_test(model, X, rng.permutation(y), n_permutations=19) for _ in range(12)
    ]
    assert 0.3 < np.mean([each.pvalue for each in noise]) < 0.75


def test_replicates_swap_their_targets_whole():
    groups = np.arange(120) // 3
    found = km.permutation_test(km.SVC(), X[groups], Y[groups], groups=groups, n_permutations=9)
    assert found.permutation_scores.std() > 0


def test_a_subclass_is_scored_by_its_own_methods(rng):
    class Contrary(km.SVC):
        def predict(self, X):
            return ~super().predict(X)

    X = rng.normal(size=(60, 2))
    hard = km.cross_validate(km.SVC(C=np.inf), X, X[:, 0] > 0).score
    assert km.cross_validate(Contrary(C=np.inf), X, X[:, 0] > 0).score == pytest.approx(1 - hard)
