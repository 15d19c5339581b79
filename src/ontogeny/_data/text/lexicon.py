"""A long text's token ids, from those of its distinct words. In prose they are a few in a hundred."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain, count, islice
from typing import Any

import numpy as np
from jaxtyping import Int

Ids = Int[np.ndarray, " tokens"]

_WORD = re.compile(r"(?s).+?(?:(?<=[!-~\w])(?= )|\Z)")
"""It starts with the space before it, and ends only where a space follows a visible character."""
_TRIAL = "A word, then 12 more. It's (all) here;\n  and a-b _ c"
_TRIED_CHARACTERS = 1 << 14


def plain_ids(backend: Any, texts: list[str]) -> list[list[int]]:
    encoded = backend(texts, add_special_tokens=False, return_attention_mask=False, verbose=False)
    return list(encoded["input_ids"])


class Lexicon:
    """For a tokenizer that cuts a text into words before it looks at them."""

    def __init__(self, backend: Any) -> None:
        self._backend = backend
        self._numbers = defaultdict[str, int](count().__next__)
        self._ids, self._ends = np.zeros(0, np.int64), np.zeros(1, np.int64)

    @classmethod
    def suiting(cls, backend: Any, texts: Iterable[str]) -> "Lexicon | None":
        """None if a token could span two words, or if a trial gives other ids than the tokenizer's own."""
        if not getattr(backend, "is_fast", False) or any(
            each.rstrip or each.single_word or re.search(r"\S ", each.content)
            for each in backend.added_tokens_decoder.values()
        ):
            return None

        def cuts(text: str) -> int:
            return len(set(backend(text, add_special_tokens=False).word_ids()))

        if cuts(_TRIAL) != sum(map(cuts, _WORD.findall(_TRIAL))):
            return None
        lexicon, tried = cls(backend), [_TRIAL, " ".join(texts)[:_TRIED_CHARACTERS]]
        return (
            lexicon if [each.tolist() for each in lexicon.ids(tried)] == plain_ids(backend, tried) else None
        )

    def ids(self, texts: list[str]) -> Iterator[Ids]:
        numbered = [np.fromiter(map(self._numbers.__getitem__, _WORD.findall(each)), int) for each in texts]
        if new := list(islice(self._numbers, len(self._ends) - 1, None)):
            found = plain_ids(self._backend, new)
            self._ends = np.r_[self._ends, len(self._ids) + np.cumsum(list(map(len, found)))]
            self._ids = np.r_[self._ids, np.fromiter(chain.from_iterable(found), np.int64)]
        for words in numbered:
            sizes = self._ends[words + 1] - self._ends[words]
            yield self._ids[np.repeat(self._ends[words + 1] - sizes.cumsum(), sizes) + np.arange(sizes.sum())]
