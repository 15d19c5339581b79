"""From a classifier's logits at each checkpoint to the rate of wrong labels, and an order to read them in.

Training labels are judged with the held-out rows' calibration, at the first checkpoint that has three
quarters of the run's gain, when little has been memorised. That checkpoint's own errors inflate the rate, so
their effect is measured on the held-out rows and subtracted. The interval comes from the profile likelihood.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool, Float, Int
from scipy import optimize, special

from ontogeny._stats.intervals import INDEPENDENT, Mean
from ontogeny._stats.label_noise import Labels, Logits, Noise
from ontogeny._stats.structure import Structure
from ontogeny._stats.temperature import fitted_scale

MOST_CLASSES = 200
HIGHEST_RATE = 0.5
"""Beyond it, the labels no longer say which class is which."""
_MOST_ROWS, _MOST_CELLS = 5000, 300_000
_ALLOWANCE = 0.4
"""Times the square of a classifier's error: about the share of rows on which it is wrong and yet sure.

They pass for wrong labels. Twice as many wrong labels may hide among the rows of which it is unsure.
The factor is empirical, from small models on MNIST, Fashion-MNIST and CIFAR-10.
"""


class Scored(NamedTuple):
    """One set of rows, in random order."""

    logits: Sequence[Logits]
    """At each checkpoint."""
    labels: Labels
    structure: Structure = INDEPENDENT


@dataclass(frozen=True)
class Audit:
    """Of one set."""

    rate: float
    low: float
    high: float
    noise: Noise
    """On all rows."""
    paired: bool
    common: Bool[np.ndarray, "classes classes"]
    """The swaps that last on the training rows, where the classifier's own confusions fade."""
    memorised: bool = False
    """Whether wrong labels could have been learned by heart before the first useful checkpoint."""

    def chances(self) -> Float[np.ndarray, " rows"]:
        """That the label at each place of the list is wrong. They add up to the rate, or half if in doubt."""
        odds, rate = np.sort(self.noise.log_odds)[::-1], max(self.rate / (1 if self.low else 2), 1e-9)
        shift = optimize.brentq(lambda shift: special.expit(odds + shift).mean() - rate, -150, 150, xtol=1e-3)
        return special.expit(odds + shift)


class Audits(NamedTuple):
    train: Audit
    test: Audit
    useful: list[int]
    """The places of the checkpoints that were asked."""


def reading_order(
    losses: Float[np.ndarray, " rows"], labels: Labels, audit: Audit | None
) -> Int[np.ndarray, " rows"]:
    """By mean loss, less what a label costs for being rare, unless it gets its even share of wrong ones.

    A common swap is learned, and so costs little loss. Its rows are placed by their fitted odds, and so are
    all if most of the noise is of that kind.
    """
    counts = np.bincount(labels)
    share = (2 * (counts > 0).sum() * counts / len(labels)).clip(max=1)[labels]
    if audit is None or not audit.low:
        return np.argsort(-(losses + np.log(share)), kind="stable")
    noise, odds = audit.noise, audit.noise.log_odds
    if not audit.paired:
        share += (1 - share) * noise.intake[labels] * noise.level / (noise.level + 0.02)
        others = np.flatnonzero(~(audit.common & noise.common)[noise.chances.argmax(axis=1), labels])
        odds[others[np.argsort(-(losses + np.log(share))[others], kind="stable")]] = -np.sort(-odds[others])
    return np.argsort(-odds, kind="stable")


