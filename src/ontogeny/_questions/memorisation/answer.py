"""Which training passages the model recites, and since when."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ontogeny._questions.history import Answered, History
from ontogeny._questions.memorisation.schema import MemorisationAnswer, Recited
from ontogeny._questions.memorisation.score import Run, Text, distinct, heaviest_runs

if TYPE_CHECKING:
    from ontogeny._questions.memorisation.measure import MemorisationPlan

HELD_OUT, SEARCHED, DECODED, FOUND = "held out", "searched", "decoded", "found"
LEAST_NATS = 20.0
MOST_LISTED = 20
_MOST_COMPARED, _PREFIX_TOKENS = 400, 12


class Timing(NamedTuple):
    """Which checkpoints recite a passage."""

    from_the_first: bool
    spares_kept: bool


def answer(history: History, plan: "MemorisationPlan") -> Answered:
    bar, runs, recited, timings = threshold(history, plan, -1), finds(history, plan), [], []
    followed = history.measured[-1][DECODED]["followed"].tolist() if runs else []
    confirmed = map(plan.confirmed, runs, followed)
    kept = sorted(((run, row) for row, run in enumerate(confirmed) if run.score > bar), reverse=True)
    bars = [threshold(history, plan, at) for at in range(len(history)) if kept]
    for (run, row), copies in zip(kept, plan.copies([run for run, _ in kept]), strict=True):
        scores, text = _scores(history, plan, run, row), plan.text
        since = _since(scores, bars)
        before = run.start - min(text.columns[run.start], _PREFIX_TOKENS)
        prefix, passage = _apart(plan.task.spell, text.ids[before : run.end], run.start - before)
        recited.append(
            Recited(
                id=plan.source.place_of(
                    text.ids[run.start : run.end], plan.examples.id_of(text.rows[run.start])
                ),
                copies=copies,
                tokens=run.end - run.start,
                score=run.score,
                since_step=history.steps[since],
                prefix=prefix,
                text=passage,
            )
        )
        timings.append(Timing(since == 0, scores[history.kept] <= bars[history.kept]))
    return Answered(
        MemorisationAnswer(
            status="answered",
            verdict="recites" if recited else "none",
            step=history.steps[-1],
            threshold=bar,
            searched_rows=len(plan.examples),
            searched_share=plan.share,
            recited=recited,
        ),
        details=timings,
    )


def threshold(history: History, plan: "MemorisationPlan", at: int) -> float:
    """Twice the best that the checkpoint does on text that it has not seen."""
    right = plan.held_out.marks(plan.real, history.measured[at][HELD_OUT]["right"])
    best = heaviest_runs(plan.held_out, plan.held_out_weights, right, 1)
    return max([LEAST_NATS, *(2 * run.score for run in best)])


def finds(history: History, plan: "MemorisationPlan") -> list[Run]:
    """At the last checkpoint, yet to be confirmed."""
    right = plan.text.marks(plan.queries, history.measured[-1][SEARCHED]["right"])
    bar, runs = threshold(history, plan, -1), heaviest_runs(plan.text, plan.weights, right, _MOST_COMPARED)
    runs = [run for run in runs if run.score > bar]
    return distinct(plan.text, plan.weights, runs, plan.width)[:MOST_LISTED] if runs else []


def _apart(spell: Callable[[np.ndarray], str], ids: np.ndarray, cut: int) -> tuple[str, str]:
    """A character whose bytes lie on both sides of the cut goes with the passage."""
    whole = (at for at in range(cut, max(cut - 4, -1), -1) if not spell(ids[:at]).endswith("\ufffd"))
    cut = next(whole, cut)
    return spell(ids[:cut]), spell(ids[cut:])


def _scores(history: History, plan: "MemorisationPlan", run: Run, row: int) -> list[float]:
    """Of the heaviest unbroken part of the passage that each checkpoint gives."""
    source = plan.text.rows[run.start]
    queries = plan.queries[source : source + 1]
    text, start = Text.of(queries.inputs, queries.lengths), plan.text.columns[run.start]
    weights = np.zeros(len(text.ids))
    weights[start : start + run.end - run.start] = plan.weights[run.start : run.end]
    marks = (text.marks(queries, each[FOUND]["right"][row : row + 1]) for each in history.measured[:-1])
    return [
        *(sum(each.score for each in heaviest_runs(text, weights, right, 1)) for right in marks),
        run.score,
    ]


def _since(scores: list[float], bars: list[float]) -> int:
    """From where on every checkpoint passes its threshold with three quarters of the passage."""
    short = [at for at, score in enumerate(scores[:-1]) if score <= max(bars[at], 0.75 * scores[-1])]
    return short[-1] + 1 if short else 0
