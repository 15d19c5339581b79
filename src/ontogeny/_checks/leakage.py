"""The `leakage` check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ontogeny._checks.base import LEFT_OUT, BuiltIn, answer_to, held_out_rows, training_rows, worst
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.history import TEST, History
from ontogeny._questions.trust.measure import MOST_SEARCHED_TOKENS, Overlap
from ontogeny._questions.weaknesses.columns import NEARLY_PERFECT
from ontogeny._questions.weaknesses.schema import MOST
from ontogeny._questions.weaknesses.trials import Giveaway
from ontogeny._schema.profile import Severity
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import FEWEST_ROWS, Mean
from ontogeny._stats.metrics import LOSS, RowScores
from ontogeny._tasks.base import Splits
from ontogeny._views.words import moment, percent, score

_BOILERPLATE = " Most also recur within the held-out rows, so they are probably boilerplate."
_HARMLESS = "Nothing to do for this run, but split more carefully next time."


def _search_for_copies(run: Evidence) -> str | None:
    if missing := answer_to("trust")(run):
        return "To look for copies of training rows, add trust to --only." if missing == LEFT_OUT else missing
    if run.result is None:
        return None
    if not (leaks := run.result.trust.leaks):
        return "Records cannot be compared with plain text. Give --train and --test in the same format."
    if all(each.searched_all for each in leaks):
        return None
    if run.splits.corpus is None:
        remedy = f"give it as --train in parts of {len(run.splits.all_train.searched):,} rows"
    else:
        remedy = (
            f"raise --fit-tokens to its size, or above {MOST_SEARCHED_TOKENS:,} tokens give it as --train in "
            "parts"
        )
    told = "Only part of the training data was searched for copies of held-out rows."
    return f"{told} To search all of it, {remedy}."


def _search_of_columns(run: Evidence) -> str | None:
    is_left_out = is_table(run) and answer_to("weaknesses")(run) == LEFT_OUT
    return (
        "To look for a column that gives away the label, add weaknesses to --only." if is_left_out else None
    )


def is_table(run: Evidence) -> bool:
    return run.splits.test.kind == "array" and not run.splits.test.are_images


@dataclass
class Leakage(BuiltIn):
    """The held-out score is better than it will be on new data, because held-out rows also occur in the
    training data or one column gives away the label.

    What to do: Deduplicate before you split, or split by group. For a column, check that it is known when the
    prediction is made. If it is not, drop it and train again.

    How it is detected:

    - Over {least_share:.0%} of the held-out rows are exact or near copies of training rows, or belong to a
      group that occurs in training. It is a problem if they significantly flatter the score by enough to
      matter, or leave fewer than {FEWEST_ROWS} other rows. It is a caution if that effect is not significant,
      and a note if it is too small to matter. Boilerplate, and rows so short that they repeat by chance, are
      a caution at most.
    - One column alone predicts {_questions.weaknesses.columns.TELLING:.0%} of the label, in balanced accuracy
      or explained variance, and the model relies on it. That is a caution. It is a problem from
      {NEARLY_PERFECT:.0%} if the other columns do significantly worse, except in a forecast or where the
      label is defined by that column. The subject is the column.

    Needs: `--train` and `--test`, both as records or both as plain text. If the training data is too large to
    search in full, leakage is reported as not checked unless the sample shows some.
    """

    code = "leakage"
    questions = ("weaknesses", "trust")
    needs = (held_out_rows, training_rows, _search_for_copies, _search_of_columns)
    rests_on_scores = False

    least_share: float = 0.01

    def judge(self, run: Evidence) -> Iterator[Finding]:
        if details := run.details("weaknesses"):
            yield from worst(
                (telling_column(name, each, run.splits) for name, each in details.leaks.items()), MOST
            )
        if details := run.details("trust"):
            yield from self._leaked_rows(run.splits, *details)

    def _leaked_rows(self, splits: Splits, history: History, overlap: Overlap) -> Iterator[Finding]:
        for leaked, how, remedy in (
            (
                overlap.grouped,
                "belong to groups that also occur in the training data",
                "Split the data by group, so that no group is on both sides, and train again.",
            ),
            (
                overlap.near,
                "are copies or near copies of training data",
                "Remove the copies from the held-out data, or deduplicate before you split.",
            ),
        ):
            if leaked is None or leaked.mean() <= self.least_share:
                continue
            told = f"{leaked.sum():,} of the {len(leaked):,} held-out rows {how}"
            severity: Severity
            if (~leaked).sum() >= FEWEST_ROWS:
                severity, title, effect = _effect(history.measured[history.kept][TEST], splits, leaked)
                at = f" at {moment(history.steps[history.kept])}" * (len(history) > 1)
                effect = f"Without them, the held-out {title}{at} is {effect}."
                is_natural = leaked is overlap.near and (overlap.stock > 0.5 or overlap.by_chance)
                if is_natural:
                    effect += _BOILERPLATE if overlap.stock > 0.5 else " Rows this short repeat by chance."
                    severity = "caution" if severity == "problem" else "note"
                elif severity == "problem":
                    effect += " So the reported score is too optimistic."
                if severity == "note":
                    effect += " So they do not inflate the score enough to matter." * (not is_natural)
                    remedy = _HARMLESS
            elif leaked is overlap.near and overlap.natural > 0.5:
                severity = "caution"
                effect = "Training rows repeat each other too, so the inputs may just take few values."
            else:
                severity, effect = "problem", "So the held-out score says almost nothing about new data."
            yield Finding(severity, f"{told}. {effect}", remedy)


def _effect(scores: RowScores, splits: Splits, leaked: np.ndarray) -> tuple[Severity, str, str]:
    """The severity of the leak, the metric that shows it, and that metric without the leaked rows."""
    structure = splits.structure
    effects: dict[Severity, tuple[str, str]] = {}
    for metric in (splits.metric, LOSS):
        whole = metric.mean(scores, structure)
        rest = metric.mean({name: each[~leaked] for name, each in scores.items()}, structure[~leaked])
        values = metric.badness(scores)
        advantage = Mean.of(values[~leaked], structure[~leaked]).minus(
            Mean.of(values[leaked], structure[leaked])
        )
        without, within = score(metric, rest.value), score(metric, whole.value)
        told = metric.title, "the same" if without == within else f"{without} instead of {within}"
        if advantage.value > 0 and abs(rest.value - whole.value) > splits.size(metric, whole.value):
            if is_clear(advantage):
                return "problem", *told
            effects.setdefault("caution", told)
        effects.setdefault("note", told)
    return ("caution", *effects["caution"]) if "caution" in effects else ("note", *effects["note"])


def telling_column(name: str, found: Giveaway, splits: Splits) -> Finding:
    """The finding for a column that alone tells much of the label, and that the model relies on."""
    alone, others = (percent(max(each, 0)) for each in (found.alone, found.others))
    if splits.used.classes:
        alone = f"it predicts the label with {alone} balanced accuracy"
    else:
        alone = f"it explains {alone} of the target's variance"
    # In a series, the value before is known in time and often nearly the same.
    forecasts = splits.test.times is not None and not splits.used.classes
    is_grave = found.alone >= NEARLY_PERFECT and found.flatters and not (found.defines or forecasts)
    message = (
        f"The column {name} {'gives' if is_grave else 'may give'} away the answer: on its own {alone}, while "
        f"all other columns together reach {others}. Altering it changes the model's predictions."
    )
    remedy = "Check that this column is known at prediction time. If it is not, drop it and train again."
    return Finding("problem" if is_grave else "caution", message, remedy, subject=name)
