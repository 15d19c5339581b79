"""What a larger budget for the generators resolves, and how far it moves the steps.

    python examples/train_with_trainer.py wikitext2_train.txt runs/long --steps 6000
    python -m benchmarks.orders runs/long wikitext2_train.txt wikitext2_valid.txt

Each budget gets a profile of orders 2, 3 and 6 from an empty cache. As a control, the default budget's
instrument then reads two predictors whose order is known: generators of orders 3 and 6 with more data.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

import ontogeny
from benchmarks.commands import measured

ORDERS, DEFAULT = "2,3,6", 1 << 21
CONTROL_BUDGET = 5_000_000
"""About one pass over WikiText-2."""


def describe(clone):
    low, high = clone.gain_interval
    told = f"floor {clone.floor:.3f}, gain {clone.gain:.3f} [{low:.3f}, {high:.3f}], "
    told += f"reliability {clone.reliability or 1:.2f}, {clone.status}"
    if clone.share[-1] is not None:
        told += f", last share {clone.share[-1]:.2f}"
    if clone.control_share is not None:
        told += f", control {clone.control_share:.2f}"
    if clone.learned_at:
        low, high = clone.learned_at_interval
        told += f", step {clone.learned_at:,.0f} [{low:,.0f}, {high:,.0f}]"
    return f"  order {clone.order}: {told}"


def known_order(order, train, tokenizer, out):
    """A generator in the form of a user's model."""
    import torch

    from ontogeny._research.generators.saved import load_generator

    options = {"fit_tokens": CONTROL_BUDGET, "sequences": 8, "seed": 1, "progress": False}
    ontogeny.clone(train, order=order, tokenizer=tokenizer, out=out, **options)
    saved = load_generator(out / "generator.safetensors", torch.device("cpu"))
    alphabet = replace(saved.alphabet, vocabulary=len(saved.spelling.tokenizer.backend))
    symbols = torch.from_numpy(alphabet.encode(np.arange(alphabet.vocabulary)))
    within = torch.from_numpy(alphabet.log_within()).float().clamp(min=-20)

    class Known(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.generator = saved.generator

        def forward(self, ids):
            return self.generator.every_conditional(symbols[ids]).roll(-1, 1)[..., symbols] + within

    return Known()


def control(run, train, test, out):
    tokenizer = next(Path(run).glob("*/tokenizer.json")).parent
    models = [known_order(order, train, tokenizer, out / f"order-{order}") for order in (3, 6)]
    options = {"tokenizer": tokenizer, "orders": ORDERS, "fit_tokens": DEFAULT, "cache": out / "cache"}
    report = ontogeny.profile(models, train=train, test=test, only="order", progress=False, **options)
    for order, known in zip((3, 6), report.runs, strict=True):
        shares = {clone.order: clone.share[0] and round(clone.share[0], 2) for clone in known.order.clones}
        print(f"A predictor of order {order}, of loss {known.checkpoints[0].test_loss:.3f}: {shares}")
        print(describe(known.order.clones[-1]))


def main():
    run, train, test = sys.argv[1:]
    with tempfile.TemporaryDirectory() as scratch:
        for budget in (DEFAULT, 4 * DEFAULT, CONTROL_BUDGET):
            out, data = Path(scratch, str(budget)), ("--train", train, "--test", test)
            seconds, memory = measured(
                "profile", run, *data, "--orders", ORDERS, "--fit-tokens", budget, "--out", out
            )
            clones = map(describe, ontogeny.load(out).runs[0].order.clones)
            print(f"{budget:,} tokens: {seconds:.0f} s, {memory:.1f} GB", *clones, sep="\n", flush=True)
        control(run, train, test, Path(scratch, str(DEFAULT)))


if __name__ == "__main__":
    main()
