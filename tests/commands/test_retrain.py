from functools import partial

import numpy as np
import pytest
import torch
from sklearn.datasets import load_digits
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import pairwise_distances, roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import ontogeny
from ontogeny._research.lab import double_descent
from ontogeny._research.lab.attention.data import Patches
from ontogeny._research.lab.attention.networks import Attention
from ontogeny._research.lab.attention.simulator import Simulator
from tests.cli.run import invoke


def retrained(recipe, **options):
    return ontogeny.retrain(recipe, progress=False, **options).retrain


def clusters(rows, seed, width=5, apart=3.0, classes=2):
    rng = np.random.default_rng(seed)
    y = np.arange(rows) % classes
    return rng.normal(size=(rows, width)) + apart * 2**0.5 * np.eye(width)[y], y


@pytest.mark.parametrize("classes", [2, 5])
def test_one_nearest_neighbour_is_tempered(classes, tmp_path):
    data = {"train": clusters(400, 0, classes=classes), "test": clusters(1000, 1, classes=classes)}
    answer = retrained(KNeighborsClassifier(1), vary="noise", **data, out=tmp_path)
    assert (answer.verdict, answer.kappa.mean) == ("tempered", pytest.approx(1, abs=0.15))
    assert ontogeny.load(tmp_path).retrain == answer


def test_the_attention_model_at_high_snr_is_benign():
    patches, network, rng = Patches(), Attention(), torch.Generator().manual_seed(0)
    factors = patches.factors([60], torch.float32)

    class Fitted:
        def __init__(self, x, y, seed):
            weights = network.start(patches.width, torch.Generator().manual_seed(seed), torch.float32)
            self.simulator = Simulator(network, weights, torch.tensor(x), torch.tensor(y), factors)
            self.products = self.simulator.train(1000, 0.01).products

        def predict(self, x):
            return self.simulator.outputs(self.products, torch.tensor(x))[0].sign().numpy()

    train, test = (patches.draw(rows, rng, torch.float32, training=False) for rows in (32, 64))
    answer = retrained(Fitted, train=train, test=test, vary="noise", noise=[0.25], repeats=3)
    assert (answer.verdict, answer.noise[1].flips_fitted) == ("benign", 1)


def test_the_interpolation_peak_is_catastrophic():
    train, test = ((x, 2 * y - 1) for x, y in (clusters(100, 0, 104, 30), clusters(1000, 1, 104, 30)))
    assert retrained(LinearRegression(), train=train, test=test, vary="noise").verdict == "catastrophic"


@pytest.mark.parametrize(
    ("recipe", "apart", "reason"),
    [
        (KNeighborsClassifier(1), 0, "where guessing gives"),
        (DummyClassifier(), 3, "where guessing gives"),
        (LogisticRegression(), 3, "hardly overfits"),
    ],
)
def test_a_model_at_chance_or_one_that_ignores_the_flips_gets_no_verdict(recipe, apart, reason, tmp_path):
    answer = retrained(recipe, train=clusters(400, 0, apart=apart), vary="noise", repeats=3, out=tmp_path)
    assert (answer.status, answer.verdict) == ("undecided", None) and reason in answer.reason


def test_memorisation_matches_the_exact_values_of_one_nearest_neighbour(tmp_path):
    rng, (x, y) = np.random.default_rng(0), load_digits(return_X_y=True)
    x, y, flipped = x[:600] + 1e-3 * rng.normal(size=(600, 64)), y[:600], rng.choice(600, 30, replace=False)
    y[flipped] = (y[flipped] + rng.integers(1, 10, 30)) % 10
    chances = 420 / (600 - np.arange(1, 180))
    weights = chances * np.r_[1, np.cumprod(1 - chances)[:-1]]
    exact = 1 - (y[pairwise_distances(x).argsort(axis=1)[:, 1:180]] == y[:, None]) @ weights
    answer = retrained(KNeighborsClassifier(1), train=(x, y), vary="subsets", repeats=200, out=tmp_path)
    assert np.sqrt(np.mean((answer.scores - exact) ** 2)) <= 0.035
    assert roc_auc_score(np.isin(np.arange(600), flipped), answer.scores) > 0.97
    assert answer.verdict == "memorises" and exact[[each.row for each in answer.memorised]].min() > 0.02


