"""Each set of held-out targets, followed through the run."""

from ontogeny._questions.history import REAL, SEEN, History
from ontogeny._schema.profile import Curve
from ontogeny._stats.metrics import LOSS
from ontogeny._tasks.base import Splits


def curve_of(history: History, splits: Splits) -> Curve:
    metric, structure = splits.metric, splits.structure
    means = [metric.mean(each[REAL], structure) for each in history.measured]
    trained = [metric.values(each[SEEN]) for each in history.measured if SEEN in each]
    return Curve(
        name="test",
        unit=splits.task.unit if metric is LOSS else metric.name,
        value=history.spread(each.value for each in means),
        interval=history.spread(each.interval() for each in means),
        train_value=history.means(trained, splits.seen.structure) if splits.seen else (),
        baseline=metric.mean(splits.baseline.scores, structure).value,
        documents=len(splits.real) if structure.groups is None else structure.groups.max() + 1,
    )
