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
    "An answer is an exact match if every token of the reference, including the end token, is the model's top"
    " prediction. Greedy decoding would then give the reference, so exact match can be measured at every"
    " checkpoint without decoding. The other figures use greedy decoding without penalties, which stops at"
    " the end tokens in the checkpoint's generation config. In a chat, the last answer is decoded. An answer"
    " counts as a loop if most of its 4-grams are repeats."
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
        f"Of {answer.decoded_rows:,} answers generated{'' if when is None else f' at {moment(when)}'},"
        f" {percent(answer.stops[at], 0)} end properly and {percent(answer.repeats[at], 0)} get stuck in a"
        " loop. "
    )
    if (answer.stops[at] or 0) < 0.5:  # Their mean length would only show the limit.
        return [f"{told}Those that do not end were cut off at {answer.max_new_tokens:,} tokens."]
    told += f"They are {figures(answer.length[at])} tokens long on average"
    references = answer.reference_length
    return [f"{told}{f', against {figures(references)} for the reference answers' if references else ''}."]


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer: GenerationAnswer = run.generation
    if answer.status != "answered":
        return []
    lines = [curve(run, "Exact match", answer.exact_match, 0)] * any(answer.exact_match)
    lines += [curve(run, "Probability of the end token", answer.end_probability, 1)] * any(
        answer.end_probability
    )
    caption = (
        f"These curves were measured on {answer.rows:,} rows with teacher forcing: the model is given the"
        " reference's earlier tokens."
    )
    parts: list[Part | None] = [
        *sentences(result),
        " ".join(filter(None, [answer.reason, answer.remedy])),
        timeline(run, "answers", "Exact match, and ending the answer", caption, "", lines, percent=True),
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
        "End properly": [percent(each, 0) for each in answer.stops],
        "Loop": [percent(each, 0) for each in answer.repeats],
        "Mean tokens": [number(each, 1) for each in answer.length],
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
        f"Answers were generated for {answer.decoded_rows:,} prompts by greedy decoding, with up to"
        f" {answer.max_new_tokens:,} new tokens each."
    )
    return Grid(
        "", [Column(clock().title()), *(Column(title, "diagnostic") for title in columns)], rows, [note]
    )


def logged(answer: GenerationAnswer) -> dict[str, Series]:
    return {name: getattr(answer, name) for name in _SERIES}


VIEW = QuestionView(sentences, sections, logged=logged, place=lambda result: -2)
