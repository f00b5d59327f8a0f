"""Kernel, C and features by leave-one-out (Chen, Lu, Yang and Li 2004), on public data"""

import warnings

import numpy as np
from sklearn.datasets import load_diabetes, load_wine
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import StandardScaler

import kernelmethods as km
from kernelmethods import plot

KERNELS = {
    "linear": km.Linear(),
    "quadratic": km.Polynomial(2, 1 / 13, 1),
    "Gaussian": km.RBF(1 / 13),
    "sigmoid": km.Sigmoid(1 / 26),
}


def standardised(X):
    return StandardScaler().set_output(transform="pandas").fit_transform(X)


def run(out):
    X, y = load_wine(return_X_y=True, as_frame=True)
    ax = out.axes("kernels")
    for name, kernel in KERNELS.items():
        search = km.GridSearch(km.SVC(kernel), {"C": np.logspace(-2, 3, 11)}, cv="loo")
        with warnings.catch_warnings(action="ignore", category=km.selection.EdgeWarning):
            search.fit(standardised(X).to_numpy(), y)
        out.protocol(
            f"wine, {name}: rate of correctness at C = {search.best_params_['C']:.3g}",
            search.best_score_,
        )
        plot.validation_curve(search, label=name, ax=ax)
    ax.set(ylabel="Leave-one-out rate of correctness", ylim=(0.85, 1.005))

    X, y = load_diabetes(return_X_y=True, as_frame=True)
    rows = slice(None if out.full else 120)
    X, y = standardised(X[rows]), y[rows] / y[rows].std()
    models = {"k-NN": KNeighborsRegressor(10), "Gaussian SVR": km.SVR(gamma=0.1)}
    for ax, (name, model) in zip(out.axes("features", 1, 2), models.items(), strict=True):
        selection = km.ForwardSelection(model, 4, cv="loo").fit(X, y)
        out.protocol(
            f"diabetes, {name}: Q² with {', '.join(selection.path_.feature)}", selection.best_score_
        )
        plot.selection_path(selection, ax=ax).set(title=name, ylabel="Leave-one-out Q²")
    out.notes.append("The features are standardised once, on all the rows.")
