"""The reduced simulator against the autograd loop, on the 10 × 10 diagram and on the dynamics run.

    python -m benchmarks.attention

Both get the same weights and samples, which are drawn outside the timing. Both train to the same stop, on
the same threads and in the precision that the experiment uses. For the diagram, both also score 64 test rows.
"""

import time
from itertools import islice

import torch
from torch.nn.functional import softplus

from ontogeny._research.lab.attention.data import Patches
from ontogeny._research.lab.attention.networks import Attention
from ontogeny._research.lab.attention.sweep import FITTED, MOST_STEPS, Sweep
from ontogeny._research.lab.attention_phases import STEPS, sweep_for
from ontogeny._research.lab.benign_overfitting import SIZES, STRENGTHS
from tests.reference.attention import descend


def reduced(simulator, test, steps, stop_at):
    outcome = simulator.train(steps, stop_at)
    if test is None:
        return outcome.loss.tolist()
    outputs = simulator.outputs(outcome.products, test[0])
    return softplus(-outputs * test[1]).mean(dim=1).tolist()


def by_autograd(simulator, test, steps, stop_at):
    losses, network = [], simulator.network
    for factors in simulator.factors[..., None]:
        course = descend(network, simulator.weights, factors * simulator.samples, simulator.labels)
        weights, loss = next(
            state
            for step, state in enumerate(islice(course, steps + 1))
            if step == steps or state[1] < (stop_at or 0)
        )
        if test is not None:
            with torch.no_grad():
                loss = softplus(-network.outputs(factors * test[0], weights) * test[1]).mean().item()
        losses.append(loss)
    return losses


def compare(title, sweeps, steps, stop_at, dtype):
    seconds, losses = {}, {}
    for method in (reduced, reduced, by_autograd):  # The first pass warms the libraries up.
        given = [(sweep.simulator(dtype), sweep.test(dtype) if stop_at else None) for sweep in sweeps]
        started = time.perf_counter()
        losses[method] = torch.tensor([method(*each, steps, stop_at) for each in given], dtype=dtype)
        seconds[method] = time.perf_counter() - started
    print(
        f"{title}: {seconds[reduced]:.2f} s against {seconds[by_autograd]:.1f} s, "
        f"{seconds[by_autograd] / seconds[reduced]:.1f} times as fast; "
        f"the losses differ by {(losses[reduced] - losses[by_autograd]).abs().max():.0e} at most"
    )


def main():
    cpu = torch.device("cpu")
    print(f"{torch.get_num_threads()} threads")
    compare(
        "Diagram",
        [Sweep(Attention(), Patches(), size, STRENGTHS, 0, cpu) for size in SIZES],
        MOST_STEPS,
        FITTED,
        torch.float32,
    )
    compare("Dynamics", [sweep_for("benign", 0, cpu)], STEPS, None, torch.float64)


if __name__ == "__main__":
    main()
