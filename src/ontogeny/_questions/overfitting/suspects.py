"""Each example's learning curve, and the examples whose labels look most wrong."""

from collections import Counter
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from ontogeny._questions.history import TEST, TRAIN, History
from ontogeny._questions.overfitting.audit import Listing, listings
from ontogeny._questions.overfitting.schema import PREFIXES, Audited, Suspect, Swap

if TYPE_CHECKING:
    from ontogeny._questions.overfitting.measure import OverfittingPlan
    from ontogeny._tasks.base import Splits

PICTURED = 24
_FEWEST_LISTED = 100
_MOST_LISTED = 1000
_MOST_SWAPS = 20
_RELABEL = {
    "rank": int,
    "split": str,
    "id": str,
    "row": int,
    "label": str,
    "suggested": str,
    "chance": float,
    "text": str,
}


def learning_curves(history: History, name: str = TRAIN) -> dict[str, np.ndarray]:
    """Columns with a row for each example. `fitted_at` is −1 where the last checkpoint is wrong."""
    losses = history[name, "loss"]
    columns = {"mean_loss": np.mean(losses, axis=0), "last_loss": losses[-1]}
    if name != TRAIN or not history[f"{TRAIN}_rivals", "rival"]:
        return columns
    fitted_at, forgotten = np.full(len(losses[0]), -1), np.zeros(len(losses[0]), int)
    for step, wrong in zip(history.steps, history[TRAIN, "error"], strict=True):
        forgotten += wrong & (fitted_at >= 0)
        fitted_at = np.where(wrong, -1, np.where(fitted_at < 0, step or 0, fitted_at))
    return columns | {"fitted_at": fitted_at, "forgotten": forgotten}


def audit_keys(history: History, plan: "OverfittingPlan") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for side, listing in listings(history, plan).items():
        worth, splits = listing.worth_reading, plan.splits
        count = np.clip(max(len(listing.order) // 10, (worth or 0) * 5 // 4), _FEWEST_LISTED, _MOST_LISTED)
        suspects, swaps = _suspects(listing, splits, count), _swaps(listing, splits) if worth else ()
        audited = Audited(suspects, listing.rate, listing.doubt, worth, swaps)
        found |= {PREFIXES[side] + name: value for name, value in audited._asdict().items()}
    return found


def to_relabel(history: History, plan: "OverfittingPlan") -> pl.DataFrame:
    """All the rows that are worth reading, or the first hundred if that is more."""
    rows = [
        (rank, side, each.id, each.row, each.label, each.suggested, each.chance, each.text)
        for side, listing in listings(history, plan).items()
        for rank, each in enumerate(
            _suspects(listing, plan.splits, max(listing.worth_reading or 0, _FEWEST_LISTED), pictured=0),
            start=1,
        )
    ]
    return pl.DataFrame(rows, schema=_RELABEL, orient="row")


def _suspects(
    listing: Listing, splits: "Splits", count: int, pictured: int = PICTURED
) -> tuple[Suspect, ...]:
    history, chosen = listing.history, listing.order[:count]
    curves, usual = learning_curves(history, listing.name), splits.structure.mean(history[TEST, "loss"][-1])
    wrong, suggested = np.mean(history[listing.name, "error"], axis=0), _suggested(listing, splits, count)
    suspects = []
    for rank, index in enumerate(chosen.tolist()):
        own = {name: column[index].item() for name, column in curves.items()}
        own["memorised"] = listing.name == TRAIN and own["last_loss"] < usual / 2 < own["mean_loss"]
        if "fitted_at" in own:
            own["memorised"] = own["fitted_at"] >= 0 and wrong[index] >= 0.4
            own["fitted_at"] = None if own["fitted_at"] < 0 else own["fitted_at"]
        if listing.chances is not None:
            own["chance"] = round(float(listing.chances[rank]), 3)
        shown = splits.task.show(listing.examples, index, with_picture=rank < pictured)
        suspects.append(Suspect(**dict(shown), **own, suggested=suggested[rank]))
    return tuple(suspects)


def _suggested(listing: Listing, splits: "Splits", count: int) -> list[str | None]:
    """The other class to which the checkpoints gave most probability. None if none ever chose another."""
    chosen, name = listing.order[:count], listing.name
    rivals, losses, errors = (
        np.array([each[chosen] for each in listing.history[names]]).T
        for names in ((f"{name}_rivals", "rival"), (f"{name}_rivals", "rival_loss"), (name, "error"))
    )
    if not len(rivals):
        return [None] * len(chosen)
    return [
        splits.used.classes[np.bincount(rival, np.exp(loss.min() - loss)).argmax()] if error.any() else None
        for rival, loss, error in zip(rivals, losses, errors, strict=True)
    ]


def _swaps(listing: Listing, splits: "Splits") -> tuple[Swap, ...]:
    suggested = _suggested(listing, splits, listing.worth_reading or 0)
    labels = listing.history[listing.name, "target"][0][listing.order[: len(suggested)]]
    counts = Counter(
        (splits.used.classes[label], other) for label, other in zip(labels, suggested, strict=True) if other
    )
    return tuple(
        Swap(label=label, suggested=other, rows=rows)
        for (label, other), rows in counts.most_common(_MOST_SWAPS)
    )
