"""What ignoring the input scores. The training rows are unknown, so it is fitted to the held-out ones."""

import numpy as np

from ontogeny._commands.baseline import Baseline, Guess, guess_classes, guess_values, recalls_well
from ontogeny._commands.holdout.scoring import Predictions
from ontogeny._stats.metrics import AUC, AVERAGE_PRECISION, F1, GIVEN_LOSS, LOG_LOSS, MAE, R2, RMSE, RowScores
from ontogeny._stats.structure import Structure


def baselines_of(given: Predictions, cap: float | None) -> dict[str, Baseline]:
    """The same baseline for each model, with whether that one beats it."""
    metric, truth, structure = given.metric, given.labels, given.structure
    if truth is None or metric is GIVEN_LOSS:
        return {}
    if metric.by_class:
        return _by_class(given, truth)
    if metric.judges == "values":
        guess = guess_values(truth, truth, structure, "mae" if metric is MAE else "mse", cap)
    else:
        guess = guess_classes(truth, truth, "log_loss" if metric is LOG_LOSS else "error")
    weights = np.ones(1) if given.weights is None else given.weights
    guess = Guess(guess.name, weights * guess.losses.clip(max=cap or np.inf))
    score = float(guess.losses.mean())
    if metric is R2:
        spread = np.mean(weights * (truth - np.mean(weights * truth)) ** 2)
        score = 0.0 if guess.name == "mean" else 1 - score / spread
    else:
        score = score**0.5 if metric is RMSE else metric.from_badness(score)

    def losses(scores: RowScores) -> np.ndarray:
        if metric is R2:
            return scores["residual"] ** 2
        return scores["loss"] if metric is RMSE else metric.badness(scores)

    return {
        name: _judged(
            given, name, guess.name, score, guess.against(weights * losses(scores), structure).beaten
        )
        for name, scores in given.models.items()
    }


def _by_class(given: Predictions, truth: np.ndarray) -> dict[str, Baseline]:
    """No guess that ignores the input has a balanced accuracy or a macro F1 above 1 / classes."""
    metric, scores = given.metric, given.models[given.first]
    share = np.average(scores["positive"], weights=given.weights) if "positive" in scores else None
    name, score = "guessing", 1 / len(np.unique(truth))
    if metric is F1 and share is not None:
        name, score = "positive_class", 2 * share / (1 + share)
    elif metric is AUC:
        name, score = "chance", 0.5
    elif metric is AVERAGE_PRECISION:
        name, score = "chance", score if share is None else share
    return {
        model: _judged(given, model, name, score, mean.interval()[0] > score)
        for model, mean in given.means.items()
    }


def _judged(given: Predictions, model: str, name: str, score: float, clear: bool) -> Baseline:
    ranks = not clear and given.metric is not AUC and _tells_apart(given.models[model], given.structure)
    return Baseline(name=name, score=score, beaten=clear or ranks, by_ranking=ranks)


def _tells_apart(scores: RowScores, structure: Structure) -> bool:
    """Whether its AUC or its mean recall is clearly above chance."""
    if AUC.can_score(scores) and AUC.mean(scores, structure).interval()[0] > 0.5:
        return True
    return "predicted" in scores and recalls_well(
        scores["target"], 1.0 * (scores["predicted"] != scores["target"]), structure
    )
