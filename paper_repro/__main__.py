"""Runs the published experiments, and compares our figures with theirs."""

import argparse
import importlib
import sys
import textwrap
import time
from pathlib import Path

from paper_repro.data import Unavailable
from paper_repro.record import Record
from paper_repro.report import write_report

EXPERIMENTS = (
    "glass", "guide", "multiclass", "leave_one_out", "kernel_shape", "positional", "networks",
    "alloc", "contin", "bootstrap", "bandwidths",
)  # fmt: skip


def run(name: str, full: bool = False) -> Record:
    module = importlib.import_module(f"paper_repro.{name}")
    record, started = Record(name, module.__doc__.splitlines()[0], full), time.perf_counter()
    try:
        module.run(record)
    except Unavailable as reason:
        record.skipped = str(reason)
    record.seconds = time.perf_counter() - started
    return record


def main(arguments: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m paper_repro", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(EXPERIMENTS))
    parser.add_argument("--out", type=Path, default=Path("results"), help="default: results")
    parser.add_argument("--full", action="store_true", help="simulations at their full size")
    options, records = parser.parse_args(arguments), []
    if unknown := [name for name in options.names if name not in EXPERIMENTS]:
        parser.error(f"there is no experiment {unknown[0]!r}; choose from {', '.join(EXPERIMENTS)}")
    options.out.mkdir(parents=True, exist_ok=True)
    for name in options.names or EXPERIMENTS:
        records.append(record := run(name, options.full))
        record.write(options.out)
        print(f"\n{record.title} [{name}, {record.seconds:.1f} s]")
        lines = [record.summary().to_string(index=False)] if record.checks else []
        lines += [textwrap.fill(note, 100) for note in record.notes]
        lines += [f"SKIPPED: {record.skipped}"] if record.skipped else []
        print(*lines, sep="\n", flush=True)
    write_report(records, report := options.out / "report.html")
    misses, skipped = sum(r.misses for r in records), sum(bool(r.skipped) for r in records)
    print(f"\n{misses} missed, {skipped} skipped. Tables and figures: {report}")
    return int(misses > 0)


if __name__ == "__main__":
    sys.exit(main())
