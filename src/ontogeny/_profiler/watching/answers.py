"""The scores on the answers alone, for a run that was trained on its prompts as well."""

from dataclasses import dataclass, replace

import numpy as np
from jaxtyping import Bool

from ontogeny._data.examples import Examples
from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays
from ontogeny._tasks.base import Pass
from ontogeny._tasks.language.base import TokenTask


@dataclass(frozen=True, eq=False)
class OnAnswers(Measurement):
    """The `loss` and `error` of each row that has an answer, taken from the pass over all of its tokens."""

    forward: Pass
    members: Bool[np.ndarray, "rows asked"]
    """Which of the pass's targets belong to an answer."""

    @classmethod
    def of(cls, task: TokenTask, examples: Examples) -> tuple["OnAnswers", Examples] | None:
        """With the rows that it scores. None unless most rows have both a prompt and an answer."""
        if examples.prompt is None or examples.mask is None or not (examples.mask & examples.prompt).any():
            return None
        queries, mask = task.queries_of(examples), examples.mask & ~examples.prompt
        found = cls(
            Pass(task, examples), np.take_along_axis(mask, queries.sites, axis=1) & (queries.weights > 0)
        )
        return (found, replace(examples, mask=mask)[found.rows]) if found.rows.mean() > 0.5 else None

    @property
    def rows(self) -> Bool[np.ndarray, " rows"]:
        return self.members.sum(axis=1) > 0

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        assert self.forward.examples.mask is not None
        losses = outputs[0]["shares"] * self.forward.examples.mask.sum(axis=1, keepdims=True)
        members, parts = self.members[self.rows], {"loss": losses, "error": ~outputs[0]["right"]}
        return {
            name: (each[self.rows] * members).sum(axis=1) / members.sum(axis=1)
            for name, each in parts.items()
        }
