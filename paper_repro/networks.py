"""Regularization networks (Vidnerová and Neruda 2014, and earlier work)"""

import warnings

import numpy as np
from scipy.stats import loguniform
from sklearn.datasets import load_diabetes, load_sample_image

import kernelmethods as km
from kernelmethods import plot
from paper_repro.data import fetch

PROBEN1 = {
    "cancer": (1.85, 3.01, 2.76), "card": (9.94, 12.55, 12.19),
    "diabetes": (16.18, 17.06, 15.91), "glass": (7.58, 7.90, 7.68),
}  # fmt: skip


def image(out):
    """The network solves (N gamma I + K) w = y, so alpha is N times the regularisation."""
    grey = load_sample_image("china.jpg")[40:340, 60:360].mean(axis=2) / 255
    grey = grey.reshape(50, 6, 50, 6).mean(axis=(1, 3))
    pixels, finer = (np.indices((50 * k, 50 * k)).reshape(2, -1).T / k for k in (1, 2))
    panels, strengths = out.axes("image", 4, 5, (1.9, 2)), (0, 1e-5, 1e-4, 1e-3, 1e-2)
    for row, width in zip(panels, (0.5, 1, 1.5, 2), strict=True):
        for ax, strength in zip(row, strengths, strict=True):
            model = km.RegularizationNetwork(
                gamma=width**-2, alpha=grey.size * strength, fit_intercept=False
            )
            drawn = model.fit(pixels, grey.ravel()).predict(finer).reshape(100, 100)
            ax.imshow(drawn, cmap="gray", vmin=0, vmax=1)
            ax.set_title(f"b = {width}, reg. {strength:g}", fontsize="small")
            ax.set_axis_off()


def strategies(out):
    X, y = load_diabetes(return_X_y=True, scaled=True)
    X, y, alpha = X[:200] * np.sqrt(len(X)), y[:200], loguniform(1e-6, 1e3)
    space = [
        {
            "kernel": ["rbf", "laplacian", "rational_quadratic"],
            "gamma": loguniform(1e-4, 10),
            "alpha": alpha,
        },
        {"kernel": ["linear"], "alpha": alpha},
    ]
    model, settings = (
        km.RegularizationNetwork(),
        {"scoring": "neg_root_mean_squared_error", "cv": "loo"},
    )
    seeds = range(out.seed, out.seed + (20 if out.full else 5))
    runs = {"grid": [km.GridSearch(model, space, **settings)]}
    for name, search in ("genetic", km.GeneticSearch), ("annealing", km.AnnealingSearch):
        runs[name] = [
            search(model, space, budget=60, random_state=seed, **settings) for seed in seeds
        ]
    runs = {name: [search.fit(X, y) for search in searches] for name, searches in runs.items()}
    best, ax = (
        max(s.best_score_ for searches in runs.values() for s in searches),
        out.axes("strategies"),
    )
    for name, searches in runs.items():
        close = [np.append(s.cv_results_["mean_test_score"] > 1.01 * best, True) for s in searches]
        out.protocol(
            f"{name}: median evaluations to within 1% of the best",
            np.median([1 + c.argmax() for c in close]),
        )
        plot.search_progress(searches, name, ax=ax)
    ax.set(xscale="log", ylim=(-0.995 * best, -1.1 * best))
    out.notes.append(
        "The talk reports that annealing needs the fewest evaluations. The count for a grid "
        "depends on where in its order a good point happens to lie."
    )


def proben1(out):
    for name, targets in PROBEN1.items():
        for split, target in enumerate(targets, 1):
            lines = fetch(f"{name}{split}.dt").read_text().splitlines()
            counts, table = (
                [int(line.partition("=")[2]) for line in lines[:7]],
                np.loadtxt(lines[7:]),
            )
            X, Y = np.split(table, [counts[0] + counts[1]], axis=1)
            train = counts[4] + counts[5]
            search = km.GridSearch(
                km.RegularizationNetwork(fit_intercept=False),
                {"gamma": 2.0 ** -np.arange(-2, 11), "alpha": np.logspace(-8, 2, 21)},
                cv="loo",
                scoring="neg_mean_squared_error",
            )
            with warnings.catch_warnings(action="ignore", category=km.selection.EdgeWarning):
                search.fit(X[:train], Y[:train])
            error = 100 * np.mean((search.predict(X[train:]) - Y[train:]) ** 2)
            out.reference(f"Proben1 {name}{split}: test error", target, error, 0.05 * target)


def run(out):
    image(out)
    strategies(out)
    proben1(out)
