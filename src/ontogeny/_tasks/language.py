"""What the tasks with a prediction for each token share."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import torch
from jaxtyping import Int
from torch import Tensor

from ontogeny._data.examples import Examples
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._data.writers import Spelling
from ontogeny._errors import InputError
from ontogeny._models.forward import Predictor
from ontogeny._models.trials import mixes_rows
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.progress import Advance
from ontogeny._schema.base import Example
from ontogeny._tasks.base import Guess, Pass, Task
from ontogeny._tasks.inputs import DataOptions
from ontogeny._tasks.queries import Queries, Rows
from ontogeny._tasks.token_scores import TokenScorer


@dataclass(frozen=True, kw_only=True)
class TokenTask(Task):
    vocabulary: int = 0
    prefix: tuple[int, ...] = ()
    suffix: tuple[int, ...] = ()
    gap: int | None = None
    """An alignment's gap, for a model that must not see it. It is taken out of the rows."""
    batch_size: int | None = None
    spell: Callable[[np.ndarray], str] = field(default=Spelling().show, compare=False, repr=False)

    @classmethod
    @abstractmethod
    def of(cls, options: DataOptions, tokenizer: Tokenizer | None, *, framed: bool) -> Self:
        """Text and alignments are `framed` by special tokens. Token ids are scored as they are."""

    @abstractmethod
    def queries(self, rows: Rows) -> Queries:
        """For rows of one length, in which any token may be a target."""

    @abstractmethod
    def queries_of(self, examples: Examples) -> Queries: ...

    @property
    def special_tokens(self) -> int:
        return len(self.prefix) + len(self.suffix)

    def check(self, predictor: Predictor, examples: Examples) -> bool:
        if (own := predictor.call(self.first_batch(examples)).shape[-1]) != self.vocabulary:
            cause = (
                f"its vocabulary has {own:,} tokens, where the first checkpoint's has {self.vocabulary:,}."
            )
            raise InputError(cause, "Profile together only models that share a tokenizer.", predictor.where)
        if mixes_rows(predictor, self.first_batch(examples)):
            raise InputError(
                "its predictions for a row change with the other rows of the batch. It may take (length, "
                "rows), "
                "as torch's LSTM and Transformer layers do without batch_first=True.",
                "Transpose ids and logits with --forward, as in `model(ids.T).transpose(0, 1)`.",
                predictor.where,
            )
        return False

    def first_batch(self, examples: Examples) -> Tensor:
        queries = self.queries_of(examples[:2])
        return torch.tensor(queries.inputs[:, : queries.lengths.min()])

    def run(self, predictor: Predictor, forward: Pass, saved: Arrays, advance: Advance) -> Arrays:
        scorer = TokenScorer(predictor, self.queries_of(forward.examples), self.vocabulary, self.batch_size)
        return scorer.run(forward, saved, advance)

    def baseline(self, train: Examples, examples: Examples) -> Guess:
        """Smoothed as by Witten and Bell (1991), so that a token that was never seen keeps a chance."""
        tokens = train.y.ravel() if train.mask is None else train.y[train.mask]
        counts = np.bincount(tokens, minlength=self.vocabulary)[: self.vocabulary]
        chances = counts + (counts > 0).sum() / self.vocabulary
        queries = self.queries_of(examples)
        losses = -np.log(chances / chances.sum())[queries.targets]
        parts = {"loss": losses, "error": queries.targets != counts.argmax()}
        return Guess(
            "token frequencies", {name: (each * queries.weights).sum(axis=1) for name, each in parts.items()}
        )

    def show(self, examples: Examples, index: int, *, with_picture: bool = False) -> Example:
        length = None if examples.lengths is None else examples.lengths[index]
        return Example(row=examples.rows[index], text=self.spell(examples.x[index, :length])[:500])

    def _framed(self, rows: Rows) -> tuple[Rows, Int[np.ndarray, " rows"], Rows]:
        """The model's inputs, the count of each row's own tokens, and the sites that those came from."""
        gaps = rows == self.gap
        sites = np.argsort(gaps, axis=1, kind="stable")
        counts = np.maximum(rows.shape[1] - gaps.sum(axis=1), 2)
        # Past a short row's end stands a valid id, which is never shown to the model or counted.
        packed = np.take_along_axis(np.where(gaps, rows.min(), rows), sites, axis=1)
        inputs = np.pad(packed, ((0, 0), (len(self.prefix), len(self.suffix))))
        inputs[:, : len(self.prefix)] = self.prefix
        for offset, token in enumerate(self.suffix):
            inputs[np.arange(len(rows)), len(self.prefix) + counts + offset] = token
        return inputs, counts, sites
