import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import METRICS
from ontogeny._stats.own_metric import BLOCKS, Jackknife, OwnMetric, metric_named
from ontogeny._stats.structure import Structure


def correlation(truth, outputs):
    return np.corrcoef(truth, outputs)[0, 1]


def scores_of(truth, outputs, structure=Structure()):  # noqa: B008
    return {"truth": truth, "outputs": outputs, "unit": structure.units(len(truth))}


@given(st.integers(0, 2**32), st.integers(4, 300))
def test_the_mean_of_the_values_is_the_functions_own(seed, rows):
    truth, outputs = np.random.default_rng(seed).normal(size=(2, rows))
    assert Jackknife(correlation)(scores_of(truth, outputs)).mean() == pytest.approx(
        correlation(truth, outputs)
    )


def test_on_few_rows_a_plain_mean_gets_each_rows_own_value():
    truth, outputs = np.random.default_rng(0).normal(size=(2, BLOCKS))
    found = Jackknife(lambda a, b: np.mean(a * b))(scores_of(truth, outputs))
    np.testing.assert_allclose(found, truth * outputs, atol=1e-12)


def test_with_groups_it_is_the_jackknife_over_groups():
    rng, groups = np.random.default_rng(1), np.arange(600) % 20
    truth, noise = rng.normal(size=(2, 600)) + rng.normal(size=(2, 20))[:, groups]
    without = [correlation(truth[groups != each], (truth + noise)[groups != each]) for each in range(20)]
    values = Jackknife(correlation)(scores_of(truth, truth + noise, Structure(groups)))
    assert Mean.of(values, Structure(groups)).standard_error == pytest.approx(np.std(without) * 19**0.5)


@pytest.mark.parametrize("kind", ["independent", "grouped", "ordered"])
def test_its_interval_covers(kind):
    rng, rows, covered = np.random.default_rng(2), 1200, []
    places = rng.permutation(rows)
    structure = {"grouped": Structure(places // 12), "ordered": Structure(times=places)}.get(
        kind, Structure()
    )
    for _ in range(200):
        noise = (
            rng.normal(size=rows) + rng.normal(size=rows)[places if kind == "independent" else places // 12]
        )
        metric = OwnMetric.of("rmse", Jackknife(lambda a, b: -np.sqrt(np.mean((a - b) ** 2))))
        low, high = metric.mean(scores_of(np.zeros(rows), noise, structure), structure).interval()
        covered.append(low <= -(2**0.5) <= high)
    assert 0.91 <= np.mean(covered) < 1


def test_a_function_that_is_named_like_a_metric_keeps_its_own_direction():
    name = OwnMetric.of("loss", Jackknife(correlation)).name
    assert metric_named(name).higher_is_better and metric_named(name).title == "loss"
    assert metric_named("loss") is METRICS["loss"]
