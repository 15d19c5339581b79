"""Whether a run beats the predictor that ignores its input."""

from collections.abc import Iterator

from ontogeny._questions.history import REAL, History
from ontogeny._runtime.notes import noted
from ontogeny._schema.base import Assumption
from ontogeny._schema.profile import Baseline, Diagnosed
from ontogeny._stats.course import is_clear
from ontogeny._stats.intervals import Mean
from ontogeny._tasks.base import Splits
from ontogeny._views.words import score

_LEAST_GAIN = 0.01
"""As a part of the baseline's loss."""
_RANKS_WELL = 0.6
_FEWEST_ROWS = 50


def judge_baseline(history: History, splits: Splits) -> Baseline:
    """A classifier that ranks well has beaten it, whatever its loss. An untrained one may rank by luck."""
    structure, guess, tries = splits.structure, splits.baseline.scores, 2 * len(history)
    loss = structure.mean(guess["loss"])
    gains = [(Mean.of(guess["loss"] - each, structure), _LEAST_GAIN * loss) for each in history[REAL, "loss"]]
    trained = history[REAL, "ranking"][int(history.steps[0] == 0 and len(history) > 1) :]
    gains += [(Mean.of(each - 0.5, structure), _RANKS_WELL - 0.5) for each in trained]
    beaten: bool | None = any(is_clear(gain, size, tries) for gain, size in gains)
    if not beaten and len(splits.real) < _FEWEST_ROWS and any(gain.value > size for gain, size in gains):
        beaten = None
    return Baseline(
        name=splits.baseline.name, loss=loss, score=splits.metric.mean(guess, structure).value, beaten=beaten
    )


def baseline_findings(history: History, splits: Splits, baseline: Baseline) -> Iterator[Diagnosed]:
    if baseline.beaten:
        return
    metric, course = splits.metric, history.course(REAL, splits.metric, splits.structure)
    best = metric.mean(history.measured[course.best()][REAL], splits.structure).value
    told = (
        f"the best {metric.title} is {score(metric, best)}, and ignoring the input gives "
        f"{score(metric, baseline.score)} ({baseline.name})."
    )
    if baseline.beaten is None:
        message = f"{len(splits.real)} rows cannot show whether the model beats its baseline: {told}"
        yield history.finding(
            "no_better_than_baseline", "caution", None, message, "Hold out a few hundred rows."
        )
        return
    guesses = " ".join(f"{each.about.capitalize()}: {each.assumed}" for each in noted(Assumption))
    remedy = (
        "Check first that the inputs reach the model as they did in training, then the labels and the "
        "learning rate."
    )
    message = f"No checkpoint clearly beats the baseline: {told}"
    yield history.finding(
        "no_better_than_baseline", "problem", None, message, f"{remedy} This was assumed. {guesses}"
    )
