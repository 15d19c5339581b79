"""How the generation question is shown."""

from ontogeny._questions.generation.schema import GenerationAnswer
from ontogeny._questions.question import QuestionView
from ontogeny._schema.base import Series
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._stats.answers import ANSWER_METRICS
from ontogeny._views.checkpoints import curve, timeline
from ontogeny._views.sections import Fragment, Part, Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import (
    ABSENT,
    capital,
    clock,
    figures,
    moment,
    number,
    percent,
    score,
    step,
    visible,
)

_METHOD = (
    "An answer matches exactly if each token of the reference, the end token included, is the model's first "
    "choice. That is what greedy decoding would give, so it is measured at every checkpoint without "
    "decoding. Decoding is greedy, without penalties, and stops at the end tokens of the checkpoint's "
    "generation config. In a chat, the last answer is decoded. An answer loops if most of its runs of four "
    "tokens are repeats."
)
_SERIES = ("exact_match", "end_probability", "stops", "repeats", "length", "score")


def sentences(result: Profile) -> list[str]:
    run = result.runs[0]
    answer: GenerationAnswer = run.generation
    if not answer.decoded_rows:
        return []
    decoded = [at for at, each in enumerate(answer.stops) if each is not None]
    at = next((at for at in decoded if run.keep and run.checkpoints[at].path == run.keep.path), decoded[-1])
    when = run.checkpoints[at].step
    told = (
        f"Of {answer.decoded_rows:,} greedy answers{'' if when is None else f' at {moment(when)}'}, "
        f"{percent(answer.stops[at], 0)} stop and {percent(answer.repeats[at], 0)} loop. "
        f"They average {figures(answer.length[at])} tokens"
    )
    references = answer.reference_length
    return [f"{told}{f', and the references {figures(references)}' if references else ''}."]


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer: GenerationAnswer = run.generation
    if answer.status != "answered":
        return []
    lines = [curve(run, "Exact match", answer.exact_match, 0)] * any(answer.exact_match)
    lines += [curve(run, "Probability of the end token", answer.end_probability, 1)] * any(
        answer.end_probability
    )
    caption = f"On {answer.rows:,} rows, with the reference's earlier tokens in place."
    parts: list[Part | None] = [
        *sentences(result),
        " ".join(filter(None, [answer.reason, answer.remedy])),
        timeline(run, "answers", "Matching and ending the reference", caption, "", lines, percent=True),
        _grid(run, answer),
    ]
    if answer.examples:
        steps = [each.step for each in answer.examples[0].outputs]
        shown = {steps[0], steps[-1], run.keep and run.keep.step}
        helpers = {
            "title": lambda at: (capital(moment(at)) if at is not None else "Answer") * (at in shown),
            "visible": visible,
        }
        parts.append(Fragment("_questions/generation/answers.html", helpers))
    return [Section("What does it answer?", parts, _METHOD, explains=("never_stops", "repetition"))]


def _grid(run: RunResult, answer: GenerationAnswer) -> Grid | None:
    if not answer.decoded_rows:
        return None
    metric = ANSWER_METRICS.get(answer.metric or "")
    columns = {
        "Exact match": [percent(each) for each in answer.exact_match],
        "Stop": [percent(each, 0) for each in answer.stops],
        "Loop": [percent(each, 0) for each in answer.repeats],
        "Tokens": [number(each, 1) for each in answer.length],
    }
    if metric:
        columns[capital(metric.title)] = [
            ABSENT if each is None else score(metric, each) for each in answer.score
        ]
    columns = {title: cells for title, cells in columns.items() if set(cells) != {ABSENT}}
    rows = [
        [step(checkpoint.step), *(cells[at] for cells in columns.values())]
        for at, checkpoint in enumerate(run.checkpoints)
        if answer.stops[at] is not None
    ]
    note = (
        f"{answer.decoded_rows:,} prompts were decoded, for up to {answer.max_new_tokens:,} new tokens each."
    )
    return Grid(
        "", [Column(clock().title()), *(Column(title, "diagnostic") for title in columns)], rows, [note]
    )


def logged(answer: GenerationAnswer) -> dict[str, Series]:
    return {name: getattr(answer, name) for name in _SERIES}


VIEW = QuestionView(sentences, sections, logged=logged)