def test_coin_flips_memorise_nothing_and_a_few_fits_cannot_tell():
    options = {"train": clusters(500, 0), "vary": "subsets"}
    coin = DummyClassifier(strategy="uniform")
    assert retrained(coin, repeats=40, **options).verdict == "no_memorisation"
    assert retrained(coin, repeats=5, **options).status == "undecided"


@pytest.mark.long
def test_more_data_hurts_ridgeless_regression_and_not_tuned_ridge():
    verdicts = {0: [], double_descent.TUNED: []}
    for seed in range(40):
        rng = np.random.default_rng(seed)
        data = {"train": double_descent.draw(150, rng), "test": double_descent.draw(300, rng)}
        for penalty, found in verdicts.items():
            found.append(
                retrained(partial(double_descent.fit, penalty), vary="size", seed=seed, **data).verdict
            )
    assert verdicts[0].count("hurts") >= 38
    assert (
        verdicts[double_descent.TUNED].count("hurts") <= 2
        and verdicts[double_descent.TUNED].count("helps") >= 38
    )


def test_the_forecast_is_near_what_twice_the_data_gives(tmp_path):
    rng = np.random.default_rng(0)
    data = {"train": double_descent.draw(400, rng), "test": double_descent.draw(4000, rng)}
    answer = retrained(partial(double_descent.fit, 12.5), vary="size", out=tmp_path, **data)
    assert (answer.forecast.size, answer.forecast.loss.mean) == (
        800,
        pytest.approx(0.25 + double_descent.excess_risk(800), rel=0.08),
    )


@pytest.mark.parametrize(("drift", "hurts"), [(3, True), (0, False)])
def test_older_rows_hurt_under_drift(drift, hurts):
    rng, times = np.random.default_rng(0), np.random.default_rng(1).permutation(1200)
    x = rng.normal(size=1200)
    table = {
        "x": x,
        "day": times,
        "y": x * (1 + drift * np.minimum(times / 700, 1)) + 0.5 * rng.normal(size=1200),
    }
    answer = retrained(LinearRegression(), train=table, vary="size", time_column="day", repeats=8)
    assert (answer.grows_by, answer.verdict == "hurts") == ("time", hurts)


