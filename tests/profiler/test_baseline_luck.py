import numpy as np
import pytest

from tests.classifiers import planted_run, profiled, rows


@pytest.mark.parametrize(("noise", "beaten"), [(0.0035, False), (0.0, True)])
def test_a_model_that_only_ranks_must_rank_well(noise, beaten, tmp_path):
    """It calls every row one class. Its AUC is about 0.68 with the noise, and 0.85 without."""
    x, y = rows(6000, np.random.default_rng(0))
    x[:, -1] = 1
    run = planted_run(tmp_path, [(0,), (0.001, noise, 0.1)])
    report = profiled(run, train=(x[:2000], y[:2000]), test=(x[2000:], y[2000:]), only="trust")
    assert report.runs[0].baseline.beaten is beaten
