"""The page on adding a check, a section or a task, applied to a copy of the source."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import ontogeny
from tests.docs.test_references import text_of


def apply_page(package):
    for language, name, body in re.findall(
        r"^```(py|diff)\n# (\S+)\n(.*?)^```", text_of("development/adding.md"), re.S | re.M
    ):
        path = package / name
        if language == "diff":
            before, added = (line[1:] for line in body.splitlines(keepends=True))
            assert path.read_text().count(before) == 1
            body = path.read_text().replace(before, before + added)
        path.parent.mkdir(exist_ok=True)
        path.write_text(body)


@pytest.mark.long
def test_the_toy_question_is_answered_for_the_toy_task(tmp_path):
    apply_page(shutil.copytree(Path(ontogeny.__file__).parent, tmp_path / "ontogeny"))
    rng, model = np.random.default_rng(0), torch.nn.Linear(2, 1, bias=False)
    x = rng.normal(size=(600, 2)).astype(np.float32)
    y = rng.poisson(np.exp(0.6 * x[:, 0] + 0.8 * x[:, 1]))
    np.savez(tmp_path / "rows.npz", x_train=x[:300], y_train=y[:300], x_test=x[300:], y_test=y[300:])
    (tmp_path / "model.py").write_text("import torch\nbuild = lambda: torch.nn.Linear(2, 1, bias=False)\n")
    for step, gain in enumerate((0.5, 1.0)):
        model.weight.data = gain * torch.tensor([[0.6, 0.8]])
        ontogeny.Recorder(tmp_path / "run").record(model, step)
    command = "profile run --model model.py:build --train rows.npz --task counts --out out"
    finished = subprocess.run(
        [sys.executable, "-m", "ontogeny", *command.split()],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert finished.returncode == 0, finished.stderr
    (run,) = json.loads((tmp_path / "out/report.json").read_text())["runs"]
    assert "barely_moved" in json.loads((tmp_path / "out/report.json").read_text())["checked"]
    assert run["size"]["norm"] == pytest.approx([0.5, 1])
    counts = torch.tensor(y[300:]).float()
    own = F.poisson_nll_loss(model(torch.tensor(x[300:]))[:, 0], counts) + (counts + 1).lgamma().mean()
    assert run["trust"]["mean"] == pytest.approx(own.item(), abs=1e-5)
    page = (tmp_path / "out/report.html").read_text(encoding="utf-8")
    assert "a norm of 1.00" in page and "How large are the weights?" in page
