"""How the result of `diff` is shown."""

import json
from collections.abc import Sequence

from ontogeny._commands.diff.layers_view import layers_section
from ontogeny._commands.diff.schema import (
    FEWEST_ROWS,
    WRONG_PAIRS,
    CurveChange,
    DiffAnswer,
    DiffResult,
    RowChange,
    ScoreChange,
    TokenChange,
)
from ontogeny._stats.metrics import METRICS
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.drawings import Intervals
from ontogeny._views.sections import Exhibit, Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import (
    ABSENT,
    capital,
    counted,
    estimate,
    figures,
    in_percent,
    number,
    percent,
    points,
    series,
    shortened,
)

_NAMED, _PRINTED, _DRAWN, _EXHIBITED = 3, 12, 30, 6
_TINTS = {"better": 2, "worse": 5, "equivalent": -1, "unclear": -1}
_LONGEST_VALUE = 60


def sentences(result: DiffResult) -> list[str]:
    answer, test = result.diff, result.diff.curves[0]
    moved = f"the held-out loss went from {figures(test.old, 4)} to {figures(test.new, 4)}"
    moved += f", a change of {estimate(test.change)}{_unit(result, ' {}')}."
    if answer.identical:
        moved = "every held-out row has the same loss under both."
    if differing := _differing(result):
        told = [
            f"NEW will behave differently from OLD when served, because of its {series(differing)}.",
            capital(moved),
        ]
    elif answer.verdict == "equivalent":
        told = [
            f"NEW is equivalent to OLD, within {figures(answer.margin, 2)}{_unit(result, ' {}')}: {moved}"
        ]
    elif answer.verdict == "unclear":
        told = [f"NEW is not significantly different from OLD: {moved}"]
    else:
        told = [f"NEW is significantly {answer.verdict} than OLD: {moved}"]
    told[0] += _as_stored(result)
    if answer.verdict != "worse" and (places := _where(answer, "worse")):
        told[-1] += f" But it is worse {places}."
    if test.score and not answer.identical:
        told.append(
            f"The held-out {_title(test.score)} went from {_scores(test.score)}, a change "
            f"of {_moved(test.score)}."
        )
    if answer.verdict == "worse" and not differing:
        told += _about_the_rise(result)
    if answer.verdict != "better" and (places := _where(answer, "better")):
        told.append(f"NEW is significantly better {places}.")
    if answer.verdict == "unclear" and not (answer.identical or differing):
        told.append(
            "More held-out rows"
            + " (raise --sequences)" * result.data.real_sampled
            + " might show a difference."
        )
    return told + _of_export(result)


def _as_stored(result: DiffResult) -> str:
    """What computing in the export's own precision adds, as the end of the headline."""
    answer, change = result.diff, result.diff.change_as_stored
    if answer.stored_dtype is None:
        return ""
    told = f" That compares the weights alone. If NEW also computes in {answer.stored_dtype}, "
    if change is None:
        return f"{told}its outputs are not finite, so serve it in another precision."
    is_worse = change.interval is not None and change.interval[0] > (answer.margin or 0)
    advice = " To avoid that, serve it in a more exact precision." * is_worse
    return f"{told}the change is {estimate(change)}{_unit(result, ' {}')}.{advice}"


def _differing(result: DiffResult) -> list[str]:
    """The settings that make an export behave differently."""
    return [each.subject for each in result.diagnosis if each.code == "export_differs"]


def _about_the_rise(result: DiffResult) -> list[str]:
    """Why a significant rise of the loss has no finding, and the curve on which it is largest."""
    (test, *others), told = result.diff.curves, []
    if "forgetting" in result.checked and all(each.severity == "note" for each in result.diagnosis):
        told.append("The rise in loss is too small to count as a problem.")
    worse = [each for each in others if each.verdict == "worse" and each.unit == test.unit]
    most = max(worse, key=lambda each: each.change.mean, default=test)
    if most.change.mean > 2 * test.change.mean:
        rise = f"from {figures(most.old, 4)} to {figures(most.new, 4)}"
        told.append(f"The loss rose most on {shortened(most.name, 40)}, {rise}.")
    return told


def _of_export(result: DiffResult) -> list[str]:
    answer, told = result.diff, []
    if answer.same_answers is not None:
        count = round(answer.same_answers * answer.decoded_rows)
        told.append(
            f"The two models give the same greedy answer to {count:,} of "
            f"{counted(answer.decoded_rows, 'prompt')}."
        )
    if answer.base_loss is not None:
        told.append(
            f"The base model's loss is {figures(answer.base_loss, 4)}, and "
            + (
                f"NEW keeps {in_percent(answer.gain_kept)} of OLD's gain over it."
                if answer.gain_kept
                else "OLD's loss is not significantly lower, so there is no gain to keep."
            )
        )
    if others := [each.name for each in answer.settings if each.name not in _differing(result)]:
        told.append(f"The two models have different settings for {series(others)}.")
    return told


