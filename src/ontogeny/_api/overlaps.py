"""The search for held-out rows in the training data."""

import numpy as np
from jaxtyping import Int

from ontogeny._api.labelled_plan import LabelledPlan
from ontogeny._api.plan import Plan
from ontogeny._data.examples import Examples
from ontogeny._questions.trust import Overlap
from ontogeny._runtime.cache import Arrays, Cache
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import stage
from ontogeny._schema.base import Notice
from ontogeny._stats.copies import CONTEXT_LENGTHS, copied_rows, seen_contexts
from ontogeny._tasks.base import Queries

MOST_SEARCHED_TOKENS = 1 << 25
_MOST_SEARCHED = {"array": 200_000, "text": 200_000, "files": 20_000}


def token_overlap(plan: Plan, real: Queries, cache: Cache) -> tuple[Overlap, Int[np.ndarray, "rows asked"]]:
    """The overlap and, for each target, which of CONTEXT_LENGTHS was seen in training."""
    ids, rows = plan.source.ids, plan.corpus.held_out
    source = ids[: MOST_SEARCHED_TOKENS // ids[:1].size]

    def compute() -> Arrays:
        with stage("Searching the training data", 2) as advance:
            exact, near = copied_rows(rows, source)
            advance(1)
            return {"exact": exact, "near": near, "contexts": seen_contexts(rows, source)}

    found = cache.fetch("overlaps", key_of(rows, np.asarray(source)), compute)
    contexts = np.take_along_axis(found["contexts"], real.sites, axis=1)
    shares = np.einsum("ra,rak->rk", real.weights, contexts[..., None] == np.arange(len(CONTEXT_LENGTHS)))
    whole = not plan.source.sampled and ids.size <= MOST_SEARCHED_TOKENS
    return Overlap(ids.size // rows.shape[1], found["exact"], found["near"], whole, None, shares), contexts


def labelled_overlap(plan: LabelledPlan, cache: Cache) -> Overlap:
    train, real = plan.train, plan.real
    searched = train[: _MOST_SEARCHED[train.kind]]

    def compute() -> Arrays:
        return dict(
            zip(("exact", "near"), real.sketches(searched).copies_in(searched.sketches()), strict=True)
        )

    found = cache.fetch("overlaps", key_of(searched.key(), real.key()), compute)
    leaked = (
        None
        if train.documents is None or real.documents is None or plan.has_strata
        else np.isin(real.documents, train.documents)
    )
    return Overlap(len(train), found["exact"], found["near"], len(searched) == len(train), leaked)


def transfer_notices(target: Examples, train: Examples) -> list[Notice]:
    searched, sample = train[: _MOST_SEARCHED[train.kind]], target[:: 1 + len(target) // 1000]
    share = sample.sketches(searched).copies_in(searched.sketches())[1].mean()
    message = (
        f"{share:.0%} of the --transfer rows are training rows, which favours late checkpoints. Give fresh "
        "rows."
    )
    return [Notice(code="transfer_is_train", message=message)] if share > 0.02 else []
