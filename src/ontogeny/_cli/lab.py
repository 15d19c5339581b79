import json
from typing import Annotated

import typer

import ontogeny
from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def lab(
    name: Annotated[str | None, argument("[NAME]", "The experiment. Without it, they are listed.")] = None,
    quick: Annotated[bool, typer.Option("--quick", help="A smaller form, of a few minutes at most.")] = False,
    variant: Annotated[
        str | None, option("NAME", "Another setting of the experiment. A wrong name lists them.")
    ] = None,
    data: Annotated[
        list[str] | None, option("FILE", "Your data in place of the built-in. dominoes takes two.")
    ] = None,
    model: Annotated[
        str | None, option("FILE.py:FUNCTION", "For bounds: returns an untrained classifier.")
    ] = None,
    train: Annotated[str | None, option("FILE", "For bounds: its labelled data.")] = None,
    label_column: common.LabelColumn = None,
    out: common.Out = None,
    redact: common.Redact = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
    device: common.Device = None,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
) -> None:
    """Run a paper's experiment, and check its claims.

    \b
    Examples:
      ontogeny lab many-body --quick
      ontogeny lab benign-overfitting --variant vit --data mnist.npz
    """
    if name is not None:
        run_command("lab", "name", locals() | {"data": data or None})
    else:
        listed = ontogeny.lab()
        table = "\n".join(f"{key:<20}{text}" for key, text in listed.items())
        print(json.dumps(listed) if as_json else table)