def test_groups_are_added_and_left_out_whole():
    x, y = clusters(120, 0)
    sizes = []

    def fit(x, y, seed):
        sizes.append(len(x))
        return DummyClassifier().fit(x, y)

    for vary in ("size", "subsets"):
        retrained(
            fit, train={"x": x, "y": y, "who": np.arange(120) // 6}, vary=vary, group_column="who", repeats=3
        )
    assert len(set(sizes)) > 4 and all(size % 6 == 0 for size in sizes)


RECIPE = """
import pathlib, torch

def fit(x, y, seed):
    here = pathlib.Path(__file__).parent
    with open(here / "calls", "a") as calls:
        calls.write(".")
    if (here / "broken").exists() and len(x) > 30:
        raise ZeroDivisionError("too many rows")
    model = torch.nn.Linear(5, 2)
    model.weight.data += torch.tensor([x[y == 0].mean(0).tolist(), x[y == 1].mean(0).tolist()])
    return model
"""


def test_a_recipe_that_raises_shows_its_traceback_and_the_rerun_resumes(tmp_path):
    np.savez(tmp_path / "data.npz", **dict(zip("xy", clusters(100, 0), strict=True)))
    (tmp_path / "recipe.py").write_text(RECIPE)
    (tmp_path / "broken").touch()

    def run(out="out", **more):
        (tmp_path / "calls").write_text("")
        options = {"train": tmp_path / "data.npz", "vary": "size", "sizes": "10,20,60", "repeats": 3}
        return invoke(
            "retrain", f"{tmp_path}/recipe.py:fit", "--json", out=tmp_path / out, **options, **more
        ), len((tmp_path / "calls").read_text())

    failed, _ = run()
    assert (
        failed.exit_code == 2
        and 'recipe.py", line 9, in fit' in failed.stderr
        and "_measure" not in failed.stderr
    )
    (tmp_path / "broken").unlink()
    resumed, calls = run()
    assert (resumed.exit_code, calls, run()[1]) == (0, 3, 0)
    assert run("other", workers=2)[0].stdout == resumed.stdout
    (tmp_path / "recipe.py").write_text(RECIPE.replace("+=", "-="))
    assert run()[1] == 9


def test_a_changed_closure_or_estimator_is_not_answered_from_the_cache(tmp_path):
    options = {
        "train": clusters(200, 0, apart=1),
        "vary": "size",
        "repeats": 3,
        "sizes": [20, 100],
        "cache": tmp_path,
    }
    for make in (KNeighborsClassifier, lambda k: lambda x, y, seed: KNeighborsClassifier(k).fit(x, y)):
        assert retrained(make(1), **options).sizes != retrained(make(9), **options).sizes


def test_a_fit_is_made_again_once_a_file_that_the_recipe_reads_has_changed(tmp_path):
    settings, log = tmp_path / "neighbours.txt", tmp_path / "log"

    def fit(x, y, seed):
        with log.open("a") as handle:
            handle.write(".")
        return KNeighborsClassifier(int(settings.read_text())).fit(x, y)

    options = {"train": clusters(200, 0, apart=1), "vary": "size", "repeats": 3, "sizes": [20, 100]}
    settings.write_text("1")
    first, again = (retrained(fit, **options, cache=tmp_path / "cache") for _ in range(2))
    assert first == again and len(log.read_text()) == 6
    settings.write_text("15")
    assert retrained(fit, **options, cache=tmp_path / "cache").sizes != first.sizes


class Constant:
    def __init__(self, value):
        self.value = value

    def predict(self, x):
        return np.full(len(x), self.value)


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_regressor_that_diverges_is_refused_or_named(value):
    x = np.random.default_rng(0).normal(size=(100, 3))
    options = {"train": (x, x[:, 0]), "vary": "size", "sizes": [10, 70], "repeats": 3, "progress": False}
    with pytest.raises(ontogeny.InputError, match="NaN or infinity"):
        ontogeny.retrain(lambda x, y, seed: Constant(value), **options)
    report = ontogeny.retrain(
        lambda x, y, seed: Constant(value) if len(x) < 20 else LinearRegression().fit(x, y), **options
    )
    (warning,) = report.warnings
    assert warning.code == "non_finite" and "3 of 6 fits" in warning.message


@pytest.mark.parametrize("vary", ["noise", "size", "subsets"])
@pytest.mark.parametrize("apart", [0, 3])
def test_a_recipe_that_does_not_beat_the_baseline_has_that_as_its_headline(vary, apart):
    report = ontogeny.retrain(
        KNeighborsClassifier(1), train=clusters(200, 0, apart=apart), vary=vary, repeats=3, progress=False
    )
    baseline = report.retrain.baseline
    assert (baseline.beaten, baseline.score) == (apart > 0, pytest.approx(0.5, abs=0.05))
    assert repr(report).startswith("The recipe is not significantly better") == (apart == 0)


def test_a_regressor_s_baseline_is_the_training_mean():
    rng = np.random.default_rng(0)
    train, test = ((rng.normal(size=(100, 2)), rng.random(100)) for _ in range(2))
    answer = retrained(lambda x, y, seed: Constant(30), train=train, test=test, vary="size", repeats=3)
    assert answer.baseline.score == pytest.approx(np.mean((test[1] - train[1].mean()) ** 2))
    assert not answer.baseline.beaten
