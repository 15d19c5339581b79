"""A profile's four answers as one."""

from collections import Counter
from dataclasses import replace

from ontogeny._schema.result import ProfileResult, RunResult
from ontogeny._views.profile import against, features, order_sentences, order_tables, overfitting, trust
from ontogeny._views.sections import Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import ABSENT, counted, sentence, spanned, step

_QUESTIONS = ("order", "overfitting", "features", "trust")
_ROWS = {"test": "held-out rows", "train": "training rows", "reference": "reference rows"}
_CAVEATS = {
    "train": ", which the model has seen and the generators have not",
    "reference": ", which the model may or may not have seen",
}


def sentences(result: ProfileResult) -> list[str]:
    """A language model's report opens with its orders, and any other with its verdict."""
    run, order = result.runs[0], order_sentences.answer(result)
    if all(checkpoint.status != "ok" for checkpoint in run.checkpoints):
        return order
    verdicts = _of_seeds(result) if len(result.runs) > 1 else _of_one_run(result, run)
    told = [*against.sentences(result), *(order + verdicts if result.data.vocabulary else verdicts + order)]
    return told + list(result.summary.disagreements) or [
        "None of the questions could be answered from these inputs."
    ]


def _of_one_run(result: ProfileResult, run: RunResult) -> list[str]:
    probe = (
        features.sentences(run) if run.features.target == "transfer" or run.features.verdict == "peak" else []
    )
    verdicts = [overfitting.sentences(run, result.task), probe][
        :: -1 if run.keep and run.keep.decided_by == "features" else 1
    ]
    keep = [f"Keep checkpoint {step(run.keep.step)}."] if run.keep and run.keep.decided_by else []
    return [*verdicts[0], *verdicts[1], *keep, *trust.sentences(run)]


def _of_seeds(result: ProfileResult) -> list[str]:
    told = []
    for question, subject in (
        ("overfitting", "the verdict on overfitting"),
        ("features", "the probe's verdict"),
    ):
        verdicts = Counter(getattr(run, question).verdict for run in result.runs)
        if len(verdicts) == 1 and None not in verdicts:
            told.append(sentence(f"in all {len(result.runs)} runs, {subject} is “{next(iter(verdicts))}”"))
    return told


def facts(result: ProfileResult) -> str:
    data, count = result.data, counted(sum(len(run.checkpoints) for run in result.runs), "checkpoint")
    model = "A regression model" if not data.classes else f"A classifier of {len(data.classes):,} classes"
    if data.vocabulary:
        model = f"A {result.task} language model with a vocabulary of {data.vocabulary:,}"
    rows = f"{'a sample of' if data.real_sampled else 'all'} {data.real_rows:,} {_ROWS[data.real_rows_from]}"
    rows += f" of {data.length} tokens" * bool(data.length) + _CAVEATS.get(data.real_rows_from, "")
    fitted = f"Generators were fitted to {'a sample of ' * data.fit_sampled}{data.fit_rows:,} other rows."
    told = [
        f"{model}; {count}. Scored on {rows}.",
        data.preprocessing,
        fitted * bool(result.runs[0].order.clones),
    ]
    return " ".join(filter(None, told))


def grids(result: ProfileResult) -> list[Grid]:
    comparison = result.summary.against
    return [
        *order_tables.grids(result),
        *_verdicts(result),
        *([against.grid(result, comparison)] if comparison else []),
    ]


def _verdicts(result: ProfileResult) -> list[Grid]:
    runs = [run for run in (*result.runs, *result.against) if run.keep]
    if all(getattr(run, question).status == "skipped" for run in runs for question in _QUESTIONS[1:]):
        return []
    columns = [
        Column("Run"),
        Column("Overfitting"),
        Column("Features"),
        Column("Held-out loss", "estimate"),
        Column("Keep"),
    ]
    rows = [
        [
            run.name,
            *(
                answer.verdict or answer.status.replace("skipped", ABSENT)
                for answer in (run.overfitting, run.features)
            ),
            spanned(run.trust.mean, run.trust.interval),
            f"step {step(run.keep.step)}" if run.keep.step is not None else ABSENT,
        ]
        for run in runs
        if run.keep
    ]
    return [
        Grid(
            "Verdicts",
            columns,
            rows,
            [f"Keep {run.keep.path}. {run.keep.reason}" for run in runs[: len(result.runs)] if run.keep],
        )
    ]


def sections(result: ProfileResult) -> list[Section]:
    several, first = len(result.runs) > 1, result.runs[0]
    found = [
        Section("At a glance", [replace(grid, title="")], leads=True) for grid in _verdicts(result)
    ] + list(filter(None, [against.section(result)]))
    # The other seeds' pictures would say the same again. Their verdicts are in the table.
    for view in (overfitting, features, trust):
        if (section := view.section(result, first)) is not None:
            title = f"{section.title} ({first.name})" if several else section.title
            found.append(
                replace(section, title=title, leads=not result.data.vocabulary and view is not trust)
            )
    left = [
        (name, answer)
        for name in _QUESTIONS
        if (answer := getattr(first, name)).status == "skipped" and answer.reason
    ]
    lines = [f"{name.capitalize()}: {answer.reason} {answer.remedy or ''}" for name, answer in left]
    return found + [Section("Questions that were skipped", lines)] * bool(lines)
