"""The effective order, reach and copying of models whose use of context is known."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

import ontogeny
from tests import tiny
from tests.planted import Planted


def context_of(model, source, *, rows=512, length=32, **options):
    train, test = source.sample(200, length, seed=1), source.sample(rows, length, seed=2)
    report = ontogeny.profile(model, train=train, test=test, only="context", progress=False, **options)
    return report.runs[0].context


@pytest.mark.parametrize("order", [2, 3, 5, 8])
def test_a_pure_order_is_read_within_12_percent(order):
    source = Planted([tuple(range(1, order))], strength=1.5)
    answer = context_of(source, source)
    assert answer.effective_order[0] == pytest.approx(order, rel=0.12)
    assert (
        answer.effective_order_interval[0][0]
        < answer.effective_order[0]
        < answer.effective_order_interval[0][1]
    )


def test_equal_parts_of_two_orders_read_between_them():
    source = Planted([(1,), (2, 3)])
    assert 2.2 < context_of(source, source).effective_order[0] < 2.8


def test_a_model_that_ignores_its_context_reads_null():
    answer = context_of(Planted([()]), Planted([(), (1,)]))
    assert answer.effective_order == answer.effective_order_interval == (None,)
    assert {round(each.loss[0], 5) for each in answer.reach} == {round(answer.reach[-1].loss[0], 5)}


class BothSides(nn.Module):
    """A masked model of a chain: its logits come from the two neighbours, one at a time or jointly."""

    def __init__(self, jointly):
        super().__init__()
        self.jointly = jointly

    def forward(self, ids):
        left, right = (F.one_hot(ids.roll(shift, 1) % 4, 5).float() for shift in (1, -1))
        return 3 * (
            F.one_hot((-ids.roll(1, 1) - ids.roll(-1, 1)) % 4, 5).float() if self.jointly else left + right
        )


@pytest.mark.parametrize(("jointly", "order"), [(False, 2), (True, 3)])
def test_a_masked_model_needs_no_markov_chain(jointly, order):
    rows = np.random.default_rng(0).integers(4, size=(1200, 33))
    for site in range(2 if jointly else 1, 33):
        rows[:, site] = (-rows[:, site - 1] - rows[:, site - 2]) % 4 if jointly else rows[:, site - 1]
    report = ontogeny.profile(
        BothSides(jointly), train=rows[:200], test=rows[200:], mask_id=4, only="context", progress=False
    )
    assert report.runs[0].context.effective_order[0] == pytest.approx(order, rel=0.12)


def test_reach_and_shading_find_a_pair_at_distance_6():
    source = Planted([(6,)], strength=1.5)
    answer = context_of(source, source)
    losses = {each.tokens: each.loss[0] for each in answer.reach}
    assert losses[1] == losses[4] == pytest.approx(np.log(4), abs=1e-5)
    assert losses[4] - 0.1 > losses[16] > losses[31]
    for passage in answer.examples:
        assert not np.delete(passage.shadings[0].effects, -6).any()
    assert any(passage.shadings[0].effects[-6] for passage in answer.examples)


class Induction(nn.Module):
    """It predicts what followed the earlier places of the present token."""

    def forward(self, ids):
        earlier = (ids[:, :, None] == ids[:, None, :]).float().tril(-1)
        return 8 * earlier @ F.one_hot(ids.roll(-1, 1), 64).float()


def test_copying_is_seen_in_a_model_that_copies_and_not_in_one_that_cannot():
    source = Planted([(1,)], vocabulary=64)
    assert context_of(Induction(), source, rows=64).copying[0] > 3
    assert context_of(source, source, rows=64).copying[0] == pytest.approx(0, abs=1e-5)


def test_the_output_layer_gives_what_whole_logits_give_and_the_longest_reach_is_the_loss():
    model, rows = tiny.language_model(), np.random.default_rng(0).integers(28, size=(108, 24))
    options = {"train": rows[:100], "test": rows[100:], "only": "context", "progress": False}
    fast = ontogeny.profile(model, **options).runs[0]
    slow = ontogeny.profile(model, forward=lambda model, ids: model(ids).logits * 2 / 2 + 1, **options).runs[
        0
    ]
    for one, other in zip(fast.context.examples, slow.context.examples, strict=True):
        assert one.shadings[0].effects == pytest.approx(other.shadings[0].effects, abs=2e-3)
    assert max(map(abs, fast.context.examples[0].shadings[0].effects)) > 0.05
    assert fast.context.reach[-1].loss[0] == pytest.approx(fast.checkpoints[0].test_loss, abs=1e-5)


def test_a_model_that_takes_one_length_only_still_gets_its_order():
    class Fixed(Planted):
        def forward(self, ids):
            return super().forward(ids) + torch.zeros(32, 1)

    answer = context_of(Fixed([(1,)]), Planted([(1,)]))
    assert (answer.reach, answer.copying) == ((), ())
    assert answer.effective_order[0] == pytest.approx(2, rel=0.12)
