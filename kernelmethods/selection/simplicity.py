"""Which of two candidates is the simpler, and which candidate wins."""

import math
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np

from kernelmethods.base.encoding import as_text
from kernelmethods.base.sharing import Candidate, final_step
from kernelmethods.kernels import Kernel
from kernelmethods.selection.evaluation import Evaluation

RULES = ("best", "one-se")
_KERNELS = {"linear": 1, "poly": 2, "polynomial": 2, "rbf": 3}
_OTHER_KERNEL = 4
_FIRST = {"degree": 0, "C": 1, "alpha": 1, "nu": 1, "gamma": 2}
_SIMPLER_WHEN_LARGER = {
    "alpha", "epsilon", "nu", "bandwidth", "n_neighbors", "radius", "shrinkage", "reg_param",
    "ccp_alpha", "min_samples_leaf", "min_samples_split", "var_smoothing",
}  # fmt: skip


def complexity(candidate: Candidate) -> tuple[Any, ...]:
    """Orders by the kernel, its degree, the regularisation, the width, and then by the rest."""
    kernels, keys = 0, []
    for path, value in candidate.items():
        name = path.rpartition("__")[2]
        kernels += _kernel_rank(value) if name == "kernel" else 0
        keys.append((_FIRST.get(name, 3), name, *_value_key(name, value), path))
        if isinstance(value, Kernel):
            for part, inner in value.get_params().items():
                name = part.rpartition("__")[2]
                if not isinstance(inner, Kernel):
                    keys.append((_FIRST.get(name, 3), name, *_value_key(name, inner), part))
    return kernels, sorted(keys)


def _kernel_rank(kernel: Any) -> int:
    if not isinstance(kernel, Kernel):
        return _KERNELS.get(kernel, _OTHER_KERNEL) if isinstance(kernel, str) else _OTHER_KERNEL
    parts = [part for part in kernel.get_params(deep=False).values() if isinstance(part, Kernel)]
    own = _KERNELS.get(type(kernel).__name__.lower(), _OTHER_KERNEL)
    return sum(map(_kernel_rank, parts)) + _OTHER_KERNEL * (len(parts) - 1) if parts else own


def _value_key(name: str, value: Any) -> tuple[float, str]:
    if isinstance(value, float | Real):
        number = float(value) if value == value else math.inf
        return -number if name in _SIMPLER_WHEN_LARGER else number, ""
    return math.inf, value if isinstance(value, str) else as_text(value)


def ranks(evaluations: Sequence[Evaluation]) -> np.ndarray:
    """1 is the best. Scores that differ only by rounding tie, and failures come last."""
    losses = -np.array([evaluation.score for evaluation in evaluations])
    with np.errstate(invalid="ignore"):
        nearly = np.where(np.isfinite(losses), losses - 1e-12 * abs(losses), losses)
    return np.asarray(np.sort(losses).searchsorted(nearly) + 1)


def _effective(estimator: Any, candidate: Candidate) -> Candidate:
    """With the values that the candidate leaves to its model."""
    prefix, last = final_step(estimator)
    model = candidate.get(prefix.removesuffix("__"), last)
    names = (name for name in ("kernel", *_FIRST, *_SIMPLER_WHEN_LARGER) if hasattr(model, name))
    return {prefix + name: getattr(model, name) for name in names} | candidate


def winner(
    estimator: Any,
    candidates: Sequence[Candidate],
    evaluations: Sequence[Evaluation],
    rule: str = "best",
) -> int:
    """The simplest of the best; or of those within one standard error of the best."""

    def simplest(positions: Any) -> int:
        return int(
            min(
                positions,
                key=lambda position: complexity(_effective(estimator, candidates[position])),
            )
        )

    best = simplest(np.flatnonzero(ranks(evaluations) == 1))
    least = evaluations[best].score - evaluations[best].standard_error
    if rule == "best" or math.isnan(least):
        return best
    return simplest(i for i, evaluation in enumerate(evaluations) if evaluation.score >= least)
