import pytest
import torch
from torch import nn

from ontogeny import InputError, Recorder
from ontogeny._models.find import find_run
from tests import tiny
from tests.models.cases import Tied, assert_same_weights, load, steps_in


@pytest.mark.parametrize(
    ("offered", "saved"),
    [(range(40), [0, 1, 2, 3, 4, 6, 8, 11, 16, 23, 32]), (range(0, 100, 10), [0, 10, 20, 30, 40, 50, 70])],
)
def test_steps_are_log_spaced_from_zero(tmp_path, offered, saved):
    recorder, model = Recorder(tmp_path), Tied()
    assert [step for step in offered if recorder.record(model, step)] == saved
    recorder.record(model, 101, force=True)
    assert steps_in(tmp_path) == [*saved, 101]


@pytest.mark.parametrize("wrap", [lambda model: model, nn.DataParallel, torch.compile])
def test_tied_and_wrapped_models_come_back(tmp_path, wrap):
    model = Tied()
    Recorder(tmp_path).record(wrap(model), 0)
    assert_same_weights(load(tmp_path, build=Tied), model)


@pytest.mark.parametrize("kind", ["gpt2", "gpt_neox"])
def test_a_transformers_model_comes_back_without_a_function(tmp_path, kind):
    model = tiny.language_model(kind)
    Recorder(tmp_path, tokenizer=tiny.tokenizer()).record(model, 0)
    assert_same_weights(load(tmp_path), model)
    assert any((home / "tokenizer.json").is_file() for home in find_run(tmp_path).homes)


def test_recording_leaves_training_bit_equal(tmp_path):
    def train(recorder):
        model = tiny.language_model().train()
        optimiser = torch.optim.AdamW(model.parameters())
        for step, batch in enumerate(torch.utils.data.DataLoader(torch.randint(32, (8, 8)), 2, shuffle=True)):
            if recorder:
                recorder.record(model, step)
            model(batch, labels=batch).loss.backward()
            optimiser.step()
        return model

    assert_same_weights(train(Recorder(tmp_path)), train(None))


def test_a_resumed_run_overwrites_nothing(tmp_path):
    first = Tied()
    Recorder(tmp_path).record(first, 4)
    with pytest.warns(UserWarning, match="is kept"):
        assert Recorder(tmp_path).record(Tied(), 4, force=True) is None
    assert_same_weights(load(tmp_path, build=Tied), first)


@pytest.mark.parametrize("step", [-1, 0.5, None])
def test_a_step_is_a_count(tmp_path, step):
    with pytest.raises(InputError, match="finished optimiser updates"):
        Recorder(tmp_path).record(Tied(), step)
