import numpy as np
import pytest

import ontogeny
from tests import planted
from tests.classifiers import planted_run, profiled, record, rows


def test_the_interval_is_that_of_holdout_and_duplicates_are_left_out(tmp_path):
    rng = np.random.default_rng(0)
    (x, y), (new_x, new_y) = rows(500, rng, seen=True), rows(400, rng)
    new_x[:40], new_y[:40] = x[:40], y[:40]
    run = planted_run(tmp_path, [(0,), (1, 0, 5)])
    trust = profiled(run, train=(x, y), test=(new_x, new_y), only="trust").runs[0].trust
    losses = np.logaddexp(0, (1 - 2 * new_y) * (2 * new_x[:, 0] + 5 * new_x[:, -1]))
    assert trust.interval == pytest.approx(ontogeny.holdout(losses).holdout.interval)
    (leak,) = trust.leaks
    assert (leak.rows, leak.exact_rows, leak.without.mean) == (40, 40, pytest.approx(losses[40:].mean()))


def test_bounds_stand_side_by_side_and_hold(tmp_path):
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(0,), (1,)])
    trust = profiled(run, train=rows(5000, rng), test=rows(2000, rng), only="trust").runs[0].trust
    x, y = rows(200_000, rng)
    truth = ((x[:, 0] > 0) != y).mean()
    assert [bound.name for bound in trust.bounds] == [
        "Held-out rows",
        "Any dependence",
        "Uniform convergence",
        "PAC-Bayes",
    ]
    assert all(truth < bound.value < 0.5 and not bound.vacuous for bound in trust.bounds)
    assert trust.leaks[0].rows == 0


def test_groups_widen_the_interval_and_unstated_ones_are_noticed(tmp_path):
    rng = np.random.default_rng(0)
    (x, y), (new_x, new_y) = rows(600, rng), rows(30, rng)
    train = {"x": x, "y": y, "who": np.arange(600) // 20 + 28}
    test = {
        "x": new_x.repeat(40, 0) + rng.normal(0, 0.1, (1200, 6)).astype("f"),
        "y": new_y.repeat(40),
        "who": np.arange(1200) // 40,
    }
    run = planted_run(tmp_path, [(0,), (1,)])
    grouped, unstated = (
        profiled(run, train=train, test=test, only="trust", group_column=name) for name in ("who", None)
    )
    for trust in (grouped.runs[0].trust, unstated.runs[0].trust):
        assert np.ptp(trust.interval) > 4 * np.ptp(trust.naive_interval) and trust.effective_rows < 60
    assert (grouped.runs[0].trust.leaks[1].groups, grouped.runs[0].trust.leaks[1].rows) == (2, 80)
    assert [each.code for each in unstated.warnings] == ["rows_look_dependent"]


def test_a_language_model_s_loss_is_split_by_familiar_context_and_fits_no_clones(tmp_path, monkeypatch):
    monkeypatch.setattr("ontogeny._research.order.measure.assemble", None)
    source = planted.Planted([(), (1,)])
    train, test = source.sample(200, 64, seed=1), source.sample(100, 64, seed=2)
    test[:10] = train[:10]
    run = record(tmp_path, [source])
    result = profiled(
        run, lambda: planted.Planted([(), (1,)]), train=train.ravel(), test=test.ravel(), only="trust"
    ).runs[0]
    trust = result.trust
    assert (trust.structure, trust.mean, trust.leaks[0].exact_rows) == (
        "ordered",
        pytest.approx(result.checkpoints[0].test_loss),
        10,
    )
    assert sum(each.share * each.mean for each in trust.contexts) == pytest.approx(trust.mean, rel=1e-3)
    assert (trust.contexts[-1].length, trust.contexts[-1].share) == (
        32,
        pytest.approx(0.1 * 32 / 63, abs=0.002),
    )
