"""python -m benchmarks SUITE: times this package beside its peers, and prints Markdown."""

import argparse
import importlib

from benchmarks import datasets, measure

SUITES = ("svm", "regnet", "selection", "kde", "bootstrap")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("suite", nargs="?", choices=SUITES, help="all of them, if not given")
    parser.add_argument("--only", nargs="+", metavar="NAME", help="some data sets or sections")
    parser.add_argument(
        "--limit", type=float, default=180, help="seconds until a peer is stopped (default: 180)"
    )
    parser.add_argument(
        "--enough",
        type=float,
        default=float("inf"),
        metavar="RATIO",
        help="stop a peer sooner, after 10 seconds, once it is this many times slower",
    )
    options = parser.parse_args()
    if not datasets.FOLDER.is_dir():
        parser.error(f"no data in {datasets.FOLDER}; set KERNELMETHODS_BENCH to its folder")
    print(measure.machine())
    for suite in [options.suite] if options.suite else SUITES:
        importlib.import_module(f"benchmarks.{suite}").run(options)


if __name__ == "__main__":
    main()
