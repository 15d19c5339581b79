"""Given labels as true classes that were sometimes swapped.

A calibration turns a classifier's logits into chances of the true class, and a matrix of swaps turns those
into chances of the given label. Overlap between classes fades as the classifier grows sure; swaps do not.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import optimize, special

from ontogeny._schema.base import CONFIDENCE, Interval

Logits = Float[np.ndarray, "rows classes"]
Labels = Int[np.ndarray, " rows"]
Matrix = Float[np.ndarray, "classes classes"]

_MOST_MIXED_CLASSES = 20
"""With more, a class's calibration does not read the other classes' logits."""
_RIDGE, _OFFSET_RIDGE, _EVENNESS = 3.0, 0.05, 6.0
_PAIR_EVIDENCE = 6.0
"""The nats by which a pair of classes must raise the likelihood, to get a rate of its own."""
_WEAK = 1 / 3
"""From this error on, a classifier's own confusions cannot be told from a pair's swaps."""
_Z = float(special.ndtri((1 + CONFIDENCE) / 2))
_UNITS = {"scale": 3.0, "offsets": 3.0, "mixing": 1.0, "level": 0.2, "intake": 2.0, "pairs": 0.5}
"""About how far each parameter moves for a like change in the likelihood."""
_BOUNDS = {"scale": (0, 30), "level": (1e-5, 3), "intake": (0, 1), "pairs": (0, 1)}
_CALIBRATION, _SWAPS = ("scale", "offsets", "mixing"), ("level", "intake", "pairs")


@dataclass(frozen=True, eq=False)
class Noise:
    """The model, on rows whose logits are standardised."""

    logits: Logits
    """Column by column in memory, which makes sums over a few classes quick."""
    labels: Labels
    scale: np.ndarray
    offsets: np.ndarray
    mixing: np.ndarray
    level: np.ndarray
    """The odds that a label is swapped for any other."""
    intake: np.ndarray
    """Each label's part of an even share of those. A rare one may get less, but never more."""
    pairs: np.ndarray
    """Further odds, for the true classes and labels in `places`."""
    places: tuple[np.ndarray, np.ndarray]
    ridge: float = _RIDGE
    """On `mixing`."""

    @classmethod
    def fit(cls, logits: Logits, labels: Labels) -> "Noise":
        """By maximum likelihood. The classifier must not have been trained on these rows."""
        count, nowhere = logits.shape[1], np.zeros(0, int)
        mixing = np.zeros((count, count) if count <= _MOST_MIXED_CLASSES else 0)
        calibration = np.array(3.0), np.log(np.bincount(labels, minlength=count) + 0.5), mixing
        start = cls(
            np.asfortranarray(logits),
            labels,
            *calibration,
            np.array(0.05),
            np.ones(count),
            nowhere,
            (nowhere, nowhere),
        )
        centred = replace(start, offsets=start.offsets - start.offsets.mean())
        found = centred._with_pairs(_CALIBRATION + _SWAPS)
        if found.is_paired and found.rate > 0.05 and mixing.size:
            # The classifier has learned such swaps, and only a freer calibration can undo that.
            return replace(found, ridge=min(400 / len(labels), _RIDGE))._with_pairs(_CALIBRATION + _SWAPS)
        return found

    def carried_to(self, logits: Logits, labels: Labels) -> "Noise":
        """The swaps of other rows. Their own calibration would explain away what was learned by heart."""
        own, other = (np.bincount(each, minlength=len(self.intake)) + 0.5 for each in (labels, self.labels))
        offsets = self.offsets + np.log(own / own.sum() * other.sum() / other)
        moved = replace(self, logits=np.asfortranarray(logits), labels=labels, offsets=offsets)
        return moved._with_pairs(("offsets", *_SWAPS))

    @cached_property
    def chances(self) -> Logits:
        """Of each true class, without a look at the label."""
        by_class = self.scale * self.logits.T + self.offsets[:, None]
        mixed = self.mixing.T @ self.logits.T if self.mixing.size else 0
        return special.softmax(by_class + mixed, axis=0).T

    @cached_property
    def odds(self) -> Matrix:
        """Of each label against the true class's own."""
        count = len(self.intake)
        odds = np.tile(self.level * self.intake / (count - 1), (count, 1))
        odds[self.places] += self.pairs
        np.fill_diagonal(odds, 1)
        return odds

    @cached_property
    def swaps(self) -> Matrix:
        """The chance of each label, for each true class."""
        return self.odds / self.odds.sum(axis=1, keepdims=True)

    @cached_property
    def joint(self) -> Logits:
        """The chance of each true class together with the given label."""
        return self.chances * self.swaps.take(self.labels, axis=1).T

    @cached_property
    def likelihoods(self) -> Float[np.ndarray, " rows"]:
        return self.joint.sum(axis=1) + 1e-12

    @property
    def log_odds(self) -> Float[np.ndarray, " rows"]:
        """That each label is wrong. No swap counts as impossible."""
        rows, shares = np.arange(len(self.labels)), self.chances.mean(axis=0)
        joint = (self.chances + 1e-30) * (self.swaps + 0.02 * shares + 1e-9).T[self.labels]
        right, joint[rows, self.labels] = joint[rows, self.labels], 0
        return np.log(joint.sum(axis=1) / right)

    @property
    def rate(self) -> float:
        return float(self.chances.mean(axis=0) @ (1 - self.swaps.diagonal()))

    @property
    def is_paired(self) -> bool:
        """Whether most of the noise lies in some pairs of classes, and is over 2% of the rows."""
        return self.rate - replace(self, pairs=0 * self.pairs).rate > max(0.02, 0.6 * self.rate)

    @property
    def common(self) -> Bool[np.ndarray, "classes classes"]:
        """The pairs of true class and label whose own odds are high enough for a classifier to learn."""
        common = np.zeros(self.odds.shape, bool)
        common[self.places] = self.pairs > 0.1
        return common

    @property
    def own_error(self) -> float:
        """The classifier's, against the true classes."""
        return float(1 - self.chances.max(axis=1).mean())

    @property
    def cost(self) -> float:
        """In nats: minus the log-likelihood, and the penalties."""
        pulls = self.ridge * np.sum(self.mixing**2) + _OFFSET_RIDGE * np.sum(self.offsets**2)
        return float(
            (pulls + _EVENNESS * np.sum((1 - self.intake) ** 2)) / 2 - np.log(self.likelihoods).sum()
        )

    def interval(self, inflation: float = 1.0, *, recalibrate: bool = True) -> Interval:
        """The rates that the likelihood allows. `inflation` is the rows for each independent one."""
        refitted, reach = _CALIBRATION if recalibrate else (), _Z * inflation**0.5
        own = max(float(self.chances.mean(axis=0) @ (self.odds.sum(axis=1) - 1)), 1e-6)

        def at(shift: float, names: tuple[str, ...]) -> Noise:
            """With odds that are higher by `shift`: in the same pattern, or evenly where there is none."""
            even = max(shift, 0) * 0.01 / (own + 0.01)
            factor = max(1 + (shift - even) / own, 0)
            return replace(self, level=self.level * factor + even, pairs=self.pairs * factor)._fitted(names)

        def end(farthest: float) -> float:
            """The root of twice the cost's rise is nearly linear in the shift."""
            shift = np.sign(farthest) * min(abs(farthest), reach * ((own + 0.002) / len(self.labels)) ** 0.5)
            for _ in range(2):
                distance = max(2 * (at(shift, refitted).cost - self.cost), 0.04) ** 0.5
                shift = np.sign(shift) * min(abs(farthest), abs(shift) * reach / distance)
            return at(shift, ()).rate

        return min(end(-own), self.rate) if own > 1e-3 else 0.0, max(end(2.0), self.rate)

    def _with_pairs(self, names: tuple[str, ...]) -> "Noise":
        """First the commonest confusions all get a rate of their own, and then only the clear ones."""
        count = len(self.intake)
        confusions = self._by_label(np.eye(count)[self.chances.argmax(axis=1)]) * (1 - np.eye(count))
        flat = np.argsort(-confusions, axis=None, kind="stable")[: min(3 * count, (confusions > 2).sum())]
        places = (flat // count, flat % count)
        level = np.maximum(self.level, 0.02)
        loose = replace(self, level=level, pairs=np.full(len(flat), 0.05), places=places)._fitted(names)
        clear = loose._clear_pairs()
        kept = (places[0][clear], places[1][clear])
        level = np.maximum(loose.level, 0.01)
        return replace(loose, level=level, pairs=loose.pairs[clear], places=kept)._fitted(names)

    def _clear_pairs(self) -> Bool[np.ndarray, " pairs"]:
        """A pair that would take most rows of a label is a class that the classifier does not know."""
        extra = np.zeros_like(self.odds)
        extra[self.places] = self.pairs
        extra /= self.odds.sum(axis=1, keepdims=True)
        shares = (self.chances * extra.T[self.labels] / self.likelihoods[:, None]).clip(max=0.99)
        gains = self._by_label(-np.log1p(-shares)) - extra * self.chances.sum(axis=0)[:, None]
        counts = np.bincount(self.labels, minlength=len(extra))
        taken = self._by_label(shares).sum(axis=0) / counts.clip(min=1)
        return ((gains > _PAIR_EVIDENCE) & (taken < 0.6))[self.places] & (self.own_error < _WEAK)

    def _by_label(self, values: Logits) -> Matrix:
        """Each column's sum over the rows of each label."""
        return np.array([np.bincount(self.labels, column, len(self.intake)) for column in values.T])

    def gradient(self) -> dict[str, np.ndarray]:
        """Of `cost`."""
        by_logit, others = self.chances - self.joint / self.likelihoods[:, None], len(self.intake) - 1
        by_swap = -self._by_label(self.chances / self.likelihoods[:, None])
        expected = (by_swap * self.swaps).sum(axis=1, keepdims=True)
        by_odds = (by_swap - expected) * self.swaps.diagonal()[:, None]
        by_mixing = self.logits.T @ by_logit + self.ridge * self.mixing if self.mixing.size else self.mixing
        by_intake = (by_odds.sum(axis=0) - by_odds.diagonal()) / others
        return {
            "scale": np.einsum("nk,nk", by_logit, self.logits),
            "offsets": by_logit.sum(axis=0) + _OFFSET_RIDGE * self.offsets,
            "mixing": by_mixing,
            "level": by_intake @ self.intake,
            "intake": by_intake * self.level - _EVENNESS * (1 - self.intake),
            "pairs": by_odds[self.places],
        }

    def _fitted(self, names: tuple[str, ...]) -> "Noise":
        if not names:
            return self
        sizes, weight = [getattr(self, name).size for name in names], 10 / len(self.labels)
        units = np.repeat([_UNITS[name] for name in names], sizes)
        bounds = np.repeat([_BOUNDS.get(name, (-np.inf, np.inf)) for name in names], sizes, axis=0)

        def at(flat: np.ndarray) -> Noise:
            parts = zip(names, np.split(flat * units, np.cumsum(sizes)[:-1]), strict=True)
            values: dict[str, Any] = {name: part.reshape(getattr(self, name).shape) for name, part in parts}
            return replace(self, **values)

        def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
            slopes = (noise := at(flat)).gradient()
            return weight * noise.cost, weight * units * np.concatenate([slopes[n].ravel() for n in names])

        found = optimize.minimize(
            objective,
            np.concatenate([getattr(self, name).ravel() for name in names]) / units,
            jac=True,
            method="L-BFGS-B",
            bounds=optimize.Bounds(*(bounds.T / units)),
            options={"maxiter": 100, "ftol": 1e-6},
        )
        return at(found.x)
