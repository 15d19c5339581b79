import numpy as np
import pytest

from tests.classifiers import Planted, planted_run, profiled, record, rows


def test_two_experiments_are_compared_row_by_row(tmp_path):
    rng = np.random.default_rng(0)
    data = {"train": rows(2000, rng), "test": rows(3000, rng), "only": "order,trust"}
    fast, slow, twin = (
        planted_run(tmp_path / name, [(gain,) for gain in gains])
        for name, gains in {
            "fast": (0, 0.4, 0.8, 0.9, 1),
            "slow": (0, 0.1, 0.2, 0.4, 0.6),
            "twin": (0, 0.4, 0.8, 0.95, 1),
        }.items()
    )
    report = profiled(fast, against=slow, **data, out=tmp_path / "out")
    found = {each.quantity: each for each in report.summary.against.differences}
    own, other = (run.checkpoints[-1].test_loss for run in (report.runs[0], report.against[0]))
    assert found["test_loss"].mean == pytest.approx(own - other) and found["test_loss"].clear
    assert np.ptp(found["test_loss"].interval) < np.ptp(report.runs[0].trust.interval) / 2
    assert found["learned_at_1"].interval[1] < 0.5 and not found["test_error"].clear
    assert f"the last held-out loss is {own:.3g} instead of {other:.3g} (a change of −" in " ".join(
        repr(report).split()
    )
    assert "seed" in repr(report) and not report.summary.against.covers_seeds
    assert not any(each.clear for each in profiled(fast, against=twin, **data).summary.against.differences)


def test_the_spread_between_seeds_enters_a_comparison(tmp_path):
    rng = np.random.default_rng(0)
    runs = [record(tmp_path / str(noise), [Planted().with_gains(1, noise)]) for noise in (0.0, 2.0, 1.0, 3.0)]
    data = {"train": rows(500, rng), "test": rows(3000, rng), "only": "trust"}
    assert profiled(runs[0], against=runs[2], **data).summary.against.differences[0].clear
    comparison = profiled(runs[:2], against=runs[2:], **data).summary.against
    assert comparison.covers_seeds and not comparison.differences[0].clear
