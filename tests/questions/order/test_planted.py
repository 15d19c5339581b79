"""A quick planted and null case for each kind of language model. test_calibration.py holds the slow ones."""

import numpy as np
import pytest

import ontogeny
from tests.planted import Planted, record_switching_on
from tests.tasks.test_masked import MASK, Spins, spin_rows

STEPS = [0, *(round(2 ** (n / 2)) for n in range(2, 28))]


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr("ontogeny._research.generators.fit.FEWEST_STEPS", 100)


def clones_of(runs, **options):
    report = ontogeny.profile(runs, only="order", progress=False, **options)
    return [run.order.clones for run in report.runs]


def rows_of(source):
    return {"train": source.sample(3000, 8, seed=1), "test": source.sample(1000, 8, seed=2)}


def test_planted_steps_are_recovered_and_a_pairwise_model_gets_no_more(tmp_path):
    def source():
        return Planted([(), (1,), (2, 3)], strength=0.7)

    runs = [record_switching_on(source(), tmp_path, [10, 100, 1000], STEPS), source().with_gains(1, 1, 0)]
    switching, pairwise = clones_of(runs, model=source, orders=[2, 3], **rows_of(source()))
    assert [clone.status for clone in switching[1:]] == ["learned", "learned"]
    assert [clone.learned_at for clone in switching[1:]] == pytest.approx([100, 1000], rel=0.25)
    assert pairwise[1].share[0] > 0.75
    assert pairwise[2].share[0] == pytest.approx(0, abs=0.1)


def test_on_independent_tokens_pairs_do_not_resolve():
    source = Planted([()], vocabulary=12)
    ((single, pairs),) = clones_of(source, orders=2, **rows_of(source))
    assert (single.status, pairs.status) == ("before_first_checkpoint", "unresolved")
    assert "too little such structure" in pairs.reason
    law = source.tables[0].softmax(0).detach()
    assert single.floor == pytest.approx(float(-(law * law.log()).sum()), abs=0.02)


def test_a_masked_model_s_planted_step_is_recovered_and_a_blank_model_gets_no_pairs(tmp_path):
    runs = [record_switching_on(Spins(), tmp_path, [100, np.inf], STEPS), Spins().with_gains(0, 0)]
    data = {"train": spin_rows(2000, 1), "test": spin_rows(1000, 2)}
    switching, blank = clones_of(runs, model=Spins, mask_id=MASK, orders=2, sweeps=20, **data)
    assert switching[1].learned_at == pytest.approx(100, rel=0.25)
    assert blank[1].share[0] == pytest.approx(0, abs=0.1)


def test_harder_test_rows_do_not_make_a_masked_clone_look_drifted():
    train = spin_rows(2000, 1)
    shuffled = np.random.default_rng(0).permuted(train[:300], axis=0)
    ((_, pairs),) = clones_of(Spins(), mask_id=MASK, orders=2, sweeps=20, train=train, test=shuffled)
    assert pairs.checks.mixing.loss < 0.9 * pairs.floor
    assert not pairs.checks.mixing.drifted
