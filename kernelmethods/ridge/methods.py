"""Which way to solve a problem, within the memory budget."""

import contextlib
from typing import NamedTuple

import numpy as np

from kernelmethods.base.errors import BudgetError, ConvergenceError
from kernelmethods.base.memory import MEGABYTE, budget_entries
from kernelmethods.base.types import Floats
from kernelmethods.kernels import Kernel, Linear
from kernelmethods.ridge.bases import CentreBasis, LinearBasis
from kernelmethods.ridge.dense import Cholesky, Spectral
from kernelmethods.ridge.iterative import solve_by_single_precision, solve_matrix_free
from kernelmethods.ridge.primal import Primal
from kernelmethods.ridge.problem import Fit, Problem, System
from kernelmethods.ridge.tridiagonal import Tridiagonal

SOLVERS = ("auto", "cholesky", "primal", "cg")
_PRIMAL_MATRICES = 6  # of the basis size squared, at the peak of a primal fit


class Settings(NamedTuple):
    solver: str
    tol: float
    centres: int | None
    seed: int


def choose_method(problem: Problem, settings: Settings) -> str:
    if settings.centres is not None:
        if settings.solver != "auto":
            raise ValueError(f"n_centers has its own solver; drop solver={settings.solver!r}.")
        return "nystrom"
    kernel = problem.kernel
    linear = type(kernel) is Linear and (problem.intercept or not kernel.coef0)
    if settings.solver == "primal" and not linear:
        raise ValueError(f"solver='primal' needs kernel='linear'; got {kernel!r}. Use 'auto'.")
    if settings.solver != "auto":
        return settings.solver
    features = problem.X.shape[1] if linear else len(problem)
    if features < len(problem) and _PRIMAL_MATRICES * features**2 <= budget_entries():
        return "primal"
    return "cholesky" if len(problem) ** 2 <= budget_entries() else "cg"


def solve(problem: Problem, alpha: float, settings: Settings) -> Fit:
    """For one alpha, by the quickest exact way."""
    method = choose_method(problem, settings)
    if method == "cg":
        return solve_matrix_free(problem, alpha, settings.tol)
    if method == "cholesky" and _single_precision_pays(problem, alpha):
        with contextlib.suppress(np.linalg.LinAlgError, ConvergenceError):
            return solve_by_single_precision(problem, alpha)
    alphas = np.full(problem.targets.shape[1], alpha)
    return factorise(problem, alphas[:1], settings).fit(alphas, slice(None))


def factorise(problem: Problem, alphas: Floats, settings: Settings) -> System:
    """A system that serves all these alphas, and leave-one-out."""
    method, least = choose_method(problem, settings), float(alphas.min())
    if method == "nystrom":
        count = min(settings.centres or 0, len(problem))
        _check_budget(_PRIMAL_MATRICES * count**2, f"n_centers={count:,}", "Use fewer centres")
        return Primal(CentreBasis(problem, count, least, settings.seed), least)
    if method == "primal":
        features = problem.X.shape[1]
        _check_budget(
            _PRIMAL_MATRICES * features**2,
            f"The primal form on {features:,} features",
            "Use solver='auto'",
        )
        return Primal(LinearBasis(problem), least)
    size = len(problem)
    what = f"Exact leave-one-out, or any direct solve, on {size:,} rows"
    _check_budget(size**2, what, "Choose one alpha by k-fold (GridSearch, cv=5), or set n_centers")
    with contextlib.suppress(np.linalg.LinAlgError):
        return Cholesky(problem, least) if alphas.max() == least else Tridiagonal(problem, least)
    what = f"At alpha={least:g} the Gram matrix is singular or indefinite, and solving it"
    _check_budget(2 * size**2, what, "Raise alpha, or set n_centers")
    return Spectral(problem)


def _check_budget(entries: int, what: str, remedy: str) -> None:
    if entries > budget_entries():
        raise BudgetError(
            f"{what} needs {-(-8 * entries // MEGABYTE):,} MB, and the memory budget is "
            f"{8 * budget_entries() / MEGABYTE:,.0f} MB. {remedy}, or raise the budget with "
            "kernelmethods.gram.memory_budget."
        )


def _single_precision_pays(problem: Problem, alpha: float) -> bool:
    """It saves half a factorisation for about six products, if alpha dwarfs its rounding."""
    size = len(problem)
    if not isinstance(problem.kernel, Kernel) or size**2 > budget_entries():
        return False
    scale, products = (
        abs(problem.diagonal).max(),
        problem.gram.entry_cost + 3 * problem.targets.shape[1],
    )
    return bool(
        size > 90 * products
        and 1e-15 < scale < 1e15
        and 1e-5 * np.sqrt(size) < alpha / scale < 1e15
    )
