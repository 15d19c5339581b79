"""`ontogeny.profile`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import polars as pl
import torch

from ontogeny._api.answers import Answered, answer_run
from ontogeny._api.bench import Bench, Inputs, Subject
from ontogeny._api.language import Language
from ontogeny._api.scored_run import ScoredRun, score_run
from ontogeny._api.supervised import Supervised
from ontogeny._commands.output import Folder, cache_in, delivered, open_cache, provenance_of
from ontogeny._commands.report import Report
from ontogeny._data.labelled import Labelled, is_labelled
from ontogeny._data.tokens import Data
from ontogeny._errors import InputError
from ontogeny._measure.scores import REAL
from ontogeny._measure.scoring import Scorer
from ontogeny._measure.survey import Claims, first_predictor
from ontogeny._models.find import RunSource, find_run
from ontogeny._models.forward import NonFiniteError, Predictor
from ontogeny._models.loader import Loader
from ontogeny._models.run import Run
from ontogeny._models.user_code import FunctionSource, load_function
from ontogeny._questions.against import compare
from ontogeny._questions.caveats import order_notices
from ontogeny._questions.seeds import summarise
from ontogeny._runtime.device import choose_device, private_randomness
from ontogeny._runtime.encodings import as_npz, as_parquet
from ontogeny._runtime.jobs import using
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import taking_notes
from ontogeny._runtime.progress import showing_progress
from ontogeny._schema.base import Notice
from ontogeny._schema.options import ProfileOptions
from ontogeny._schema.result import ProfileResult

_UNITS = {"regression": "the target's, squared"}
_DEPENDENT = Notice(
    code="rows_look_dependent",
    message="Neighbouring held-out rows have similar losses, so the intervals take them as ordered. "
    "If they come in groups, pass --group-column.",
)


@taking_notes
def profile(
    run: RunSource | Sequence[RunSource],
    *more_runs: RunSource,
    train: Data | None = None,
    test: Data | None = None,
    reference: Data | None = None,
    transfer: Labelled | None = None,
    against: RunSource | Sequence[RunSource] | None = None,
    model: FunctionSource | None = None,
    forward: FunctionSource | None = None,
    task: str | None = None,
    only: str | Sequence[str] | None = None,
    orders: str | Sequence[int] | None = None,
    generator: str | None = None,
    sequences: int | None = None,
    length: int | None = None,
    fit_tokens: int | None = None,
    sampler: str | None = None,
    sweeps: int | None = None,
    steps: str | Sequence[int] | None = None,
    batch_size: int | None = None,
    dtype: str | torch.dtype = "float32",
    tokenizer: Any = None,
    mask_id: int | None = None,
    gaps: str | None = None,
    labels: str | Sequence[str] | None = None,
    transform: FunctionSource | None = None,
    layer: str | None = None,
    blocks: str | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    group_column: str | None = None,
    time_column: str | None = None,
    allow_pickle: bool = False,
    trust_remote_code: bool = False,
    device: str | torch.device | None = None,
    seed: int = 0,
    workers: int | None = None,
    cluster: Any = None,
    out: Folder | None = None,
    cache: Folder | None = None,
    progress: bool = True,
) -> Report:
    """Find what a run learned and when, whether its overfitting did harm, and which checkpoint to keep.

        report = ontogeny.profile("runs/gpt", train="train.txt", test="valid.txt")
        for clone in report.runs[0].order.clones:
            print(clone.order, clone.status, clone.learned_at)
        report.runs[0].overfitting.verdict, report.runs[0].keep.path

    A run is a folder of checkpoints, one checkpoint, a Hugging Face model name or a live module; several
    are seeds of one experiment. Data is a path, an array of token ids, a list of texts, a pair (x, y), a
    data frame or a data set. `model`, `forward`, `transform` and `tokenizer` may be objects as well as names.
    The keywords are the options of `ontogeny profile --help`. Nothing is written without `out` or `cache`.

    Raises:
        InputError: For bad input, with its cause and remedy.
    """
    options = ProfileOptions.among(locals())
    prepare = None if transform is None else load_function(transform, "--transform")
    inputs = Inputs(train, reference, test, transfer, tokenizer, labels, prepare, cache_in(out, cache))
    own, others = [*_listed(run), *more_runs], _listed(against)
    if not own:
        raise InputError("No run was given.", "Name a folder of checkpoints.")
    runs = [find_run(source, steps=options.steps, allow_pickle=allow_pickle) for source in (*own, *others)]
    if len(set(runs)) < len(runs):
        raise InputError("The same run is named twice.", "Name each run once.")
    loader = Loader(
        choose_device(device),
        getattr(torch, options.dtype),
        build=None if model is None else load_function(model, "--model"),
        forward=None if forward is None else load_function(forward, "--forward"),
        task=options.task,
        allow_pickle=allow_pickle,
        trust_remote_code=trust_remote_code,
    )
    with showing_progress(progress), using(workers, cluster):
        subject, codes = _prepare(runs, inputs, options, loader)
        store = open_cache(out, cache)
        bench = subject.bench(store)
        scorer = Scorer(bench.gauges, loader, store)
        scored = [score_run(each, scorer, code) for each, code in zip(runs, codes, strict=True)]
        report = _report(scored, len(own), bench, options)
    return delivered(report, out)


def _listed(sources: RunSource | Sequence[RunSource] | None) -> list[Any]:
    return [] if sources is None else list(sources) if isinstance(sources, list | tuple) else [sources]


def _prepare(
    runs: Sequence[Run], inputs: Inputs, options: ProfileOptions, loader: Loader
) -> tuple[Subject, list[str]]:
    """Look at one checkpoint of each run, so that most bad input is refused before the long work."""
    subject, codes = None, []
    for run in runs:
        first = first_predictor(run, loader)
        try:
            with private_randomness(0):
                subject = subject or _subject(inputs, options, loader, run, first)
                codes.append(subject.vet(run, first))
        except NonFiniteError:
            raise InputError(
                "its output is not finite.", "Check the weights, and the scale of the inputs.", first.where
            ) from None
        del first
    assert subject is not None
    return subject, codes


def _subject(inputs: Inputs, options: ProfileOptions, loader: Loader, run: Run, first: Predictor) -> Subject:
    task = options.task or Claims.of(first).task
    if task in ("classification", "regression") or (
        task is None and is_labelled(*inputs.source, options.label_column)
    ):
        return Supervised.of(inputs, options, loader, run, first)
    return Language.of(inputs, options, loader, run, first)


def _report(scored: list[ScoredRun], own: int, bench: Bench, options: ProfileOptions) -> Report:
    """The first `own` runs are the experiment, and the rest are what it is set against."""
    notices, hashes = list(bench.notices), dict(bench.hashes)
    last = next((run.history.scores[-1] for run in scored if len(run.history)), None)
    if last is not None and (real := bench.real.given(last.losses[REAL])) is not bench.real:
        bench, notices = replace(bench, real=real), [*notices, _DEPENDENT]
    answered = [answer_run(run, bench, options) for run in scored]
    for number, run in enumerate(scored, start=1):
        notices += [*run.run.notices, *(entry.notice() for entry in run.entries if entry.status != "ok")]
        notices += run.disagreements() if bench.data.real_rows_from == "test" else []
        hashes[f"run_{number}"] = key_of([entry.scores.weights_key for entry in run.entries if entry.scores])
    results, summary = [each.result for each in answered], summarise([each.result for each in answered[:own]])
    sides = [
        [each.quantities for each in side if each.quantities] for side in (answered[:own], answered[own:])
    ]
    resolved = {"task": bench.task, "device": scored[0].scorer.loader.device.type, **bench.resolved}
    result = ProfileResult(
        command="profile",
        task=bench.task,
        unit=_UNITS.get(bench.task, "nats"),
        generator=options.generator if bench.data.vocabulary else "gaussian",
        runs=results[:own],
        against=results[own:],
        summary=summary.model_copy(update={"against": compare(*sides)}) if all(sides) else summary,
        data=bench.data,
        warnings=(*notices, *order_notices(results)),
        provenance=provenance_of(options, resolved, hashes),
    )
    return Report(result, _files(answered[:own]))


def _files(answered: list[Answered]) -> dict[str, bytes]:
    files = {
        f"head-{number}.npz" if len(answered) > 1 else "head.npz": as_npz(each.head)
        for number, each in enumerate(answered, start=1)
        if each.head is not None
    }
    if tables := [each.examples for each in answered if each.examples is not None]:
        files["examples.parquet"] = as_parquet(pl.concat(tables))
    return files
