import json

import numpy as np
import pytest
import torch

import ontogeny
from ontogeny._research.lab import four_body, gradient_flow, grokking, induction, many_body
from ontogeny._research.lab.many_body_training import History
from tests.cli.run import invoke, refusal


def test_experiments_are_listed_and_an_unknown_one_is_refused():
    assert json.loads(invoke("lab", "--json").stdout) == ontogeny.lab()
    assert "many-body, gradient-flow" in refusal(invoke("lab", "manybody"))


def test_the_four_body_floors_and_rows():
    floors = [four_body.exact_floor(order) for order in (1, 2, 3, 4)]
    assert floors == pytest.approx([2.301, 2.270, 2.110, 1.913], abs=5e-4)
    groups = four_body.sample_rows(20_000, np.random.default_rng(0)).reshape(-1, 4) >= 5
    np.testing.assert_allclose(
        np.bincount(groups @ [8, 4, 2, 1]) / len(groups), four_body.group_law(), atol=0.004
    )


def test_the_flow_s_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    task, weights = gradient_flow.make_task(100, 0.3, rng), 0.3 * rng.normal(size=42)
    differences = [
        task.loss_and_gradient(weights + nudge)[0] - task.loss_and_gradient(weights - nudge)[0]
        for nudge in 1e-6 * np.eye(42)
    ]
    np.testing.assert_allclose(task.loss_and_gradient(weights)[1], np.array(differences) / 2e-6, atol=1e-7)


@pytest.mark.parametrize("seed", [11, 12, 13])
def test_the_gradient_flow_claims_hold(seed):
    assert all(claim.holds for claim in ontogeny.lab("gradient-flow", quick=True, seed=seed).lab.claims)


def test_without_third_moments_the_claims_about_them_fail(tmp_path, monkeypatch):
    monkeypatch.setattr(gradient_flow, "_SKEW", 1e-9)
    report = ontogeny.lab("gradient-flow", quick=True, out=tmp_path)
    assert [claim.holds for claim in report.lab.claims] == [True, True, False, False, False]
    assert "Not reproduced" in repr(ontogeny.load(tmp_path))


def test_a_smooth_descent_has_no_plateaus():
    floors = {order: four_body.exact_floor(order) for order in (1, 2, 3, 4)}
    smooth = History(np.geomspace(10, 100, 200).tolist(), np.linspace(floors[1], floors[4], 200).tolist())
    claims = many_body._plateau_claims(dict.fromkeys(["1 layer", "2 layers", "3 layers"], smooth), floors)
    assert [claim.holds for claim in claims] == [False, False, False, False, True]


def test_the_pairs_are_split_and_labelled_with_their_sums(tmp_path):
    train, test = grokking.record_addition(tmp_path, seed=0, steps=1)
    x, y = map(np.concatenate, zip(train, test, strict=True))
    pairs = x.reshape(-1, 2, 31).argmax(axis=2)
    assert (len(train[1]), len(y), len(np.unique(pairs, axis=0))) == (384, 961, 961)
    assert (pairs.sum(axis=1) % 31 == y).all()


def test_every_row_repeats_but_no_one_distance_copies():
    rows = induction.repeating_rows(2000, np.random.default_rng(0))
    same = [rows[:, distance:] == rows[:, :-distance] for distance in range(1, 21)]
    assert np.any([each.all(axis=1) for each in same], axis=0).all()
    assert max(each.mean() for each in same) < 0.3


def test_the_attention_only_model_does_not_look_ahead():
    model, rows = induction.attention_only(2), torch.arange(32)[None]
    torch.testing.assert_close(model(rows)[:, :9], model(rows[:, :9]))
