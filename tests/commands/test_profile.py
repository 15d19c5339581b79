"""The plumbing of `profile`, with generators that barely train."""

import json
import shutil
from pathlib import Path

import numpy as np
import polars
import pytest
import torch

import ontogeny
from ontogeny._models.loader import Loader
from tests import tiny
from tests.planted import Planted

pytestmark = pytest.mark.usefixtures("hasty")


def own_loss(model, rows):
    with torch.no_grad():
        return float(model(torch.as_tensor(rows), labels=torch.as_tensor(rows)).loss)


@pytest.mark.parametrize("batch_size", [1, 7])
@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox", "gemma2"])
def test_test_loss_equals_the_loss_of_transformers(tmp_path, kind, batch_size):
    models = {step: tiny.language_model(kind, seed=step) for step in (1, 2)}
    for step, model in models.items():
        model.save_pretrained(tmp_path / f"checkpoint-{step}")
    train, test = np.split(np.random.default_rng(0).integers(32, size=(220, 12)), [200])
    report = ontogeny.profile(
        tmp_path, train=train, test=test, orders=1, batch_size=batch_size, progress=False
    )
    for checkpoint in report.runs[0].checkpoints:
        assert checkpoint.test_loss == pytest.approx(own_loss(models[checkpoint.step], test), abs=1e-4)


@pytest.mark.parametrize("adds_start", [False, True])
def test_text_follows_the_tokenizer_s_own_convention(tmp_path, adds_start):
    model, tokenizer = tiny.language_model(), tiny.tokenizer(adds_start=adds_start)
    ontogeny.Recorder(tmp_path, tokenizer=tokenizer).record(model, 0)
    width = 32 - adds_start
    test = tiny.TEXT[-10 * width :]
    report = ontogeny.profile(tmp_path, train=[tiny.TEXT[:9000]], test=[test], orders=2, progress=False)
    pieces = [test[start : start + width] for start in range(0, len(test), width)]
    assert report.runs[0].checkpoints[0].test_loss == pytest.approx(
        own_loss(model, tokenizer(pieces).input_ids), abs=1e-4
    )
    assert report.data.samples[0] in pieces
    assert len(report.runs[0].order.clones[1].checks.samples[0]) == width


def test_one_seed_gives_one_report(plain_run, tmp_path):
    first = ontogeny.profile(**plain_run, out=tmp_path / "a")
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert ontogeny.profile(**plain_run, out=tmp_path / "b") == first
    assert torch.equal(torch.get_rng_state(), state)
    for name in ("report.json", "report.html"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert ontogeny.profile(**plain_run, seed=1).runs != first.runs


def test_only_what_changed_is_measured_again(plain_run, tmp_path, monkeypatch):
    measured, load = [], Loader.load

    def counting(loader, checkpoint):
        measured.append(Path(checkpoint.path).name)
        return load(loader, checkpoint)

    def profile():
        measured.clear()
        report = ontogeny.profile(**plain_run, cache=tmp_path / "cache")
        assert measured.pop(0) == "step-00000000", "the first is looked at before any is scored"
        return report

    monkeypatch.setattr(Loader, "load", counting)
    first = profile()
    assert len(measured) == 5
    assert profile() == first and not measured
    ontogeny.Recorder(plain_run["run"]).record(Planted([(), (1,)]).with_gains(1, 1.1), 32)
    profile()
    assert measured == ["step-00000032"]

    source = tmp_path / "model.py"
    source.write_text(source.read_text().replace("(1,)", "(2,)"))
    assert profile().runs[0].checkpoints[4].test_loss > first.runs[0].checkpoints[4].test_loss
    np.save(plain_run["test"], np.load(plain_run["test"])[:-1])
    profile()
    assert len(measured) == 6


def test_damaged_checkpoints_are_marked_and_the_run_goes_on(plain_run):
    run = Path(plain_run["run"])
    recorder = ontogeny.Recorder(run)
    recorder.record(Planted([(), (1,)]), 20, force=True)
    recorder.record(Planted([(), (1,)]).with_gains(1, float("nan")), 21, force=True)
    weights = recorder.record(Planted([(), (1,)]), 22, force=True) / "model.safetensors"
    weights.write_bytes(weights.read_bytes()[:-9])
    report = ontogeny.profile(**plain_run)
    damaged = ["duplicate", "non_finite", "unreadable"]
    assert [checkpoint.status for checkpoint in report.runs[0].checkpoints] == ["ok"] * 5 + damaged
    assert [warning.code for warning in report.warnings][:3] == damaged
    pairs = report.runs[0].order.clones[1]
    assert pairs.status == "learned"
    assert pairs.share[5:] == pairs.loss[5:] == (None,) * 3


def test_a_run_that_diverged_is_undecided(plain_run, tmp_path):
    model = Planted([(), (1,)]).with_gains(1, float("inf"))
    report = ontogeny.profile(**plain_run | {"run": model}, out=tmp_path / "out")
    assert report.runs[0].order.status == "undecided"
    assert repr(report).startswith("Cannot tell")


@pytest.mark.parametrize(("role", "known"), [("train", (False, True)), ("reference", (True, False))])
def test_split_off_rows_are_called_what_they_are(plain_run, role, known):
    data, _ = plain_run.pop("train"), plain_run.pop("test")
    last = ontogeny.profile(**plain_run, **{role: data}).runs[0].checkpoints[-1]
    assert (last.test_loss is not None, last.train_loss is not None) == known


def test_seeds_are_summarised_and_disagreement_is_told(plain_run, tmp_path):
    slow, stuck = tmp_path / "slow", shutil.copytree(plain_run["run"], tmp_path / "stuck")
    for step, gain in {0: 0, 4: 0.2, 8: 0.6, 16: 0.9}.items():
        ontogeny.Recorder(slow).record(Planted([(), (1,)]).with_gains(1, gain), step)
    report = ontogeny.profile(**plain_run | {"run": [plain_run["run"], slow]}, out=tmp_path / "out")
    steps = [run.order.clones[1].learned_at for run in report.runs]
    assert report.summary.order[1].learned_at_range == tuple(steps)
    assert report.summary.order[1].learned_at_mean == pytest.approx(np.sqrt(np.prod(steps)))
    for step in (8, 16):
        shutil.rmtree(stuck / f"step-{step:08d}")
    report = ontogeny.profile(**plain_run | {"run": [plain_run["run"], stuck]})
    assert "disagree on order 2" in repr(report)


def test_a_live_model_is_left_as_it_was_and_one_checkpoint_says_its_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny.language_model().train().double()
    report = ontogeny.profile(model, reference=[tiny.TEXT], tokenizer=tiny.tokenizer(), orders=2)
    assert model.training and model.dtype == torch.float64
    assert "One checkpoint can show" in repr(report)
    assert "one_checkpoint" in [warning.code for warning in report.warnings]
    assert not list(tmp_path.iterdir())


def test_a_saved_report_loads_and_its_tables_agree_with_it(plain_run, tmp_path):
    out = tmp_path / "out"
    out.mkdir()
    (out / "mine.txt").write_text("mine")
    report = ontogeny.profile(**plain_run, out=out)
    assert ontogeny.load(out) == report
    assert json.loads((out / "report.json").read_text()) == report.to_dict()
    shares = list(report.runs[0].order.clones[1].share)
    assert polars.read_parquet(out / "order.parquet").filter(order=2)["share"].to_list() == shares
    assert [value for _, name, value in report.scalars() if name == "order/share_2"] == shares
    assert {file.suffix for file in (out / "figures").iterdir()} == {".svg", ".png"}
    assert (out / "mine.txt").read_text() == "mine"
