"""Candidates grouped into jobs, and jobs run on threads, processes or a Dask cluster."""

import dataclasses
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

import joblib
from sklearn.utils import _safe_indexing

from kernelmethods.base.memory import MEGABYTE, budget_entries, memory_budget
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.sharing import Candidate, Outcome, Task, refits, sharing_key
from kernelmethods.base.validation import check_number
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


def plan(variants: Variants, task: Task, candidates: Sequence[Candidate]) -> list[Job]:
    jobs: list[Job] = []
    chains: dict[Hashable, Job] = {}
    folds = range(len(task.folds))
    step = math.ceil(len(folds) / _MOST_REFIT_JOBS)
    for index, candidate in enumerate(candidates):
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


def _run_elsewhere(task: Task, job: Job, number: int, budget: float) -> tuple[int, list[Outcome]]:
    with memory_budget(budget), joblib.parallel_config(backend="sequential"):
        return number, run(task, job)


def _itself(task: Task) -> Task:
    return task


class Workers:
    """Runs one task's jobs. Without `n_jobs`, shared work takes all cores and refits take turns."""

    def __init__(self, task: Task, n_jobs: int | None) -> None:
        if n_jobs is not None:
            check_number("n_jobs", n_jobs, whole=True)
            if not n_jobs:
                raise ValueError("n_jobs must be None, a count, or -1 for all cores; got n_jobs=0.")
        self.task, self.n_jobs = task, n_jobs
        self._on_cluster: Any = None

    def run(self, jobs: list[Job], deliver: Callable[[Job, list[Outcome]], None]) -> None:
        """`deliver` may be called from several threads. Each candidate counts 1 in the progress."""
        for shared in True, False:
            if chosen := [job for job in jobs if job.shared is shared]:
                self._run_alike(chosen, shared, deliver)

    def _run_alike(self, jobs: list[Job], shared: bool, deliver: Callable[..., None]) -> None:
        # Shared work leaves Python's lock alone for the most part, and threads share its memo.
        prefer = "threads" if shared else None
        backend, n_jobs = joblib.parallel.get_active_backend(prefer=prefer)
        n_jobs = n_jobs if self.n_jobs is None else self.n_jobs
        client = getattr(backend, "client", None) if n_jobs != 1 else None
        count = backend.effective_n_jobs(n_jobs or backend.default_n_jobs)

        def size(job: Job) -> float:
            return len(job.models) * len(job.folds) / len(self.task.folds)

        def run_here(job: Job) -> None:
            with portion(size(job)):
                deliver(job, run(self.task, job))

        if client is None and (count == 1 or getattr(backend, "uses_threads", False)):
            parallel_map(run_here, jobs, None if shared and self.n_jobs is None else count)
            return
        for number, outcomes in self._elsewhere(jobs, n_jobs, client):
            with portion(size(jobs[number])):
                deliver(jobs[number], outcomes)

    def _elsewhere(self, jobs: list[Job], n_jobs: int | None, client: Any) -> Iterator[Any]:
        if client is not None and self._on_cluster is None:
            # As a task's result, the data is sent once and outlives any worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._on_cluster = client.submit(_itself, self.task, pure=False)
        task = self.task if client is None else self._on_cluster
        call, budget = joblib.delayed(_run_elsewhere), 8 * budget_entries() / MEGABYTE
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        yield from parallel(call(task, job, number, budget) for number, job in enumerate(jobs))
