import numpy as np
import pytest
from scipy import special
from sklearn import metrics

from ontogeny._stats.metrics import METRICS, average_precision, macro_f1, ranking, root_mean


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
