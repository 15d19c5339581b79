"""The measurement that decodes prompts."""

from dataclasses import dataclass

from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays
from ontogeny._tasks.language.prompts import Prompts


@dataclass(frozen=True, eq=False)
class Decoded(Measurement):
    """A checkpoint's greedy answers, as `Prompts.decode` gives them."""

    prompts: Prompts
    limit: int
    """The most new tokens of an answer."""

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        return self.prompts.decode(predictor, self.limit)
