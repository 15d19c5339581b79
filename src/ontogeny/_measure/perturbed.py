"""The PAC-Bayes bound of a classifier with Gaussian noise on its weights."""

import numpy as np
import torch

from ontogeny._measure.labelled import Rows
from ontogeny._measure.reading import Reader
from ontogeny._models.forward import NonFiniteError, Predictor
from ontogeny._stats.bounds import DELTA, pac_bayes
from ontogeny._tasks.labelled import Classification

_DEVIATIONS = 2.0 ** np.arange(-10, 2)
_DRAWS = 8


@torch.no_grad()
def pac_bayes_bound(
    trained: Predictor,
    start: Predictor,
    task: Classification,
    seen: Rows,
    training_rows: int,
    rng: torch.Generator,
) -> tuple[float, float]:
    """The best bound over a fixed grid of deviations, and that deviation. The prior is centred on the start.

    The noisy error is a mean over a few draws, each on rows of its own. `trained` is left perturbed.
    """
    parameters = list(trained.model.parameters())
    centres = [parameter.clone() for parameter in parameters]
    pairs = zip(centres, start.model.parameters(), strict=True)
    distance = sum(float((centre - first).double().square().sum()) for centre, first in pairs)
    best, delta = (1.0, float(_DEVIATIONS[-1])), DELTA / len(_DEVIATIONS)
    for deviation in _DEVIATIONS.tolist():
        divergence, errors = distance / (2 * deviation**2), []
        if pac_bayes(0, divergence, training_rows, delta) >= min(best[0], 0.99):
            continue
        for rows in np.array_split(np.arange(len(seen)), min(_DRAWS, len(seen))):
            for parameter, centre in zip(parameters, centres, strict=True):
                parameter.copy_(centre + deviation * torch.randn(centre.shape, generator=rng).to(centre))
            try:
                errors.append(
                    task.errors(Reader().read(trained, seen.feed[rows]).outputs, seen.targets[rows]).mean()
                )
            except NonFiniteError:
                errors.append(1.0)
        best = min(best, (pac_bayes(float(np.mean(errors)), divergence, training_rows, delta), deviation))
        if np.mean(errors) >= min(best[0], 0.9 * (1 - 1 / task.classes)):
            break
    return best
