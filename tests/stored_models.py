"""Models of every kind. `python tests/stored_models.py FOLDER` writes the files of a format."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse, stats
from sklearn import preprocessing as steps
from sklearn.decomposition import PCA
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline

import kernelmethods as km

X = (np.arange(30)[:, None] * [7, 11, 17] % [29, 31, 23] - 12) / 8
QUANTITY = X[:, 0] * X[:, 1] + X[:, 2]
LABELS = np.array(["low", "mid", "high"])[np.argsort(np.argsort(QUANTITY)) // 10]
NUMBERS = pd.DataFrame(X, columns=["a", "b", "c"])
TABLE = NUMBERS.assign(kind=["u", "v"] * 15)
KERNEL = 2 * km.RBF([0.5, 1]).on([0, 1]) + km.Matern() * km.Polynomial(2) + km.Periodic()
SPACE = {"C": stats.loguniform(1, 9), "gamma": np.array([0.1, 1]), "degree": range(2, 4)}
SCALERS = (
    SimpleImputer(), steps.RobustScaler(), steps.MinMaxScaler(), steps.PowerTransformer(),
    steps.MaxAbsScaler(), steps.PolynomialFeatures(include_bias=False), SelectKBest(k=5), PCA(3),
    steps.QuantileTransformer(n_quantiles=9), steps.FunctionTransformer(np.log1p),
    steps.StandardScaler(), steps.Normalizer(),
)  # fmt: skip
MODELS = {
    "svc": (km.SVC(KERNEL, probability=True, class_weight={"low": 2}), X, LABELS),
    "sparse": (km.NuSVC(random_state=np.random.RandomState(0)), sparse.csr_matrix(X), LABELS),
    "precomputed": (km.SVC("precomputed", C=np.inf), km.RBF()(X), LABELS == "low"),
    "linear": (km.SVR("linear"), NUMBERS, QUANTITY),
    "nu_svr": (km.NuSVR("poly"), X, QUANTITY),
    "one_class": (km.OneClassSVM(), X, None),
    "network": (km.RegularizationNetwork(alpha=np.logspace(-3, 0, 4)), X, QUANTITY),
    "centres": (km.RegularizationNetworkClassifier(n_centers=9), X, LABELS),
    "kde": (km.KDE(bounds=(-2, None), adaptive=True), X[:, 0], None),
    "kde_full": (km.KDE("plug-in-full", kernel="biweight"), X, None),
    "discriminant": (km.KernelDiscriminant(loss=1 - np.eye(3)), X, LABELS),
    "scalers": (make_pipeline(*SCALERS, km.SVC()), X, LABELS),
    "grid": (km.GridSearch(km.SVR(), {"C": [1, 9]}, cv=KFold(3)), X, QUANTITY),
    "random": (km.RandomSearch(km.SVC(), SPACE, budget=3, loss=1 - np.eye(3)), X, LABELS),
    "genetic": (km.GeneticSearch(km.SVC(), SPACE, budget=5, max_kernels=2), X, LABELS),
    "annealing": (km.AnnealingSearch(km.SVC(), budget=3), X, LABELS),
    "gradient": (km.GradientSearch(km.RegularizationNetwork(), steps=2), X, QUANTITY),
    "forward": (make_pipeline(km.ForwardSelection(km.SVC(), 2), km.SVC()), NUMBERS, LABELS),
    "tuned": (km.selection.TunedModel("classification", cv=3), TABLE, LABELS),
}  # fmt: skip
METHODS = ("predict", "decision_function", "predict_proba", "predict_interval", "logpdf")


def answers(model, name):
    return {m: np.asarray(getattr(model, m)(MODELS[name][1])) for m in METHODS if hasattr(model, m)}


def search_with(checkpoint):
    space = {"C": [1, 10], "kernel": ["linear", km.RBF(0.5)]}
    return km.GridSearch(km.SVC(), space, cv=KFold(3), checkpoint=checkpoint).fit(X, LABELS)


if __name__ == "__main__":
    folder, expected = Path(sys.argv[1]), {}
    folder.mkdir()
    for name, (model, *data) in MODELS.items():
        km.save(model.fit(*data), folder / f"{name}.npz")
        expected |= {f"{name} {method}": value for method, value in answers(model, name).items()}
    np.savez_compressed(folder / "answers.npz", **expected)
    search_with(folder / "checkpoint.jsonl")
