"""An alignment's letters as a model's tokens."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from jaxtyping import Int

from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._data.text.tokens import Tokens
from ontogeny._errors import InputError
from ontogeny._runtime.notes import warn


@dataclass(frozen=True)
class Residues:
    letters: str
    ids: Int[np.ndarray, " letters"]
    strip_gaps: bool
    """Then the gap's id is the one just past the model's vocabulary."""

    @classmethod
    def of(
        cls,
        given: list[Tokens],
        tokenizer: Tokenizer | None,
        vocabulary: int,
        gaps: Literal["keep", "strip"] | None,
        *,
        trained_on_it: bool,
        model_type: str | None,
    ) -> "Residues":
        """Without a tokenizer, a letter's id is its place in the alphabet, after the gap at 0."""
        letters = given[0].letters
        if letters is None or any(
            each.letters != letters or each.ids.shape[1] != given[0].ids.shape[1] for each in given
        ):
            raise InputError(
                "--test is not an alignment of the same family as the other data.", "Align them together."
            )
        ids = (
            list(range(len(letters)))
            if tokenizer is None
            else [tokenizer.id_of(letter) for letter in letters]
        )
        # ESM's tokenizers have a gap token, but its models were trained on unaligned sequences.
        unaligned = tokenizer is not None and (ids[0] is None or not trained_on_it or model_type == "esm")
        strip = gaps == "strip" or (gaps is None and unaligned)
        for letter, token in list(zip(letters, ids, strict=True))[strip:]:
            if token is None or token >= vocabulary:
                remedy = "Use a model and --tokenizer with one token for each residue, or give token ids."
                raise InputError(f"the model has no token for {letter!r}.", remedy, given[0].name)
        if strip:
            warn(
                "gaps_stripped",
                "The model gets its rows without gaps. If it was trained on gaps, pass --gaps keep.",
            )
        return cls(letters, np.array([vocabulary if strip else ids[0], *ids[1:]]), strip)

    def recode(self, tokens: Tokens) -> Tokens:
        return replace(tokens, ids=self.ids[tokens.ids])

    def show(self, row: Int[np.ndarray, " length"]) -> str:
        """A token that is no residue, such as a mask, is a dot."""
        letters = dict(zip(self.ids.tolist(), self.letters, strict=True))
        return "".join(letters.get(token, "·") for token in row.tolist())
