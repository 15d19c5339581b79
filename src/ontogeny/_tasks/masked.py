"""Predict hidden tokens from those on both sides."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from jaxtyping import Int

from ontogeny._data.examples import Examples
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._stats.sampling import stream
from ontogeny._tasks.base import Splits
from ontogeny._tasks.corpus import prepare_corpus
from ontogeny._tasks.inputs import DataOptions, Inputs
from ontogeny._tasks.language import TokenTask
from ontogeny._tasks.queries import Queries, Rows

TOKENS_PER_MASK = 8
CLOSEST_MASKS = 4


@dataclass(frozen=True, kw_only=True)
class Masked(TokenTask):
    name = "masked"
    mask_id: int
    seed: int

    @classmethod
    def claims(cls, architecture: str, config: Any) -> bool:
        return architecture.endswith("ForMaskedLM")

    @classmethod
    def auto_class(cls, config: Any) -> str:
        return "AutoModelForMaskedLM"

    @classmethod
    def of(cls, options: DataOptions, tokenizer: Tokenizer | None, *, framed: bool) -> Self:
        mask_id = tokenizer.mask_id if tokenizer and options.mask_id is None else options.mask_id
        if mask_id is None:
            raise InputError(
                "The model is masked, and no tokenizer says which token is its mask.", "Pass --mask-id."
            )
        prefix, suffix = (tokenizer.prefix, tokenizer.suffix) if tokenizer and framed else ((), ())
        return cls(prefix=prefix, suffix=suffix, mask_id=mask_id, seed=options.seed)

    @classmethod
    def prepare(cls, inputs: Inputs) -> Splits:
        return prepare_corpus(cls, inputs, more=2)

    def queries_of(self, examples: Examples) -> Queries:
        return self.queries(examples.x) if examples.mask is None else Queries.at(examples.mask, examples)

    def queries(self, rows: Rows) -> Queries:
        """Masks depend on the seed and a row's number alone, so all checkpoints and clones share them."""
        ranks = spaced_sites(len(rows), rows.shape[1], stream(self.seed, "masks"))
        return self.queries_at(rows, ranks)

    def queries_at(self, rows: Rows, ranks: Int[np.ndarray, "rows asked"]) -> Queries:
        """Hide these places. In a row that lost its gaps, they move up in proportion."""
        inputs, counts, sites = self._framed(rows)
        ranks = ranks * counts[:, None] // rows.shape[1]
        places = ranks + len(self.prefix)
        targets = np.take_along_axis(inputs, places, axis=1)
        np.put_along_axis(inputs, places, self.mask_id, axis=1)
        weights = np.full(ranks.shape, 1 / ranks.shape[1])
        return Queries(
            inputs,
            counts + self.special_tokens,
            places,
            np.take_along_axis(sites, ranks, axis=1),
            targets,
            weights,
        )


def spaced_sites(rows: int, length: int, rng: np.random.Generator) -> Int[np.ndarray, "rows asked"]:
    """Random sites, each as likely as any other, and never close together.

    Masks side by side would hide the very neighbours whose joint effect is to be measured.
    """
    count = max(1, round(length / TOKENS_PER_MASK))
    free = length - (CLOSEST_MASKS - 1) * count if count > 1 else length
    draws = rng.random((rows, free + 1))
    sites = np.sort(draws[:, 1:].argsort(axis=1)[:, :count], axis=1) + (CLOSEST_MASKS - 1) * np.arange(count)
    return (sites + (draws[:, :1] * length).astype(np.int64)) % length
