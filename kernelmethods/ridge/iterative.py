"""Conjugate gradients on matrix-free products, with either of two preconditioners."""

import math
from collections.abc import Callable

import numpy as np
from scipy.linalg import blas, cho_factor, cho_solve, lapack

from kernelmethods.base.errors import ConvergenceError
from kernelmethods.base.memory import budget_entries
from kernelmethods.base.parallel import one_blas_thread, stop_if_asked
from kernelmethods.base.progress import Progress
from kernelmethods.base.types import Floats
from kernelmethods.ridge.dense import dual_fit, lower_triangle
from kernelmethods.ridge.low_rank import grow_factor
from kernelmethods.ridge.problem import EPS, Fit, Problem

Preconditioner = Callable[[Floats], Floats]

_MOST_ITERATIONS = 2000
_LOOSEST_RESIDUAL = 1e-6  # where rounding keeps the true residual above the tolerance


def solve_matrix_free(problem: Problem, alpha: float, tol: float) -> Fit:
    with Progress("Conjugate gradients", 1) as progress:
        precondition = _low_rank_preconditioner(problem, alpha, progress)
        return _solve(problem, alpha, precondition, tol, _MOST_ITERATIONS, progress)


def solve_by_single_precision(problem: Problem, alpha: float) -> Fit:
    """A float32 Cholesky factor takes half the time, and a few float64 steps remove its error.

    Raises LinAlgError or ConvergenceError if float32 is too coarse for the matrix.
    """
    scale = float(abs(problem.diagonal).max())
    # The lift keeps denormal numbers, which are slow on many CPUs, out of the factorisation.
    matrix = lower_triangle(problem, np.float32, lift=1e-12 * scale)
    matrix[np.diag_indices(len(matrix))] += alpha
    factor, failed = lapack.spotrf(matrix, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError

    def inverse(vectors: Floats) -> Floats:
        sizes = abs(vectors).max(axis=0) + 1e-300
        solved = lapack.spotrs(factor, (vectors / sizes).astype(np.float32), lower=True)[0]
        return np.asarray(solved * sizes)

    with Progress("Refinement", 1) as progress:
        return _solve(problem, alpha, _constrained(problem, inverse), 1e-14, 15, progress)


def _constrained(problem: Problem, inverse: Preconditioner) -> Preconditioner:
    """From an approximate inverse of S K S + alpha, one of its restriction to the range of P."""
    if not problem.intercept:
        return inverse
    pulled = inverse(problem.unit[:, None])[:, 0]

    def precondition(vectors: Floats) -> Floats:
        solved = inverse(vectors)
        return solved - np.outer(pulled, problem.unit @ solved / (problem.unit @ pulled))

    return precondition


def _low_rank_preconditioner(problem: Problem, alpha: float, progress: Progress) -> Preconditioner:
    """(FᵀF + level)⁻¹. F grows until it has cost about as much as the iterations still to come."""
    size, gram = len(problem), problem.gram
    most = max(1, min(size, int(0.8 * budget_entries()) // size, math.isqrt(budget_entries() // 8)))
    factor = np.zeros((1, size))
    for factor, newest in grow_factor(gram, problem.roots, most):
        progress.advance(0, f"preconditioner of rank {len(factor)}")
        top = float(np.einsum("ij,ij->i", newest, newest).max())
        iterations = 10 * math.sqrt(1 + top / alpha) if alpha else math.inf
        if top < alpha or 2 * len(factor) ** 2 > iterations * gram.product_cost():
            break
    small = blas.dsyrk(1.0, factor.T, trans=1)
    tail = float(np.maximum(problem.diagonal - np.einsum("ij,ij->j", factor, factor), 0).mean())
    level = max(alpha + tail, 1e3 * EPS * small.trace()) or 1.0
    small[np.diag_indices(len(small))] += level
    root = cho_factor(small, overwrite_a=True, check_finite=False)

    def inverse(vectors: Floats) -> Floats:
        return (vectors - factor.T @ cho_solve(root, factor @ vectors, check_finite=False)) / level

    return _constrained(problem, inverse)


def _solve(
    problem: Problem,
    alpha: float,
    precondition: Preconditioner,
    tol: float,
    limit: int,
    progress: Progress,
) -> Fit:
    def weighted_gram(vectors: Floats) -> Floats:
        roots = problem.roots[:, None]
        return roots * problem.gram.combine(problem.rows, roots * vectors).T

    def multiply(vectors: Floats) -> Floats:
        return problem.project(weighted_gram(vectors)) + alpha * vectors

    sizes = np.linalg.norm(problem.targets, axis=0)
    targets = problem.targets / np.where(sizes > 0, sizes, 1)
    with one_blas_thread():
        c, steps, definite = _conjugate_gradients(
            multiply, precondition, targets, tol, limit, progress
        )
        c = problem.project(c)
        products = weighted_gram(np.column_stack([c, problem.unit]))
    residual = np.linalg.norm(targets - problem.project(products[:, :-1]) - alpha * c, axis=0).max()
    if not residual <= (_LOOSEST_RESIDUAL if steps > 0 else 0) + tol:
        raise ConvergenceError(_failure(alpha, residual, abs(steps), definite))
    fit = dual_fit(problem, c * sizes, products[:, -1], slice(None))
    return fit._replace(iterations=max(1, abs(steps)), residual=float(residual))


def _conjugate_gradients(
    multiply: Preconditioner,
    precondition: Preconditioner,
    targets: Floats,
    tol: float,
    limit: int,
    progress: Progress,
) -> tuple[Floats, int, bool]:
    """The solution, the steps (negated if it gave up), and whether all curvature was positive."""
    c, residual, direction = np.zeros_like(targets), targets.copy(), np.zeros_like(targets)
    last_fit, best, definite = np.ones(targets.shape[1]), [1.0], True
    for step in range(limit):
        stop_if_asked()
        norms = np.linalg.norm(residual, axis=0)
        active = np.flatnonzero(norms > tol)
        if not active.size:
            return c, step, definite
        best.append(min(best[-1], norms.max()))
        progress.advance(math.log(best[-1] / best[-2]) / math.log(tol), f"residual {best[-1]:.0e}")
        if step >= 100 and best[-1] * (best[-1] / best[-100]) ** ((limit - step) / 100) > tol:
            return c, -step, definite  # at this rate it would not get there
        preconditioned = precondition(residual[:, active])
        fit = np.einsum("ij,ij->j", residual[:, active], preconditioned)
        direction[:, active] = preconditioned + fit / last_fit[active] * direction[:, active]
        image = multiply(direction[:, active])
        curvature = np.einsum("ij,ij->j", direction[:, active], image)
        definite &= bool((curvature > 0).all())
        if not (curvature.all() and fit.all() and norms.max() < 1e12):
            return c, -step, definite
        c[:, active] += fit / curvature * direction[:, active]
        residual[:, active] -= fit / curvature * image
        last_fit[active] = fit
    return c, -limit, definite


def _failure(alpha: float, residual: float, steps: int, definite: bool) -> str:
    cause = "too ill-conditioned" if definite else "singular or indefinite"
    return (
        f"Conjugate gradients cannot converge: the relative residual is {residual:.1e} after "
        f"{steps} iterations, because the Gram matrix is {cause} at alpha={alpha:g}. Raise alpha, "
        "use n_centers, or allow a direct solve with kernelmethods.gram.memory_budget."
    )