def audited(train: Scored, test: Scored, steps: Sequence[float]) -> Audits | None:
    """None if no checkpoint is useful. The first that is has memorised least; together they err least."""
    classes = test.logits[0].shape[1]
    most = min(_MOST_ROWS, _MOST_CELLS // classes)
    centres, scales, gains = zip(
        *(_calibrated(each[:most], test.labels[:most]) for each in test.logits), strict=True
    )
    entropy = special.entr(_shares(test.labels, classes)).sum()
    if (best := max(gains)) < max(0.02 * entropy, 6 / len(test.labels)):
        return None
    first = next(index for index, gain in enumerate(gains) if gain >= 0.75 * best)
    useful = [index for index in range(first, len(gains)) if gains[index] >= 0.5 * best]

    def fits(places: list[int]) -> tuple[Noise, Noise, np.ndarray, np.ndarray]:
        held, seen = (
            sum(scales[at] * (_centred(each.logits[at]) - centres[at]) for at in places)
            for each in (test, train)
        )
        held, seen = held / np.std(held), seen / np.std(held)
        noise = Noise.fit(held[:most], test.labels[:most])
        return noise, noise.carried_to(seen[:most], train.labels[:most]), held, seen

    early_test, early, _, _ = at_first = fits([first])
    late_test, late, held_logits, seen_logits = fits(useful) if len(useful) > 1 else at_first
    allowance = _ALLOWANCE * min(early_test.own_error, late_test.own_error) ** 2
    # A classifier learns common swaps as it trains, which hides them. Its own errors pass for swaps at first.
    closest = min(early_test, late_test, key=lambda each: -each.rate if late_test.is_paired else each.cost)
    below, above = _margins(closest, test)
    held_out = Audit(
        closest.rate,
        max(min(closest.rate, late_test.rate) - below - allowance, 0),
        min(closest.rate + above + 2 * allowance, 1),
        replace(late_test, logits=held_logits, labels=test.labels),
        late_test.is_paired,
        late.common,
    )
    shown = early.rate if late.is_paired else max(early.rate - early_test.rate + closest.rate, 0)
    rate, since = shown, np.mean([steps[at] for at in useful]) - steps[first]
    if since > 0 and shown < closest.rate:
        # What was memorised by the first checkpoint, at the pace that followed it.
        rate = min(shown + max(shown - late.rate, 0) * steps[first] / since, closest.rate)
    own_below, own_above = _margins(early, train, recalibrate=False)
    seen_error, held_error = (
        np.mean(each.chances.argmax(axis=1) != each.labels) for each in (early, early_test)
    )
    memorised = bool(seen_error < early_test.own_error / 3)
    high = max(rate, shown + held_error - seen_error) + np.hypot(own_above, above) + 2 * allowance
    seen = Audit(
        rate,
        max(min(shown, early.rate) - np.hypot(own_below, below) - allowance, 0),
        min(max(high, HIGHEST_RATE * memorised), 1),
        replace(
            early,
            logits=seen_logits,
            labels=train.labels,
            scale=late.scale,
            offsets=late.offsets,
            mixing=late.mixing,
        ),
        late.is_paired,
        late.common,
        memorised,
    )
    return Audits(seen, held_out, useful)


def come_in_clumps(
    points: Float[np.ndarray, "rows width"],
    labels: Labels,
    predicted: Labels,
    doubted: Int[np.ndarray, " doubted"],
) -> bool:
    """Whether doubted rows lie beside rows of their own label, as those of a pattern that was not learned do.

    They are set against how common that label is among all rows that get the same prediction.
    """
    if len(doubted) < 10:
        return False
    points = (points - points.mean(axis=0)).astype(np.float32)
    distances = np.einsum("nd,nd->n", points, points) - 2 * points[doubted] @ points.T
    distances[np.arange(len(doubted)), doubted] = np.inf
    near, label, alike = distances.argmin(axis=1), labels[doubted], predicted[doubted]
    counts = np.zeros((max(labels.max(), predicted.max()) + 1,) * 2)
    np.add.at(counts, (predicted, labels), 1)
    # A neighbour with another prediction says nothing: it may have that label by right.
    asked = predicted[near] == alike
    excess = ((labels[near] == label) - counts[alike, label] / counts[alike].sum(axis=1))[asked]
    return len(excess) >= 10 and excess.mean() > 0.1 and Mean.of(excess).interval()[0] > 0


def _centred(logits: Logits) -> Logits:
    return logits.astype(float) - logits.mean(axis=1, keepdims=True, dtype=float)


def _shares(labels: Labels, classes: int) -> np.ndarray:
    return (np.bincount(labels, minlength=classes) + 0.5) / (len(labels) + classes / 2)


def _calibrated(logits: Logits, labels: Labels) -> tuple[np.ndarray, float, float]:
    """What to take from the logits and multiply them by, and the nats that they then gain on the shares."""
    centred, prior = _centred(logits), np.log(_shares(labels, logits.shape[1]))
    centre = centred.mean(axis=0)
    unit = 4 / ((centred - centre).std() + 1e-9)
    scale = unit * fitted_scale(unit * (centred - centre), labels, offsets=prior)
    chances = special.log_softmax(scale * (centred - centre) + prior, axis=1)
    return centre, scale, float((chances - prior)[np.arange(len(labels)), labels].mean())


def _margins(noise: Noise, scored: Scored, *, recalibrate: bool = True) -> np.ndarray:
    """How far the interval reaches below and above the rate. Rows that hang together widen it."""
    mean = Mean.of(special.expit(noise.log_odds), scored.structure[: len(noise.labels)])
    inflation = max(mean.rows / mean.effective_rows, 1)
    return abs(np.subtract(noise.interval(inflation, recalibrate=recalibrate), noise.rate))
