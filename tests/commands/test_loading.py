"""How `profile` and `diff` load their models."""

from fractions import Fraction

import numpy as np
import pytest
import torch

import ontogeny
from tests.classifiers import Planted, rows


@pytest.mark.parametrize(("command", "count"), [("profile", 1), ("diff", 2)])
def test_a_false_in_words_does_not_let_a_pickle_run(command, count, tmp_path):
    torch.save({"model": Planted().state_dict(), "rate": Fraction(1, 2)}, file := tmp_path / "step-3.pt")
    options = {"model": Planted, "test": rows(60, np.random.default_rng(0)), "progress": False}
    options |= {"only": "trust"} if command == "profile" else {}
    with pytest.raises(ontogeny.InputError, match=r"fractions\.Fraction.*--allow-pickle"):
        getattr(ontogeny, command)(*[file] * count, **options, allow_pickle="false")
