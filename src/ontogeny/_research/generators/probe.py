"""A few weighted tokens per context that stand in for each generator's whole conditional law."""

from collections.abc import Sequence

import numpy as np
import torch
from jaxtyping import Float, Int
from torch import Tensor

from ontogeny._research.generators.alphabet import Alphabet
from ontogeny._research.generators.clones import Probe
from ontogeny._research.generators.generator import Generator, Rows
from ontogeny._runtime.progress import Advance, ignore
from ontogeny._tasks.language.queries import Queries

SLOTS = 32


@torch.no_grad()
def build_probe(
    generators: Sequence[Generator],
    alphabet: Alphabet,
    rows: Rows,
    queries: Queries,
    rng: np.random.Generator,
    advance: Advance = ignore,
) -> Probe:
    """All generators share the drawn tokens, so most of the noise drops out of their differences."""
    log_within = alphabet.log_within()
    sites, first = torch.from_numpy(queries.sites).to(rows.device), alphabet.first_token
    slots = min(SLOTS, alphabet.size - first)
    tokens = np.empty((*sites.shape, slots), dtype=np.int32)
    weights = np.empty((*sites.shape, len(generators), slots), dtype=np.float32)
    cross = np.empty((len(rows), len(generators), len(generators)))
    for part in generators[-1].batches(len(rows), sites.shape[1]):
        log_laws = [each.logits(rows[part], sites[part])[..., first:].log_softmax(-1) for each in generators]
        symbols, inverse_chance = _support(log_laws, rng)
        log_chosen = torch.stack([log_law.gather(2, symbols) for log_law in log_laws], dim=2).cpu().double()
        weights[part] = (log_chosen + inverse_chance.cpu()[:, :, None].log()).softmax(-1).numpy()
        weights[part] *= queries.weights[part, :, None, None]
        tokens[part] = alphabet.decode(symbols.cpu().numpy() + first, rng)
        log_tokens = log_chosen + torch.from_numpy(log_within[tokens[part]])[:, :, None]
        by_context = log_tokens @ torch.from_numpy(weights[part]).double().mT
        cross[part] = by_context.sum(1).numpy()
        advance(len(symbols) / len(rows))
    return Probe(tokens, weights, cross)


def _support(
    log_laws: Sequence[Float[Tensor, "rows asked symbols"]], rng: np.random.Generator
) -> tuple[Int[Tensor, "rows asked slots"], Float[Tensor, "rows asked slots"]]:
    """Systematic sampling from the laws' mixture: likely symbols for certain, the rest by chance."""
    *contexts, size = log_laws[0].shape
    device = log_laws[0].device
    if size <= SLOTS:
        return torch.arange(size, device=device).expand(*contexts, -1), torch.ones(*contexts, size)
    mixture = torch.zeros(*contexts, size, device=device)
    for log_law in log_laws:
        mixture += log_law.exp()
    chance = mixture.mul_(SLOTS / len(log_laws)).clamp_(max=1)
    for _ in range(4):  # Hand the slots that the cap set free to the other symbols.
        chance.mul_(SLOTS / chance.sum(-1, keepdim=True)).clamp_(max=1)
    cumulative = chance.cumsum(-1)
    marks = torch.from_numpy(rng.random((*contexts, 1)) + np.arange(SLOTS)).to(cumulative)
    symbols = torch.searchsorted(cumulative, marks, right=True)
    used = symbols < size
    symbols = symbols.clamp(max=size - 1)
    return symbols, torch.where(used, 1 / chance.gather(2, symbols), 0)
