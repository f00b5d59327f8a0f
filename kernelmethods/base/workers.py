"""Jobs on one body of data, run on this package's threads, joblib's processes or a Dask cluster."""

import functools
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import joblib

from kernelmethods.base.memory import MEGABYTE, budget_entries, memory_budget
from kernelmethods.base.parallel import parallel_map
from kernelmethods.base.progress import portion
from kernelmethods.base.validation import check_number


class Workers:
    def __init__(self, data: Any, n_jobs: int | None) -> None:
        if n_jobs is not None:
            check_number("n_jobs", n_jobs, whole=True)
            if not n_jobs:
                raise ValueError("n_jobs must be None, a count, or -1 for all cores; got n_jobs=0.")
        self.data, self.n_jobs = data, n_jobs
        self._on_cluster: Any = None

    def run(
        self,
        function: Callable[[Any, Any], Any],
        jobs: Sequence[Any],
        deliver: Callable[[Any, Any], None],
        size: Callable[[Any], float],
        is_ours: bool,
    ) -> None:
        """Calls deliver(job, function(data, job)), perhaps from several threads.

        `size` is a job's portion of the progress. Our own code mostly runs without the GIL, so
        unless told otherwise it takes a thread on each core. A user's code then takes turns.
        """
        backend, n_jobs = joblib.parallel.get_active_backend(prefer="threads" if is_ours else None)
        n_jobs = n_jobs if self.n_jobs is None else self.n_jobs
        client = getattr(backend, "client", None) if n_jobs != 1 else None
        count = backend.effective_n_jobs(n_jobs or backend.default_n_jobs)

        def run_here(job: Any) -> None:
            with portion(size(job)):
                deliver(job, function(self.data, job))

        if client is None and (count == 1 or getattr(backend, "uses_threads", False)):
            parallel_map(run_here, jobs, None if is_ours and self.n_jobs is None else count)
            return
        for number, result in self._elsewhere(function, jobs, n_jobs, client):
            with portion(size(jobs[number])):
                deliver(jobs[number], result)

    def _elsewhere(
        self, function: Any, jobs: Sequence[Any], n_jobs: Any, client: Any
    ) -> Iterator[Any]:
        budget = 8 * budget_entries() / MEGABYTE
        calls = [(function, job, number, budget) for number, job in enumerate(jobs)]
        if client is not None:
            return self._on_dask(client, calls)
        parallel = joblib.Parallel(n_jobs, return_as="generator_unordered", batch_size=1)
        return iter(parallel(joblib.delayed(_run_elsewhere)(self.data, *call) for call in calls))

    def _on_dask(self, client: Any, calls: list[Any]) -> Iterator[Any]:
        """Not through joblib, which runs the calls here whenever just one worker is alive."""
        from distributed import as_completed

        if self._on_cluster is None:
            # As a task's result, the data is sent once and outlives any worker that holds it.
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", "Sending large graph")
                self._on_cluster = client.submit(_itself, self.data, pure=False)
        submit = functools.partial(client.submit, _run_elsewhere, self._on_cluster, pure=False)
        for future in as_completed([submit(*call) for call in calls], loop=client.loop):
            yield future.result()


def _run_elsewhere(
    data: Any, function: Any, job: Any, number: int, budget: float
) -> tuple[int, Any]:
    with memory_budget(budget), joblib.parallel_config(backend="sequential"):
        return number, function(data, job)


def _itself(data: Any) -> Any:
    return data
