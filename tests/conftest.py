import contextlib
import os
from pathlib import Path

import jax
import numpy as np
import pytest

os.environ["MPLBACKEND"] = "agg"
jax.config.update("jax_numpy_dtype_promotion", "strict")
jax.config.update("jax_numpy_rank_promotion", "raise")

SEEDS = int(os.environ.get("KERNELMETHODS_SEEDS", 120))  # for the property tests
PUBLISHED = Path(
    os.environ.get("KERNELMETHODS_DATA", Path(__file__).parents[2] / "shared/data/published")
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def published():
    """The path of a published data file; skips the test where it is absent."""

    def path(name):
        if not (PUBLISHED / name).exists():
            pytest.skip(f"{name} is not redistributed; set KERNELMETHODS_DATA to its folder")
        return PUBLISHED / name

    return path


@pytest.fixture
def compilations():
    """A context that lists what XLA and numba compile inside it."""
    from numba.core import event

    @contextlib.contextmanager
    def record():
        found = []

        def listen(name, duration, **_):
            if name == "/jax/core/compile/backend_compile_duration":
                found.append("xla")

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            with event.install_recorder("numba:compile") as recorder:
                yield found
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
        found += [str(e.data["dispatcher"]) for _, e in recorder.buffer if e.is_start]

    return record
