"""The command line. Here are its options; the work, and every slow import, is in `commands`."""

import atexit
import gc
import sys
import warnings
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

app = typer.Typer(
    help="Tune, fit and apply kernel models on CSV, Excel and LIBSVM files.",
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)

DataFile = Annotated[Path, Argument(metavar="DATA", help="A CSV, TSV, Excel or LIBSVM file.")]
Target = Annotated[
    str | None, Option(metavar="COLUMN", help="By name or position; not for LIBSVM.")
]
Task = Annotated[
    str | None, Option(help="classification or regression, if the target leaves doubt.")
]
Group = Annotated[str | None, Option(metavar="COLUMN", help="Rows alike in it stay in one fold.")]
Seed = Annotated[int, Option(min=0, help="Of the folds.")]
Json = Annotated[bool, Option("--json", help="Print the result as JSON.")]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave it out. Repeatable.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="A feature that looks like an ID.")
]
Categorical = Annotated[list[str] | None, Option(metavar="COLUMN", help="Codes, not quantities.")]
Header = Annotated[int | None, Option(metavar="LINE", help="The header's line, or 0 for none.")]
Sep = Annotated[str | None, Option(help="The mark between columns.")]
Decimal = Annotated[str | None, Option(help="The decimal mark.")]
Thousands = Annotated[str | None, Option(help="The mark between thousands.")]
Encoding = Annotated[str, Option(help="Of a text file.", show_default="UTF-8")]
Sheet = Annotated[str | None, Option(help="Of a workbook, by name.")]
ZeroBased = Annotated[bool, Option("--zero-based", help="A LIBSVM file counts features from 0.")]


def _run(context: typer.Context) -> None:
    from kernelmethods.cli import commands

    getattr(commands, str(context.command.name))(commands.Options(**context.params))


@app.command()
def tune(
    context: typer.Context,
    data: DataFile,
    out: Annotated[Path, Option(metavar="DIR", help="For the model, candidates and figures.")],
    target: Target = None,
    task: Task = None,
    group: Group = None,
    cv: Annotated[str, Option(help="A number of folds, or loo.")] = "5",
    scoring: Annotated[str | None, Option(help="A scikit-learn scorer's name.")] = None,
    time_budget: Annotated[float | None, Option(metavar="SECONDS", help="Of the search.")] = None,
    jobs: Annotated[
        int | None, Option(help="How many run at a time.", show_default="all cores")
    ] = None,
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Of a Dask cluster.")] = None,
    seed: Seed = 0,
    json: Json = False,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
    zero_based: ZeroBased = False,
) -> None:
    """Choose and fit a model. Run it again to resume."""
    _run(context)


@app.command()
def fit(
    context: typer.Context,
    data: DataFile,
    out: Annotated[Path, Option(metavar="MODEL", help="The model file to write.")],
    target: Target = None,
    model: Annotated[
        str | None,
        Option(
            help="svc, nu-svc, svr, nu-svr, one-class, network or discriminant.",
            show_default="svc or svr",
        ),
    ] = None,
    param: Annotated[
        list[str] | None,
        Option("--param", "-p", metavar="NAME=VALUE", help="As in C=10. Repeatable."),
    ] = None,
    scale: Annotated[bool, Option(help="Standardise the features.")] = True,
    cv: Annotated[str | None, Option(help="Also score it: a number of folds, or loo.")] = None,
    force: Annotated[bool, Option("--force", help="Replace MODEL if it exists.")] = False,
    task: Task = None,
    group: Group = None,
    seed: Seed = 0,
    json: Json = False,
    drop: Drop = None,
    keep: Keep = None,
    categorical: Categorical = None,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
    zero_based: ZeroBased = False,
) -> None:
    """Fit one model with given parameters."""
    _run(context)


@app.command()
def predict(
    context: typer.Context,
    model: Annotated[str, Argument(metavar="MODEL", help="A model file, or the folder of a run.")],
    data: DataFile,
    target: Annotated[
        str | None, Option(metavar="COLUMN", help="To score against.", show_default="as in the fit")
    ] = None,
    json: Json = False,
    header: Header = None,
    sep: Sep = None,
    decimal: Decimal = None,
    thousands: Thousands = None,
    encoding: Encoding = "utf-8-sig",
    sheet: Sheet = None,
    zero_based: ZeroBased = False,
) -> None:
    """Write predictions as CSV, and the score if the target is there."""
    _run(context)


def _say(kind: str, message: Any) -> None:
    print(f"{kind}: {' '.join(str(message).split())}", file=sys.stderr)


def main(arguments: list[str] | None = None) -> None:
    """A user's mistake ends in one line and status 2."""
    if arguments is None:  # the process is ours, and collecting takes a fifth of a short command
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = lambda message, *_, **__: _say("Warning", message)
            given = sys.argv[1:] if arguments is None else arguments
            sys.exit(app(given or ["--help"], "kernelmethods", standalone_mode=False) or 0)
    except typer.TyperException as error:
        _say("Error", f"{getattr(error, 'format_message', error.__str__)()} See --help.")
    except (ValueError, TypeError, OSError, MemoryError, ImportError) as error:
        _say("Error", error)
    sys.exit(2)
