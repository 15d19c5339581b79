"""From a corpus to its clones: fit the twins, sample them, and probe them on real rows."""

from collections.abc import Sequence
from dataclasses import astuple
from functools import partial
from operator import attrgetter

import numpy as np
import torch
from jaxtyping import Float

from ontogeny._research.generators.checks import SAMPLES_SHOWN, Cloner, conditional_loss
from ontogeny._research.generators.clones import Cloned, Clones, Effort, Probe
from ontogeny._research.generators.control import LowerReach
from ontogeny._research.generators.fitter import Fitted, Fitter
from ontogeny._research.generators.generator import Generator, loss_of
from ontogeny._research.generators.masked_chain import MaskedChain
from ontogeny._research.generators.probe import build_probe
from ontogeny._research.schema import CloneChecks
from ontogeny._runtime.cache import Arrays, pack_text, unpack_text
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance, scaled, stage
from ontogeny._runtime.threads import side_by_side
from ontogeny._stats.sampling import stream
from ontogeny._tasks.language.base import TokenTask
from ontogeny._tasks.language.queries import Queries

_MOST_PROBED_CONTEXTS = 1 << 17


def assemble(fitter: Fitter, cloner: Cloner, task: TokenTask, orders: Sequence[int]) -> Clones:
    """`orders` are the fitted ones, from 2 up. Once the result is in the cache, no generator is loaded."""
    held_out, kept = fitter.corpus.held_out, dict[int, list[Fitted]]()
    queries = task.queries(held_out)

    def compute() -> Arrays:
        with stage(f"Fitting {2 * len(orders)} generators", 2 * len(orders)) as advance:
            families = {order: fitter.fit(order, 2, advance) for order in (1, *orders)}
        kept.update({} if fitter.cache.folder else families)
        return _examined(fitter, cloner, queries, families)

    key = key_of(fitter.key, task, held_out, cloner.sampling, list(orders))
    stored = fitter.cache.fetch("probes", key, compute)
    clones = tuple(_cloned(stored, order, place, cloner) for place, order in enumerate((1, *orders)))
    probe = Probe(stored["tokens"], stored["weights"], stored["cross"])
    reach = LowerReach(fitter, queries[: len(probe.cross)], kept)
    return Clones(clones, stored["losses"][0], probe, reach if clones[-1].effort else None)


def _examined(fitter: Fitter, cloner: Cloner, queries: Queries, families: dict[int, list[Fitted]]) -> Arrays:
    generators = [fitter.uniform(), *(fitted.generator for family in families.values() for fitted in family)]
    with stage("Sampling and checking clones", len(families)) as advance:
        jobs = [partial(_clone, fitter, cloner, family[0].generator) for family in families.values()]
        drawn = side_by_side(jobs[::-1], advance, fitter.device)[::-1]
    with stage("Reading the generators", 2) as advance:
        found = _read(fitter, generators, queries, advance)
    for (order, family), clone in zip(families.items(), drawn, strict=True):
        found |= {f"{name} {order}": array for name, array in clone.items()}
        if efforts := [each.effort for each in family if each.effort]:
            found[f"effort {order}"] = np.array(astuple(max(efforts, key=attrgetter("steps"))))
    return found


def _cloned(stored: Arrays, order: int, place: int, cloner: Cloner) -> Cloned:
    """The uniform generator stands first, then the only one of order 1, then each order's twins."""
    twins, rows, effort = (max(2 * place, 1), 2 * place + 1), stored[f"rows {order}"], None
    if f"effort {order}" in stored:
        steps, tokens, late_gain = stored[f"effort {order}"].tolist()
        effort = Effort(int(steps), int(tokens), late_gain)
    checks = CloneChecks.model_validate_json(unpack_text(stored[f"checks {order}"]))
    # The tokenizer is no part of the key, so the samples are spelled afresh.
    checks = checks.model_copy(update={"samples": tuple(map(cloner.show, rows[:SAMPLES_SHOWN]))})
    return Cloned(order, twins, rows, checks, stored["losses"][list(twins)].mean(0), effort)


def _clone(fitter: Fitter, cloner: Cloner, fitted: Generator, advance: Advance) -> Arrays:
    held_out = fitter.corpus.held_out

    def compute() -> Arrays:
        generator, correction = fitter.for_sampling(fitted, cloner.sampling, scaled(advance, 0.5))
        count = min(len(held_out), cloner.sampling.affordable_rows(generator) or len(held_out))
        # The clone imitates the training data, which may be easier or harder than --test.
        real_loss = conditional_loss(generator, fitter.symbols(fitter.corpus.validation))
        sampling = scaled(advance, 0.5 if isinstance(fitted, MaskedChain) else 1)
        rows, checks = cloner.clone(generator, correction, count, real_loss, sampling)
        return {"rows": rows, "checks": pack_text(checks.model_dump_json())}

    return fitter.cache.fetch("clones", key_of(fitter.key, held_out, cloner.sampling, fitted.order), compute)


def _read(fitter: Fitter, generators: Sequence[Generator], queries: Queries, advance: Advance) -> Arrays:
    rows = fitter.symbols(fitter.corpus.held_out)
    losses = []
    for generator in generators:
        losses.append(_real_losses(fitter, generator, rows, queries))
        advance(1 / len(generators))
    probed = slice(max(16, _MOST_PROBED_CONTEXTS // queries.sites.shape[1]))
    rng = stream(fitter.seed, "probe")
    probe = build_probe(generators, fitter.alphabet, rows[probed], queries[probed], rng, advance)
    return vars(probe) | {"losses": np.stack(losses)}


@torch.no_grad()
def _real_losses(
    fitter: Fitter, generator: Generator, rows: torch.Tensor, queries: Queries
) -> Float[np.ndarray, " rows"]:
    """Each row's mean loss on just what a model is asked."""
    first = fitter.alphabet.first_token
    sites = torch.from_numpy(queries.sites).to(rows.device)
    targets = fitter.symbols(queries.targets) - first
    parts = [
        loss_of(generator.logits(rows[part], sites[part])[..., first:], targets[part])
        for part in generator.batches(len(rows), sites.shape[1])
    ]
    losses = fitter.alphabet.token_loss(torch.cat(parts).cpu().double().numpy(), queries.targets)
    return (losses * queries.weights).sum(axis=1)
