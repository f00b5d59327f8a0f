"""A GPU beside the CPU, with the same code and data."""

from typing import Any

import numpy as np
from sklearn.datasets import make_classification

import kernelmethods as km
from benchmarks.measure import Ratio, duration, heading, row, timed

_JOBS = {
    "k(X)": (8000, lambda X, y: km.RBF(0.01)(X)[::100]),
    "SVC: fit, decide": (50_000, lambda X, y: km.SVC().fit(X, y).decision_function(X)),
    "network: fit, predict": (30_000, lambda X, y: km.RegularizationNetwork().fit(X, y).predict(X)),
    "KDE: fit, logpdf": (100_000, lambda X, y: km.KDE(1.0).fit(X).logpdf(X)),
}


def compare(device: Any, scale: float = 1.0) -> None:
    import jax

    heading(device.device_kind, "Rows x features", "CPU", "Device", "First call", "Ratio", "Gap")
    for name, (rows, job) in _JOBS.items():
        for features in 10, 100:
            X, y = make_classification(int(scale * rows), features, random_state=0)
            found = []
            for where in jax.devices("cpu")[0], device, device:
                with jax.default_device(where):
                    job(X[:100], y[:100])
                    found.append(timed(lambda job=job, X=X, y=y: job(X, y), 0))
            (cpu, expected), (first, _), (warm, answer) = found
            cells = *map(duration, (cpu, warm, first)), Ratio(cpu / warm)
            row(name, f"{len(y):,} x {features}", *cells, f"{np.abs(answer - expected).max():.0e}")


def gpu(options: Any) -> None:
    """GPU

    `python -m benchmarks --device gpu` compares JAX's first GPU with the CPU.
    """
    import jax

    if jax.default_backend() == "gpu":
        compare(jax.devices("gpu")[0])
    elif options.device:
        raise SystemExit("JAX finds no GPU. Install its GPU build, as in pip install 'jax[cuda]'.")
    else:
        print("\nThis machine has none, so no figure on this page was measured on a GPU.")


SECTIONS = (gpu,)
