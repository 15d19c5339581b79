"""The pairs' scores come with every pass. Answers are decoded only where the likelihood fell far."""

from collections.abc import Iterator

import numpy as np

from ontogeny._models.calling.generating import generator_in
from ontogeny._models.loading.loader import Loader
from ontogeny._questions.decoding import Decoded
from ontogeny._questions.history import History
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._questions.preference.collapse import DECODED, Collapse
from ontogeny._schema.options import Options
from ontogeny._tasks.base import Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.prompts import Prompts

_PROMPTS, _MOST_NEW_TOKENS = 64, 256


class PreferencePlan(Plan):
    prompts: Prompts | None = None
    """With the chosen answers as their references. None if the model cannot decode."""

    def __init__(self, splits: Splits, options: Options, inputs: Inputs) -> None:
        super().__init__(splits, options, inputs)
        if not splits.task.compares_pairs:
            raise NotApplicableError("It is for preference tuning and reward models.")
        self.lengths = np.reshape(splits.task.sides(splits.test).lengths, (-1, 2))
        self.beta: float | None = splits.settings.get("beta")
        if self.beta and generator_in(inputs.first):
            task, rows = splits.task.prompted(splits.test)
            self.prompts = Prompts.of(task, rows, inputs)[:_PROMPTS] or None

    def follow_up(self, history: History, loader: Loader) -> Iterator[Request]:
        if self.prompts:
            decoded = Decoded(self.prompts, min(self.prompts.usual_limit, _MOST_NEW_TOKENS))
            places = Collapse(history, self.splits.structure, self.prompts).to_decode()
            yield from (Request(DECODED, decoded, at) for at in places)


PLAN = PreferencePlan
