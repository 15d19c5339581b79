"""Which prompts are decoded, and at which checkpoints. Exact match is among the scores that all get."""

from collections.abc import Iterator

import numpy as np

from ontogeny._models.calling.generating import generator_in, room_after
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.decoding import Decoded
from ontogeny._questions.generation.answer import DECODED
from ontogeny._questions.generation.schema import GenerationOptions
from ontogeny._questions.history import History
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._runtime.cache import Cache
from ontogeny._stats.answers import EXACT_MATCH, AnswerMetric
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.prompts import NO_ANSWERS, Prompts

_FEWEST_PROMPTS, _MOST_PROMPTS = 16, 48
_BUDGET = 0.25
"""What default decoding may cost, as a fraction of the tokens that are scored."""
_COST_OF_A_NEW_TOKEN = 3
"""In scored tokens, since a decoding step has few rows to share the weights between."""


class GenerationPlan(Plan):
    decoding: Decoded | None = None
    """None for a model that transformers cannot generate with."""

    def __init__(self, splits: Splits, options: GenerationOptions, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if not splits.task.answers_prompts:
            raise NotApplicableError("It is for causal language models and encoder-decoders.")
        if splits.prompts is None:
            raise NotApplicableError(*NO_ANSWERS)
        self.is_graded = isinstance(splits.metric, AnswerMetric) and splits.metric is not EXACT_MATCH
        """Whether the metric has every prompt decoded at every checkpoint anyway."""
        if generator_in(inputs.first) is None:
            return
        prompts: Prompts = splits.prompts
        limit = options.max_new_tokens or splits.settings.get("max_new_tokens") or prompts.usual_limit
        if not self.is_graded:
            prompts = prompts[: _affordable(splits, limit, len(inputs.run.checkpoints))]
        self.decoding = Decoded(prompts, limit)
        self.room = room_after(inputs.first, list(prompts.ids), limit)

    def measurements(self, cache: Cache) -> dict[str, Measurement]:
        return {DECODED: self.decoding} if self.decoding and self.is_graded else {}

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        """The first, the kept and the last checkpoint. Under a monitor only the last has weights."""
        for at in (0, history.kept, -1):
            if self.decoding and history.checkpoints[at].has_weights:
                yield Request(DECODED, self.decoding, at)


def _affordable(splits: Splits, limit: int, checkpoints: int) -> int:
    sets = (splits.test, splits.train)
    scored = sum(each.lengths.sum() for each in sets if each is not None and each.lengths is not None)
    cost = np.mean(list(map(len, splits.prompts.ids))) + _COST_OF_A_NEW_TOKEN * limit
    count = _BUDGET * scored * checkpoints / min(checkpoints, 3) / cost
    return int(np.clip(count, _FEWEST_PROMPTS, _MOST_PROMPTS))


PLAN = GenerationPlan
