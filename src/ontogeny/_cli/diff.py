from typing import Annotated

import typer

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def diff(
    old: Annotated[
        str, argument("OLD", "A checkpoint or a model name. Of a folder of checkpoints, the last.")
    ],
    new: Annotated[str, argument("NEW", "The one to set against it.")],
    test: Annotated[str, option("FILE", "Data that neither was trained on.")],
    train: Annotated[
        str | None, option("FILE", "Not scored: it says which tokens and classes are rare.")
    ] = None,
    evals: Annotated[
        list[str] | None,
        typer.Option(
            "--eval", metavar="NAME=FILE", help="More held-out data to watch. Repeat it for each set."
        ),
    ] = None,
    model: Annotated[
        str | None, option("FILE.py:FUNCTION", "Returns the nn.Module, for plain state dicts.")
    ] = None,
    forward: Annotated[
        str | None, option("FILE.py:FUNCTION", "Takes the model and a batch, and returns the logits.")
    ] = None,
    task: Annotated[
        str | None, option("NAME", "causal, masked, classification or regression. [default: inferred]")
    ] = None,
    sequences: Annotated[int | None, option("N", "Rows to score, of each set.")] = None,
    length: common.Length = None,
    batch_size: Annotated[int | None, option("N", "Rows in one forward pass of the model.")] = None,
    dtype: common.Dtype = None,
    tokenizer: Annotated[str | None, option("PATH", "One for both. [default: each model's own]")] = None,
    mask_id: Annotated[int | None, option("ID", "A masked model's mask. [default: the tokenizer's]")] = None,
    loss_on: common.LossOn = None,
    gaps: Annotated[str | None, option("keep|strip", "Whether the model gets an alignment's gaps.")] = None,
    labels: Annotated[
        str | None, option("A,B,..|FILE", "The classes, in the order of the model's outputs.")
    ] = None,
    transform: Annotated[
        str | None, option("FILE.py:FUNCTION", "Takes one image or row, and returns the model's input.")
    ] = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    group_column: common.GroupColumn = None,
    time_column: common.TimeColumn = None,
    id_column: Annotated[
        str | None, option("NAME", "Names each row. [default: id, else file and line]")
    ] = None,
    by: Annotated[
        list[str] | None, option("COLUMN", "A curve for each value. [default: columns with 2 to 50 values]")
    ] = None,
    allow_pickle: Annotated[
        bool, typer.Option("--allow-pickle", help="Let a checkpoint's pickle run code.")
    ] = False,
    trust_remote_code: common.TrustRemoteCode = False,
    out: common.Out = None,
    seed: common.Seed = 0,
    as_json: common.Json = False,
    device: common.Device = None,
    cache: common.CacheFolder = None,
) -> None:
    """Find what changed between two models, on the same held-out examples.

    \b
    Examples:
      ontogeny diff runs/old-0 runs/new-0 --test valid.txt
    """
    run_command("diff", "old", locals() | {"by": by or None})
