"""The estimate that is printed before the long work. Its clock is a pretend one."""

import re

import numpy as np
import pytest
import torch

import ontogeny
from ontogeny._profiler import estimate
from ontogeny._questions.trust import measure as trust
from ontogeny._runtime.notes import warn
from tests.classifiers import WIDTH, rows

pytestmark = pytest.mark.estimated


class Timed(torch.nn.Linear):
    """Each row takes a second, and two more for its gradient."""

    clock = 0

    def __init__(self):
        super().__init__(WIDTH, 2)

    def forward(self, x):
        Timed.clock += len(x) * (3 if torch.is_grad_enabled() else 1)
        return super().forward(x)


@pytest.fixture
def keywords(tmp_path, monkeypatch):
    monkeypatch.setattr(estimate, "perf_counter", lambda: Timed.clock)
    recorder = ontogeny.Recorder(tmp_path / "run")
    for step in range(4):
        torch.manual_seed(step)
        recorder.record(Timed(), step)
    data = {name: rows(400, np.random.default_rng(seed)) for seed, name in enumerate(("train", "test"))}
    return {"run": tmp_path / "run", "model": Timed, "cache": tmp_path / "cache", **data}


@pytest.mark.parametrize(
    "command",
    [
        lambda run, **data: ontogeny.profile(run, **data, steps="0,3", only="overfitting"),
        lambda run, **data: ontogeny.profile(run, **data, only="overfitting"),
        lambda run, **data: ontogeny.diff(run, run, **data),
        lambda run, **data: ontogeny.explain(run, **data, curve="test"),
    ],
    ids=["two checkpoints", "profile", "diff", "explain"],
)
def test_the_time_that_is_announced_holds_the_time_that_is_taken(keywords, capsys, command):
    start = Timed.clock
    command(**keywords)
    told = " ".join(capsys.readouterr().err.split())
    pattern = r"Estimate for . checkpoints: (\S+) (min|h) to (\S+) (min|h), with .+ memory and .+ disk"
    found = re.search(pattern, told)
    low, high = (float(found[at]) * {"min": 60, "h": 3600}[found[at + 1]] for at in (1, 3))
    assert low <= Timed.clock - start <= high
    assert found.start() < told.index("Scoring")


def test_a_repeated_or_silent_profile_makes_no_trial(keywords, capsys, monkeypatch):
    first = ontogeny.profile(**keywords, only="trust")
    assert "already in the cache" not in " ".join(capsys.readouterr().err.split())
    monkeypatch.delattr(estimate, "_trial")
    ontogeny.profile(**keywords, only="trust")
    assert "already in the cache" in " ".join(capsys.readouterr().err.split())
    silent = ontogeny.profile(**keywords | {"cache": None}, only="trust", progress=False)
    assert capsys.readouterr().err == "" and silent.runs == first.runs


def test_it_comes_before_the_generators_are_fitted(plain_run, capsys):
    ontogeny.profile(**plain_run, only="order", steps="16")
    told = " ".join(capsys.readouterr().err.split())
    assert told.index("Estimate for") < told.index("on a budget of") < told.index("Fitting 2 generators")


def test_a_warning_from_planning_still_reaches_the_report(keywords, monkeypatch):
    def warning(plan, cache):
        warn("planned", "Said while planning.")
        return planned(plan, cache)

    planned = trust.PLAN.measurements
    monkeypatch.setattr(trust.PLAN, "measurements", warning)
    assert "planned" in [each.code for each in ontogeny.profile(**keywords, only="trust").warnings]
