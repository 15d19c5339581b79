"""From a corpus to its clones: fit the twins, sample them, and probe them on real rows."""

from collections.abc import Sequence
from functools import partial
from operator import attrgetter

import numpy as np
import torch
from jaxtyping import Float

from ontogeny._clones.checks import SAMPLES_SHOWN, Cloner, conditional_loss
from ontogeny._clones.clones import Cloned, Clones, Probe
from ontogeny._clones.control import LowerReach
from ontogeny._clones.fitter import Fitter
from ontogeny._clones.generator import Generator, Trainable, loss_of
from ontogeny._clones.probe import build_probe
from ontogeny._runtime.cache import Arrays, pack_text, unpack_text
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.progress import Advance, scaled, stage
from ontogeny._runtime.threads import side_by_side
from ontogeny._schema.clones import CloneChecks
from ontogeny._stats.sampling import stream
from ontogeny._tasks.language import TokenTask
from ontogeny._tasks.queries import Queries

_MOST_PROBED_CONTEXTS = 1 << 17


def assemble(fitter: Fitter, cloner: Cloner, task: TokenTask, orders: Sequence[int]) -> Clones:
    """`orders` are the fitted ones, from 2 up."""
    with stage(f"Fitting {2 * len(orders)} generators", 2 * len(orders)) as advance:
        families = [fitter.fit(order, 2, advance) for order in (1, *orders)]
    generators = [fitter.uniform(), *(fitted.generator for family in families for fitted in family)]
    with stage("Sampling and checking clones", len(families)) as advance:
        jobs = [partial(_clone, fitter, cloner, family[0].generator) for family in families]
        drawn = side_by_side(jobs[::-1], advance, fitter.device)[::-1]
    held_out = fitter.corpus.held_out
    with stage("Reading the generators", 2) as advance:
        compute = partial(_read, fitter, generators, task.queries(held_out), advance)
        stored = fitter.cache.fetch("probes", key_of(fitter.key, task, held_out, list(orders)), compute)
    losses, clones = stored.pop("losses"), []
    for family, (rows, checks) in zip(families, drawn, strict=True):
        twins = generators.index(family[0].generator), generators.index(family[-1].generator)
        effort = max(filter(None, (each.effort for each in family)), key=attrgetter("steps"), default=None)
        order = family[0].generator.order
        clones.append(Cloned(order, twins, rows, checks, losses[list(twins)].mean(0), effort))
    probe = Probe(**stored)
    kept = {} if fitter.cache.folder else dict(zip(orders, families[1:], strict=True))
    reach = LowerReach(fitter, task.queries(held_out)[: len(probe.cross)], kept)
    return Clones(tuple(clones), losses[0], probe, reach if isinstance(generators[-1], Trainable) else None)


def _clone(
    fitter: Fitter, cloner: Cloner, fitted: Generator, advance: Advance
) -> tuple[np.ndarray, CloneChecks]:
    held_out = fitter.corpus.held_out

    def compute() -> Arrays:
        generator = fitter.for_sampling(fitted, scaled(advance, 0.5))
        count = min(len(held_out), cloner.sampling.affordable_rows(generator) or len(held_out))
        real_loss = conditional_loss(generator, fitter.symbols(held_out))
        sampling = scaled(advance, 1 if generator is fitted else 0.5)
        rows, checks = cloner.clone(generator, count, real_loss, sampling)
        return {"rows": rows, "checks": pack_text(checks.model_dump_json())}

    key = key_of(fitter.key, held_out, cloner.sampling, fitted.order)
    stored = fitter.cache.fetch("clones", key, compute)
    checks = CloneChecks.model_validate_json(unpack_text(stored["checks"]))
    # The tokenizer is no part of the key, so the samples are spelled afresh.
    samples = tuple(map(cloner.show, stored["rows"][:SAMPLES_SHOWN]))
    return stored["rows"], checks.model_copy(update={"samples": samples})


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
