"""Which of a checkpoint's tensors end up in the model."""

import copy

import pytest
import torch
from torch import nn

from ontogeny import InputError
from tests.models.cases import Tied, assert_same_weights, load, with_notes


@pytest.fixture
def pair():
    torch.manual_seed(3)
    return Tied(), Tied()


def under(prefix, model):
    return {prefix + key: tensor for key, tensor in model.state_dict().items()}


@pytest.mark.parametrize("prefix", ["net.", "system.backbone.", "net._orig_mod.", "module.0.", "ema.module."])
def test_any_prefix_is_taken_off_and_stated(tmp_path, pair, prefix):
    torch.save(
        {"state_dict": under(prefix, pair[0]) | {"criterion.weight": torch.ones(5)}}, tmp_path / "a.pt"
    )
    model, codes, assumed = with_notes(load, tmp_path, build=Tied)
    assert_same_weights(model, pair[0])
    assert not codes and "under the prefix" in assumed


@pytest.mark.parametrize("prefix", ["", "backbone."])
def test_the_model_may_have_a_prefix_of_its_own(tmp_path, pair, prefix):
    torch.save(under(prefix, pair[0]), tmp_path / "a.pt")
    assert_same_weights(load(tmp_path, build=lambda: nn.ModuleDict({"net": Tied()}))["net"], pair[0])


def test_under_a_prefix_nothing_is_dropped_or_left_at_random(tmp_path, pair):
    short = {key: tensor for key, tensor in under("net.", pair[0]).items() if key != "net.module.bias"}
    for state, message in (
        (short, "'module.bias' is missing"),
        (under("net.", pair[0]) | {"scale": torch.ones(1)}, "holds 'scale'"),
        (under("student.", pair[0]) | under("teacher.", pair[1]), "holds 'teacher.*load_state_dict"),
    ):
        torch.save(state, tmp_path / "a.pt")
        with pytest.raises(InputError, match=message):
            load(tmp_path, build=Tied)


@pytest.mark.parametrize(
    "both",
    [
        lambda raw, ema: {"state_dict_ema": under("", ema), "state_dict": under("", raw)},
        lambda raw, ema: {"ema": {"module": under("", ema)}, "weights": under("", raw)},
        lambda raw, ema: {"model": under("", raw), "ema": {"shadow_params": list(ema.parameters())}},
        lambda raw, ema: {"state_dict": under("model_ema.module.", ema) | under("model.", raw)},
        lambda raw, ema: {"state_dict": under("ema.", ema) | under("network.", raw)},
        lambda raw, ema: under("", raw) | under("ema.", ema),
    ],
)
def test_beside_an_average_the_raw_weights_are_scored_with_a_warning(tmp_path, pair, both):
    torch.save(both(*pair), tmp_path / "a.pt")
    model, codes, assumed = with_notes(load, tmp_path, build=Tied)
    assert_same_weights(model, pair[0])
    assert codes == ["other_weights"] and "ema" in assumed


def test_an_ordinary_checkpoint_has_no_notes(tmp_path, pair):
    optimiser = torch.optim.Adam(pair[0].parameters())
    sum(each.sum() for each in pair[0].parameters()).backward()
    optimiser.step()
    rest = {"opt": optimiser.state_dict(), "ema": None, "avg_loss": torch.ones(3), "loss": torch.tensor(1.0)}
    for holder in ("model", "network"):
        torch.save({holder: pair[0].state_dict(), **rest}, tmp_path / "a.pt")
        for build in (lambda: Tied(), lambda saved: Tied()):
            model, *notes = with_notes(load, tmp_path, build=build)
            assert_same_weights(model, pair[0])
            assert notes == [[], ""]


def loading(state):
    model = Tied()
    model.load_state_dict(state)
    return model


def checking(saved):
    assert saved["ema"]["head.bias"].isfinite().all()
    return loading(saved["ema"])


@pytest.mark.parametrize(
    "build",
    [
        lambda saved: loading(saved["ema"]),
        lambda saved: loading(saved.pop("ema")),
        lambda saved: loading({key: tensor / 2 for key, tensor in saved["doubled"].items()}),
        lambda path: loading(torch.load(path)["ema"]),
        checking,
    ],
)
def test_a_function_that_loads_the_weights_has_the_last_word(tmp_path, pair, build):
    doubled = {key: 2 * tensor for key, tensor in pair[1].state_dict().items()}
    torch.save(
        {"model": under("", pair[0]), "ema": under("", pair[1]), "doubled": doubled}, tmp_path / "a.pt"
    )
    model, codes, assumed = with_notes(load, tmp_path, build=build)
    assert_same_weights(model, pair[1])
    assert not codes and "loads the weights itself" in assumed


def test_a_function_that_only_starts_from_given_weights_gets_the_checkpoint_s(tmp_path, pair):
    def from_vectors(saved):
        model = copy.deepcopy(pair[1])
        model.embed.weight.data.copy_(saved["vectors"])
        return model

    torch.save({"model": under("", pair[0]), "vectors": torch.ones(5, 4)}, tmp_path / "a.pt")
    for build in (from_vectors, lambda saved: copy.deepcopy(pair[1]), lambda path: copy.deepcopy(pair[1])):
        assert_same_weights(load(tmp_path, build=build), pair[0])


def test_a_function_may_load_a_part_over_fixed_weights_but_not_over_random_ones(tmp_path, pair):
    def over(model, saved):
        model.load_state_dict(saved, strict=False)
        return model

    torch.save({"head.bias": torch.ones(5)}, tmp_path / "a.pt")
    assert load(tmp_path, build=lambda saved: over(copy.deepcopy(pair[0]), saved)).head.bias.eq(1).all()
    with pytest.raises(InputError, match="is missing"):
        load(tmp_path, build=lambda saved: over(Tied(), saved))


@pytest.mark.parametrize(("count", "scored"), [(5, 1), (0, 0)])
def test_lightning_s_average_is_scored_once_it_has_started_and_is_named(tmp_path, pair, count, scored):
    states = {"current_model_state": under("", pair[0]), "state_dict": under("", pair[1])}
    torch.save(states | {"averaging_state": {"n_averaged": torch.tensor(count)}}, tmp_path / "a.ckpt")
    model, _, assumed = with_notes(load, tmp_path, build=Tied)
    assert_same_weights(model, pair[scored])
    assert "averaged weights in checkpoint['state_dict']" in assumed
