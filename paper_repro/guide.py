"""A Practical Guide to Support Vector Classification (Hsu, Chang and Lin)"""

from sklearn.datasets import load_breast_cancer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler

import kernelmethods as km
from kernelmethods import plot
from paper_repro.data import fetch

# The tuned (C, gamma), and the accuracy in percent of the raw, scaled and tuned models.
PUBLISHED = {
    "svmguide1": ((2, 2), (66.925, 96.15, 96.875)),
    "svmguide2": ((2, 0.5), (56.5, 78.5, 85.2)),
    "svmguide3": ((128, 0.125), (2.44, 12.20, 87.80)),
}


def scaled(**params):
    return make_pipeline(MinMaxScaler((-1, 1)), km.SVC(**params))


def read(name):
    if name.endswith(".csv"):
        X, y = km.read_table(fetch(name), target=0)
        return X.to_numpy(), y
    X, y = km.read_libsvm(fetch(name))
    return X.toarray(), y


def accuracy(name, model):
    if name == "svmguide2":  # it has no test set
        return km.cross_validate(model, *read(name)).score
    suffix = ".csv" if name == "svmguide3" else ""
    return model.fit(*read(name + suffix)).score(*read(f"{name}.t{suffix}"))


def run(out):
    search = km.GridSearch(scaled(), refine=1).fit(*load_breast_cancer(return_X_y=True))
    chosen = ", ".join(f"{value:g}" for value in search.best_params_.values())
    out.protocol("breast cancer: C, gamma from the grid and a finer one", chosen)
    out.protocol("breast cancer: 5-fold error %", 100 * (1 - search.best_score_))
    plot.heat_map(search, ax=out.axes("grid")).set_title("Breast cancer")

    for name, ((C, gamma), targets) in PUBLISHED.items():
        models = {
            "raw": km.SVC(gamma="auto"),
            "scaled": scaled(gamma="auto"),
            "tuned": scaled(C=C, gamma=gamma),
        }
        for (kind, model), target in zip(models.items(), targets, strict=True):
            tolerance = 2.5 if name == "svmguide2" else 0.025
            out.published(
                f"{name}, {kind}: accuracy %", target, 100 * accuracy(name, model), tolerance
            )
    out.notes.append(
        "Scaled svmguide1 differs by one test row, whose decision is 0.0002 at the exact optimum: "
        "within the tolerance of the published run. The folds of svmguide2 were not published."
    )
