"""Candidates grouped into jobs: chains that share work, and refits."""

import dataclasses
import math
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from sklearn.utils import _safe_indexing

from kernelmethods.base.memory import recycling
from kernelmethods.base.sharing import Candidate, Outcome, Task, refits, sharing_key
from kernelmethods.base.workers import Workers
from kernelmethods.selection.pipelines import Variants, as_estimator

FEATURES = "features used"  # a candidate's entry that names columns of X, not a parameter
_LONGEST_CHAIN = 128
_MOST_REFIT_JOBS = 32  # for one candidate


class Job(NamedTuple):
    """Its make-up never depends on the number of workers, so neither do its results."""

    candidates: list[int]
    models: list[Any]
    features: tuple[int, ...] | None
    folds: range
    shared: bool


def plan(variants: Variants, task: Task, candidates: dict[int, Candidate]) -> list[Job]:
    jobs: list[Job] = []
    chains: dict[Hashable, Job] = {}
    folds = range(len(task.folds))
    step = math.ceil(len(folds) / _MOST_REFIT_JOBS)
    for index, candidate in candidates.items():
        params = dict(candidate)
        features = params.pop(FEATURES, None)
        model = variants.of(params)
        if (key := sharing_key(model, task)) is None:
            parts = (folds[at : at + step] for at in folds[::step])
            jobs += [Job([index], [as_estimator(model)], features, part, False) for part in parts]
            continue
        chain = chains.get((key, features))
        if chain is None or len(chain.models) == _LONGEST_CHAIN:
            jobs.append(chain := Job([], [], features, folds, True))
            chains[key, features] = chain
        chain.candidates.append(index)
        chain.models.append(model)
    return jobs


def run(task: Task, job: Job) -> list[Outcome]:
    if job.features is not None:
        X = _safe_indexing(task.X, list(job.features), axis=1)
        task = dataclasses.replace(task, X=X, scope=(*task.scope, job.features))
    if not job.shared:
        return list(refits(task, job.models, job.folds))
    try:
        return list(job.models[0].held_out(task, job.models, job.folds))
    except Exception as error:  # whatever one chain raises, the others go on
        return [Outcome(position, job.folds, error) for position in range(len(job.models))]


def run_all(workers: Workers, jobs: list[Job], deliver: Callable[[Job, Any], None]) -> None:
    """Each candidate counts 1 in the progress."""

    def size(job: Job) -> float:
        return len(job.models) * len(job.folds) / len(workers.data.folds)

    for shared in True, False:
        if chosen := [job for job in jobs if job.shared is shared]:
            with recycling():
                workers.run(run, chosen, deliver, size, is_ours=shared)
