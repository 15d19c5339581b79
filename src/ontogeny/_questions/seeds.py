"""Several runs as seeds of one experiment."""

from collections.abc import Sequence
from statistics import geometric_mean

from ontogeny._schema.order import OrderAcrossSeeds
from ontogeny._schema.result import RunResult, Summary

_LARGEST_AGREEING_RATIO = 2.0


def summarise(runs: Sequence[RunResult]) -> Summary:
    answered = [run for run in runs if run.order.clones]
    orders, disagreements = [], []
    for clones in zip(*(run.order.clones for run in answered), strict=True):
        order, statuses = clones[0].order, tuple(clone.status for clone in clones)
        steps = [clone.learned_at for clone in clones if clone.learned_at]
        orders.append(
            OrderAcrossSeeds(
                order=order,
                statuses=statuses,
                learned_at_mean=geometric_mean(steps) if steps else None,
                learned_at_range=(min(steps), max(steps)) if steps else None,
            )
        )
        if len(set(statuses)) > 1:
            each = (
                f"{status.replace('_', ' ')} in {run.name}"
                for run, status in zip(answered, statuses, strict=True)
            )
            disagreements.append(f"The runs disagree on order {order}: {', '.join(each)}.")
        elif steps and max(steps) > _LARGEST_AGREEING_RATIO * min(steps):
            span = f"from step {min(steps):,.0f} to step {max(steps):,.0f}"
            disagreements.append(f"The runs disagree on when order {order} was learned: {span}.")
    for question in ("overfitting", "features"):
        verdicts = {
            run.name: getattr(run, question).verdict for run in runs if getattr(run, question).verdict
        }
        if len(set(verdicts.values())) > 1:
            each = (f"{verdict} in {name}" for name, verdict in verdicts.items())
            disagreements.append(f"The runs disagree on {question}: {', '.join(each)}.")
    return Summary(runs=len(runs), order=tuple(orders), disagreements=tuple(disagreements))
