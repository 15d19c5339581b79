"""A small good call of each command that saves a result, with its files in the current folder."""

from pathlib import Path

import numpy as np
import polars as pl
import torch

from tests.cli.run import invoke
from tests.release.surface import RESULTS

CALLS = {
    "clone": ["ids.npy", "--order=2", "--generator=ngram", "--sequences=20"],
    "head": ["rows.npz"],
    "holdout": ["items.csv", "--loss-column=new,old"],
    "profile": ["state.pt", "--model=recipe.py:build", "--train=rows.npz"],
    "report": [RESULTS["lab"]],
    "retrain": ["recipe.py:Nearest", "--train=rows.npz", "--vary=subsets", "--repeats=20"],
    "skills": ["items.csv"],
}
_CODE = """
import torch

def build():
    return torch.nn.Linear(3, 2)

class Nearest:
    def __init__(self, x, y, seed):
        self.x, self.y = x, y

    def predict(self, x):
        return self.y[((x[:, None] - self.x) ** 2).sum(-1).argmin(1)]
"""


def called(command):
    """The command's outcome. Its result is saved in `out`."""
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 3)).astype(np.float32)
    np.savez("rows.npz", x=x, y=(x[:, 0] + rng.normal(size=200) > 0).astype(int))
    np.save("ids.npy", rng.integers(4, size=(600, 8)))
    skills = [";".join(rng.choice(list("abcde"), 2, replace=False)) for _ in range(200)]
    items = {"new": rng.random(200), "old": rng.random(200), "passed": rng.random(200) < 0.8}
    pl.DataFrame(items | {"skills": skills, "step": np.arange(200) % 2}).write_csv("items.csv")
    Path("recipe.py").write_text(_CODE)
    torch.save({"weight": torch.eye(3)[[1, 0]], "bias": torch.zeros(2)}, "state.pt")
    return invoke(command, *CALLS[command], out="out")
