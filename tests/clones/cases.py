import torch

from ontogeny._research.generators.designs import build
from ontogeny._research.generators.generator import Design, Trainable
from ontogeny._research.generators.squared import Squared


def random_generator(
    order, *, kind="chain", causal=True, length=6, symbols=3, layout="stream", seed=0, rank=0, make=build
):
    """Every parameter is far from its start, so that no term can hide."""
    torch.manual_seed(seed)
    base = torch.randn(1 if layout == "stream" else length, symbols)
    generator = make(Design(kind, causal, order, length, layout, width=5, rank=rank), base).double()
    if isinstance(generator, Trainable):
        for parameter in generator.parameters():
            parameter.data.normal_(0, 0.4 if isinstance(generator, Squared) else 0.6)
        generator.scale.data.fill_(0.9)
        if rank:
            generator.phrases.collect(torch.randint(symbols, (60, length)))
            generator.phrases.vectors[1:].normal_(0, 0.6)
    else:
        generator.count(
            *torch.randint(symbols, (100, length)).cumsum(1).clamp(max=7).remainder(symbols).split(50)
        )
    return generator.requires_grad_(False)
