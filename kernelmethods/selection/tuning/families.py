"""The models that `tune` tries, from simple to complex, and how it narrows them down."""

import dataclasses
from typing import Any

import numpy as np
from scipy import sparse

from kernelmethods.base.sharing import Candidate
from kernelmethods.base.types import Matrix
from kernelmethods.regnet import RegularizationNetwork, RegularizationNetworkClassifier
from kernelmethods.selection import grids
from kernelmethods.selection.default_spaces import NETWORKS, powers
from kernelmethods.selection.spaces import Grid, combinations
from kernelmethods.selection.study import Study
from kernelmethods.svm import SVC, SVR

MODEL = "model"  # the Pipeline's last step
_MOST_NETWORK_ROWS = 8000  # with a kernel that is not linear


@dataclasses.dataclass(frozen=True)
class Scales:
    """Of the prepared data, so that the grids do not depend on its units."""

    gamma: float  # 1 / the features' total variance
    inner: float  # 1 / the mean squared length of a row
    target: float | None  # the sd of y; None for classes


def scales_of(X: Matrix, target: float | None) -> Scales:
    squares = float((X.multiply(X) if sparse.issparse(X) else X**2).sum()) / X.shape[0]
    spread = squares - np.square(X.mean(axis=0)).sum() if sparse.issparse(X) else X.var(0).sum()
    return Scales(
        _rounded(1 / (spread or 1)), _rounded(1 / (squares or 1)), target and _rounded(target)
    )


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def _grid(model: Any, **axes: list[Any]) -> Grid:
    return {MODEL: [model], **{f"{MODEL}__{name}": values for name, values in axes.items()}}


def family_of(candidate: Candidate) -> tuple[bool, str]:
    """Whether it is a network, and its kernel."""
    return isinstance(candidate[MODEL], NETWORKS), candidate[MODEL].kernel


def _linear_network(scales: Scales) -> Grid:
    kind = RegularizationNetworkClassifier if scales.target is None else RegularizationNetwork
    least = -4 if scales.target is None else -10
    return _grid(kind("linear"), alpha=powers(10, least, 2, _rounded(1 / scales.gamma)))


def begin(study: Study, scales: Scales) -> None:
    study.evaluate(combinations(_linear_network(scales)))


def usual_count(scales: Scales) -> int:
    """Of the candidates that `explore` evaluates, for the progress bar."""
    return 55 if scales.target is None else 170


def explore(study: Study, scales: Scales) -> None:
    """Each family on a coarse grid; then a finer one for the leader."""
    plans = _classes(study, scales) if scales.target is None else _quantities(study, scales)
    best = study.candidates[study.best()]
    grid = next(grid for grid in plans if grids.contains(grid, best))
    grids.refined(study, grid, best)


def _classes(study: Study, scales: Scales) -> list[Grid]:
    """A network costs far more than an SVM, so it is tried at the SVM's best width."""
    plans = [
        _grid(SVC("linear"), C=powers(4, -1, 3, scales.gamma)),
        _linear_network(scales),
        _grid(SVC("poly", degree=2, gamma=scales.inner, coef0=1.0), C=powers(4, -1, 3)),
        _grid(SVC("poly", degree=3, gamma=scales.inner, coef0=1.0), C=powers(4, -1, 2)),
    ]
    gaussian = _grid(SVC("rbf"), C=powers(4, -0.5, 3.5), gamma=powers(4, -2, 1, scales.gamma))
    study.evaluate(c for grid in (*plans, gaussian) for c in combinations(grid))
    plans.append(gaussian := grids.grown(study, gaussian, 4))
    gamma = grids.best_in(study, gaussian)[f"{MODEL}__gamma"]
    plans.append(
        _grid(RegularizationNetworkClassifier("rbf", gamma=gamma), alpha=powers(10, -2, 0))
    )
    study.evaluate(combinations(plans[-1]))
    return plans


def _quantities(study: Study, scales: Scales) -> list[Grid]:
    """A network tries every alpha at the price of one, and an SVR crawls at large C."""
    alphas, sd = powers(10**0.5, -20, 2), scales.target or 1.0
    alphas = [float(f"{alpha:.0e}") for alpha in alphas]
    plans = [
        _linear_network(scales),
        _grid(SVR("linear", epsilon=sd / 10), C=powers(4, -1, 2, sd * scales.gamma)),
        _grid(RegularizationNetwork("poly", degree=2, gamma=scales.inner, coef0=1.0), alpha=alphas),
        _grid(RegularizationNetwork("poly", degree=3, gamma=scales.inner, coef0=1.0), alpha=alphas),
    ]
    for grid in plans:
        study.evaluate(combinations(grid))
    gaussian = _grid(
        RegularizationNetwork("rbf"), alpha=alphas, gamma=powers(4, -2, 0, scales.gamma)
    )
    plans.append(gaussian := grids.grown(study, gaussian, 5, only=f"{MODEL}__gamma"))
    gamma = grids.best_in(study, gaussian)[f"{MODEL}__gamma"]
    gammas = powers(4, 0, 1, max(gamma, scales.gamma / 16))
    robust = _grid(SVR("rbf", epsilon=sd / 10), C=powers(4, -1, 2, sd), gamma=gammas)
    plans.append(grids.grown(study, robust, 1))
    return plans


def close_in(study: Study, earlier: Study, rows: int) -> None:
    """With more rows: around the earlier leader, and around the best Gaussian SVM."""
    leaders: dict[tuple[bool, str], Candidate] = {}
    for position in np.argsort([-found.score for found in earlier.evaluations], kind="stable"):
        if earlier.evaluations[position].failure is None:
            leaders.setdefault(
                family_of(earlier.candidates[position]), earlier.candidates[position]
            )
    affordable = [
        family
        for family in leaders
        if not family[0] or family[1] == "linear" or rows <= _MOST_NETWORK_ROWS
    ]
    linear = [family for family in affordable if family[1] == "linear"]
    study.evaluate(leaders[family] for family in linear[:1])
    for family in dict.fromkeys([*affordable[:1], *[f for f in affordable if f == (False, "rbf")]]):
        grids.grown(study, _around(leaders[family]), 2)


def _around(candidate: Candidate) -> Grid:
    """More rows bear a narrower kernel and less regularisation, so it leans that way."""
    factors = {"C": (1, 3), "alpha": (0.25, 1, 4), "gamma": (1, 2)}
    return {
        name: [value] if name == MODEL else [value * f for f in factors[name.rpartition("__")[2]]]
        for name, value in candidate.items()
    }
