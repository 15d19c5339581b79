from typing import Annotated

import typer

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def profile(
    runs: Annotated[
        list[str],
        argument("RUN...", "A folder of checkpoints, one checkpoint, or a model name. Several are seeds."),
    ],
    train: Annotated[str | None, option("FILE", "What the model was trained on.")] = None,
    test: Annotated[str | None, option("FILE", "Data that it was not trained on.")] = None,
    reference: Annotated[
        str | None, option("FILE", "Similar data, when the training data is not at hand.")
    ] = None,
    evals: common.Evals = None,
    base: Annotated[
        str | None, option("MODEL", "What fine-tuning started from, as step 0. [default: an adapter's own]")
    ] = None,
    transfer: Annotated[str | None, option("FILE", "Labelled data of the task or domain to move to.")] = None,
    against: Annotated[
        list[str] | None, option("RUN", "Another experiment. Repeat it for its seeds.")
    ] = None,
    model: common.Model = None,
    forward: common.Forward = None,
    probes: Annotated[
        list[str] | None,
        typer.Option(
            "--probe", metavar="FILE.py:FUNCTION", help="Your own curve: takes the model, returns numbers."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        option(
            "NAME|FILE.py:FUNCTION",
            "What is better: loss, accuracy, f1, auc, rmse and others, or your own. [default: by the task]",
        ),
    ] = None,
    export: Annotated[
        str | None, option("DIR", "Try weight averages too, and write the best weights here.")
    ] = None,
    task: common.Task = None,
    only: Annotated[
        str | None,
        option(
            "Q,Q,..",
            "Of order, timeline, context, memorisation, overfitting, features, weaknesses and trust. "
            "[default: all]",
        ),
    ] = None,
    fail_on: Annotated[
        list[str] | None,
        option("problem|CODE,..", "Exit with status 3 if the diagnosis holds one. Repeats add up."),
    ] = None,
    orders: Annotated[str | None, option("K,K,..", "The clones' orders, beside 1. [default: 2,3,4]")] = None,
    generator: common.Generator = None,
    sequences: Annotated[
        int | None, option("N", "Rows to score, of the real data and of each clone.")
    ] = None,
    length: common.Length = None,
    fit_tokens: common.FitTokens = None,
    sampler: common.Sampler = None,
    sweeps: common.Sweeps = None,
    steps: Annotated[str | None, option("N,N,..", "Profile only the checkpoints at these steps.")] = None,
    batch_size: common.BatchSize = None,
    dtype: common.Dtype = None,
    tokenizer: Annotated[
        str | None, option("PATH", "A folder, file or name. [default: the run's own]")
    ] = None,
    mask_id: common.MaskId = None,
    loss_on: common.LossOn = None,
    gaps: common.Gaps = None,
    labels: common.Labels = None,
    transform: common.Transform = None,
    layer: Annotated[
        str | None, option("NAME", "The module to probe. [default: the last linear layer's input]")
    ] = None,
    blocks: Annotated[
        str | None, option("NAME=PART;..", "Parts of the input to shuffle, as in top=0:14,:;age=age.")
    ] = None,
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
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    cache: common.CacheFolder = None,
) -> None:
    """Find what a run learned and when, whether its overfitting did harm, and which checkpoint to keep.

    \b
    Examples:
      ontogeny profile runs/gpt --train train.txt --test valid.txt
      ontogeny profile runs/plain --model lm.py:build --train train.npy
      ontogeny profile runs/bert --train train.csv --test dev.csv --transfer other.csv
      ontogeny profile EleutherAI/pythia-14m --reference sample.txt
    """
    run_command(
        "profile", "runs", locals() | {"by": by or None, "fail_on": ",".join(fail_on) if fail_on else None}
    )
