"""The training and the held-out rows, each in the order in which to read their labels."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._questions.history import TEST, TRAIN, History
from ontogeny._questions.overfitting.schema import Doubt
from ontogeny._runtime.keys import key_of
from ontogeny._schema.base import Estimate
from ontogeny._stats.label_audit import MOST_CLASSES, Audit, Scored, audited, come_in_clumps, reading_order

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan
    from ontogeny._tasks.base import Splits

_FEWEST_HELD_OUT = 100
_MOST_NEIGHBOURS = 4000


@dataclass(frozen=True)
class Listing:
    examples: Examples
    name: str
    """Of their scores in the history."""
    history: History
    """Of the checkpoints that have a say."""
    order: np.ndarray
    rate: Estimate | None = None
    doubt: Doubt | None = None
    chances: np.ndarray | None = None
    """For each place in the order."""

    @property
    def worth_reading(self) -> int | None:
        return None if self.chances is None else int((self.chances >= 0.5).sum())


def obstacle(splits: "Splits") -> Doubt | None:
    """Why no checkpoint could give a rate."""
    if len(splits.used.classes) > MOST_CLASSES:
        return "many_classes"
    return None if splits.has_test and len(splits.test) >= _FEWEST_HELD_OUT else "few_held_out"


def listings(history: History, plan: "OverfittingPlan") -> dict[str, Listing]:
    """Under `train`, and for a classifier with held-out rows under `test` too."""
    if not plan.splits.task.picks_one_class:
        order = np.argsort(-np.mean(history[TRAIN, "loss"], axis=0), kind="stable")
        return {"train": Listing(plan.train, TRAIN, history, order)}
    if (key := key_of(history.steps, history[TRAIN, "loss"])) not in plan.listings:
        plan.listings[key] = _audited(history, plan.splits, plan.train)
    return plan.listings[key]


def _audited(history: History, splits: "Splits", seen: Examples) -> dict[str, Listing]:
    audits, doubt = None, obstacle(splits)
    if doubt is None:
        train, test = (
            Scored(history[f"{name}_logits", "logits"], history[name, "target"][0], structure)
            for name, structure in ((TRAIN, seen.structure), (TEST, splits.structure))
        )
        audits = audited(train, test, [step or 0 for step in history.steps])
        doubt = None if audits else "not_learned"
    found = {"train": _listing(seen, TRAIN, history, audits.train if audits else None, doubt)}
    if splits.has_test:
        if audits:
            steps = [history.steps[at] for at in audits.useful]
            measured = [history.measured[at] for at in audits.useful]
            history = replace(history, steps=steps, measured=measured)
        # Clumps are the model's own errors, and the training rows, being more, show them best.
        doubt = "clumps" if found["train"].doubt == "clumps" else doubt
        found["test"] = _listing(splits.test, TEST, history, audits.test if audits else None, doubt)
    return found


def _listing(
    examples: Examples, name: str, history: History, audit: Audit | None, doubt: Doubt | None
) -> Listing:
    order = reading_order(np.mean(history[name, "loss"], axis=0), history[name, "target"][0], audit)
    if audit is None:
        return Listing(examples, name, history, order, doubt=doubt)
    rate = Estimate(mean=audit.rate, interval=(audit.low, audit.high))
    found = Listing(
        examples, name, history, order, rate, "memorised" if audit.memorised else None, audit.chances()
    )
    if audit.low and (doubt or _in_clumps(found, audit)):
        unsure = Estimate(mean=audit.rate, interval=(0, audit.high))
        return replace(found, rate=unsure, doubt="clumps", chances=None)
    return found


def _in_clumps(listing: Listing, audit: Audit) -> bool:
    rows, doubted = slice(_MOST_NEIGHBOURS), listing.order[: listing.worth_reading]
    return come_in_clumps(
        listing.examples[rows].sketches().points,
        audit.noise.labels[rows],
        audit.noise.chances[rows].argmax(axis=1),
        doubted[doubted < _MOST_NEIGHBOURS],
    )