def _settings(answer: DiffAnswer) -> Section:
    """Long values, such as chat templates, are shown from where they start to differ."""
    rows = []
    for each in answer.settings:
        old, new = (json.dumps(value, ensure_ascii=False) for value in (each.old, each.new))
        shared = next((at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other), 0)
        start = max(shared - _LONGEST_VALUE // 3, 0) * (len(old) > _LONGEST_VALUE)
        shown = (shortened("…" * bool(start) + value[start:], _LONGEST_VALUE) for value in (old, new))
        rows.append([each.name, *(shown if old != new else [ABSENT] * 2)])
    grid = Grid("Settings that differ", [Column("Setting"), Column("OLD"), Column("NEW")], rows, [])
    return Section("Tokenizer and generation settings", [grid], explains=["export_differs"])


def _where(answer: DiffAnswer, verdict: str) -> str:
    test, *others = answer.curves
    curves = sorted(
        (each for each in others if each.verdict == verdict), key=lambda each: -abs(each.change.mean)
    )
    names = [shortened(each.name, 40) for each in curves[:_NAMED]]
    names += [counted(len(curves) - _NAMED, "more curve")] * (len(curves) > _NAMED)
    scored = (
        [f"in {_title(test.score)}"] if test.score and test.score.verdict == verdict != test.verdict else []
    )
    return ", and ".join(scored + [f"on {series(names)}"] * bool(names))


def facts(result: DiffResult) -> str:
    sample = ", a sample of --test" * result.data.real_sampled
    return (
        f"OLD: {result.old}. NEW: {result.new}. Both were scored on the same "
        f"{counted(result.data.real_rows, 'row')}{sample}. Every change is NEW minus OLD."
    )


def grids(result: DiffResult) -> list[Grid]:
    return [_curve_grid(result, _leading(result.diff.curves, _PRINTED))]


def sections(result: DiffResult) -> list[Section]:
    answer, curves = result.diff, result.diff.curves
    rows = [
        (each.name, each.change.mean, each.change.interval, _TINTS[each.verdict])
        for each in _leading([each for each in curves if each.unit == result.unit], _DRAWN)
    ]
    drawing = Intervals(rows, f"Change in loss{_unit(result, ' ({})')}", 0)
    caption = (
        "Each bar is a 95% interval. Blue is significantly better, orange significantly worse, and "
        "grey neither."
    )
    method = (
        "The two models are compared row by row, and the 95% interval of the mean change takes grouped "
        "or ordered rows into account. The verdicts below the first row are corrected for multiple "
        "comparisons and the intervals are not, so a verdict can be unclear although its interval "
        "excludes 0."
    )
    picture = Picture("changes", "Change in loss on each part of the data", caption, drawing)
    found = [
        Section("Where it changed", [picture, _curve_grid(result, curves, len(curves) > _DRAWN)], method)
    ]
    if answer.settings:
        found.insert(0 if _differing(result) else 1, _settings(answer))
    if answer.fixed or answer.broken:
        found.append(_classes(answer))
    if answer.gained or answer.lost:
        lead = "These are the extremes, so they overstate the typical change."
        parts = [
            _exhibit("Rows whose loss rose most", lead, answer.lost),
            _exhibit("Rows whose loss fell most", lead, answer.gained),
            _token_grid("Tokens whose total loss rose most", answer.lost_tokens),
            _token_grid("Tokens whose total loss fell most", answer.gained_tokens),
        ]
        found.append(Section("The largest changes", parts))
    return [*found, layers_section(answer)]


def records(result: DiffResult) -> dict[str, Records]:
    curves: dict[str, type] = {"name": str, "unit": str, "rows": int, "verdict": str}
    curves |= dict.fromkeys(("old", "new", "change", "low", "high"), float)
    layers: dict[str, type] = {"name": str, "parameters": int, "full_rank": int}
    layers |= dict.fromkeys(("relative_change", "effective_rank", "cka"), float)
    rows = [
        (
            each.name,
            each.unit,
            each.rows,
            each.verdict,
            each.old,
            each.new,
            each.change.mean,
            *each.change.interval,
        )
        for each in result.diff.curves
    ]
    return {
        "changes": Records(curves, rows),
        "layers": Records(
            layers, [tuple(getattr(each, key) for key in layers) for each in result.diff.layers]
        ),
    }


def _unit(result: DiffResult, form: str) -> str:
    return "" if description_of(result.task).loss else form.format(result.unit)


def _is_share(score: ScoreChange) -> bool:
    return score.metric not in METRICS or METRICS[score.metric].is_share


def _title(score: ScoreChange) -> str:
    return METRICS[score.metric].title if score.metric in METRICS else score.metric


def _scores(score: ScoreChange) -> str:
    return " to ".join(
        percent(each) if _is_share(score) else figures(each, 4) for each in (score.old, score.new)
    )


def _moved(score: ScoreChange) -> str:
    return points(score.change, _is_share(score))


def _leading(curves: Sequence[CurveChange], most: int) -> list[CurveChange]:
    """The test and the clear changes first, and in their own order."""
    ranked = sorted(
        curves[1:], key=lambda each: (each.verdict not in ("better", "worse"), -abs(each.change.mean))
    )
    return [each for each in curves if each is curves[0] or each in ranked[: most - 1]]


def _curve_grid(result: DiffResult, curves: Sequence[CurveChange], folded: bool = False) -> Grid:
    columns = [Column("Curve"), *(Column(title, "diagnostic") for title in ("Rows", "OLD", "NEW"))]
    columns += [Column("Change", "estimate"), Column("Verdict")]
    rows = [
        [
            shortened(each.name, 60),
            f"{each.rows:,}",
            figures(each.old, 4),
            figures(each.new, 4),
            estimate(each.change),
            "too few rows" if each.rows < FEWEST_ROWS else each.verdict,
        ]
        for each in curves
    ]
    if any(each.score for each in curves):
        columns[-1] = Column("Verdict on the loss")
        columns.append(Column("Score", "diagnostic"))
        for row, each in zip(rows, curves, strict=True):
            row.append(f"{_title(each.score)} {_scores(each.score)}" if each.score else ABSENT)
    has_pairs = any(each.unit == WRONG_PAIRS for each in curves)
    notes = ["Brackets are 95% intervals. A negative change is an improvement."]
    if result.provenance.settings.get("loss_on") == "completion":
        notes.append("The loss on test counts the answers only. To count the prompts too, add --loss-on all.")
    if has_pairs:
        notes.append("For preference pairs, the value is the fraction of pairs that the model ranks wrongly.")
    if rest := len(result.diff.curves) - len(curves):
        notes.append(f"The report has {counted(rest, 'more curve')}.")
    return Grid(f"Loss{_unit(result, ' ({})')}", columns, rows, notes, folded)


def _exhibit(title: str, lead: str, rows: Sequence[RowChange]) -> Exhibit:
    def about(row: RowChange) -> str:
        calls = dict.fromkeys(filter(None, (row.old_prediction, row.new_prediction)))
        parts = [f"label {row.label}"] * bool(row.label) + [f"predicted {' → '.join(calls)}"] * bool(calls)
        return ", ".join([*parts, f"loss {figures(row.old)} → {figures(row.new)}"])

    return Exhibit(title, lead, [(row, about(row)) for row in rows[:_EXHIBITED]])


def _token_grid(title: str, tokens: Sequence[TokenChange]) -> Grid | None:
    columns = [
        Column("Token"),
        *(Column(name, "diagnostic") for name in ("Id", "Count", "OLD", "NEW", "Change")),
    ]
    rows = [
        [repr(each.text), str(each.id), f"{each.count:,}", *map(number, (each.old, each.new, each.change))]
        for each in tokens
    ]
    return Grid(title, columns, rows, []) if rows else None


def _classes(answer: DiffAnswer) -> Section:
    fixed, broken = ({each.label: each.rows for each in side} for side in (answer.fixed, answer.broken))
    labels = sorted(fixed | broken, key=lambda label: fixed.get(label, 0) - broken.get(label, 0))
    rows = [
        [shortened(label, 60), f"{fixed.get(label, 0):,}", f"{broken.get(label, 0):,}"] for label in labels
    ]
    columns = [Column("Class"), Column("Fixed", "diagnostic"), Column("Broken", "diagnostic")]
    exhibits = [
        _exhibit(
            title,
            lead,
            [each.examples[place] for place in range(3) for each in side if place < len(each.examples)],
        )
        for title, lead, side in (
            ("Broken", "OLD predicted these correctly, and NEW does not.", answer.broken),
            ("Fixed", "NEW predicts these correctly, and OLD did not.", answer.fixed),
        )
    ]
    totals = [sum(each.values()) for each in (fixed, broken)]
    told = (
        f"NEW gets {counted(totals[0], 'row')} right that OLD got wrong, and {totals[1]:,} wrong that "
        "OLD got right."
    )
    return Section(
        "Rows fixed and broken", [told, Grid("By class", columns, rows, [], len(rows) > _DRAWN), *exhibits]
    )
