"""A language model gives back passages of its training data."""

import re
from dataclasses import dataclass

from ontogeny._checks.base import BuiltIn, answer_to, held_out_rows, training_rows
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.memorisation.answer import Timing
from ontogeny._questions.memorisation.schema import Recited
from ontogeny._schema.profile import Severity
from ontogeny._views.words import counted, moment

_ONE_WORD = re.compile(r"\W*[^\W\d]+\W*")


@dataclass
class Recitation(BuiltIn):
    code = "recitation"
    questions = ("memorisation",)
    needs = (held_out_rows, training_rows, answer_to(*questions))

    phrase_tokens: int = 12
    phrase_margin: float = 1.5
    """A passage below both, the second as a multiple of the search's threshold, may be a mere name."""
    most: int = 3

    def applies(self, run: Evidence) -> bool:
        return run.splits.task.generates and run.splits.layout != "alignment"

    def judge(self, run: Evidence) -> list[Finding]:
        answer = run.answer("memorisation")
        passages = zip(answer.recited, run.details("memorisation") or (), strict=True)
        found = [self.finding(passage, timing, answer.threshold) for passage, timing in passages]
        return ([each for each in found if each.severity != "note"] or found[:1])[: self.most]

    def finding(self, passage: Recited, timing: Timing, threshold: float) -> Finding:
        """It says where the passage is and never quotes it, because messages reach logs."""
        when = "" if passage.since_step is None else f", since {moment(passage.since_step)}"
        when += " or earlier" * bool(when and timing.from_the_first)
        times = "once" if passage.copies == 1 else f"{passage.copies:,} times"
        message = (
            f"The model recites {counted(passage.tokens, 'token')} of {passage.id}{when}. "
            f"The training data has the passage {times}."
        )
        cure = "Make fewer passes over the data, or remove the passage"
        cure = cure if passage.copies == 1 else "Remove the passage or its copies"
        severity: Severity = "problem"
        remedy = f"{cure} and train again. Until then, take it that the weights give it away."
        if passage.tokens < self.phrase_tokens and _ONE_WORD.fullmatch(passage.text):
            severity = "note"
            remedy = "Spelling out one rare word is usual, and no fault unless that word is a secret."
        elif passage.tokens < self.phrase_tokens and passage.score < self.phrase_margin * threshold:
            severity = "caution"
            remedy = (
                "So short a passage is mostly a name or a phrase. If it is a secret, remove it and train "
                "again."
            )
        elif timing.spares_kept:
            remedy = f"The checkpoint to keep does not recite it. Before you use a later one, {cure.lower()}."
        return Finding(severity, message, remedy, passage.since_step, passage.id)
