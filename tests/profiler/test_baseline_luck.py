import numpy as np
import pytest
import torch

from tests.classifiers import planted_run, profiled, rows


@pytest.mark.parametrize(("noise", "beaten"), [(0.0035, False), (0.0, True)])
def test_a_model_that_only_ranks_must_rank_well(noise, beaten, tmp_path):
    """It calls every row one class. Its AUC is about 0.68 with the noise, and 0.85 without."""
    x, y = rows(6000, np.random.default_rng(0))
    x[:, -1] = 1
    run = planted_run(tmp_path, [(0,), (0.001, noise, 0.1)])
    report = profiled(run, train=(x[:2000], y[:2000]), test=(x[2000:], y[2000:]), only="trust")
    assert report.runs[0].baseline.beaten is beaten


@pytest.mark.parametrize("follows", [True, False])
def test_on_a_drifting_series_a_forecast_beats_the_mean_and_a_constant_hardly_ever(follows):
    model, beaten = torch.nn.Linear(1, 1), []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        excursion = rng.choice([-9, 9]) * np.exp(-(((np.arange(4000) - rng.uniform(2000, 4000)) / 200) ** 2))
        series = (excursion + rng.normal(0, 0.05, 4000).cumsum()).astype("f")[:, None]
        model.weight.data, model.bias.data = (
            torch.tensor([[0.9 * follows]]),
            torch.tensor([0.5 * (not follows)]),
        )
        train, test = ((part[:-1], part[1:]) for part in np.split(series, 2))
        beaten.append(profiled(model, train=train, test=test, only="trust").runs[0].baseline.beaten is True)
    assert sum(beaten) == 20 if follows else sum(beaten) <= 2


@pytest.mark.parametrize(("later", "beaten"), [((1, 1, 1), True), ((-1, 1, -1), False)])
def test_a_slight_gain_must_last(later, beaten, tmp_path):
    """Each gain of 1 gives an AUC of about 0.58."""
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(0,), *((0.04 * sign, 0.31) for sign in (1, *later))])
    report = profiled(run, train=rows(2000, rng), test=rows(20_000, rng), only="trust")
    assert report.runs[0].baseline.beaten is beaten
