import pytest

import ontogeny
from ontogeny._commands.demo import command as demo


def test_no_held_out_paragraph_is_trained_on():
    train, test = (set(text.splitlines()) for text in demo.reference_text())
    assert len(test) > 100
    assert not train & test


@pytest.mark.usefixtures("hasty")
@pytest.mark.long
def test_a_short_demo_learns_token_frequencies_and_can_be_run_again(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "STEPS", 60)
    monkeypatch.setattr(
        demo, "_PROFILE", {"orders": 2, "sequences": 16, "fit_tokens": 20_000, "steps": "0,16,60"}
    )
    (run,) = ontogeny.demo(out=tmp_path).runs
    assert run.order.clones[0].status == "learned"
    monkeypatch.setattr(demo, "STEPS", 2)
    monkeypatch.setattr(demo, "_PROFILE", {"orders": 1, "sequences": 16})
    (again,) = ontogeny.demo(out=tmp_path, seed=1).runs
    assert [checkpoint.step for checkpoint in again.checkpoints] == [0, 1, 2]
    assert again.checkpoints[0].test_loss != run.checkpoints[0].test_loss
