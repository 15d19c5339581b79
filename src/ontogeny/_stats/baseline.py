"""What every comparison with a baseline shares."""

import numpy as np

from ontogeny._stats.intervals import Mean
from ontogeny._stats.structure import Structure

EVEN_CLASSES = 0.35
"""Where the baseline's error rate is below this, one class dominates."""


def gain_by_ratio(losses: np.ndarray, guessed: np.ndarray, structure: Structure) -> Mean:
    """The mean loss that a model saves over a baseline, with the standard error of the two losses' ratio.

    Unlike their plain difference, that is not blurred by the baseline's own drift or by one extreme row.
    """
    ratio = structure.mean(losses) / (level := structure.mean(guessed))
    return Mean.of((1 - ratio) * level + ratio * guessed - losses, structure)
