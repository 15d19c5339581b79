"""Whether preference tuning made the chosen answers far less likely, and the model's own answers worse."""

from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ontogeny._questions.history import TEST, History
from ontogeny._stats.course import Course, is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

if TYPE_CHECKING:
    from ontogeny._tasks.language.prompts import Prompts

DECODED = "answers"
_LEAST_NATS, _LEAST_SHARE = 1.0, 0.2
"""A far fall is one of so many nats an answer, and of this share of the first checkpoint's surprise."""
_LEAST_DROP = {"exact": (0.1, 0.25), "overlap": (0.05, 0.3), "stops": (0.3, 0.5)}
"""The drop that counts in each score of the decoded answers: outright, and as a share of its start."""


class Harm(NamedTuple):
    """A score of the decoded answers that got worse."""

    name: str
    before: float
    after: float


@dataclass(frozen=True)
class Collapse:
    """Each checkpoint is compared with the first, and is named by its place in the history."""

    history: History
    structure: Structure
    prompts: "Prompts | None"

    @property
    def surprise(self) -> Course:
        """Minus the log-probability of each chosen answer."""
        return Course([-each for each in self.history[TEST, "chosen"]], self.structure)

    def fell(self, at: int) -> bool:
        course = self.surprise
        return at > 0 and course.rises(0, at, max(_LEAST_NATS, _LEAST_SHARE * course.levels[0]))

    def is_decoded(self, at: int) -> bool:
        return all(DECODED in self.history.measured[each] for each in (0, at))

    def harm(self, at: int) -> Harm | None:
        """None also if the likelihood did not fall far, or the answers have not been decoded."""
        if not (self.fell(at) and self.is_decoded(at)):
            return None
        before, after = self._scores(0), self._scores(at)
        for name, (outright, share) in _LEAST_DROP.items():
            least = max(outright, share * before[name].mean())
            if is_clear(Mean.of(before[name] - after[name]), least, len(_LEAST_DROP)):
                return Harm(name, float(before[name].mean()), float(after[name].mean()))
        return None

    @property
    def last_sound(self) -> int:
        """The latest checkpoint that is not known to have collapsed."""
        return next(at for at in reversed(range(len(self.history))) if not self.harm(at))

    def to_decode(self) -> list[int]:
        """It works back from the last checkpoint, and stops at the first that is sound."""
        return [0, at] if self.fell(at := self.last_sound) else []

    def _scores(self, at: int) -> dict[str, np.ndarray]:
        assert self.prompts is not None
        decoded = self.history.measured[at][DECODED]
        pairs = [
            (ids[ids >= 0], own) for ids, own in zip(decoded["ids"], self.prompts.references, strict=True)
        ]
        return {
            "exact": np.array([np.array_equal(*each) for each in pairs], float),
            "overlap": np.array([_overlap(*each) for each in pairs]),
            "stops": decoded["stopped"].astype(float),
        }


def _overlap(answer: np.ndarray, reference: np.ndarray) -> float:
    """The F1 of the tokens that the two share."""
    shared = Counter(answer.tolist()) & Counter(reference.tolist())
    return 2 * shared.total() / max(len(answer) + len(reference), 1)
