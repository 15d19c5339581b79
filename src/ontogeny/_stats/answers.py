"""Metrics of a language model's answers, and what can be read off one answer."""

import re
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial

import numpy as np
from jaxtyping import Float

from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import Metric, RowScores
from ontogeny._stats.structure import Structure

_NUMBER = re.compile(r"(?:(?<![\w)])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?")
_BOXED = "\\boxed{"
_GRAM, _SHORTEST_LOOP, _LOOP_WINDOW = 4, 12, 128


@dataclass(frozen=True)
class AnswerMetric(Metric):
    """A mean over answers, in which a long one counts no more than a short one.

    It reads the score of its own name, which is NaN for a row that has none. Rows of tokens are otherwise
    weighed by their count of `targets`, so its values undo that weight. A baseline scores 0.
    """

    @classmethod
    def of(cls, name: str, title: str, *, is_share: bool = True) -> "AnswerMetric":
        return cls(name, title, partial(_unweighted, name), is_share, not is_share, reads=(name,))

    def mean(self, scores: RowScores, structure: Structure) -> Mean:
        own = _own(self.name, scores)
        rows = np.isfinite(own) if np.isfinite(own).any() else slice(None)
        plain = {self.name: np.nan_to_num(own[rows])}
        return super().mean(plain, replace(structure[rows], weights=None))


def _own(name: str, scores: RowScores) -> Float[np.ndarray, " rows"]:
    return scores[name].astype(float) if name in scores else np.zeros(len(scores["loss"]))


def _unweighted(name: str, scores: RowScores) -> Float[np.ndarray, " rows"]:
    own = _own(name, scores)
    if "targets" not in scores or not (has := np.isfinite(own)).any():
        return np.nan_to_num(own)
    mean, weights = own[has].mean(), scores["targets"]
    return mean + np.where(has, own - mean, 0) * weights.sum() / (has.sum() * weights)


EXACT_MATCH = AnswerMetric.of("exact_match", "exact match")
FINAL_ANSWER = AnswerMetric.of("final_answer", "final-answer accuracy")
CHRF = AnswerMetric.of("chrf", "chrF")
REWARD = AnswerMetric.of("reward", "reward", is_share=False)
ANSWER_METRICS: dict[str, Metric] = {each.name: each for each in (EXACT_MATCH, FINAL_ANSWER, CHRF, REWARD)}


def final_answer(text: str) -> Decimal | str:
    """What follows the last `####`, or stands in the last `\\boxed{}`, or else the last number.

    A text with none of them is its own final answer. Numbers are compared by value, so 1,000.0 equals 1000.
    """
    if "####" in text:
        text = text.rpartition("####")[2].strip().partition("\n")[0]
    if _BOXED in text:
        text = text.rpartition(_BOXED)[2]
        depths = np.cumsum([(each == "{") - (each == "}") for each in text])
        text = text[: next(iter(np.flatnonzero(depths < 0)), None)]
    elif len(numbers := _NUMBER.findall(text)) and not re.fullmatch(r"\s*-?\d+/\d+\s*", text):
        text = numbers[-1]
    text = "".join(text.replace("\\$", "").split()).strip("$").rstrip(".")
    return Decimal(text.replace(",", "")) if _NUMBER.fullmatch(text) else text


def loops(ids: np.ndarray) -> bool:
    """Whether an answer goes in circles: near its end, most runs of four tokens repeat an earlier one."""
    if len(ids) < _SHORTEST_LOOP:
        return False
    grams = np.lib.stride_tricks.sliding_window_view(ids[-_LOOP_WINDOW:], _GRAM)
    return len(np.unique(grams, axis=0)) < len(grams) / 2
