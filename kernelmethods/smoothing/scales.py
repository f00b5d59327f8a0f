"""The scale on which each column is smoothed, chosen by held-out likelihood if need be."""

import math
from typing import Any

import numpy as np

from kernelmethods.base.validation import check_choice
from kernelmethods.smoothing.density import Density
from kernelmethods.smoothing.domain import TRANSFORMS, Domain, check_bounds, domain_of
from kernelmethods.smoothing.rules import by_rule
from kernelmethods.smoothing.sample import Sample

_FOLDS = 5
_MOST_ROWS = 3000


def choose_domains(
    sample: Sample, bounds: Any, transform: Any, may_choose: bool
) -> list[Domain] | None:
    """None if no column is bounded."""
    names = [transform] * sample.dimensions if np.ndim(transform) == 0 else list(transform)
    if len(names) != sample.dimensions:
        raise ValueError(
            f"transform must be one name, or one for each of the {sample.dimensions} columns; got "
            f"{transform!r}."
        )
    domains = []
    for j, (name, (low, high)) in enumerate(zip(names, check_bounds(bounds, sample), strict=True)):
        check_choice("transform", name := name or "reflect", TRANSFORMS)
        plain = name == "reflect" or (name == "auto" and not may_choose)
        if plain or (name == "auto" and math.isinf(low) and math.isinf(high)):
            domains.append(Domain(low, high))
        else:
            options = _options(column := sample.column(j), low, high, name)
            domains.append(_likeliest(column, options) if may_choose else options[0])
    return domains if any(domain.transform for domain in domains) else None


def on_scales(sample: Sample, domains: list[Domain] | None) -> Sample:
    if domains is None or all(domain.is_linear for domain in domains):
        return sample
    pairs = zip(domains, sample.points.T, strict=True)
    return sample.moved(np.column_stack([domain.forward(x) for domain, x in pairs]))


def _options(column: Sample, low: float, high: float, name: str) -> list[Domain]:
    curved = "logit" if math.isfinite(low) and math.isfinite(high) else "log"
    logs = (
        domain_of(column, low, high, curved if name == "auto" else name, q) for q in (0.5, 0.02)
    )
    return list(dict.fromkeys([*[Domain(low, high)] * (name == "auto"), *logs]))


def _likeliest(column: Sample, options: list[Domain]) -> Domain:
    """Identical values share a fold."""
    if len(options) == 1 or len((fewer := column.thinned(_MOST_ROWS)).points) < _FOLDS:
        return options[0]
    folds = np.random.default_rng(0).permutation(len(fewer.points)) % _FOLDS

    def likelihood(domain: Domain) -> float:
        smoothed, total = on_scales(fewer, [domain]), 0.0
        root = np.array([by_rule(smoothed, "auto")])
        for held in (folds == fold for fold in range(_FOLDS)):
            rest = Sample(smoothed.points[~held], fewer.shares[~held], fewer.size)
            logs = Density(rest, "gaussian", root, [domain]).logpdf(fewer.points[held])
            total += float(fewer.shares[held] @ logs)
        return total

    return max(options, key=likelihood)
