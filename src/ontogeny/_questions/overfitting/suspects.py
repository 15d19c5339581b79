"""Each training example's learning curve, and the examples that a run found hardest."""

from typing import TYPE_CHECKING

import numpy as np

from ontogeny._data.examples import Examples
from ontogeny._questions.history import REAL, SEEN, History
from ontogeny._questions.overfitting.schema import Suspect

if TYPE_CHECKING:
    from ontogeny._tasks.base import Splits

PICTURED = 24
_FEWEST_LISTED = 100
_MOST_LISTED = 1000


def learning_curves(history: History, seen: Examples) -> dict[str, np.ndarray]:
    """Columns with a row for each example. `fitted_at` is −1 where the last checkpoint is wrong."""
    losses = history[SEEN, "loss"]
    columns = {"row": seen.rows, "mean_loss": np.mean(losses, axis=0), "last_loss": losses[-1]}
    if not history["rivals", "rival"]:
        return columns
    fitted_at, forgotten = np.full(len(seen), -1), np.zeros(len(seen), int)
    for step, wrong in zip(history.steps, history[SEEN, "error"], strict=True):
        forgotten += wrong & (fitted_at >= 0)
        fitted_at = np.where(wrong, -1, np.where(fitted_at < 0, step or 0, fitted_at))
    return columns | {"fitted_at": fitted_at, "forgotten": forgotten}


def suspects_of(history: History, splits: "Splits", seen: Examples) -> list[Suspect]:
    """By mean loss across checkpoints: a wrong label is costly until it is learned by heart."""
    curves, usual = learning_curves(history, seen), splits.structure.mean(history[REAL, "loss"][-1])
    hardest = np.argsort(-curves["mean_loss"], kind="stable")[
        : np.clip(len(seen) // 10, _FEWEST_LISTED, _MOST_LISTED)
    ]
    rivals, losses, errors = (
        np.array([each[hardest] for each in history[names]]).T
        for names in (("rivals", "rival"), ("rivals", "rival_loss"), (SEEN, "error"))
    )
    suspects = []
    for rank, index in enumerate(hardest.tolist()):
        own = {name: column[index].item() for name, column in curves.items() if name != "row"}
        own["memorised"] = own["last_loss"] < usual / 2 < own["mean_loss"]
        if len(rivals):
            votes = np.bincount(rivals[rank], np.exp(losses[rank].min() - losses[rank]))
            wrong = errors[rank].mean()
            own["suggested"] = splits.used.classes[votes.argmax()] if wrong > 0 else None
            own["memorised"] = own["fitted_at"] >= 0 and wrong >= 0.4
            own["fitted_at"] = None if own["fitted_at"] < 0 else own["fitted_at"]
        suspects.append(Suspect(**dict(splits.task.show(seen, index, with_picture=rank < PICTURED)), **own))
    return suspects
