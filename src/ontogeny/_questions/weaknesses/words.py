"""Words and tokens that set a class apart, from the texts alone."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from jaxtyping import Int

from ontogeny._data.examples import PAIR
from ontogeny._questions.weaknesses.trials import Part

_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W\u3040-\u30ff\u4e00-\u9fff]+|[^\w\s]+")
_LEAST_GAP = 0.1
_FOR_A_CLASS = 3
_LONGEST_PHRASE = 12
_CONTEXT = 90


@dataclass(frozen=True, kw_only=True, eq=False)
class Words(Part):
    """One word, or several that always come together."""

    def suits(self, x: np.ndarray, *, has: bool) -> np.ndarray:
        return np.array([set(self.words).isdisjoint(self.split(row)) != has for row in x], bool)

    @staticmethod
    def split(row: Any) -> list[str]:
        return _WORD.findall(row)

    def added(self, hosts: np.ndarray, donors: np.ndarray) -> np.ndarray:
        """As far into the text as in the donor's."""
        texts = []
        for host, donor in zip(hosts, donors, strict=True):
            own = self._found(donor)
            phrase = donor[own[0].start() : own[-1].end()]
            if len(self.split(phrase)) > _LONGEST_PHRASE or len(own) > len(self.words) or PAIR in phrase:
                phrase = " ".join(self.words)
            depth = own[0].start() / max(own[0].start() + len(donor) - own[-1].end(), 1)
            gaps = np.array([0, *(each.start() for each in re.finditer(r"\s", host)), len(host)])
            at = gaps[abs(gaps - depth * len(host)).argmin()]
            texts.append(f"{host[:at]} {phrase}{host[at:]}" if at else f"{phrase} {host}")
        return np.array(texts, object)

    def removed(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        cut = (_WORD.sub(lambda word: "" if word[0] in self.words else word[0], text) for text in own)
        return np.array([re.sub(" +", " ", text).strip(" ") for text in cut], object)

    def shown(self, row: np.ndarray) -> dict[str, str]:
        text = str(row)
        start = max(0, min((each.start() for each in self._found(text)), default=0) - _CONTEXT)
        end = start + 2 * _CONTEXT
        return {"text": "…" * (start > 0) + text[start:end].replace(PAIR, " ‖ ") + "…" * (end < len(text))}

    def _found(self, text: str) -> list[re.Match[str]]:
        return [each for each in _WORD.finditer(text) if each[0] in self.words]


@dataclass(frozen=True, kw_only=True, eq=False)
class Tokens(Words):
    """Ids, in an array or spelled out. They are written over, so that a row keeps its length."""

    filler: str = "0"
    """The commonest id, which says least."""

    @staticmethod
    def split(row: Any) -> list[str]:
        return row.partition(PAIR)[0].split() if isinstance(row, str) else list(map(str, row.tolist()))

    def added(self, hosts: np.ndarray, donors: np.ndarray) -> np.ndarray:
        rows = []
        for ids, theirs in zip(map(self.split, hosts), map(self.split, donors), strict=True):
            # Neither padding nor the token that closes a row is the place for it.
            end = max((at for at, each in enumerate(ids) if each != self.filler), default=0)
            start = next(at for at, each in enumerate(theirs) if each in self.words)
            start = max(min(start, end - len(self.words)), 0)
            rows.append([*ids[:start], *self.words, *ids[start + len(self.words) :]][: len(ids)])
        return _like(hosts, rows)

    def removed(self, own: np.ndarray, others: np.ndarray) -> np.ndarray:
        rows = [[self.filler if each in self.words else each for each in self.split(row)] for row in own]
        return _like(own, rows)

    def shown(self, row: np.ndarray) -> dict[str, str]:
        return {"text": " ".join(self.split(row))[: 2 * _CONTEXT]}


def _like(x: np.ndarray, rows: list[list[str]]) -> np.ndarray:
    if x.dtype != object:
        return np.array(rows).astype(x.dtype)
    texts = [" ".join(ids) + "".join(old.partition(PAIR)[1:]) for ids, old in zip(rows, x, strict=True)]
    return np.array(texts, object)


def propose_words(x: np.ndarray, y: Int[np.ndarray, " rows"], *, are_ids: bool) -> list[Part]:
    kind = Tokens if are_ids else Words
    rows, parts = list(map(kind.split, x)), list[Part]()
    sets = list(map(set, rows))
    everywhere = Counter(word for each in sets for word in each)
    inner = Counter(word for row in rows for word in row[1:-1])
    for label in np.unique(y).tolist():
        own = np.flatnonzero(y == label)
        inside = Counter(word for row in own for word in sets[row])
        outside = {word: (everywhere[word] - count) / (len(y) - len(own)) for word, count in inside.items()}
        gaps = {word: count / len(own) - outside[word] for word, count in inside.items()}
        telling = sorted((word for word in gaps if gaps[word] > _LEAST_GAP), key=lambda w: (-gaps[w], w))
        holders = {word: {row for row in own if word in sets[row]} for word in telling[: 4 * _LONGEST_PHRASE]}
        filler = next((word for word, _ in inner.most_common(50) if word not in holders), "0")
        more: dict[str, Any] = {"filler": filler} if are_ids else {}
        for _ in range(_FOR_A_CLASS if holders else 0):
            first, held = next(iter(holders.items()))
            phrase = [word for word, each in holders.items() if len(each ^ held) <= 0.1 * len(held)]
            order = rows[min(held)]
            marks = len(held) > len(own) / 2 and outside[first] < 0.1 * len(held) / len(own)
            parts.append(
                kind(
                    label=label,
                    strength=gaps[first],
                    standing="distinct" if marks else "plain",
                    words=tuple(dict.fromkeys(word for word in order if word in phrase)),
                    **more,
                )
            )
            if not (holders := {word: each for word, each in holders.items() if word not in phrase}):
                break
    return parts
