"""Kernel shape and overfitting (Lin's Machine Learning Techniques; Learning From Data)"""

import numpy as np
from sklearn.datasets import make_moons

import kernelmethods as km
from kernelmethods import plot
from paper_repro.data import fetch

QUADRATIC = km.Polynomial(2, 1, 1)
# Training and test error: a digit against the rest, and 1 against 5 for each C.
AGAINST_THE_REST = {0: (0.10588, 0.11161), 1: (0.01440, 0.02192)}
AGAINST_FIVE = {
    0.01: (0.00384, 0.02358), 1: (0.00448, 0.02123), 100: (0.00320, 0.01887),
    1e4: (0.00256, 0.02358), 1e6: (0.00064, 0.02358),
}  # fmt: skip


def boundaries(out):
    X, y = make_moons(40, noise=0.2, random_state=out.seed)
    kernels = {f"(1 + {g:g} u·v)²": km.Polynomial(2, g, 1) for g in (0.001, 1, 1000)}
    kernels |= {f"Gaussian, gamma {gamma}": km.RBF(gamma) for gamma in (1, 10, 100)}
    for at, (ax, name) in enumerate(
        zip(out.axes("boundaries", 2, 3, (3.8, 3.2)).flat, kernels, strict=True)
    ):
        model = km.SVC(kernels[name], C=100).fit(X, y)
        plot.decision_regions(model, X, y, ax=ax).set_title(name)
        ax.get_legend().set_visible(at == 0)
        out.protocol(f"support vectors, {name}", len(model.support_))

    u, v = X.T
    mapped = np.c_[np.sqrt(2) * X, u**2, v**2, np.sqrt(2) * u * v]
    by_kernel = km.SVC(QUADRATIC, tol=1e-9).fit(X, y).decision_function(X)
    by_map = km.SVC("linear", tol=1e-9).fit(mapped, y).decision_function(mapped)
    out.protocol(
        "largest gap between the quadratic kernel and its map", abs(by_kernel - by_map).max()
    )


def hard_margin(out):
    X, y = [(1, 0), (0, 1), (0, -1), (-1, 0), (0, 2), (0, -2), (-2, 0)], [-1] * 3 + [1] * 4
    model = km.SVC(QUADRATIC, C=np.inf, tol=1e-9).fit(X, y)
    u, v = points = np.random.default_rng(out.seed).normal(size=(2, 100))
    gap = abs(model.decision_function(points.T) - (8 * u**2 - 16 * u + 6 * v**2 - 15) / 9).max()
    out.reference("hard margin: gap to (8 x1² - 16 x1 + 6 x2² - 15) / 9", 0, gap, 1e-6)


def digits(out):
    parts = [np.loadtxt(fetch(f"usps_features.{part}")) for part in ("train", "test")]

    def compare(name, model, tables, digit, targets):
        train, test = ((table[:, 1:], table[:, 0] == digit) for table in tables)
        model.fit(*train)
        for kind, rows, target in zip(("training", "test"), (train, test), targets, strict=True):
            out.reference(f"{name}: {kind} error", target, 1 - model.score(*rows), 1e-5)

    for digit, targets in AGAINST_THE_REST.items():
        compare(f"{digit} against the rest", km.SVC(QUADRATIC, C=0.01), parts, digit, targets)
    pair = [part[np.isin(part[:, 0], (1, 5))] for part in parts]
    for C, targets in AGAINST_FIVE.items():
        compare(f"1 against 5, C {C:g}", km.SVC(gamma=1, C=C), pair, 1, targets)


def run(out):
    boundaries(out)
    hard_margin(out)
    digits(out)
