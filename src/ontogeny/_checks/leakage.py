"""The training data gives away held-out rows, or one column gives away the label."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ontogeny._checks.base import BuiltIn, answer_to, held_out_rows, training_rows, worst
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST, History
from ontogeny._questions.trust.measure import Overlap
from ontogeny._questions.weaknesses.columns import NEARLY_PERFECT
from ontogeny._questions.weaknesses.schema import MOST
from ontogeny._questions.weaknesses.trials import Giveaway
from ontogeny._schema.profile import Severity
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import FEWEST_ROWS, Mean
from ontogeny._stats.metrics import LOSS, RowScores
from ontogeny._tasks.base import Splits
from ontogeny._views.words import moment, percent, score

_BOILERPLATE = " Most recur among the held-out rows too, as boilerplate would in new data."


def _search_for_copies(run: Evidence) -> str | None:
    if run.result is None or run.result.trust.status != "answered" or run.result.trust.leaks:
        return None
    return "Records cannot be compared with a plain corpus: give --train and --test in one form."


@dataclass
class Leakage(BuiltIn):
    code = "leakage"
    questions = ("weaknesses", "trust")
    needs = (held_out_rows, training_rows, answer_to("trust", "weaknesses"), _search_for_copies)
    rests_on_scores = False

    least_share: float = 0.01
    """Of the held-out rows."""

    def judge(self, run: Evidence) -> Iterator[Finding]:
        if details := run.details("weaknesses"):
            yield from worst(
                (telling_column(name, each, run.splits) for name, each in details.leaks.items()), MOST
            )
        if details := run.details("trust"):
            yield from self._leaked_rows(run.splits, *details)

    def _leaked_rows(self, splits: Splits, history: History, overlap: Overlap) -> Iterator[Finding]:
        for leaked, how, remedy in (
            (overlap.grouped, "are from groups that occur in training", "Split by group, and train again."),
            (
                overlap.near,
                "repeat training data",
                "Take the copies out of the held-out rows, or deduplicate before you split.",
            ),
        ):
            if leaked is None or leaked.mean() <= self.least_share:
                continue
            told = f"{leaked.sum():,} of the {len(leaked):,} held-out rows {how}"
            severity: Severity
            if (~leaked).sum() >= FEWEST_ROWS:
                severity, effect = _effect(history.measured[history.kept][TEST], splits, leaked)
                at = f", at {moment(history.steps[history.kept])}," * (len(history) > 1)
                effect = f"Without them{at} {effect}."
                is_natural = leaked is overlap.near and (overlap.stock > 0.5 or overlap.by_chance)
                if is_natural:
                    effect += _BOILERPLATE if overlap.stock > 0.5 else " Rows this short repeat by chance."
                    severity = "caution" if severity == "problem" else "note"
            elif leaked is overlap.near and overlap.natural > 0.5:
                severity = "caution"
                effect = "Training rows repeat each other too, so the inputs may just take few values."
            else:
                severity, effect = "problem", "So the score says next to nothing about new data."
            yield Finding(severity, f"{told}. {effect}", remedy)


def _effect(scores: RowScores, splits: Splits, leaked: np.ndarray) -> tuple[Severity, str]:
    """A problem if the leaked rows flatter the metric or the loss significantly and by enough to matter.

    It is a caution if that is not significant, and a note if they change too little to matter.
    """
    structure = splits.structure
    effects: dict[Severity, str] = {}
    for metric in (splits.metric, LOSS):
        whole = metric.mean(scores, structure)
        rest = metric.mean({name: each[~leaked] for name, each in scores.items()}, structure[~leaked])
        values = metric.badness(scores)
        advantage = Mean.of(values[~leaked], structure[~leaked]).minus(
            Mean.of(values[leaked], structure[leaked])
        )
        without, within = score(metric, rest.value), score(metric, whole.value)
        told = f"the {metric.title} is " + ("the same" if without == within else f"{without}, not {within}")
        if advantage.value > 0 and abs(rest.value - whole.value) > splits.size(metric, whole.value):
            if is_clear(advantage):
                return "problem", told
            effects.setdefault("caution", told)
        effects.setdefault("note", told)
    return ("caution", effects["caution"]) if "caution" in effects else ("note", effects["note"])


def telling_column(name: str, found: Giveaway, splits: Splits) -> Finding:
    """The finding for a column that alone tells much of the label, and that the model relies on."""
    alone, others = (percent(max(each, 0)) for each in (found.alone, found.others))
    if splits.used.classes:
        message = f"The column {name} alone gives the label with a balanced accuracy of {alone}"
    else:
        message = f"The column {name} alone explains {alone} of the target's variance"
    message += f", and the model rests on it. A simple model of all other columns reaches {others}."
    # In a series, the value before is known in time and often nearly the same.
    forecasts = splits.test.times is not None and not splits.used.classes
    is_grave = found.alone >= NEARLY_PERFECT and found.flatters and not (found.defines or forecasts)
    remedy = "Check that it is known before the label is. If not, take the column out and train again."
    return Finding("problem" if is_grave else "caution", message, remedy, subject=name)
