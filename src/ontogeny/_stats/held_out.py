"""A held-out mean with all that is known of its worth. `holdout` and `profile` share this."""

from typing import Any

import numpy as np
from jaxtyping import Bool, Float

from ontogeny._schema.base import Estimate
from ontogeny._schema.held_out import Bound
from ontogeny._stats import bounds
from ontogeny._stats.intervals import FEWEST_EFFECTIVE_ROWS, FEWEST_EVENTS, FEWEST_GROUPS, FEWEST_ROWS, Mean
from ontogeny._stats.metrics import GIVEN_LOSS
from ontogeny._stats.structure import Structure

DOUBTS = {
    "few_rows": (f"There are fewer than {FEWEST_ROWS} rows.", "Hold out more."),
    "few_groups": (
        f"The rows amount to fewer than {FEWEST_GROUPS} groups of equal size.",
        "Hold out more groups.",
    ),
    "short_series": (
        f"The series holds fewer than {FEWEST_EFFECTIVE_ROWS} independent stretches.",
        "Hold out a longer period.",
    ),
    "drift": (
        "The loss drifts more slowly than the series is long.",
        "Hold out a longer period, or read the score as being about this period alone.",
    ),
    "long_memory": (
        "Rows resemble each other at every distance, so the interval is widened by an unsure amount.",
        "Read the score as being about this period alone, or hold out a far longer one.",
    ),
    "few_errors": (
        f"Fewer than {FEWEST_EVENTS} independent errors, or successes, were seen.",
        "Hold out more data.",
    ),
    "rare_class": (
        f"A class has fewer than {FEWEST_EVENTS} independent rows.",
        "Hold out more rows of the rarest class.",
    ),
    "outliers": ("A few extreme rows carry most of the spread.", "Look at those rows, or hold out more."),
    "skewed": (
        "The losses are so skewed that this many rows may miss the rare large ones.",
        "Hold out more rows.",
    ),
    "constant": ("Every row has the same value, so there is no spread to measure.", "Check the column."),
    "dependent": (
        "Neighbouring rows resemble each other, so they are not independent.",
        "Pass --ordered, --time-column or --group-column. "
        "If they are merely sorted by label, pass --truth-column.",
    ),
}
_ASSUMPTIONS = {
    "independent": "Assumes that rows are independent: no two share a time series, a document or a person.",
    "ordered": (
        "Assumes that the series keeps its law over time, and forgets its past well within its length."
    ),
    "grouped": "Assumes that groups are independent of each other, and like the groups to come.",
}


def mean_loss(losses: Float[np.ndarray, " rows"], structure: Structure) -> Mean:
    """The mean of the losses, with an interval that allows for a heavy tail."""
    return GIVEN_LOSS.mean({"loss": losses}, structure)


def is_blind(mean: Mean, structure: Structure) -> bool:
    """Whether there is only one row, group or time."""
    units = structure.times if structure.groups is None else structure.groups
    return mean.rows < 2 or (units is not None and units.max() == 0)


def described(mean: Mean, values: np.ndarray, structure: Structure, *more_doubts: str) -> dict[str, Any]:
    """The fields of a HeldOutScore."""
    doubts = [*more_doubts, *mean.doubts]
    reason, remedy = DOUBTS[doubts[0]] if doubts else (None, None)
    units = structure.kind != "independent"
    blind = "constant" in doubts or is_blind(mean, structure)
    if blind and "constant" not in doubts and mean.rows > 1:
        reason = "All rows share one group or time, so no spread between them shows."
        remedy = "Hold out more of them."
    return {
        "status": "undecided" if blind else "answered",
        "reason": reason or ("There is one row." if blind else None),
        "remedy": remedy,
        "mean": mean.value,
        "interval": None if blind else mean.interval(),
        "naive_interval": None
        if blind
        else (
            Mean.of(values, Structure(weights=structure.weights), mean.shape) if units else mean
        ).interval(),
        "rows": mean.rows,
        "effective_rows": 1 if blind and "constant" not in doubts else mean.effective_rows,
        "reliable": not (doubts or blind),
        "doubts": doubts,
        "structure": structure.kind,
        "groups": None if structure.groups is None else int(structure.groups.max()) + 1,
        "assumption": _ASSUMPTIONS[structure.kind],
    }


def without(
    losses: Float[np.ndarray, " rows"], leaked: Bool[np.ndarray, " rows"], structure: Structure
) -> Estimate | None:
    if not leaked.any() or (~leaked).sum() < FEWEST_ROWS:
        return None
    return mean_loss(losses[~leaked], structure[~leaked]).estimate()


def certificate(name: str, value: float | None, assumptions: str, scale: float = 1.0) -> Bound:
    """`value` is for a loss from 0 to 1, and `scale` the real loss's limit."""
    scaled, vacuous = None if value is None else value * scale, value is not None and value >= 0.999
    return Bound(name=name, value=scaled, vacuous=vacuous, kind="certificate", assumptions=assumptions)


def held_out_bounds(
    losses: Float[np.ndarray, " rows"],
    structure: Structure,
    *,
    cap: float = 1.0,
    compared: int = 1,
    mixing_time: float | None = None,
) -> list[Bound]:
    """For losses from 0 to `cap`, and for the best of `compared` models."""
    losses, delta = losses / cap, bounds.DELTA / compared
    mean, rows = float(losses.mean()), len(losses)
    chosen = (
        f" A loss that cannot pass {cap:g}." if compared == 1 else f" A choice among {compared} checkpoints."
    )
    if structure.groups is not None:
        means = np.bincount(structure.groups, losses) / np.bincount(structure.groups)
        value = bounds.held_out(float(means.mean()), len(means), binary=False, compared=compared)
        return [
            certificate("Held-out groups", value, f"Independent groups, each weighing the same.{chosen}", cap)
        ]
    found = []
    if structure.times is None:
        value = bounds.held_out(
            mean, rows, binary=bool(((losses == 0) | (losses == 1)).all()), compared=compared
        )
        found.append(certificate("Held-out rows", value, f"Independent rows.{chosen}", cap))
    elif mixing_time is not None:
        lag = bounds.best_lag(rows, mixing_time, delta)
        kept = losses[np.argsort(structure.times, kind="stable")[::lag]]
        value = bounds.blocking(float(kept.mean()), len(kept), float(np.exp(-lag / mixing_time)), delta)
        assumed = (
            f"A stationary series with β(a) ≤ exp(−a / {mixing_time:g}). One row in {lag:,} is used.{chosen}"
        )
        found.append(certificate("Blocking", value, assumed, cap))
    assumed = (
        f"Any law of the rows.{chosen} "
        "It bounds each row's risk given the earlier ones, on average over these rows only."
    )
    return [*found, certificate("Any dependence", bounds.any_dependence(mean, rows, delta), assumed, cap)]
