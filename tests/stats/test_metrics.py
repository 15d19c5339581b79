from functools import partial

import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from ontogeny._stats.auc import ranking
from ontogeny._stats.metrics import METRICS, average_precision, macro_f1, part, root_mean
from ontogeny._stats.structure import Structure
from tests.predictions import SETTINGS, coverage


def two_classes(rng, count, digits):
    positive = rng.random(count) < 0.25
    return positive, (rng.normal(size=count) + 1.5 * positive).round(digits)


def several(rng, count, digits):
    targets = rng.choice(4, count, p=[0.5, 0.25, 0.15, 0.1])
    return targets, (rng.normal(size=(count, 4)) + 1.5 * np.eye(4)[targets]).round(digits)


def choices(rng, count, digits):
    targets, scores = several(rng, count, digits)
    return targets, scores.argmax(axis=1)


def auc_of_each(targets, scores):
    return metrics.roc_auc_score(np.eye(4)[targets], scores)


CASES = {
    "average precision": (two_classes, average_precision, metrics.average_precision_score),
    "macro F1": (choices, macro_f1, lambda *rows: metrics.f1_score(*rows, average="macro")),
    "ranking": (several, lambda *rows: ranking(*rows, most=4), auc_of_each),
    "RMSE": (
        lambda rng, count, digits: rng.normal(size=(2, count)).round(digits),
        lambda truth, guess: root_mean((truth - guess) ** 2),
        metrics.root_mean_squared_error,
    ),
}


@pytest.mark.parametrize("digits", [0, 8], ids=["ties", "no ties"])
@pytest.mark.parametrize("name", CASES)
def test_a_metric_is_that_of_scikit_learn(name, digits):
    draw, ours, theirs = CASES[name]
    rows = draw(np.random.default_rng(0), 300, digits)
    assert ours(*rows).mean() == pytest.approx(theirs(*rows), rel=1e-12)


@pytest.mark.parametrize("digits", [0, 8], ids=["ties", "no ties"])
@pytest.mark.parametrize("name", CASES)
def test_each_row_s_value_is_its_jackknife_pseudo_value(name, digits):
    """They agree to first order, so up to a few parts in the rows of the rarest class."""
    (draw, ours, _), count = CASES[name], 600
    rows = draw(np.random.default_rng(1), count, digits)
    values = ours(*rows)
    without = [ours(*(np.delete(each, row, axis=0) for each in rows)).mean() for row in range(count)]
    pseudo = count * values.mean() - (count - 1) * np.array(without)
    assert np.sqrt(np.mean((values - pseudo) ** 2)) < 0.05 * pseudo.std()


def test_accuracy_and_loss_are_those_of_scikit_learn_and_badness_is_lower_when_better():
    targets, scores = several(np.random.default_rng(0), 200, 8)
    chances = special.softmax(scores, axis=1)
    rows = {"loss": -np.log(chances[np.arange(200), targets]), "error": scores.argmax(axis=1) != targets}
    accuracy = metrics.accuracy_score(targets, scores.argmax(axis=1))
    assert METRICS["accuracy"].values(rows).mean() == pytest.approx(accuracy)
    assert METRICS["accuracy"].badness(rows).mean() == pytest.approx(1 - accuracy)
    assert METRICS["loss"].badness(rows).mean() == pytest.approx(metrics.log_loss(targets, chances))


def test_degenerate_rows_have_a_value():
    positive = np.arange(10) < 3
    assert average_precision(positive, np.zeros(10)).mean() == pytest.approx(0.3)
    assert average_precision(np.zeros(10, bool), np.arange(10.0)).tolist() == [0] * 10
    assert root_mean(np.zeros(3)).tolist() == [0] * 3
    assert ranking(np.zeros(5, int), np.ones((5, 2)), most=2).tolist() == [0.5] * 5


def test_macro_f1_counts_a_class_that_is_only_predicted_and_not_one_that_is_absent():
    targets, predicted = np.array([0, 0, 3, 3]), np.array([0, 1, 3, 3])
    assert macro_f1(targets, predicted).mean() == pytest.approx(
        metrics.f1_score(targets, predicted, average="macro")
    )


def judged(kind, rng, count):
    """The scores of a model, and what scikit-learn takes: the truth, the choices and the probabilities."""
    if kind == "values":
        truth = rng.normal(size=(count, 1)) + 5
        residual = rng.normal(size=(count, 1)) / 2
        rows = {"truth": truth, "residual": residual, "loss": residual[:, 0] ** 2}
        return rows | {"error": np.abs(residual[:, 0])}, (truth, truth + residual, None)
    if kind == "two":
        positive, margin = two_classes(rng, count, 1)
        targets, chances = positive.astype(int), special.expit(np.stack([1 - margin, margin - 1], axis=1))
        rows, given = {"positive": positive, "margin": margin}, chances[:, 1]
    else:
        targets, scores = several(rng, count, 8)
        given = chances = special.softmax(scores, axis=1)
        rows = {"probabilities": chances}
    predicted = chances.argmax(axis=1)
    rows |= {"target": targets, "predicted": predicted, "error": predicted != targets}
    return rows | {"loss": -np.log(chances[np.arange(count), targets])}, (targets, predicted, given)


