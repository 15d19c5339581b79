"""The mean effect of each group of training rows, and whether a group stands out as harmful."""

from collections.abc import Mapping

import numpy as np
from jaxtyping import Float, Int
from scipy import special

from ontogeny._commands.explain.schema import GroupEffect
from ontogeny._schema.base import Estimate
from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

FALSE_ALARMS = 0.002
"""The chance that any group is significant, if the groups are random."""
LEAST_SHARE = 0.05
"""A group's excess harm matters if it is this fraction of the harm that all training rows do."""


def group_effects(
    effects: Float[np.ndarray, " rows"],
    members: Mapping[str, Int[np.ndarray, " members"]],
    labels: Int[np.ndarray, " rows"],
    documents: Int[np.ndarray, " rows"] | None = None,
) -> list[GroupEffect]:
    """The groups that stand out and then the others, each with the most harmful first.

    Some classes push against a curve in any run, as sandals do against sneakers. So a row's effect is
    compared with the mean of its label, and a class itself never stands out.
    """
    counts = np.maximum(np.bincount(labels), 1)
    excess = effects - (np.bincount(labels, effects) / counts)[labels]
    variances = np.bincount(labels, excess**2) / np.maximum(counts - 1, 1)
    structure, least = Structure(documents), LEAST_SHARE * effects.clip(min=0).sum()

    def stands_out(rows: np.ndarray) -> bool:
        if len(rows) < 2 or effects[rows].sum() <= 0 or excess[rows].sum() <= least:
            return False
        # The group against the rest of each label. Its mean over all rows is the group's excess.
        contrast = -(np.bincount(labels[rows], minlength=len(counts)) / counts)[labels]
        contrast[rows] += 1
        # Rows with noisy labels have large effects of either sign, so the rows' own spread counts as well.
        own = Mean.of(contrast * excess, structure)
        of_random_groups = np.sqrt(contrast**2 @ variances[labels]) / len(effects)
        quantile = special.stdtrit(min(own.degrees, len(rows) - 1), 1 - FALSE_ALARMS / len(members))
        return bool(own.value > quantile * max(own.standard_error, of_random_groups))

    def summary(name: str, rows: np.ndarray) -> GroupEffect:
        mean = Mean.of(effects[rows], structure[rows])
        interval = mean.interval() if len(rows) > 1 else (mean.value, mean.value)
        effect = Estimate(mean=mean.value, interval=interval)
        return GroupEffect(name=name, rows=len(rows), effect=effect, stands_out=stands_out(rows))

    found = [summary(name, rows) for name, rows in members.items()]
    return sorted(found, key=lambda each: (not each.stands_out, -each.effect.mean))
