"""The quick forms, on a seed that none of them was developed with."""

import pytest

import ontogeny
from tests.cli.run import invoke, refusal


@pytest.mark.long
@pytest.mark.drawn
@pytest.mark.parametrize("name", ontogeny.lab())
def test_the_claims_hold(name, tmp_path):
    report = ontogeny.lab(name, quick=True, seed=11, progress=False, out=tmp_path)
    assert report.lab.claims
    assert [claim for claim in report.lab.claims if not claim.holds] == []
    assert ontogeny.load(tmp_path) == report


def test_the_cnn_stands_beside_attention():
    (sheet,) = ontogeny.lab("benign-overfitting", variant="cnn", quick=True, progress=False).lab.sheets
    assert [row[1] for row in sheet.rows] == pytest.approx([50, 33, 39, 48, 79], rel=0.15)


def test_options_that_an_experiment_does_not_take_are_refused(tmp_path):
    assert "takes no --model" in refusal(invoke("lab", "skills", model="m.py:f", out=tmp_path))
    assert "Choose among cnn" in refusal(invoke("lab", "benign-overfitting", variant="rnn", out=tmp_path))
    assert "simple images and then" in refusal(invoke("lab", "dominoes", variant="paper", out=tmp_path))
