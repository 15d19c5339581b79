"""Site updates a second: the chain's Gibbs sweep against Metropolis-Hastings with L passes a proposal.

    python -m benchmarks.sampling

Order 3, rows of 64 and 500 tokens, with the default widths, in float32 on the same threads. Each sampler
gets the batch size at which it is fastest. The cost does not depend on the weights, so they are unfitted.
"""

import time
from functools import partial

import torch

from ontogeny._research.generators.designs import build, design_for
from ontogeny._research.generators.metropolis import metropolis_sweep

LENGTH, TOKENS = 64, 500


def generator(kind):
    design = design_for(kind, 3, causal=False, length=LENGTH, symbols=TOKENS, layout="stream")
    return build(design, torch.zeros(1, TOKENS))


@torch.no_grad()
def updates_per_second(sweep, batches, repeats):
    rates, rng = [], torch.Generator().manual_seed(0)
    for count in batches:
        rows = torch.randint(TOKENS, (count, LENGTH), generator=rng)
        for _ in range(repeats):
            started = time.perf_counter()
            sweep(rows, torch.ones(count, 1), rng)
            rates.append(rows.numel() / (time.perf_counter() - started))
    return max(rates)


def main():
    torch.manual_seed(0)
    gibbs = updates_per_second(generator("chain").sweep, (128, 256, 512), 3)
    print(f"{torch.get_num_threads()} threads\nchain, Gibbs: {gibbs:,.0f} updates/s")
    for kind in ("squared", "chain"):
        rate = updates_per_second(partial(metropolis_sweep, generator(kind)), (1, 2, 8), 3)
        print(
            f"{kind}, Metropolis-Hastings: {rate:,.0f} updates/s; Gibbs is {gibbs / rate:,.0f} times as fast"
        )


if __name__ == "__main__":
    main()
