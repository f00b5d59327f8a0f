import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.base import clone, is_classifier
from sklearn.datasets import load_iris, make_classification
from sklearn.exceptions import FitFailedWarning
from sklearn.metrics import f1_score, make_scorer
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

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
    "any function": (km.SVC(), {"C": [1, 9]}, Y, lambda model, X, y: -len(model.support_)),
}


@pytest.mark.parametrize("case", CASES)
def test_shared_work_gives_the_scores_of_plain_refits(case):
    model, grid, y, scoring = CASES[case]
    model = clone(model).set_params(tol=1e-9)
    ours = km.GridSearch(model, grid, cv=FOLDS, scoring=scoring).fit(X, y)
    plain = ms.GridSearchCV(model, grid, cv=FOLDS, scoring=scoring).fit(X, y)
    for column in "split0_test_score", "split3_test_score", "mean_test_score", "std_test_score":
        assert_allclose(ours.cv_results_[column], plain.cv_results_[column], atol=1e-6)
    assert ours.best_params_ == plain.best_params_
    assert_allclose(ours.score(X, y), plain.score(X, y))
    assert_allclose(ours.predict(X), plain.predict(X))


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
