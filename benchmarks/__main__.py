"""python -m benchmarks SUITE: times this package beside its peers, and prints Markdown."""

import argparse
import importlib

from benchmarks import datasets, measure, page

SUITES = ("svm", "selection", "regnet", "kde", "bootstrap", "sweep", "limits", "device")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suite", nargs="?", choices=SUITES, help="all of them, if not given")
    add("--only", nargs="+", metavar="SECTION", help="some sections, by their functions' names")
    add("--data", nargs="+", metavar="NAME", help="some data sets")
    add("--write", action="store_true", help="put the results in docs/benchmarks.md")
    add("--device", choices=["gpu"], help="compare a GPU with the CPU, on generated data")
    add("--limit", type=float, default=40, help="seconds until a peer is stopped (default: 40)")
    add(
        "--enough", type=float, default=6, metavar="RATIO",
        help=f"stop a peer after {measure.PATIENCE} s, once so many times slower (default: 6)",
    )  # fmt: skip
    return parser


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    chosen = ["device"] if options.device else [options.suite] if options.suite else SUITES
    if options.write and options.data:
        parser.error("--write takes whole sections; leave --data out")
    if {"svm", "selection", "regnet"} & set(chosen) and not datasets.FOLDER.is_dir():
        parser.error(f"no data in {datasets.FOLDER}; set KERNELMETHODS_BENCH to its folder")
    suites = {name: importlib.import_module(f"benchmarks.{name}").SECTIONS for name in SUITES}
    sections = {section.__name__: section for name in chosen for section in suites[name]}
    if unknown := set(options.only or ()) - set(sections):
        parser.error(f"no section {unknown.pop()!r}; there are {', '.join(sections)}")
    print(measure.machine())
    for name in options.only or sections:
        text = page.run(sections[name], options)
        if options.write:
            page.write(sections[name], text, [each for part in suites.values() for each in part])


if __name__ == "__main__":
    main()
