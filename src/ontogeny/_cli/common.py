"""The options that commands share, and how a command ends."""

import re
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NoReturn

import typer

import ontogeny
from ontogeny._errors import InputError

if TYPE_CHECKING:
    from ontogeny._commands.report import Report

BAD_INPUT = 2
GATE_FAILED = 3


def option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text)


def argument(metavar: str, text: str) -> Any:
    return typer.Argument(metavar=metavar, help=text, show_default=False)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"ontogeny {ontogeny.__version__}")
        raise typer.Exit


Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
]
Out = Annotated[Path | None, option("DIR", "Where to write. [default: under ontogeny-out]")]
CacheFolder = Annotated[
    Path | None,
    typer.Option(
        "--cache", metavar="DIR", help="Where to keep finished work. [default: .ontogeny_cache, beside --out]"
    ),
]
Redact = Annotated[
    bool,
    typer.Option("--redact", help="Keep your data's text, ids, labels, values and images out of the output."),
]
Seed = Annotated[int, typer.Option(metavar="N", help="One seed gives one report.")]
Json = Annotated[bool, typer.Option("--json", help="Print report.json on stdout, and nothing else.")]
Device = Annotated[str | None, option("NAME", "A torch device. [default: cuda if present, else cpu]")]
Dtype = Annotated[
    str | None,
    option("TYPE", "float32, bfloat16, float16 or float64. [default: float32 on a CPU, else as stored]"),
]
Generator = Annotated[str | None, option("chain|squared|ngram", "The kind of generator. [default: chain]")]
Length = Annotated[int | None, option("L", "Tokens in a row. [default: as in training]")]
FitTokens = Annotated[int | None, option("N", "A generator's budget, in tokens with repeats.")]
Sampler = Annotated[
    str | None, option("gibbs|metropolis", "For masked clones. [default: gibbs; metropolis for squared]")
]
Sweeps = Annotated[int | None, option("N", "Sweeps of each Markov chain, for masked clones.")]
LossOn = Annotated[
    str | None, option("completion|all", "Which tokens of a chat or a pair count. [default: as in training]")
]
TextColumn = Annotated[str | None, option("NAME", "The text's column or field. [default: text]")]
LabelColumn = Annotated[
    str | None, option("NAME", "The labels' column. [default: label, class, target or y]")
]
GroupColumn = Annotated[
    str | None, option("NAME", "Rows with one value here belong together, as a patient's do.")
]
TimeColumn = Annotated[str | None, option("NAME", "Numbers or dates that put the rows in order of time.")]
Task = Annotated[
    str | None,
    option(
        "NAME",
        "causal, masked, seq2seq, classification, multi-label, token-classification or regression. "
        "[default: inferred]",
    ),
]
LabelledTask = Annotated[
    str | None, option("classification|regression", "[default: what the labels suggest]")
]
LossCap = Annotated[float | None, option("X", "Clip each loss at this. Choose it before you see the losses.")]
HeldOut = Annotated[str | None, option("FILE", "Held-out rows. [default: x_test, or else a quarter]")]
Workers = Annotated[int | None, option("N", "Run jobs side by side, in this many processes.")]
Cluster = Annotated[str | None, option("ADDRESS", "Run jobs on the workers of this Dask scheduler.")]
Evals = Annotated[
    list[str] | None,
    typer.Option("--eval", metavar="NAME=FILE", help="More held-out data to watch. Repeat it for each set."),
]
Model = Annotated[str | None, option("FILE.py:FUNCTION", "Returns the nn.Module, for plain state dicts.")]
Forward = Annotated[
    str | None, option("FILE.py:FUNCTION", "Takes the model and a batch, and returns the logits.")
]
BatchSize = Annotated[int | None, option("N", "Rows in one forward pass of the model.")]
MaskId = Annotated[int | None, option("ID", "A masked model's mask. [default: the tokenizer's]")]
Gaps = Annotated[str | None, option("keep|strip", "Whether the model gets an alignment's gaps.")]
Labels = Annotated[str | None, option("A,B,..|FILE", "The classes, in the order of the model's outputs.")]
Transform = Annotated[
    str | None, option("FILE.py:FUNCTION", "Takes one image or row, and returns the model's input.")
]
IdColumn = Annotated[str | None, option("NAME", "Names each row. [default: id, else file and line]")]
By = Annotated[
    list[str] | None, option("COLUMN", "A curve for each value. [default: columns with 2 to 50 values]")
]
AllowPickle = Annotated[bool, typer.Option("--allow-pickle", help="Let a checkpoint's pickle run code.")]
TrustRemoteCode = Annotated[
    bool, typer.Option("--trust-remote-code", help="Run the code that comes with a model.")
]


def _default_out(command: str, source: str | None = None) -> Path:
    name = "" if source is None else "-" + re.sub(r"[^\w.-]+", "_", Path(source).absolute().name)[:100]
    return Path("ontogeny-out", command + name)


def run_command(command: str, source: str | None, arguments: dict[str, Any]) -> None:
    """Call the function of that name. `source` names its first argument; the other options are keywords."""
    keywords = dict(arguments)
    first = [] if source is None else [keywords.pop(source)]
    out, as_json = keywords.pop("out"), keywords.pop("as_json")
    folder = out or _default_out(command, *(each[0] if isinstance(each, list) else each for each in first))
    finish(lambda: getattr(ontogeny, command)(*first, out=folder, **keywords), folder, as_json)


def refuse(error: InputError) -> NoReturn:
    from ontogeny._views.terminal import print_aside

    print_aside(f"Error: {error}")
    raise typer.Exit(BAD_INPUT) from None


def finish(compute: Callable[[], "Report"], out: Path, as_json: bool) -> None:
    """Run the command and show its result. Bad input ends with one message and no traceback."""
    from ontogeny._commands import report as reports
    from ontogeny._runtime.out_folder import PAGE
    from ontogeny._views.terminal import print_aside

    try:
        with redirect_stdout(sys.stderr):
            report = compute()
    except InputError as error:
        refuse(error)
    for warning in report.warnings:
        print_aside(f"Warning: {warning.message}")
    if as_json:
        print(reports.as_json(report))
    else:
        reports.show(report, out / PAGE)
    if failed := getattr(report, "failed_on", ()):
        print_aside(f"Failed on: {', '.join(failed)}.")
        raise typer.Exit(GATE_FAILED)
