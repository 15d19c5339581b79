"""Kinds of token, each defined by the data alone."""

from dataclasses import dataclass
from unicodedata import category

import numpy as np
from jaxtyping import Bool, Float, Int

from ontogeny._data.examples import Examples
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._models.calling.forward import Predictor
from ontogeny._questions.measurement import Measurement
from ontogeny._runtime.cache import Arrays
from ontogeny._tasks.base import Pass, Splits
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.language.base import TokenTask

KINDS = ("rare", "digits", "punctuation", "early", "copyable")
_RARE_MASS = 0.1
"""The rarest tokens that together make up this share of the training data."""
_EARLY = 8


@dataclass(frozen=True, eq=False)
class LossByKind(Measurement):
    forward: Pass
    members: Bool[np.ndarray, "rows asked kinds"]
    targets: Int[np.ndarray, " rows"]

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        return self.summed(outputs[0]["shares"] * self.targets[:, None])

    def summed(self, losses: Float[np.ndarray, "rows asked"]) -> Arrays:
        return {"sums": np.einsum("ra,rak->rk", losses, self.members), "counts": self.members.sum(axis=1)}


@dataclass(frozen=True)
class TokenKinds:
    task: TokenTask
    chances: Float[np.ndarray, " vocabulary"]
    tokenizer: Tokenizer | None

    @classmethod
    def of(cls, splits: Splits, inputs: Inputs) -> "TokenKinds":
        return cls(splits.task, splits.task.frequencies(splits.fit), inputs.tokenizer_for_ids())

    def measurement(self, examples: Examples) -> tuple[LossByKind, Arrays]:
        """With what it gives for the baseline."""
        queries, order = self.task.queries_of(examples), np.argsort(self.chances, kind="stable")
        counted, (present, which) = queries.weights > 0, np.unique(queries.targets, return_inverse=True)
        # Tokens of equal frequency stand on the same side.
        common = self.chances[order][np.searchsorted(self.chances[order].cumsum(), _RARE_MASS)]
        texts = [self.tokenizer.decode(token[None]).strip() if self.tokenizer else "" for token in present]
        rows, sites = _in_whole_rows(examples, queries.sites)
        members = [
            self.chances[queries.targets] < common,
            np.array([text.isdigit() for text in texts])[which],
            np.array([bool(text) and all(category(each)[0] == "P" for each in text) for text in texts])[
                which
            ],
            sites < _EARLY,
            np.take_along_axis(copyable(rows), sites, axis=1),
        ]
        by_kind = np.stack([each.reshape(counted.shape) & counted for each in members], axis=2)
        found = LossByKind(Pass(self.task, examples), by_kind, counted.sum(axis=1))
        return found, found.summed(-np.log(self.chances[queries.targets]))


def _in_whole_rows(examples: Examples, sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows that the model is given, with their targets unmasked, and the targets' places in them."""
    own = examples.x if examples.mask is None else np.where(examples.mask, examples.y, examples.x)
    if examples.contexts is None or examples.offsets is None or examples.lengths is None:
        return own, sites
    rows = np.zeros((len(own), examples.offsets.max() + own.shape[1]), own.dtype)
    for row, context, offset, passage in zip(rows, examples.contexts, examples.offsets, own, strict=True):
        row[:offset], row[offset : offset + len(passage)] = context[:offset], passage
    return rows, sites + examples.offsets[:, None]


def copyable(rows: Int[np.ndarray, "rows length"]) -> Bool[np.ndarray, "rows length"]:
    """Whether each token completes a pair that its row has shown before."""
    pairs = rows[:, :-1].astype(np.int64) << 32 | rows[:, 1:]
    order, found = np.argsort(pairs, axis=1, kind="stable"), np.zeros(rows.shape, bool)
    np.put_along_axis(
        found[:, 1:], order[:, 1:], np.diff(np.take_along_axis(pairs, order, axis=1), axis=1) == 0, axis=1
    )
    return found
