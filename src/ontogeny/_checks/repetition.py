"""The `repetition` check."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import stats

from ontogeny._checks.base import BuiltIn, answer_to, decoded_answers
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.generation.answer import Decodings
from ontogeny._stats.answers import loops
from ontogeny._views.words import moment

_OF_TRAINING = (
    "Search the training answers for repeated phrases, and lower the learning rate or train for fewer epochs."
)
_OF_DECODING = (
    "Greedy decoding makes small or briefly trained models loop. Serve it with sampling or a repetition "
    "penalty, or train for longer."
)


@dataclass
class Repetition(BuiltIn):
    """A language model's answers get stuck in a loop.

    What to do: If training caused it, use an earlier checkpoint and search the training answers for repeated
    phrases. Small or briefly trained models also loop under greedy decoding, where sampling or a repetition
    penalty helps.

    How it is detected: An answer loops if most of its runs of four tokens are repeats. At the kept or the
    last checkpoint, the fraction of greedy answers that loop exceeds that of the references and of the first
    checkpoint by {least_excess:g}, with p below {significance:g} in a sign test. It is a problem if the first
    checkpoint gave complete answers, so that training caused the loops, and otherwise a caution. It is a note
    if the fraction exceeds only that of the references, because the first checkpoint looped too.

    Needs: A `transformers` model, and rows with prompts.
    """

    code = "repetition"
    questions = ("generation",)
    needs = (answer_to(*questions), decoded_answers)

    least_excess: float = 0.25
    significance: float = 0.01

    def applies(self, run: Evidence) -> bool:
        return run.splits.prompts is not None

    def judge(self, run: Evidence) -> Iterator[Finding]:
        decodings: Decodings | None = run.details("generation")
        if decodings is None:
            return
        prompts, first = decodings.prompts, decodings.outputs[0]
        for outputs in decodings.judged:
            rivals, usual = {}, np.zeros(len(prompts), bool)
            if prompts.lengths.any():
                usual = rivals["the reference answers"] = np.array(list(map(loops, prompts.references)))
            if not self._exceeds(outputs.looping, usual):
                continue
            if first is not outputs:
                rivals[f"the answers at {moment(first.step)}"] = first.looping
            against = " and ".join(f"{each.sum()} of {name}" for name, each in rivals.items())
            message = (
                f"{outputs.looping.sum()} of {len(prompts)} greedy answers"
                f"{'' if outputs.step is None else f' at {moment(outputs.step)}'} repeat themselves in a loop"
                f"{against and ', against '}{against}."
            )
            is_whole = first.stopped & (first.lengths >= max(np.median(prompts.lengths) / 2, 3))
            if first is not outputs and not self._exceeds(outputs.looping, first.looping):
                yield Finding("note", message, _OF_DECODING, outputs.step)
            elif first is outputs or is_whole.mean() < 0.75:
                yield Finding("caution", message, _OF_DECODING, outputs.step)
            else:
                yield Finding("problem", message, f"Use an earlier checkpoint. {_OF_TRAINING}", outputs.step)

    def _exceeds(self, own: np.ndarray, other: np.ndarray) -> bool:
        """Paired by prompt, with a sign test."""
        more, fewer = int((own > other).sum()), int((own < other).sum())
        is_large = more - fewer >= self.least_excess * len(own)
        return is_large and stats.binom.sf(more - 1, more + fewer, 0.5) < self.significance