OF_CHOICES = {
    "error": metrics.zero_one_loss,
    "accuracy": metrics.accuracy_score,
    "balanced_accuracy": metrics.balanced_accuracy_score,
    "f1": metrics.f1_score,
    "macro_f1": partial(metrics.f1_score, average="macro"),
    "mae": metrics.mean_absolute_error,
    "mse": metrics.mean_squared_error,
    "rmse": metrics.root_mean_squared_error,
    "r2": metrics.r2_score,
}
OF_PROBABILITIES = {
    "loss": metrics.log_loss,
    "log_loss": metrics.log_loss,
    "auc": partial(metrics.roc_auc_score, multi_class="ovr"),
    "average_precision": metrics.average_precision_score,
}
NAMED = [
    (name, kind)
    for name, metric in METRICS.items()
    for kind in (["values"] if metric.judges == "values" else ["two", "several"])
    if (name, kind) != ("f1", "several")
]


@pytest.mark.parametrize(("name", "kind"), NAMED)
def test_a_named_metric_is_that_of_scikit_learn_under_any_weights(name, kind):
    rng, metric = np.random.default_rng(2), METRICS[name]
    rows, (truth, choices, chances) = judged(kind, rng, 200)
    theirs, given = (OF_CHOICES[name], choices) if name in OF_CHOICES else (OF_PROBABILITIES[name], chances)
    assert metric.can_score(rows)
    for weights in (None, rng.random(200), rng.poisson(1, 200)):
        expected = theirs(truth, given, sample_weight=weights)
        assert metric.value(rows, weights=weights) == pytest.approx(expected, rel=1e-10)
    assert metric.mean(rows, Structure(np.arange(200) // 5)).value == pytest.approx(theirs(truth, given))
    assert metric.from_badness(metric.badness(rows).mean()) == pytest.approx(theirs(truth, given))


@pytest.mark.parametrize(("name", "kind"), NAMED)
def test_a_row_s_value_is_the_slope_of_the_metric_in_its_weight(name, kind):
    metric, (rows, _) = METRICS[name], judged(kind, np.random.default_rng(3), 60)
    value, nudged = metric.value(rows), 1 + 1e-6 * np.eye(60)
    slopes = [(metric.value(rows, weights=weights) - value) * 60 / 1e-6 for weights in nudged]
    assert metric.values(rows) - value == pytest.approx(slopes, abs=1e-4)


@pytest.mark.parametrize("name", ["balanced_accuracy", "macro_f1"])
def test_counts_of_classes_score_as_the_classes_do(name):
    rng = np.random.default_rng(4)
    rows, weights = judged("several", rng, 80)[0], rng.poisson(1, 80)
    counts, called = np.eye(4, dtype=int)[rows["target"]], np.eye(4, dtype=int)[rows["predicted"]]
    counted = {"class_counts": counts, "class_hits": counts * called, "class_called": called}
    metric = METRICS[name]
    assert metric.values(counted) == pytest.approx(metric.values(rows))
    assert metric.value(counted, weights=weights) == pytest.approx(
        metric.value(part(rows, np.repeat(np.arange(80), weights)))
    )


def test_r2_averages_its_outputs_and_knows_constant_ones():
    truth, residual = np.random.default_rng(5).normal(size=(2, 50, 4)) * [1, 9, 1, 1]
    truth[:, 2:], residual[:, 3] = 0.1, 0
    expected = (2 * metrics.r2_score(truth[:, :2], (truth + residual)[:, :2]) + 0 + 1) / 4
    assert METRICS["r2"].value({"truth": truth, "residual": residual}) == pytest.approx(expected)


def test_a_difference_is_the_first_minus_the_second():
    rows, _ = judged("two", np.random.default_rng(6), 300)
    blurred = rows | {"margin": rows["margin"] + np.random.default_rng(7).normal(size=300)}
    auc = METRICS["auc"]
    difference = auc.difference(rows, blurred, Structure())
    assert difference.value == pytest.approx(auc.value(rows) - auc.value(blurred))
    assert difference.interval()[0] > 0


@pytest.mark.long
@pytest.mark.parametrize(
    "setting", ["Even, 50", "3% positive, 500", "20% positive, 12 groups", "Normal, 40", "Normal, 12 groups"]
)
def test_each_metric_s_interval_covers_and_so_does_that_of_a_difference(setting):
    """At 95%, a cell of 600 runs falls below 92.5% once in 300."""
    found = coverage(SETTINGS[setting], 600, np.random.default_rng(0), population=300_000)
    assert all(min(shares[0], shares[3]) >= 0.925 for shares in found.values()), found
