from functools import partial

import numpy as np
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.metrics import roc_auc_score

from ontogeny._stats.auc import auc_values
from ontogeny._stats.held_out import mean_loss
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import MSE
from ontogeny._stats.series import autocorrelation_time, long_run, mixing_coefficients
from ontogeny._stats.structure import Structure, looks_dependent
from tests import series


def covers(mean, truth):
    low, high = mean.interval()
    return low <= truth <= high


@pytest.mark.parametrize(
    ("draw", "naive_at_most"),
    [
        (partial(series.autoregressive, rows=2000, phi=0), 1),
        (partial(series.autoregressive, rows=2000, phi=0.9), 0.45),
        (partial(series.autoregressive, rows=2000, phi=0.99), 0.2),
        (partial(series.grouped, groups=30), 0.5),
        (partial(series.grouped, groups=30, binary=True), 0.7),
    ],
)
def test_intervals_cover_where_the_usual_one_fails(draw, naive_at_most):
    rng = np.random.default_rng(0)
    runs = [draw(rng) for _ in range(600)]
    assert np.mean([covers(Mean.of(losses), truth) for losses, _, truth in runs]) <= naive_at_most
    assert (
        0.92 <= np.mean([covers(Mean.of_losses(losses, rows), truth) for losses, rows, truth in runs]) <= 0.99
    )


def test_rare_sticky_errors_are_doubted_and_independent_rows_are_not():
    rng = np.random.default_rng(0)
    assert np.mean([bool(Mean.of_losses(*series.sticky(rng, 2000)[:2]).doubts) for _ in range(200)]) >= 0.9
    assert (
        np.mean([bool(Mean.of_losses(*series.autoregressive(rng, 2000, 0)[:2]).doubts) for _ in range(200)])
        <= 0.03
    )


def test_the_autocorrelation_time_is_that_of_the_process():
    latent = np.log(series.autoregressive(np.random.default_rng(0), 100_000, 0.9)[0])
    assert autocorrelation_time(latent - latent.mean()) == pytest.approx(19, rel=0.1)


def test_pooling_a_long_series_or_repeating_its_times_keeps_the_interval(monkeypatch):
    losses, rows, _ = series.autoregressive(np.random.default_rng(0), 20_000, 0.9)
    plain = Mean.of_losses(losses, rows)
    doubled = Mean.of_losses(np.repeat(losses, 2), Structure(times=np.repeat(rows.times, 2)))
    monkeypatch.setattr("ontogeny._stats.series._MOST_POINTS", 2000)
    for other in (doubled, Mean.of_losses(losses, rows)):
        assert other.standard_error == pytest.approx(plain.standard_error, rel=0.01)
        assert other.effective_rows == pytest.approx(plain.effective_rows, rel=0.15)


def test_the_grouped_error_is_the_jackknife_s_and_near_that_of_statsmodels():
    losses, rows, _ = series.grouped(np.random.default_rng(0), 60)
    left_out = np.array([losses[rows.groups != group].mean() for group in range(60)])
    error = Mean.of(losses, rows).standard_error
    assert error == pytest.approx(np.sqrt(59 / 60 * ((left_out - losses.mean()) ** 2).sum()))
    oracle = sm.OLS(losses, np.ones(len(losses))).fit(cov_type="cluster", cov_kwds={"groups": rows.groups})
    assert error == pytest.approx(oracle.bse[0], rel=0.04)


@given(st.integers(2, 500), st.floats(0, 1))
def test_independent_errors_get_the_exact_binomial_interval(rows, share):
    errors = np.arange(rows) < round(share * rows)
    expected = stats.binomtest(int(errors.sum()), rows).proportion_ci()
    assert Mean.of_losses(errors).interval() == pytest.approx(tuple(expected), abs=1e-9)


