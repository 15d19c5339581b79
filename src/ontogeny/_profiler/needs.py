"""What the check behind each code of the diagnosis needs, and so which checks could not run."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ontogeny._questions.history import NO_TEST, NO_TRAIN
from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.base import Answer
from ontogeny._schema.profile import RunResult
from ontogeny._stats.intervals import FEWEST_ROWS
from ontogeny._tasks.base import Splits

if TYPE_CHECKING:
    from ontogeny._profiler.profiler import Profiler

NO_HELD_OUT_ROWS = " ".join(NO_TEST)


@dataclass(frozen=True)
class Known:
    """What is known of one run, before its checkpoints are scored or afterwards."""

    profiler: "Profiler"
    steps: Sequence[int | None]
    """Of the checkpoints that are not known to be unusable."""
    result: RunResult | None = None
    """None before they are scored."""

    @property
    def splits(self) -> Splits:
        return self.profiler.splits

    def answer(self, name: str) -> Answer | None:
        """None while it is still to come."""
        if self.result is not None:
            return getattr(self.result, name)
        waiting = {*self.profiler.plans, *self.profiler.later}
        for question, (reason, *remedy) in self.profiler.skipped.items():
            if question.name == name and question not in waiting:
                return Answer(status="skipped", reason=reason, remedy=" ".join(remedy))
        return None


Need = Callable[[Known], str | None]
"""Returns what is missing and how to supply it, or None if nothing is."""


def _scores(run: Known) -> str | None:
    return None if run.steps else "No checkpoint gave finite scores."


def _held_out_rows(run: Known) -> str | None:
    return None if run.splits.has_test else NO_HELD_OUT_ROWS


def _training_rows(run: Known) -> str | None:
    return None if run.splits.train is not None else " ".join(NO_TRAIN)


def _two_checkpoints(run: Known) -> str | None:
    return None if len(run.steps) > 1 else "There is only one usable checkpoint: add earlier ones."


def _late_checkpoint(run: Known) -> str | None:
    *earlier, last = (step or 0 for step in run.steps)
    if run.result is None or any(0.4 * last <= step <= 0.75 * last for step in earlier):
        return None
    return "No checkpoint lies between 40% and 75% of the run: save more often."


def _rows_for_a_curve(run: Known) -> str | None:
    rows = len(run.splits.test)
    return None if rows >= FEWEST_ROWS else f"Only {rows} rows are scored: give at least {FEWEST_ROWS}."


def _answer_to(*questions: str, even_undecided: bool = False) -> Need:
    """One of the questions must be answered."""

    def need(run: Known) -> str | None:
        reasons = []
        for name in questions:
            answer = run.answer(name)
            if (
                answer is None
                or answer.status == "answered"
                or (even_undecided and answer.status != "skipped")
            ):
                return None
            reasons.append(" ".join(filter(None, [answer.reason, answer.remedy])))
        return next(
            (each for each in reasons if "--only" not in each), "Some questions are left out by --only."
        )

    return need


def _search_for_copies(run: Known) -> str | None:
    if run.result is None or run.result.trust.status != "answered" or run.result.trust.leaks:
        return None
    return "Records cannot be compared with a plain corpus: give --train and --test in one form."


def _search_for(kind: str) -> Need:
    def need(run: Known) -> str | None:
        if run.result is None or kind in run.result.weaknesses.searched:
            return None
        told = run.result.weaknesses.unsearched
        return next((each for each in told if kind in each.lower()), " ".join(told) or "It was put off.")

    return need


def _rate_of_wrong_labels(run: Known) -> str | None:
    if run.result is None or (audit := run.result.overfitting).noise_rate or audit.test_noise_rate:
        return None
    return {
        "few_held_out": "There are too few held-out rows to audit the labels: hold out more.",
        "many_classes": "There are too many classes to audit the labels.",
    }.get(audit.noise_doubt, "No checkpoint is accurate enough to audit the labels.")


def _confirmed_setup(run: Known) -> str | None:
    setup = run.result and run.result.setup
    if setup and setup.status == "unconfirmed" and setup.source != "recorded":
        return "No training log confirms that the data is prepared as in training."
    return None


def _is_causal_text(run: Known) -> bool:
    is_alignment = run.splits.layout == "alignment"
    return run.splits.task.generates and not is_alignment


def _picks_one_class(run: Known) -> bool:
    return run.splits.task.picks_one_class


def _has_classes(run: Known) -> bool:
    return run.splits.task.scores_examples and bool(run.splits.used.classes)


def _can_have_shortcuts(run: Known) -> bool:
    """A classifier of one class a row, or a regressor of a table."""
    is_table = run.splits.test.kind == "array" and not run.splits.test.are_images
    return _picks_one_class(run) or (is_table and not run.splits.used.classes)


def _can_have_slices(run: Known) -> bool:
    """Images without further columns have nothing to slice by, which the answer shows."""
    if run.result is None or (found := run.result.weaknesses).status != "answered":
        return run.splits.task.scores_examples
    return any("slices" in each for each in (*found.searched, *found.unsearched))


@dataclass(frozen=True)
class Requirements:
    needs: tuple[Need, ...] = ()
    applies: Callable[[Known], bool] = lambda run: True
    """Whether the task can have this fault at all. If not, the code is neither checked nor unchecked."""

    def missing(self, run: Known) -> str | None:
        return next(filter(None, (need(run) for need in self.needs)), None)


_BOTH = (_scores, _held_out_rows, _training_rows)
_WEAKNESSES = (_scores, _answer_to("weaknesses"))
_BUILT_IN = {
    "no_better_than_baseline": Requirements((_scores,)),
    "setup_mismatch": Requirements(
        (_scores, _confirmed_setup), lambda run: bool(run.result and run.result.setup)
    ),
    "wrong_scaling": Requirements((_scores,), lambda run: bool(run.profiler.scaling.requests)),
    "wrong_class_order": Requirements((_scores,), _picks_one_class),
    "broken_checkpoint": Requirements(applies=lambda run: not run.profiler.is_live),
    "instability": Requirements((_scores, _two_checkpoints)),
    "forgetting": Requirements((_scores, _two_checkpoints, _rows_for_a_curve)),
    "recitation": Requirements((*_BOTH, _answer_to("memorisation")), _is_causal_text),
    "overfitting": Requirements((*_BOTH, _two_checkpoints, _answer_to("overfitting"))),
    "label_noise": Requirements(
        (*_BOTH, _answer_to("overfitting", even_undecided=True), _rate_of_wrong_labels), _picks_one_class
    ),
    "shortcut": Requirements((*_WEAKNESSES, _search_for("shortcuts")), _can_have_shortcuts),
    "leakage": Requirements((*_BOTH, _answer_to("trust", "weaknesses"), _search_for_copies)),
    "weak_class": Requirements(_WEAKNESSES, _has_classes),
    "weak_slice": Requirements((*_WEAKNESSES, _search_for("slices")), _can_have_slices),
    "still_improving": Requirements((_scores, _held_out_rows, _two_checkpoints, _late_checkpoint)),
}
REQUIREMENTS = {
    code: Requirements((_answer_to(question.name),)) for question in QUESTIONS for code in question.codes
} | _BUILT_IN
"""A code that is not listed above needs only the answer to its question."""
