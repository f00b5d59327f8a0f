"""The smoothed bootstrap of a correlation (Efron 1982), and when smoothing helps"""

import itertools

import numpy as np
import pandas as pd

import kernelmethods as km
from kernelmethods import plot
from paper_repro.data import r_object

# The root mean squared error of the standard error, plain and smoothed; and its true value.
REFERENCE = {"r": (0.066, 0.056, 0.218), "atanh r": (0.066, 0.041, 0.300)}


def normal_pairs(rng, *shape):
    return rng.multivariate_normal([0, 0], [[1, 0.5], [0.5, 1]], shape)


def efron(out, rng):
    samples = normal_pairs(rng, 10_000 if out.full else 1500, 14)
    for column, (kind, h) in enumerate([("plain", 0), ("smoothed", 0.5)]):
        r = np.array(
            [
                km.smoothed_bootstrap(s, "correlation", 128, h, random_state=rng).replicates
                for s in samples
            ]
        )
        for name, replicates in ("r", r), ("atanh r", np.arctanh(r)):
            misses = replicates.std(axis=1, ddof=1) - REFERENCE[name][2]
            out.reference(
                f"n = 14, {name}, {kind}: RMSE of the SE",
                REFERENCE[name][column],
                np.sqrt(np.mean(misses**2)),
                0.005,
            )


def one_case(rng, statistic, size, bandwidths, trials):
    """On normal data: for each bandwidth, the relative error of the SE, and the coverage."""
    samples, truth = normal_pairs(rng, trials + 4000, size), 0.5 * (statistic == "correlation")
    if statistic == "correlation":
        spread = np.std([np.corrcoef(sample.T)[0, 1] for sample in samples])
    else:
        samples = samples[..., 0]
        spread = getattr(np, statistic)(samples, axis=1).std()
    for h in bandwidths:
        found = [
            km.smoothed_bootstrap(s, statistic, 499, h, random_state=k)
            for k, s in enumerate(samples[:trials])
        ]
        error = np.sqrt(np.mean([(each.standard_error / spread - 1) ** 2 for each in found]))
        low, high = np.transpose([each.confidence_interval() for each in found])
        yield statistic, size, h, error, np.mean((low <= truth) & (truth <= high))


def extension(out, rng):
    statistics, sizes = ("mean", "median", "correlation"), (8, 15, 50)
    cases = itertools.product(statistics, sizes)
    rows = [
        r
        for case in cases
        for r in one_case(rng, *case, (0.0, 0.25, 0.5, 1.0), 3000 if out.full else 300)
    ]
    table = pd.DataFrame(rows, columns=["statistic", "n", "h", "error", "coverage"])
    out.tables["smoothing"], panels = table, out.axes("smoothing", 2, 3, (3.6, 3))
    for (top, bottom), (statistic, part) in zip(
        panels.T, table.groupby("statistic", sort=False), strict=True
    ):
        for colour, style, (size, line) in zip(
            plot.COLOURS, ("o-", "s--", "^:"), part.groupby("n"), strict=False
        ):
            top.plot(line.h, line.error, style, color=colour, label=f"n = {size}")
            bottom.plot(line.h, line.coverage, style, color=colour)
        top.set(title=statistic, xlabel="h", ylabel="Relative RMSE of the SE", ylim=(0, 0.55))
        bottom.axhline(0.95, color="grey", linewidth=0.8)
        bottom.set(xlabel="h", ylabel="Coverage of the 95% interval", ylim=(0.8, 1))
        errors = part.groupby("h").error.mean()
        out.protocol(
            f"{statistic}: error of the SE at h = 0.5, relative to h = 0", errors[0.5] / errors[0]
        )
    panels[0, 0].legend()


def law_schools(out):
    law = r_object("law.rda")
    plain, smoothed = (
        km.smoothed_bootstrap(law, "correlation", 200_000, h, random_state=out.seed)
        for h in (0, 0.5)
    )
    out.published("law schools: r", 0.776, plain.estimate, 0.0005)
    out.published("standard error, Efron's 1,000 resamples", 0.127, plain.standard_error, 0.009)
    out.published("standard error in the limit", 0.133, plain.standard_error, 0.0015)
    out.published("standard error, smoothed", 0.130, smoothed.standard_error, 0.003)
    out.notes.append(
        "Efron's 0.127 has a Monte Carlo error of about 0.004. We draw 200,000 resamples."
    )
    left, right = out.axes("law", 1, 2)
    plot.bootstrap_distribution(smoothed, ax=left).set_xlabel("Correlation")
    table = km.bootstrap_sensitivity(law, "correlation", random_state=out.seed)
    plot.sensitivity(table, ax=right).set_ylabel("Correlation")


def run(out):
    rng = np.random.default_rng(out.seed)
    efron(out, rng)
    extension(out, rng)
    law_schools(out)
