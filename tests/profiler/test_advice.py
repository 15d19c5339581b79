"""Advice that looks right on the training rows, or from one number, but would mislead."""

import numpy as np
import pytest
import torch
from torch import nn

import ontogeny
from ontogeny._stats.last_value import horizon_of, last_values
from ontogeny._stats.structure import Structure
from tests.classifiers import planted_run, profiled, record, rows
from tests.profiler import test_scaling as scaling
from tests.profiler import test_target_scaling as targets
from tests.profiler.test_scaling import codes, line


def test_a_scaling_that_only_suits_memorised_rows_is_not_advised():
    """The rare second input marks the label in training rows alone. Standardising makes it decide."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=1000)
    marks = np.r_[y[:500], rng.integers(2, size=500)]
    x = np.column_stack([rng.normal(2 * y - 1, 1), 0.01 * (2 * marks - 1)]).astype("f")
    train, test = (x[:500], y[:500]), (x[500:], y[500:])
    for held_out, warned in ((test, False), (None, True)):
        report = profiled(line([2.0, 3.0]), None, train=train, test=held_out, only="overfitting")
        assert "wrong_scaling" not in codes(report) and report.runs[0].keep.usable
        assert ("scaling_in_doubt" in [each.code for each in report.warnings]) == warned


def regressor(folder, gains, bias):
    recorder = ontogeny.Recorder(folder)
    for step, gain in enumerate(gains):
        recorder.record(line([0.8 * gain, 0.4 * gain], bias * gain), step, force=True)
    return folder


@pytest.mark.parametrize(
    ("factor", "shift", "gains", "told"),
    [
        (1000, 0, [1], "targets divided by 1,000"),
        (0.01, 0, [0, 0.9, 0.99, 1.01, 1], "targets multiplied by 100"),
        (37, 500, [0, 0.9, 0.99, 1.01, 1], "targets in another linear scale"),
        (1000, 0, [0, 0.5, 0.8, 0.95, 1], None),
        (37, 500, [0, 0.5, 0.8, 0.95, 1], None),
    ],
)
def test_any_linear_scale_of_the_targets_is_undone_once_the_outputs_have_settled(
    tmp_path, factor, shift, gains, told
):
    run, data = regressor(tmp_path, gains, 3.0), targets.rows(lambda value: factor * (3 + value) + shift)
    found = targets.named(scaling.profiled(run, *data, model=lambda: nn.Linear(2, 1)))
    assert bool(found) == bool(told)
    if told:
        assert f"trained on {told}." in found.message
        undone = eval(found.remedy.split("returns ")[1].split(",")[0], {"output": np.array([2.0, 4.0])})
        assert undone == pytest.approx(factor * np.array([2, 4]) + shift, rel=0.03)


def test_a_scale_that_the_held_out_rows_do_not_share_is_not_advised():
    train, test = targets.rows(lambda value: 1000 * (3 + value))[0], targets.rows(lambda value: 3 + value)[1]
    assert not targets.named(scaling.profiled(line([0.8, 0.4], 3.0), train, test))


def test_shrinking_logits_are_underconfident(tmp_path):
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(0,), (1,), (0.6, 0, 1), (0.3, 0, 2)])
    report = profiled(run, train=rows(1000, rng, seen=True), test=rows(2000, rng), only="overfitting")
    answer = report.runs[0].overfitting
    assert answer.verdict == "underconfident" and answer.temperature == pytest.approx(0.3, rel=0.2)
    assert "underconfident" in report.diagnosis[0].message and "overconfident" not in repr(report)


@pytest.mark.parametrize(("first", "kept"), [((0,), 10), ((1,), 0)], ids=["untrained", "pre-trained"])
def test_step_0_is_kept_only_if_it_had_been_trained(tmp_path, first, kept):
    """The later checkpoints rank well, but their losses are far above that of zero weights."""
    rng = np.random.default_rng(0)
    data = {"train": rows(500, rng, seen=True), "test": rows(1000, rng)}
    run = planted_run(tmp_path, [first, (10, 0, 30), (30, 0, 90)])
    report = profiled(run, **data, metric="loss", only="overfitting")
    keep = report.runs[0].keep
    assert (keep.step, keep.usable, keep.ties) == (kept, True, (kept,))
    assert f"checkpoint of step {kept}," in report.diagnosis[0].remedy


def test_random_weights_are_not_usable_because_the_rest_diverged(tmp_path):
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(0.1, 0.3), (np.nan,)])
    report = profiled(run, train=rows(500, rng), test=rows(2000, rng), only="overfitting")
    assert not report.runs[0].keep.usable


def test_a_score_that_fell_on_the_training_rows_too_was_not_overfitted(tmp_path):
    """The loss falls from that of a timid model, while noise costs accuracy on all rows."""
    rng = np.random.default_rng(0)
    run = planted_run(tmp_path, [(0.01,), (0.02,), (0.6, 0.8)])
    report = profiled(run, train=rows(3000, rng), test=rows(3000, rng), only="overfitting")
    first, _, last = report.runs[0].checkpoints
    assert last.train_loss < first.train_loss and last.train_error > first.train_error + 0.03
    assert [(each.code, each.severity) for each in report.diagnosis] == [("forgetting", "caution")]
    assert "Overfitting did harm" not in repr(report) and report.runs[0].keep.step < 20


@pytest.mark.parametrize(
    ("ahead", "name"), [(range(1, 9), "the last value"), ([12], "the value 12 rows earlier")]
)
def test_a_forecaster_is_held_to_the_last_value_that_it_could_know(tmp_path, ahead, name):
    rng, series = np.random.default_rng(0), np.zeros(6000, "f")
    for at in range(1, len(series)):
        series[at] = 0.96 * series[at - 1] + rng.normal()
    now = np.arange(1, len(series) - 12)
    x, y = series[now[:, None] + [-1, 0]], series[now[:, None] + list(ahead)]
    model = nn.Linear(2, len(ahead), bias=False)
    model.weight.data = torch.tensor([[0, 0.96**each] for each in ahead])
    train, test = (
        {"x": x[each], "y": y[each], "day": now[each]} for each in np.split(np.arange(len(x)), [2000])
    )
    run = profiled(
        record(tmp_path, [model]),
        lambda: model,
        train=train,
        test=test,
        time_column="day",
        only="overfitting",
    ).runs[0]
    assert run.baseline.name == name and run.keep.usable
    assert run.baseline.loss == pytest.approx(np.mean((y[2000:] - x[2000:, 1:]) ** 2), rel=0.02)


def test_windows_of_several_series_repeat_each_series_own_last_value():
    series = np.random.default_rng(0).normal(size=(60, 2))
    windows = np.stack([series[at : at + 3].ravel() for at in range(1, 58)])
    structure = Structure(times=np.arange(57))
    assert last_values(windows, structure)[1:].tolist() == np.tile(series[1:57], 3).tolist()
    assert horizon_of(5 * series[:57] + 1, windows, structure) == 1
