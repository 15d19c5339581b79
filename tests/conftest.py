import gc
import os

os.environ["HF_HUB_OFFLINE"] = "1"
# The tests run in two processes, and their small matrices gain nothing from more threads.
os.environ.setdefault("OMP_NUM_THREADS", "1")

import numpy as np
import pytest
from hypothesis import settings

from ontogeny import Recorder
from ontogeny._views.charts import WIDE, encode
from tests.planted import Planted

# At the usual threshold, a tenth of the time goes to searching the libraries' own objects for cycles.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def sketched(request, monkeypatch):
    """Unless a test is marked `drawn`, each figure is drawn once, as SVG, and its margins are not fitted."""

    def sketch(figure, kind):
        figure.set_layout_engine(None)
        return encode(figure, kind) if kind == "svg" else b""

    if not request.node.get_closest_marker("drawn"):
        monkeypatch.setattr("ontogeny._views.page.encode", sketch)
        monkeypatch.setattr("ontogeny._views.page._WIDTHS", {"full": WIDE})


@pytest.fixture(autouse=True)
def unannounced(request, monkeypatch):
    """Unless a test is marked `long` or `estimated`, a command does not time a trial to estimate its cost."""
    if not any(map(request.node.get_closest_marker, ("long", "estimated"))):
        monkeypatch.setattr("ontogeny._profiler.estimate.is_shown", lambda: False)


@pytest.fixture
def hasty(monkeypatch):
    """Generators that barely train, for tests of the plumbing around them."""
    monkeypatch.setattr("ontogeny._research.generators.fit.FEWEST_STEPS", 24)


@pytest.fixture
def plain_run(tmp_path, hasty):
    """The keywords of a quick profile of a recorded pairwise model, with its function in a file."""
    model = Planted([(), (1,)])
    np.save(tmp_path / "train.npy", model.sample(600, 8, seed=1))
    np.save(tmp_path / "test.npy", model.sample(100, 8, seed=2))
    (tmp_path / "model.py").write_text(
        "from tests.planted import Planted\n\ndef build():\n    return Planted([(), (1,)])\n"
    )
    recorder = Recorder(tmp_path / "run")
    for step, gains in {0: (0, 0), 2: (0.7, 0.1), 4: (1, 0.4), 8: (1, 0.8), 16: (1, 1)}.items():
        recorder.record(model.with_gains(*gains), step)
    files = {"run": "run", "train": "train.npy", "test": "test.npy", "model": "model.py:build"}
    return {name: str(tmp_path / file) for name, file in files.items()} | {"orders": "2"}
