"""What a larger budget for the generators resolves, and how far it moves the steps.

    python examples/train_with_trainer.py wikitext2_train.txt runs/gpt
    python -m benchmarks.orders runs/gpt wikitext2_train.txt wikitext2_valid.txt

Each budget gets a profile of orders 2, 3 and 6 from an empty cache, which is timed, and then one of orders
2, 3 and 4. The first budget is a quarter of the default, and the last is four times it.
"""

import sys
import tempfile
from pathlib import Path

import ontogeny
from benchmarks.commands import measured

BUDGETS = (1 << 19, 1 << 21, 1 << 23)


def describe(clone):
    low, high = clone.gain_interval
    told = f"floor {clone.floor:.3f}, gain {clone.gain:.3f} [{low:.3f}, {high:.3f}], "
    told += f"reliability {clone.reliability or 1:.2f}, {clone.status}"
    if clone.share[-1] is not None:
        told += f", last share {clone.share[-1]:.2f}"
    if clone.learned_at:
        low, high = clone.learned_at_interval
        told += f", step {clone.learned_at:,.0f} [{low:,.0f}, {high:,.0f}]"
    return f"  order {clone.order}: {told}"


def main():
    run, train, test = sys.argv[1:]
    for budget in BUDGETS:
        with tempfile.TemporaryDirectory() as scratch:
            out = Path(scratch)
            command = ("profile", run, "--train", train, "--test", test, "--fit-tokens", budget, "--out", out)
            seconds, memory = measured(*command, "--orders", "2,3,6")
            clones = list(ontogeny.load(out).runs[0].order.clones)
            measured(*command, "--orders", "2,3,4")
            clones.insert(3, ontogeny.load(out).runs[0].order.clones[3])
        print(
            f"{budget:,} tokens: {seconds:.0f} s, {memory:.1f} GB",
            *map(describe, clones),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
