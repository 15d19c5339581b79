"""`ontogeny.diff`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from ontogeny._commands.arguments import named_evals
from ontogeny._commands.diff.changes import PairedRows, curve_changes, token_changes
from ontogeny._commands.diff.layers import compare_layers
from ontogeny._commands.diff.pairing import Pairing, pair_up
from ontogeny._commands.diff.schema import BITS_PER_BYTE, DiffAnswer, DiffResult
from ontogeny._commands.diff.scoring import DOCUMENTS, SHARES, is_in_bytes, score
from ontogeny._commands.output import Folder, cache_in, check_outside, delivered, open_cache, provenance_of
from ontogeny._commands.profile.loading import function_if_given, loader_for
from ontogeny._commands.profile.options import RunOptions
from ontogeny._commands.redaction.messages import redacting_errors
from ontogeny._commands.report import Report
from ontogeny._data.text.tokens import Data
from ontogeny._errors import InputError
from ontogeny._models.loading.precision import name_of
from ontogeny._models.run import Run
from ontogeny._models.runs.find import RunSource, find_run
from ontogeny._models.user_code import FunctionSource
from ontogeny._profiler.checks import with_dependence
from ontogeny._profiler.curves import follow
from ontogeny._profiler.watchlist import Watchlist
from ontogeny._questions.history import CHECK, TEST, History
from ontogeny._runtime.cache import unpack_text
from ontogeny._runtime.memory import minding_memory
from ontogeny._runtime.notes import assume, taking_notes
from ontogeny._runtime.progress import showing_progress
from ontogeny._tasks.inputs import DataOptions, Sources


@taking_notes
@redacting_errors
def diff(
    old: RunSource,
    new: RunSource,
    *,
    test: Data | None = None,
    train: Data | None = None,
    evals: Mapping[str, Data] | None = None,
    model: FunctionSource | None = None,
    forward: FunctionSource | None = None,
    task: str | None = None,
    sequences: int | None = None,
    length: int | None = None,
    batch_size: int | None = None,
    dtype: str | torch.dtype | None = None,
    tokenizer: Any = None,
    mask_id: int | None = None,
    loss_on: str | None = None,
    gaps: str | None = None,
    labels: str | Sequence[str] | None = None,
    transform: FunctionSource | None = None,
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
    out: Folder | None = None,
    redact: bool = False,
    cache: Folder | None = None,
    progress: bool = True,
) -> Report:
    """Find what changed between two models, on the same held-out examples.

        report = ontogeny.diff("runs/base", "runs/tuned", test="valid.jsonl")
        report.diff.verdict, report.diff.change.interval, report.diff.lost[0].text

    Data and functions are given as for `profile`. Every change is NEW minus OLD.

    Args:
        old, new: One checkpoint, a model name or a module. Of a folder of checkpoints, the last.
        test: Data that neither was trained on.
        train: The training data. It is not scored: it says which tokens and classes are rare.
        evals: More held-out sets, by name. `test` still decides.
        model: Returns the module, for plain state dicts.
        forward: Takes the model and a batch, and returns the logits.
        task: By default what the models and the data imply.
        sequences, length: How many rows to score of each set, and the tokens in a row.
        batch_size, dtype, device: The rows in one forward pass, its precision, and where it runs.
        tokenizer, mask_id: One for both. By default each has its own.
        loss_on: Which tokens of a chat or a prompt with its completion count: "completion" or "all".
        gaps: Whether the models get an alignment's gaps: "keep" or "strip".
        labels: The classes, in the order of the models' outputs.
        transform: Takes one image or row, and returns the model's input.
        text_column, label_column: Where a table has its inputs and its labels.
        group_column, time_column: Which rows hang together, and in which order they came.
        id_column: The column that names each row.
        by: Columns whose values each get a curve. By default those with 2 to 50 values that are no inputs.
        allow_pickle, trust_remote_code: Let a checkpoint's pickle, or the code that comes with it, run.
        seed: One seed gives one report.
        out, cache: Where to write the report, and finished work. Without them nothing is written.
        redact: Keep the text, ids, labels, column values and images of your data out of the output.
        progress: Whether to show it on stderr.

    Raises:
        InputError: For bad input, with its cause and remedy.
    """
    arguments = dict(locals())
    arguments = dict.fromkeys([*RunOptions.model_fields, *DataOptions.model_fields]) | arguments
    options, data = RunOptions.among(arguments), DataOptions.among(arguments | {"only": []})
    if test is None:
        raise InputError("--test is needed.", "Give data that neither model was trained on.")
    if redact:
        check_outside(out, cache=cache)
    prepare = function_if_given(transform, "--transform")
    reference, store = test if train is None else None, cache_in(out, cache)
    sources = Sources(
        train, reference, test, data.columns, tokenizer, labels, prepare, store, named_evals(evals)
    )
    runs = [_last(*each, options.allow_pickle) for each in ((old, "OLD"), (new, "NEW"))]
    # A model without a tokenizer of its own gets the other's.
    runs = [replace(run, homes=run.homes + other.homes) for run, other in (runs, runs[::-1])]
    loader = loader_for(runs, options, device, model, forward, tokenizer)
    with showing_progress(progress), minding_memory():
        pairing = pair_up(runs, loader, sources, data)
        open_cache(out, cache)
        history, watchlist = score(pairing)
        answer = _answer(pairing, history, watchlist)
    splits, paths = pairing.profilers[0].splits, [run.checkpoints[0].path for run in runs]
    settings = {"dtype": name_of(loader.dtype), "allow_pickle": options.allow_pickle} | splits.resolved
    weights = dict(zip(("old", "new"), map(unpack_text, history[CHECK, "weights"]), strict=True))
    result = DiffResult(
        command="diff",
        task=splits.task.name,
        unit=answer.curves[0].unit,
        source=" → ".join(paths),
        old=paths[0],
        new=paths[1],
        data=splits.used.model_copy(update={"seen_rows": 0}),
        diff=answer,
        provenance=provenance_of(
            pairing.options,
            settings | {"task": splits.task.name, "device": loader.device.type},
            splits.hashes | weights,
        ),
    )
    return delivered(Report(result), out, redact=redact)


def _last(source: RunSource, role: str, allow_pickle: bool) -> Run:
    run = find_run(source, allow_pickle=allow_pickle)
    last = run.final or run.checkpoints[-1]
    if len(run.checkpoints) > 1:
        assumed = (
            f"Of {run.name} the {'final model' if run.final else 'last checkpoint'}, {last.path}, is {role}."
        )
        assume(role, assumed, "If not, name the checkpoint itself.")
    notices = tuple(each for each in run.notices if each.code == "step_unknown")
    return replace(run, checkpoints=(last,), notices=notices, base=None)


def _answer(pairing: Pairing, history: History, watchlist: Watchlist) -> DiffAnswer:
    splits, (old, new) = pairing.profilers[0].splits, history.measured
    for measured in (old, new):
        splits = with_dependence(splits, replace(history, measured=[measured]))
    unit = BITS_PER_BYTE if is_in_bytes(pairing, history) else splits.task.unit
    curves = list(curve_changes(follow(history, splits, watchlist), unit))
    listed = rows = PairedRows(splits, splits.test, old[TEST], new[TEST], watchlist.rows[TEST].get("weights"))
    if (documents := pairing.documents) is not None:
        listed = PairedRows(splits, documents, old[DOCUMENTS], new[DOCUMENTS], documents.structure.weights)
    found: dict[str, Any] = {}
    found["gained"], found["lost"] = listed.gained_and_lost()
    found["fixed"], found["broken"] = rows.fixed_and_broken()
    if (
        (task := splits.task).predicts_tokens
        and pairing.shares_rows
        and (shares := history[SHARES, "shares"])
    ):
        found["gained_tokens"], found["lost_tokens"] = token_changes(
            task.queries_of(splits.test), shares, task.spell
        )
    found["layers"], found["layers_reason"] = compare_layers(pairing)
    return DiffAnswer(
        status="answered",
        verdict=curves[0].verdict,
        change=curves[0].change,
        curves=curves,
        identical=np.array_equal(old[TEST]["loss"], new[TEST]["loss"]),
        **found,
    )
