"""`ontogeny.profile`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import torch

from ontogeny._commands.arguments import listed
from ontogeny._commands.output import Folder, delivered
from ontogeny._commands.profile.exporting import failing_unless_exported
from ontogeny._commands.profile.loading import find_runs
from ontogeny._commands.profile.preparing import Settings
from ontogeny._commands.profile.result import report_of
from ontogeny._commands.redaction.messages import redacting_errors
from ontogeny._commands.report import Report, show_so_far
from ontogeny._data.labelled.sources import Labelled
from ontogeny._data.text.tokens import Data
from ontogeny._models.runs.find import RunSource
from ontogeny._models.runs.hub import is_streamed
from ontogeny._models.user_code import FunctionSource
from ontogeny._runtime.jobs import using
from ontogeny._runtime.notes import taking_notes
from ontogeny._runtime.out_folder import PAGE
from ontogeny._runtime.progress import showing_progress


@taking_notes
@redacting_errors
def profile(
    run: RunSource | Sequence[RunSource],
    *more_runs: RunSource,
    train: Data | None = None,
    test: Data | None = None,
    reference: Data | None = None,
    evals: Mapping[str, Data] | None = None,
    base: RunSource | None = None,
    transfer: Labelled | None = None,
    against: RunSource | Sequence[RunSource] | None = None,
    model: FunctionSource | None = None,
    forward: FunctionSource | None = None,
    probes: Mapping[str, FunctionSource] | None = None,
    metric: FunctionSource | None = None,
    export: Folder | None = None,
    task: str | None = None,
    only: str | Sequence[str] | None = None,
    fail_on: str | Sequence[str] | None = None,
    orders: str | Sequence[int] | None = None,
    generator: str | None = None,
    sequences: int | None = None,
    length: int | None = None,
    fit_tokens: int | None = None,
    sampler: str | None = None,
    sweeps: int | None = None,
    steps: str | Sequence[int] | None = None,
    batch_size: int | None = None,
    dtype: str | torch.dtype | None = None,
    tokenizer: Any = None,
    mask_id: int | None = None,
    loss_on: str | None = None,
    gaps: str | None = None,
    labels: str | Sequence[str] | None = None,
    transform: FunctionSource | None = None,
    layer: str | None = None,
    blocks: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    id_column: str | None = None,
    by: str | Sequence[str] | None = None,
    allow_pickle: bool = False,
    trust_remote_code: bool = False,
    device: str | torch.device | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: Any = None,
    out: Folder | None = None,
    redact: bool = False,
    cache: Folder | None = None,
    progress: bool = True,
) -> Report:
    """Find what a run learned and when, whether its overfitting did harm, and which checkpoint to keep.

        report = ontogeny.profile("runs/gpt", train="train.txt", test="valid.txt")
        for clone in report.runs[0].order.clones:
            print(clone.order, clone.status, clone.learned_at)
        report.runs[0].overfitting.verdict, report.runs[0].keep.path

    Data is a path, an array of token ids, a list of texts, a pair (x, y), a data frame or a data set. A
    function may be given as it is, or named as FILE.py:FUNCTION.

    Args:
        run, more_runs: A folder of checkpoints, one checkpoint, a model name or a module. Several are seeds.
        train, reference: What the model was trained on or, if that is not at hand, similar data.
        test: Data that it was not trained on.
        evals: More held-out sets to watch, by name. `test` still decides.
        base: What fine-tuning started from, as step 0. A run of adapters finds its own.
        transfer: Labelled data of the task or domain to move to.
        against: The runs of another experiment.
        model: Returns the module, for plain state dicts.
        forward: Takes the model and a batch, and returns the logits.
        probes: Your own curves, by name. Each takes the model, and returns a number or one for each item.
        metric: What "better" means: a name, or a function of (truth, outputs) for which higher is better.
        export: A folder for the best weights. Averages of checkpoints are then tried too. If no weights
            are fit to ship, `failed_on` holds "not_exported".
        task: By default what the model and the data imply.
        only: The questions to answer. By default all.
        fail_on: "problem", or codes of the diagnosis. Those that it holds are listed in `failed_on`.
        orders, generator, fit_tokens: The clones' orders, their generators' kind, and the budget of each.
        sampler, sweeps: The Markov chains that draw a masked model's clones.
        sequences, length: How many rows to score of each set, and the tokens in a row.
        steps: Profile only the checkpoints at these steps.
        batch_size, dtype, device: The rows in one forward pass, its precision, and where it runs.
        tokenizer, mask_id: By default the run's own tokenizer, and its mask.
        loss_on: Which tokens of a chat or a prompt with its completion count: "completion" or "all".
        gaps: Whether the model gets an alignment's gaps: "keep" or "strip".
        labels: The classes, in the order of the model's outputs.
        transform: Takes one image or row, and returns the model's input.
        layer, blocks: The module to probe, and the parts of the input to shuffle.
        text_column, label_column: Where a table has its inputs and its labels.
        group_column, time_column: Which rows hang together, and in which order they came.
        id_column: The column that names each row.
        by: Columns whose values each get a curve. By default those with 2 to 50 values that are no inputs.
        allow_pickle, trust_remote_code: Let a checkpoint's pickle, or the code that comes with it, run.
        seed: One seed gives one report.
        workers, cluster: Run jobs in this many processes, or on this Dask scheduler or client.
        out, cache: Where to write the report, and finished work. Without them nothing is written.
        redact: Keep the text, ids, labels, column values and images of your data out of the output.
        progress: Whether to show it on stderr.

    Raises:
        InputError: For bad input, with its cause and remedy.
    """
    settings, own = Settings(locals()), [*listed(run), *more_runs]
    with showing_progress(progress), using(workers, cluster, device):
        runs = find_runs(own, listed(against), base, settings.run, builds=model is not None)
        profiler = settings.profiler(runs, len(own))
        answer = partial(report_of, profiler, len(own), settings)
        is_awaited = (progress or out is not None) and not any(map(is_streamed, runs))
        if only is None and is_awaited and profiler.put_off_slow_questions():
            early = delivered(answer(), out, redact=redact)
            if progress:
                show_so_far(early, None if out is None else Path(out, PAGE))
            profiler.take_up_the_rest()
        report = answer()
    return delivered(failing_unless_exported(report) if profiler.export else report, out, redact=redact)
