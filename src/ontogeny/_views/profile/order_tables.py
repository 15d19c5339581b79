"""The order question's table."""

from ontogeny._schema.order import Clone
from ontogeny._schema.result import ProfileResult, RunResult
from ontogeny._views.profile.order_sentences import is_snapshot, last_index
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import number, step_with_interval, with_interval

_SNAPSHOT_STATUSES = {"before_first_checkpoint": "held", "learning": "partly held", "not_started": "not held"}


def grids(result: ProfileResult) -> list[Grid]:
    return [_grid(run) for run in result.runs if run.order.clones]


def _grid(run: RunResult) -> Grid:
    last, snapshot = last_index(run), is_snapshot(run)
    columns = [
        Column("Order"),
        Column("Status"),
        Column("Learned at step", "estimate"),
        Column("Share" if snapshot else "Last share", "estimate"),
        Column("Reliability", "diagnostic"),
    ]
    rows = [
        [
            str(clone.order),
            (_SNAPSHOT_STATUSES if snapshot else {}).get(clone.status, clone.status.replace("_", " ")),
            step_with_interval(clone.learned_at, clone.learned_at_interval),
            with_interval(clone.share[last], clone.share_interval[last]),
            number(clone.reliability),
        ]
        for clone in run.order.clones
    ]
    if snapshot:
        columns.pop(2)
        rows = [row[:2] + row[3:] for row in rows]
    notes = [
        _note(clone)
        for clone in run.order.clones
        if clone.reason and clone.status != "before_first_checkpoint"
    ]
    if budgets := [clone.budget for clone in run.order.clones if clone.budget]:
        most = max(budgets, key=lambda budget: budget.steps)
        notes.append(f"Each generator got up to {most.steps:,} steps, over {most.tokens:,} tokens.")
    return Grid(run.name, columns, rows, notes)


def _note(clone: Clone) -> str:
    return f"Order {clone.order}: {clone.reason} {clone.remedy or ''}".strip()
