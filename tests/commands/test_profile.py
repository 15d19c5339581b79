"""The plumbing of `profile`, with generators that barely train."""

import json

import polars
import pytest
import torch

import ontogeny
from tests import tiny

pytestmark = pytest.mark.usefixtures("hasty")


@pytest.mark.drawn
@pytest.mark.long
def test_one_seed_gives_one_report(plain_run, tmp_path):
    first = ontogeny.profile(**plain_run, out=tmp_path / "a")
    torch.manual_seed(99)
    state = torch.get_rng_state()
    assert ontogeny.profile(**plain_run, out=tmp_path / "b") == first
    assert torch.equal(torch.get_rng_state(), state)
    for name in ("report.json", "report.html"):
        assert (tmp_path / "a" / name).read_bytes() == (tmp_path / "b" / name).read_bytes()
    assert ontogeny.profile(**plain_run, seed=1).runs != first.runs


def test_a_live_model_is_left_as_it_was_and_one_checkpoint_says_its_limits(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = tiny.language_model().train().double()
    report = ontogeny.profile(model, reference=[tiny.TEXT], tokenizer=tiny.tokenizer(), orders=2)
    assert model.training and model.dtype == torch.float64
    assert "To see when each was learned" in repr(report)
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
