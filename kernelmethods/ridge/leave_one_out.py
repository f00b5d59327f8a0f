"""What exact leave-one-out residuals give: the choice of alpha, error bars and the domain."""

from collections.abc import Iterator

import numpy as np

from kernelmethods.base.intervals import covering_rank
from kernelmethods.base.types import Data, Floats
from kernelmethods.base.validation import row_count, take_rows
from kernelmethods.gram import row_blocks
from kernelmethods.ridge.problem import Residuals, System

CRITERIA = ("loo", "gcv")
_DOMAIN_LEVEL = 0.95
_PATH_ENTRIES = 2**24


def residual_path(system: System, alphas: Floats) -> Iterator[Residuals]:
    """For a few alphas at a time."""
    problem = system.problem
    if len(problem) < 2:
        raise ValueError(
            "Leave-one-out needs at least 2 rows with a positive weight; got 1 sample."
        )
    step = max(1, _PATH_ENTRIES // problem.targets.size)
    return (system.residuals(alphas[at : at + step]) for at in range(0, len(alphas), step))


def path_errors(system: System, alphas: Floats, criterion: str) -> Floats:
    """(alphas, targets): the weighted mean squared error. GCV gives all rows the mean leverage."""
    errors = []
    for values, slack in residual_path(system, alphas):
        slack = slack.mean(axis=0, keepdims=True) if criterion == "gcv" else slack
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            errors.append(((values / slack[..., None]) ** 2).sum(axis=0))
    return (
        np.nan_to_num(np.concatenate(errors), nan=np.inf, posinf=np.inf)
        / system.problem.weights.sum()
    )


def best_alpha(alphas: Floats, errors: Floats) -> float:
    """Of equally good ones the largest, which gives the smoothest function."""
    return float(alphas[errors <= errors.min() * (1 + 1e-12)].max())


class Diagnostics:
    """Of the fit with one alpha for each target. Arrays are (rows of positive weight, targets).

    Read as a Gaussian process, a new observation has the variance amplitude² (v(x) + alpha / w).
    The amplitude makes the leave-one-out residuals, each divided by its own such sd, have size 1.
    """

    def __init__(self, system: System, alphas: Floats) -> None:
        self.system, problem = system, system.problem
        self.alphas, self.which = np.unique(alphas, return_inverse=True)
        self.nuggets = np.maximum(self.alphas, system.floor)
        values, slack, start = np.empty(problem.targets.shape), np.empty(problem.targets.shape), 0
        for found in residual_path(system, self.alphas):
            targets = np.flatnonzero(
                (start <= self.which) & (self.which < start + found.slack.shape[1])
            )
            values[:, targets] = found.values[:, self.which[targets] - start, targets]
            slack[:, targets] = found.slack[:, self.which[targets] - start]
            start += found.slack.shape[1]
        self.leverages = 1 - slack
        self.residuals = values / slack / problem.roots[:, None]

        noise = self.nuggets[self.which] / problem.weights[:, None]
        variances = noise / abs(slack)
        self.scores = np.sort(abs(self.residuals) / np.sqrt(variances), axis=0)
        self.amplitude = np.sqrt((self.scores**2).mean(axis=0))
        self.noise_variance = self.nuggets[self.which] / problem.weights.mean()
        held_out_leverages = np.sort((variances - noise) / self.noise_variance, axis=0)
        rank = min(covering_rank(len(problem), _DOMAIN_LEVEL), len(problem))
        self.threshold = held_out_leverages[rank - 1]

    def leverage(self, X: Data) -> Floats:
        problem = self.system.problem
        blocks = row_blocks(row_count(X), min(len(problem), 2**12))
        centred = np.concatenate(
            [self.system.variance(take_rows(X, b), self.alphas) for b in blocks]
        )
        of_intercept = problem.intercept * self.nuggets / problem.weights.sum()
        return np.asarray(
            (np.maximum(centred, 0) + of_intercept)[:, self.which] / self.noise_variance
        )

    def spread(self, X: Data) -> Floats:
        """The sd of a new observation of average weight, at amplitude 1."""
        return np.sqrt((1 + self.leverage(X)) * self.noise_variance)