def test_dependence_is_seen_and_sorting_by_label_is_not_taken_for_it():
    rng, labels = np.random.default_rng(0), np.repeat(np.arange(10), 200)
    assert all(looks_dependent(series.autoregressive(rng, 2000, 0.5)[0]) for _ in range(20))
    by_label = [rng.exponential(1 + labels) for _ in range(300)]
    assert np.mean([looks_dependent(losses) for losses in by_label]) > 0.9
    assert np.mean([looks_dependent(losses, labels) for losses in by_label]) <= 0.01
    assert looks_dependent((1 + labels) * series.autoregressive(rng, 2000, 0.9)[0], labels)


def test_the_mixing_rate_of_a_two_state_chain():
    errors = series.sticky(np.random.default_rng(0), 400_000, rate=0.3, stay=0.9)[0]
    assert mixing_coefficients(errors, [1, 10, 100]) == pytest.approx(
        2 * 0.21 * 0.9 ** np.array([1, 10, 100]), abs=0.006
    )


def test_the_auc_and_its_error():
    rng = np.random.default_rng(0)
    positive = rng.random(300) < 0.3
    draws = [(positive + rng.normal(size=300)).round(1) for _ in range(400)]
    means = [Mean.of(auc_values(positive, scores)) for scores in draws]
    assert means[0].value == pytest.approx(roc_auc_score(positive, draws[0]))
    assert means[0].standard_error == pytest.approx(np.std([mean.value for mean in means]), rel=0.15)


@given(st.integers(0, 100))
def test_a_split_keeps_groups_whole_and_classes_balanced(seed):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(12), 5)
    parts = Structure(groups).split(60, (0.5, 0.25, 0.25), rng)
    assert len(set(zip(groups, parts, strict=True))) == 12
    assert np.bincount(parts).tolist() == [30, 15, 15]
    parts = Structure().split(60, (0.6, 0.4), rng, groups)
    assert np.bincount(groups[parts == 0]).tolist() == [3] * 12


@pytest.mark.parametrize(("hurst", "rows"), [(0.7, 500), (0.7, 5000), (0.8, 2000), (0.9, 500), (0.9, 5000)])
def test_under_long_memory_the_interval_covers_or_is_doubted(hurst, rows):
    rng = np.random.default_rng(0)
    means = [Mean.of_losses(*series.long_memory(rng, rows, hurst)[:2]) for _ in range(500)]
    assert np.mean([covers(mean, 1) or bool(mean.doubts) for mean in means]) >= 0.93
    assert np.mean([covers(mean, 1) for mean in means]) >= 0.9


@pytest.mark.parametrize(("phi", "rows"), [(0, 500), (0.5, 2000), (0.9, 2000), (0.9, 10_000)])
def test_short_memory_is_not_taken_for_long(phi, rows):
    rng = np.random.default_rng(0)
    latent = [np.log(series.autoregressive(rng, rows, phi)[0]) for _ in range(300)]
    found = [long_run(each - each.mean()) for each in latent]
    assert np.mean([each.remembers for each in found]) <= 0.01
    assert np.mean([each.widened for each in found]) <= 0.1


@pytest.mark.parametrize("law", series.HEAVY_TAILS)
def test_on_heavy_tails_the_interval_covers_or_says_that_it_may_not(law):
    (draw, truth), rng = series.HEAVY_TAILS[law], np.random.default_rng(0)
    means = [mean_loss(draw(rng, 200), Structure()) for _ in range(600)]
    assert np.mean([covers(each, truth) or bool(each.doubts) for each in means]) >= 0.93


def test_a_column_of_losses_is_widened_as_squared_errors_are_and_light_tails_raise_no_doubt():
    rng = np.random.default_rng(0)
    heavy = rng.standard_t(5, 200) ** 2
    ours = mean_loss(heavy, Structure())
    assert ours.interval() == MSE.mean({"loss": heavy}, Structure()).interval()
    assert ours.half_width() > Mean.of_losses(heavy).half_width()
    assert not any(mean_loss(rng.exponential(size=1000), Structure()).doubts for _ in range(100))
