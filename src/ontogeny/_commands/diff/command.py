"""`ontogeny.diff`."""

from dataclasses import replace
from functools import partial
from typing import Any, cast

import numpy as np

from ontogeny._checks.engine import Checks
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.registry import DIFF_CHECKS
from ontogeny._commands.diff.as_stored import change_as_stored
from ontogeny._commands.diff.changes import PairedRows, curve_changes, token_changes
from ontogeny._commands.diff.gain import gain_kept
from ontogeny._commands.diff.layers import compare_layers
from ontogeny._commands.diff.options import DiffOptions
from ontogeny._commands.diff.pairing import Pairing, pair_up
from ontogeny._commands.diff.schema import BITS_PER_BYTE, DiffAnswer, DiffResult
from ontogeny._commands.diff.scoring import DOCUMENTS, SHARES, is_in_bytes, score
from ontogeny._commands.diff.serving import Serving
from ontogeny._commands.keywords import command
from ontogeny._commands.output import delivered, open_cache, provenance_of
from ontogeny._commands.profile.loading import loader_for
from ontogeny._commands.profile.preparing import sources_of
from ontogeny._commands.report import Report
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.precision import name_of
from ontogeny._models.run import Run
from ontogeny._models.runs.find import find_run, from_base
from ontogeny._profiler.baseline import judge_baseline
from ontogeny._profiler.measuring.input_checks import check_base, with_dependence
from ontogeny._profiler.watching.curves import Followed, follow
from ontogeny._questions.history import CHECK, TEST, Answered, History
from ontogeny._runtime.cache import unpack_text
from ontogeny._runtime.memory import minding_memory
from ontogeny._runtime.notes import assume, unheard
from ontogeny._runtime.progress import showing_progress
from ontogeny._schema.profile import RunResult
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import DataOptions

_MARGIN = 0.01


@command(DiffOptions)
def diff(options: DiffOptions) -> Report:
    """Compare two models on the same held-out data, or check an export against the trained model.

        report = ontogeny.diff("runs/base", "runs/tuned", test="valid.jsonl")
        report.diff.verdict, report.diff.change.interval, report.diff.lost[0].text

    Data and functions are given as for `profile`. Every change is NEW minus OLD. The diagnosis says whether
    NEW is worse by enough to matter and, if NEW is an export of OLD, whether it will behave differently when
    served. `report.failed_on` lists the findings that triggered `fail_on`.
    """
    data = DataOptions.among(options)
    if options.test is None:
        raise InputError("--test is required.", "Give data that neither model was trained on.")
    checks = Checks(options.checks, options.fail_on, options.ignore, built_in=DIFF_CHECKS)
    sources = sources_of(options, data)
    find = partial(find_run, allow_pickle=options.allow_pickle)
    named = None if options.base is None else find(options.base)
    whole = [find(each, base=named) for each in (options.old, options.new)]
    with unheard():
        base = named and from_base(whole[0], named).base
    runs = list(map(_last, whole, ("OLD", "NEW")))
    # A model without a tokenizer of its own gets the other's.
    runs = [replace(run, homes=run.homes + other.homes) for run, other in (runs, runs[::-1])]
    runs = [replace(run, reference=base or runs[0].checkpoints[0]) for run in runs]
    loader = loader_for(runs, options)
    with showing_progress(options.progress), minding_memory():
        pairing = pair_up(runs, loader, sources, data, checks)
        if base:
            check_base(base, loader, pairing.profiler.splits)
        open_cache(options.out, options.cache)
        history, profiler = score(pairing), pairing.profiler
        splits = profiler.splits
        for measured in history.measured:
            splits = with_dependence(splits, replace(history, measured=[measured]))
        followed = follow(history, splits, profiler.watchlist)
        gain = gain_kept(base, loader, splits, history, in_bytes=is_in_bytes(pairing)) if base else {}
        gain |= change_as_stored(pairing, splits, history, options)
        margin = _usual_margin(pairing, history, splits) if options.margin is None else options.margin
        answered = _answer(pairing, history, splits, followed, margin, gain)
        evidence = Evidence(
            profiler.scored[0],
            splits,
            curves=followed,
            result=_of_new(history, splits),
            answered={"diff": answered},
        )
        diagnosis = checks.diagnose([evidence])
    answer = cast(DiffAnswer, answered.answer)
    paths = [each.path for each in history.checkpoints]
    settings = {"dtype": name_of(loader.dtype), "allow_pickle": options.allow_pickle} | splits.resolved
    settings["loss_on"] = splits.settings.get("loss_on")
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
        **diagnosis,
        provenance=provenance_of(
            profiler.data,
            settings | {"fail_on": options.fail_on, "task": splits.task.name, "device": loader.device.type},
            splits.hashes | weights,
        ),
    )
    return delivered(Report(result), options.out, redact=options.redact)


def _last(run: Run, role: str) -> Run:
    last = run.final or run.checkpoints[-1]
    if len(run.checkpoints) > 1:
        assumed = (
            f"{role} is {last.path}, the {'final model' if run.final else 'last checkpoint'} of {run.name}."
        )
        assume(role, assumed, "To compare another checkpoint, give its path.")
    notices = tuple(each for each in run.notices if each.code == "step_unknown")
    return replace(run, checkpoints=(last,), notices=notices, base=None)


def _of_new(history: History, splits: Splits) -> RunResult:
    """The part of a profile's result that the checks read: whether NEW, on its own, beats the baseline."""
    baseline = judge_baseline(replace(history, steps=[None], measured=history.measured[1:]), splits)
    return RunResult(name=history.name, checkpoints=(), baseline=baseline)


def _usual_margin(pairing: Pairing, history: History, splits: Splits) -> float:
    """A hundredth of a nat in the report's unit, or of OLD's loss where that has no unit."""
    if splits.task.unit != "nats":
        return _MARGIN * splits.task.magnitude(splits.structure.mean(history[TEST, "loss"][0]))
    if not is_in_bytes(pairing):
        return _MARGIN
    tokens, sizes = (np.sum(np.asarray(each.weights)) for each in (splits.test.structure, splits.structure))
    return float(_MARGIN * tokens / sizes / np.log(2))


def _answer(
    pairing: Pairing,
    history: History,
    splits: Splits,
    followed: list[Followed],
    margin: float,
    gain: dict[str, Any],
) -> Answered:
    """Its details are the effects of the settings that differ."""
    (old, new), watchlist = history.measured, pairing.profiler.watchlist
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
    predictors = [Predictor.of(each, pairing.profiler.loader) for each in history.checkpoints]
    found["layers"], found["layers_reason"] = compare_layers(pairing, predictors)
    serving, identical = Serving(pairing, predictors), np.array_equal(old[TEST]["loss"], new[TEST]["loss"])
    found |= {"same_answers": serving.same_answers, "decoded_rows": serving.decoded_rows}
    effects = serving.effects(has_same_losses=identical)
    unit = BITS_PER_BYTE if is_in_bytes(pairing) else splits.task.unit
    curves = list(curve_changes(followed, unit, margin, may_be_equivalent=not effects))
    answer = DiffAnswer(
        status="answered",
        verdict=curves[0].verdict,
        change=curves[0].change,
        curves=curves,
        identical=identical,
        margin=margin,
        settings=serving.changes,
        **found | gain,
    )
    return Answered(answer, details=effects)
