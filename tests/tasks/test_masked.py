"""`profile` for masked models."""

import numpy as np
import pytest
import torch
import transformers
from scipy.special import softmax
from torch import nn

import ontogeny
from ontogeny._tasks.language.token_scores import TokenScorer
from tests.families import family, write_fasta
from tests.planted import record_switching_on

MASK = 2
PAIRS, TRIPLES = [(0, 5), (6, 11)], [(1, 2, 3), (7, 8, 10)]


class Spins(nn.Module):
    """The exact conditionals of twelve spins, with pair and triple terms on separate sites."""

    def __init__(self):
        super().__init__()
        self.gains = nn.Parameter(torch.ones(2))

    def with_gains(self, *gains):
        self.gains.data = torch.tensor(gains, dtype=torch.float32)
        return self

    def forward(self, ids):
        spins, field = torch.tensor([-1.0, 1.0, 0.0])[ids], torch.zeros(ids.shape)
        for gain, groups in zip(self.gains, (PAIRS, TRIPLES), strict=True):
            for group in groups:
                for site in group:
                    field[:, site] += (
                        0.7 * gain * spins[:, [other for other in group if other != site]].prod(1)
                    )
        return torch.stack([-field, field], dim=-1)


def spin_rows(count, seed):
    ids = np.arange(2**12)[:, None] >> np.arange(12) & 1
    law = softmax(0.7 * sum((2 * ids[:, group] - 1).prod(1) for group in PAIRS + TRIPLES))
    return np.random.default_rng(seed).choice(ids, count, p=law)


@pytest.mark.long
def test_planted_steps_are_recovered_and_a_pairwise_model_gets_no_more(tmp_path):
    steps = [0, *(round(2 ** (n / 2)) for n in range(2, 28))]
    runs = [record_switching_on(Spins(), tmp_path, [100, 1000], steps), Spins().with_gains(1, 0)]
    data = {"train": spin_rows(10_000, 1), "test": spin_rows(3000, 2)}
    report = ontogeny.profile(
        runs, model=Spins, mask_id=MASK, orders=[2, 3], sweeps=100, progress=False, **data
    )
    switching, pairwise = (run.order.clones for run in report.runs)
    assert report.task == "masked"
    assert [clone.learned_at for clone in switching[1:3]] == pytest.approx([100, 1000], rel=0.25)
    assert [clone.share[0] for clone in pairwise[1:3]] == pytest.approx([1, 0], abs=0.1)
    assert all(clone.checks.mixing.mixed for clone in switching[1:3])


@pytest.mark.usefixtures("hasty")
@pytest.mark.parametrize("sampler", [None, "gibbs"])
def test_the_control_clone_comes_from_the_last_checkpoint(tmp_path, sampler):
    run = record_switching_on(Spins(), tmp_path / "run", [10, 10], [0, 10, 1000])
    options = {"generator": "squared", "orders": 2, "sampler": sampler, "sweeps": 10, "out": tmp_path / "out"}
    report = ontogeny.profile(
        run, model=Spins, mask_id=MASK, train=spin_rows(1000, 1), progress=False, **options
    )
    control = report.runs[0].order.control
    assert control.mixing.sampler == (sampler or "metropolis")
    assert control.loss[0] == pytest.approx(np.log(2))
    assert control.loss[2] < control.loss[0] - 0.08


@pytest.fixture
def protein_model(tmp_path):
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", *"LAGVSERTIDPKQNFYMHWC", "-", "<mask>"]
    (tmp_path / "vocab.txt").write_text("\n".join(tokens))
    tokenizer = transformers.EsmTokenizer(str(tmp_path / "vocab.txt"))
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.EsmConfig(
        vocab_size=26, pad_token_id=1, mask_token_id=25, initializer_range=0.5, **sizes
    )
    model = transformers.EsmForMaskedLM(config).eval()
    ontogeny.Recorder(tmp_path / "run", tokenizer=tokenizer).record(model, 0)
    return model, tokenizer


@pytest.mark.usefixtures("hasty")
@pytest.mark.parametrize("gaps", [None, "keep"])
def test_an_alignment_is_scored_as_transformers_scores_its_rows(tmp_path, monkeypatch, protein_model, gaps):
    model, tokenizer = protein_model
    asked, run = [], TokenScorer.run
    monkeypatch.setattr(
        TokenScorer, "run", lambda self, *more: asked.append(self.queries) or run(self, *more)
    )
    test = family(12, seed=1)
    files = {
        name: write_fasta(tmp_path / f"{name}.fa", rows)
        for name, rows in (("train", family()), ("test", test))
    }
    report = ontogeny.profile(tmp_path / "run", orders=2, sweeps=8, gaps=gaps, progress=False, **files)

    expected_rows = [tokenizer(row if gaps else row.replace("-", "")).input_ids for row in test]
    real, losses = next(queries for queries in asked if len(queries) == len(test)), []
    for inputs, length, outputs, targets in zip(
        real.inputs, real.lengths, real.outputs, real.targets, strict=True
    ):
        whole, labels = inputs[:length].copy(), np.full(length, -100)
        whole[outputs] = labels[outputs] = targets
        assert whole.tolist() in expected_rows
        losses.append(
            model(torch.tensor(inputs[None, :length]), labels=torch.tensor(labels[None])).loss.item()
        )
    assert report.runs[0].checkpoints[0].test_loss == pytest.approx(np.mean(losses), abs=1e-4)
    assert ("gaps_stripped" in [warning.code for warning in report.warnings]) == (gaps is None)
    assert report.data.samples[0] in test


def test_a_masked_model_needs_its_mask():
    with pytest.raises(ontogeny.InputError, match="--mask-id"):
        ontogeny.profile(Spins(), task="masked", train=spin_rows(1000, 1))
