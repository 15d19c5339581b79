"""Examples on their way to a model, a batch at a time."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import torch
from jaxtyping import Bool, Int
from torch import Tensor

from ontogeny._data.examples import PAIR

Batch: TypeAlias = Tensor | dict[str, Tensor]
Batches = Iterator[tuple[Int[np.ndarray, " batch"], Batch]]

_VALUES_AT_ONCE = 1 << 21
_MOST_ROWS_AT_ONCE = 256
_TOKENS_AT_ONCE = 1 << 11


@dataclass(frozen=True, eq=False)
class Feed:
    """Inputs stay as they are stored until a batch is needed, so large images cost little memory."""

    x: np.ndarray
    convert: Callable[[np.ndarray], Tensor]
    batch_size: int | None = None

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: np.ndarray | slice) -> "Feed":
        return type(self)(self.x[rows], self.convert, self.batch_size)

    def batches(self) -> Batches:
        size = self.batch_size or int(
            np.clip(_VALUES_AT_ONCE // self.convert(self.x[:1]).numel(), 8, _MOST_ROWS_AT_ONCE)
        )
        for start in range(0, len(self), size):
            yield np.arange(start, min(start + size, len(self))), self.convert(self.x[start : start + size])

    def shuffled(self, block: Bool[np.ndarray, "*shape"], donors: Int[np.ndarray, " rows"]) -> "Feed":
        """With this block of each row taken from its donor."""

        def convert(rows: np.ndarray) -> Tensor:
            return torch.where(
                torch.from_numpy(block), self.convert(self.x[donors[rows]]), self.convert(self.x[rows])
            )

        return Feed(np.arange(len(self)), convert, self.batch_size)


class TextFeed(Feed):
    """`convert` is a Tokenising. Texts of one length go together, so no model needs a pad token."""

    def batches(self) -> Batches:
        encoded: Any = self.convert(self.x)
        lengths = np.array([len(ids) for ids in encoded["input_ids"]])
        for length in np.unique(lengths).tolist():
            same, size = (
                np.flatnonzero(lengths == length),
                self.batch_size or max(1, _TOKENS_AT_ONCE // length),
            )
            for rows in np.split(same, range(size, len(same), size)):
                yield (
                    rows,
                    {name: torch.tensor([column[row] for row in rows]) for name, column in encoded.items()},
                )


@dataclass(frozen=True)
class Tokenising:
    backend: Any
    length: int

    def __call__(self, texts: np.ndarray) -> Any:
        sides = [list(side) for side in zip(*(text.partition(PAIR)[::2] for text in texts), strict=True)]
        pairs = sides[1] if PAIR in texts[0] else None
        encoded = self.backend(
            sides[0], pairs, truncation=True, max_length=self.length, return_attention_mask=False
        )
        # An empty text still needs a token to be classified by.
        fillers = {"input_ids": [self.backend.eos_token_id or 0]}
        return {name: [row or fillers.get(name, [0]) for row in column] for name, column in encoded.items()}
