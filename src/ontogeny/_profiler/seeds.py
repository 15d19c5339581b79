"""Several runs as seeds of one experiment."""

from collections.abc import Sequence

from ontogeny._profiler.schema import Summary
from ontogeny._questions.order.schema import across_seeds
from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.profile import RunResult

_LARGEST_AGREEING_RATIO = 2.0


def summarise(runs: Sequence[RunResult]) -> Summary:
    answered, orders, disagreements = [run for run in runs if run.order.clones], across_seeds(runs), []
    for order in orders:
        earliest, latest = order.learned_at_range or (0, 0)
        if len(set(order.statuses)) > 1:
            each = (
                f"{status.replace('_', ' ')} in {run.name}"
                for run, status in zip(answered, order.statuses, strict=True)
            )
            disagreements.append(f"The runs disagree on order {order.order}: {', '.join(each)}.")
        elif latest > _LARGEST_AGREEING_RATIO * earliest:
            span = f"from step {earliest:,.0f} to step {latest:,.0f}"
            disagreements.append(f"The runs disagree on when order {order.order} was learned: {span}.")
    for question in (each.name for each in QUESTIONS):
        verdicts = {
            run.name: verdict for run in runs if (verdict := getattr(getattr(run, question), "verdict", None))
        }
        if len(set(verdicts.values())) > 1:
            each = (f"{verdict} in {name}" for name, verdict in verdicts.items())
            disagreements.append(f"The runs disagree on {question}: {', '.join(each)}.")
    return Summary(runs=len(runs), order=tuple(orders), disagreements=tuple(disagreements))
