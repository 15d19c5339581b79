"""Each training example's learning curve, and the examples that a run found hardest."""

import numpy as np

from ontogeny._measure.scores import REAL, SEEN
from ontogeny._questions.evidence import History, SeenRows
from ontogeny._schema.overfitting import Suspect

PICTURED = 24
_FEWEST_LISTED = 100
_MOST_LISTED = 1000


def learning_curves(history: History, seen: SeenRows) -> dict[str, np.ndarray]:
    """Columns with a row for each example. `fitted_at` is −1 where the last checkpoint is wrong."""
    columns = {
        "row": seen.places,
        "mean_loss": np.sum([scores.losses[SEEN] / len(history) for scores in history.scores], axis=0),
        "last_loss": history.scores[-1].losses[SEEN],
    }
    if not seen.classes:
        return columns
    fitted_at, forgotten = np.full(len(seen.places), -1), np.zeros(len(seen.places), int)
    for step, scores in zip(history.steps, history.scores, strict=True):
        wrong = scores.errors[SEEN]
        forgotten += wrong & (fitted_at >= 0)
        fitted_at = np.where(wrong, -1, np.where(fitted_at < 0, step or 0, fitted_at))
    return columns | {"fitted_at": fitted_at, "forgotten": forgotten}


def suspects_of(history: History, seen: SeenRows) -> list[Suspect]:
    """By mean loss across checkpoints: a wrong label is costly until it is learned by heart."""
    curves = learning_curves(history, seen)
    count = int(np.clip(len(seen.places) // 10, _FEWEST_LISTED, _MOST_LISTED))
    usual = float(history.scores[-1].losses[REAL].mean())
    suspects = []
    for rank, index in enumerate(np.argsort(-curves["mean_loss"], kind="stable")[:count].tolist()):
        own = {name: column[index].item() for name, column in curves.items() if name != "row"}
        own["memorised"] = own["last_loss"] < usual / 2 < own["mean_loss"]
        if seen.classes:
            losses = np.array([scores.arrays["rival_loss"][index] for scores in history.scores])
            votes = np.bincount(
                [scores.arrays["rival"][index] for scores in history.scores], np.exp(losses.min() - losses)
            )
            wrong = np.mean([scores.errors[SEEN][index] for scores in history.scores])
            own["suggested"] = seen.classes[votes.argmax()] if wrong > 0 else None
            own["memorised"] = own["fitted_at"] >= 0 and wrong >= 0.4
            own["fitted_at"] = None if own["fitted_at"] < 0 else own["fitted_at"]
        suspects.append(Suspect(**dict(seen.show(index, rank < PICTURED)), **own))
    return suspects
