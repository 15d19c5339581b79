"""A wider question computes only what is new."""

from collections import Counter

import numpy as np
import pytest
import torch

import ontogeny
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from tests import classifiers, tiny


@pytest.fixture
def counted(monkeypatch):
    """Profiles, and counts by checkpoint the rows that reach the model and the times that it is loaded."""
    rows, loads, call, load = Counter(), Counter(), Predictor.call, Loader.load
    monkeypatch.setattr(
        Predictor, "call", lambda self, batch: rows.update({self.where: len(batch)}) or call(self, batch)
    )
    monkeypatch.setattr(Loader, "load", lambda self, each: loads.update([each.path]) or load(self, each))

    def profile(**options):
        rows.clear()
        loads.clear()
        return ontogeny.profile(**options, progress=False), rows.copy(), loads.copy()

    return profile


def language(folder):
    for step in (1, 2, 3):
        ontogeny.Recorder(folder).record(tiny.language_model(seed=step), step)
    train, test = np.split(np.random.default_rng(0).integers(32, size=(340, 8)), [300])
    return {"run": folder, "train": train, "test": test, "orders": 2, "generator": "ngram"}


def classifier(folder):
    classifiers.planted_run(folder, [(0.2,), (0.6,), (1.0,)])
    rng = np.random.default_rng(0)
    return {
        "run": folder,
        "model": classifiers.Planted,
        "train": classifiers.rows(200, rng),
        "test": classifiers.rows(120, rng),
    }


@pytest.mark.parametrize(
    ("make", "narrow", "wide"),
    [
        (language, "overfitting", "overfitting,order"),
        (language, "trust", "trust,overfitting"),
        (classifier, "overfitting", "overfitting,order"),
        (classifier, "overfitting", "overfitting,features"),
    ],
)
def test_two_calls_send_no_more_rows_than_the_wider_alone(counted, tmp_path, make, narrow, wide):
    """Every call also tries the first checkpoint on a few rows, to learn what the model is."""
    options = make(tmp_path / "run")
    alone, rows_alone, loads = counted(**options, only=wide)
    _, rows_first, _ = counted(**options, only=narrow, cache=tmp_path / "cache")
    resumed, rows_second, _ = counted(**options, only=wide, cache=tmp_path / "cache")
    first, *later = (each.path for each in alone.runs[0].checkpoints)
    for path in later:
        assert rows_first[path] + rows_second[path] == rows_alone[path] > 0
        assert loads[path] == 1
    assert rows_first[first] + rows_second[first] - rows_alone[first] <= 32
    assert resumed.runs == alone.runs


def test_what_is_not_finite_for_one_question_does_not_spoil_a_narrower_call(tmp_path):
    class Fragile(classifiers.Planted):
        """Real rows are rounded, and clones are not."""

        def forward(self, x):
            return torch.where(x[:, :1] == x[:, :1].round(), self.head(x), torch.nan)

    options = classifier(tmp_path / "run") | {
        "model": Fragile,
        "cache": tmp_path / "cache",
        "progress": False,
    }
    for x, _ in (options["train"], options["test"]):
        x.round(out=x)
    assert {each.status for each in ontogeny.profile(**options, only="order").runs[0].checkpoints} == {
        "non_finite"
    }
    assert {each.status for each in ontogeny.profile(**options, only="trust").runs[0].checkpoints} == {"ok"}
