"""Tensors on the meta device have no values, so whatever would wait for an accelerator fails on them."""

import pytest
import torch

from ontogeny._research.generators.designs import build, design_for
from ontogeny._research.generators.fit import BATCH_TOKENS, draw_batches, fit, schedule
from ontogeny._research.generators.fitter import device_for_generators
from ontogeny._research.generators.phrase_learner import PhraseLearner
from ontogeny._research.generators.sampled_softmax import MOST_CANDIDATES


def unfitted(kind="chain", causal=True, symbols=5):
    torch.manual_seed(0)
    design = design_for(kind, 3, causal=causal, length=8, symbols=symbols, layout="stream")
    return build(design, torch.zeros(1, symbols)), torch.randint(symbols, (40, 8))


@pytest.mark.parametrize("symbols", [5, MOST_CANDIDATES + 9])
@pytest.mark.parametrize(("kind", "causal"), [("chain", True), ("chain", False), ("squared", False)])
def test_a_step_reads_no_value_from_the_device(kind, causal, symbols):
    generator, rows = unfitted(kind, causal, symbols)
    generator.begin(rows, 4)
    generator.to("meta")
    if causal:
        generator.phrases.hold(generator.phrases.keys, generator.phrases.vectors)
        generator.learner = PhraseLearner(generator.phrases, 10)
    rng = torch.Generator()
    generator.training_loss(next(draw_batches(rows.to("meta"), None, 4, rng)), rng).backward()
    generator.after_step(1.0)
    assert generator.bias.grad.is_meta


@pytest.mark.parametrize(
    ("device", "rows", "budget", "at_once"),
    [
        ("cpu", 9000, 8192, 1),
        ("meta", 9000, 300, 1),
        ("meta", 9000, 8192, 8),
        ("meta", 9000, 80_000, 8),
        ("meta", 600, 8192, 2),
    ],
)
def test_an_accelerator_spends_a_large_budget_in_larger_batches(device, rows, budget, at_once):
    planned = schedule(unfitted()[0], torch.empty(rows, 8, device=device), budget)
    assert planned == (at_once * BATCH_TOKENS // 8, budget // at_once)


def test_a_fit_runs_in_deterministic_mode():
    generator, rows = unfitted()
    torch.use_deterministic_algorithms(True)
    try:
        fit(generator, rows, None, rows, steps=12, seed=0)
    finally:
        torch.use_deterministic_algorithms(False)
    assert generator.phrases.vectors.isfinite().all() and generator.phrases.vectors.any()


def test_only_mps_hands_its_generators_to_the_cpu():
    kinds = [device_for_generators(torch.device(name)).type for name in ("mps", "cuda:1", "cpu")]
    assert kinds == ["cpu", "cuda", "cpu"]
