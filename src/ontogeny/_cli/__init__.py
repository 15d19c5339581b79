"""The command line: options in, one call, result out. Nothing heavy is imported until a command runs."""

import gc
import io
import os
import sys

import typer

from ontogeny._cli.clone import clone
from ontogeny._cli.common import Version
from ontogeny._cli.demo import demo
from ontogeny._cli.diff import diff
from ontogeny._cli.head import head
from ontogeny._cli.holdout import holdout
from ontogeny._cli.lab import lab
from ontogeny._cli.parsing import StrictCommand
from ontogeny._cli.profile import profile
from ontogeny._cli.report import report
from ontogeny._cli.retrain import retrain
from ontogeny._cli.skills import skills
from ontogeny._runtime.cores import thread_settings

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback()
def ontogeny(version: Version = False) -> None:
    """A profiler for learning: what a model learned from its data, and in which order.

    \b
    Examples:
      ontogeny demo
      ontogeny profile runs/gpt --train train.txt --test valid.txt
    """


for command in (demo, profile, diff, clone, holdout, retrain, head, skills, lab, report):
    app.command(cls=StrictCommand)(command)


def main() -> None:
    os.environ.update(thread_settings())
    # torch and transformers import a million lasting objects, which Python would sweep over and over.
    gc.set_threshold(100_000)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    app(prog_name="ontogeny")
