"""The PAC-Bayes bound of a run's kept checkpoint, with its first as the prior."""

import numpy as np
import torch

from ontogeny._api.labelled_plan import LabelledPlan
from ontogeny._api.scored_run import ScoredCheckpoint, ScoredRun
from ontogeny._measure.labelled import Rows
from ontogeny._measure.perturbed import pac_bayes_bound
from ontogeny._models.forward import Predictor
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.keys import key_of
from ontogeny._schema.held_out import Bound
from ontogeny._stats.sampling import derived_seed
from ontogeny._tasks.labelled import Classification


def pac_bayes(
    plan: LabelledPlan, seen: Rows | None, key: str, seed: int, scored: ScoredRun, kept: ScoredCheckpoint
) -> list[Bound]:
    """`key` is a digest of the rows and of how the model gets them."""
    task, start = plan.task, scored.usable[0]
    if seen is None or not isinstance(task, Classification):
        return []
    if start.checkpoint.step != 0 or start.scores is None or kept.scores is None:
        return [
            Bound(
                name="PAC-Bayes",
                value=None,
                vacuous=False,
                kind="estimate",
                assumptions="It needs a checkpoint at step 0, as its prior.",
            )
        ]
    count = min(len(seen), max(256, plan.budget // 16), 2000)

    def compute() -> Arrays:
        trained, first = (Predictor.of(each.checkpoint, scored.scorer.loader) for each in (kept, start))
        rng = torch.Generator().manual_seed(derived_seed(seed, "noise"))
        rows = Rows(seen.feed[:count], seen.targets[:count])
        return {"bound": np.array(pac_bayes_bound(trained, first, task, rows, len(plan.train), rng))}

    weights = (
        start.scores.weights_key,
        kept.scores.weights_key,
        scored.code,
    )
    value, deviation = scored.scorer.cache.fetch("bounds", key_of(key, weights), compute)["bound"].tolist()
    vacuous = value >= min(0.99, 1 - 1 / task.classes)
    noise = "any deviation that was tried" if value >= 1 else f"deviation {deviation:.2g}"
    assumed = (
        f"Independent training rows. It is for the model with noise of {noise} on its weights, and fixed "
        "buffers."
    )
    return [Bound(name="PAC-Bayes", value=value, vacuous=vacuous, kind="estimate", assumptions=assumed)]
