from typing import Annotated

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
    evals: common.Evals = None,
    model: common.Model = None,
    forward: common.Forward = None,
    task: common.Task = None,
    sequences: Annotated[int | None, option("N", "Rows to score, of each set.")] = None,
    length: common.Length = None,
    batch_size: common.BatchSize = None,
    dtype: common.Dtype = None,
    tokenizer: Annotated[str | None, option("PATH", "One for both. [default: each model's own]")] = None,
    mask_id: common.MaskId = None,
    loss_on: common.LossOn = None,
    gaps: common.Gaps = None,
    labels: common.Labels = None,
    transform: common.Transform = None,
    text_column: common.TextColumn = None,
    label_column: common.LabelColumn = None,
    group_column: common.GroupColumn = None,
    time_column: common.TimeColumn = None,
    id_column: common.IdColumn = None,
    by: common.By = None,
    allow_pickle: common.AllowPickle = False,
    trust_remote_code: common.TrustRemoteCode = False,
    out: common.Out = None,
    redact: common.Redact = False,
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
