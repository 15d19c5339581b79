"""The symbols over which generators work: common tokens one by one, and rare tokens as one."""

from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

MOST_SYMBOLS = 1 << 14
FEWEST_OCCURRENCES = 5


@dataclass(frozen=True)
class Alphabet:
    """Symbols are numbered from the commonest down. The last stands for all the remaining tokens.

    Those tokens share its probability by their counts, whatever the context. That adds a constant to
    each one's logit, so it keeps every bound on the order.
    """

    tokens: Int[np.ndarray, " occurring"]
    """The tokens that occur, commonest first."""
    counts: Int[np.ndarray, " occurring"]
    vocabulary: int
    size: int
    gapped: bool = False
    """Whether symbol 0 is a gap that the model never sees. Its id is the one just past the vocabulary."""

    @classmethod
    def of(cls, rows: Int[np.ndarray, "rows length"], vocabulary: int, *, gapped: bool = False) -> "Alphabet":
        counts = np.bincount(rows.ravel(), minlength=vocabulary + gapped)
        own = counts[:vocabulary]
        tokens = np.argsort(-own, kind="stable")[: np.count_nonzero(own)]
        size = min(max(int((own >= FEWEST_OCCURRENCES).sum()), 1) + 1, len(tokens), MOST_SYMBOLS)
        tokens = np.insert(tokens, 0, vocabulary) if gapped else tokens
        return cls(tokens, counts[tokens], vocabulary, size + gapped, gapped)

    @property
    def first_token(self) -> int:
        """The first symbol that a model can predict."""
        return int(self.gapped)

    def encode(self, ids: Int[np.ndarray, "*shape"]) -> Int[np.ndarray, "*shape"]:
        symbols = np.full(self.vocabulary + self.gapped, self.size - 1)
        symbols[self.tokens[: self.size]] = np.arange(self.size)
        return symbols[ids]

    def decode(
        self, symbols: Int[np.ndarray, "*shape"], rng: np.random.Generator
    ) -> Int[np.ndarray, "*shape"]:
        last = self.size - 1
        ids, rare = self.tokens[symbols], symbols == last
        ids[rare] = rng.choice(self.tokens[last:], int(rare.sum()), p=self._rare_shares())
        return ids

    def log_within(self) -> Float[np.ndarray, " vocabulary"]:
        """Each occurring token's log-probability given its symbol. It is −∞ for the other tokens."""
        log_within = np.full(self.vocabulary + self.gapped, -np.inf)
        log_within[self.tokens] = 0.0
        log_within[self.tokens[self.size - 1 :]] = np.log(self._rare_shares())
        return log_within

    def token_loss(
        self, symbol_loss: Float[np.ndarray, "*shape"], ids: Int[np.ndarray, "*shape"]
    ) -> Float[np.ndarray, "*shape"]:
        """The loss over the model's whole vocabulary. Unseen tokens share Good and Turing's missing mass."""
        loss = symbol_loss - self.log_within()[ids]
        unseen = self.vocabulary + self.gapped - len(self.tokens)
        if not unseen:
            return loss
        missing = ((self.counts == 1).sum() + 1) / (self.counts.sum() + 2)
        return np.where(np.isinf(loss), -np.log(missing / unseen), loss - np.log1p(-missing))

    def _rare_shares(self) -> Float[np.ndarray, " rare"]:
        counts = self.counts[self.size - 1 :]
        return counts / counts.sum()
