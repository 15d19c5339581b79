"""A language model's answers run on far past the length of the references."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ontogeny._checks.base import BuiltIn, answer_to, decoded_answers
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.generation.answer import Decodings, Outputs
from ontogeny._questions.history import TEST
from ontogeny._runtime.cache import Arrays
from ontogeny._schema.profile import Severity
from ontogeny._stats.structure import Structure
from ontogeny._views.words import figures, moment

_FEWEST_ANSWERS = 8
_UNTRAINED = "was not trained"


def _loss_before_the_end(scores: Arrays, structure: Structure) -> float:
    """The mean loss, with the end tokens' losses counted as 0."""
    ends = np.nan_to_num(scores["end_loss"]) / scores["targets"] if "end_loss" in scores else 0
    return structure.mean(scores["loss"] - ends)


def _room_to_run_on(run: Evidence) -> str | None:
    if (decodings := run.details("generation")) is None or decodings.has_room.sum() >= _FEWEST_ANSWERS:
        return None
    return (
        f"Fewer than {_FEWEST_ANSWERS} answers had room to run far past the references' length: raise "
        "--max-new-tokens, or give more prompts that leave room in the model's context."
    )


@dataclass
class NeverStops(BuiltIn):
    code = "never_stops"
    questions = ("generation",)
    needs = (answer_to(*questions), decoded_answers, _room_to_run_on)
    explains = ("repetition",)

    least_share: float = 0.5
    """Of the answers."""
    untrained_odds: float = 10.0
    """By this factor an untrained end token is less likely than one in the references' mean length.

    Greedy decoding can also miss an end token that was learned, if in open-ended text it is never likeliest.
    """
    broken_loss: float = 1.25
    """A checkpoint whose loss on the other tokens is this many times the run's lowest has another fault."""

    def hides(self, cause: Finding, other: BuiltIn) -> bool:
        """The loss on an end token that is never trained rises all through the run."""
        follows = _UNTRAINED in cause.message and other.code in ("instability", "forgetting")
        return follows or super().hides(cause, other)

    def applies(self, run: Evidence) -> bool:
        return run.splits.prompts is not None and run.splits.prompts.lengths.any()

    def judge(self, run: Evidence) -> Iterator[Finding]:
        if (decodings := run.details("generation")) is None or _room_to_run_on(run):
            return
        if run.result and run.result.baseline and not run.result.baseline.beaten:
            return  # A model that has learned nothing has not learned to stop either.
        for outputs in decodings.judged:
            runs_on = decodings.has_room & ~outputs.stopped
            if runs_on.sum() < self.least_share * decodings.has_room.sum() or not len(outputs.stops):
                continue
            if cause := self._cause(run, decodings, outputs, runs_on):
                severity, why, remedy = cause
                message = (
                    f"{runs_on.sum()} of {decodings.has_room.sum()} greedy answers"
                    f"{'' if outputs.step is None else f' at {moment(outputs.step)}'} do not stop within "
                    f"{outputs.lengths[runs_on].max():,} tokens, while the references average "
                    f"{figures(decodings.prompts.lengths.mean())}. {why}"
                )
                yield Finding(severity, message, remedy, outputs.step)

    def _cause(
        self, run: Evidence, decodings: Decodings, outputs: Outputs, runs_on: np.ndarray
    ) -> tuple[Severity, str, str] | None:
        """The severity, the cause and the remedy. None if they merely loop, or the model broke down."""
        prompts, scores = decodings.prompts, run.history.measured[outputs.at][TEST]
        if (prompts.ends < 0).mean() > 0.5:
            # Without a tokenizer, the rows may be no text that anyone generates.
            return (
                "problem" if prompts.tokenizer and prompts.tokenizer.backend.eos_token else "caution",
                "The end token was never trained: the answers' targets do not include one.",
                "Append the end token to each answer, keep it in the labels, and train again.",
            )
        end = int(np.bincount(prompts.ends[prompts.ends >= 0]).argmax())
        if outputs.ended[runs_on].mean() > 0.5:
            return (
                "problem",
                f"The model ends its answers with token {end}, but its generation config stops only at "
                f"{', '.join(map(str, outputs.stops))}.",
                f"Add {end} to eos_token_id in generation_config.json. No training is needed.",
            )
        others = [_loss_before_the_end(each[TEST], run.splits.structure) for each in run.history.measured]
        if others[outputs.at] > self.broken_loss * min(others) + 0.1:
            return None
        chance = float(np.exp(-np.nanmean(scores["end_loss"]))) if "end_loss" in scores else 1.0
        usual = min(1 / prompts.lengths.mean(), np.exp(-run.splits.structure.mean(scores["loss"])) * 2)
        if chance * self.untrained_odds < usual:
            return (
                "problem",
                f"The end token, {end}, {_UNTRAINED}: where the references end, its probability is "
                f"{figures(chance, 2)}.",
                "A collator masks it if pad_token is the same as eos_token. Use another pad token, check "
                "that the labels end with the end token, and train again. If it is a new token, let LoRA "
                "train the embeddings and the output layer too.",
            )
        if outputs.looping[runs_on].mean() > 0.5:
            return None
        return (
            "caution",
            f"Where the references end, the end token has a probability of {figures(chance, 2)}.",
            "Sampled answers may stop where greedy ones do not. If you serve greedy ones, train for longer.",
        )
