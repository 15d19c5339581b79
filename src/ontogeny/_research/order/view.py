"""How the order question is shown."""

from dataclasses import replace

from ontogeny._questions.question import QuestionView
from ontogeny._research.order import sentences as wording
from ontogeny._research.order.figures import pictures, share_lines
from ontogeny._research.order.schema import Clone, OrderAnswer
from ontogeny._research.words import order_name
from ontogeny._schema.base import Series
from ontogeny._schema.chart import Chart
from ontogeny._schema.profile import Profile, RunResult
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.checkpoints import is_snapshot, last_index
from ontogeny._views.drawings import Plot
from ontogeny._views.sections import Folded, Fragment, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import clock, number, step_with_interval, with_interval

_SNAPSHOT_STATUSES = {"before_first_checkpoint": "held", "learning": "partly held", "not_started": "not held"}


_GAUSSIAN = (
    "A clone is synthetic data that keeps each class's mean (order 1), or its mean and covariance (order 2), "
    "and nothing else.",
    "Gaussian classifiers of each order are fitted to two halves of the training rows. On real rows, a share "
    "measures how far the model's log-probabilities follow what an order adds to the one below it. Order 2 "
    "includes a covariance that the classes share. The clones are those of Refinetti, Ingrosso and Goldt "
    "(ICML 2023).",
)

sentences = wording.sentences


def sections(result: Profile) -> list[Section]:
    if not (runs := [run for run in result.runs if run.order.clones]):
        return []
    lead, method = _GAUSSIAN if result.generator == "gaussian" else _explained(result, runs[0].order)
    tables = [replace(_grid(run), title=run.name * (len(result.runs) > 1)) for run in runs]
    title = "Which orders the model holds" if all(map(is_snapshot, runs)) else "In which order it learned"
    drawn = {each.name: each for each in pictures(result, runs) if each}
    shown = [
        drawn.pop(name, None) for name in ("gallery", "shares" if "shares" in drawn else "loss-on-clones")
    ]
    more = Folded("Each order in numbers, and the scores on the clones", [*tables, *drawn.values()])
    cards = Section(
        "The clones", [Fragment("_research/order/cards.html", {"order_name": order_name})], is_appendix=True
    )
    return [
        Section(title, [" ".join(sentences(result)), lead, *shown, more], method),
        *[cards] * (result.generator != "gaussian"),
    ]


def lane(result: Profile) -> Plot | None:
    """The first run's orders, for the timeline."""
    lines, pins = share_lines(result.runs[:1]) if result.runs[0].order.clones else ([], [])
    named = [
        each.model_copy(update={"band": (), "label": order_name(each.colour, result.generator)})
        for each in lines
    ]
    chart = Chart(
        name="orders", title="Order of learning", caption="", y_label="how much of each is held", lines=named
    )
    return Plot(chart, pins, True) if lines else None


def facts(result: Profile) -> str:
    rows = f"{'a sample of ' * result.data.fit_sampled}{result.data.fit_rows:,} other rows"
    return f"Generators were fitted to {rows}." * bool(result.runs[0].order.clones)


def place(result: Profile) -> int:
    """A language model's report opens with its orders, and any other ends with them."""
    return -2 if result.data.vocabulary else 2


def quantity_name(quantity: str, result: Profile) -> str | None:
    """What a comparison of experiments calls `share_2` or `learned_at_2`."""
    kind, _, order = quantity.rpartition("_")
    if not order.isdigit():
        return None
    return f"{'last share of' if kind == 'share' else 'step for'} {order_name(int(order), result.generator)}"


def _explained(result: Profile, answer: OrderAnswer) -> tuple[str, str]:
    lead = (
        "The order of an interaction counts the tokens that act together, the predicted one included, at any "
        "distance. A clone of order k is synthetic data that keeps the real data's interactions up to that "
        "order."
    )
    if result.generator == "ngram":
        lead += " The clones here are n-grams, which limit distance too: order k means k neighbouring tokens."
    has_budget = any(clone.budget and clone.budget.late_gain is not None for clone in answer.clones)
    method = [
        f"Two {result.generator} generators of each order are fitted to the data independently.",
        "Every checkpoint and clone is scored under the same masks."
        * description_of(result.task).draws_targets,
        "In real contexts, a share measures how far the model's log-probabilities follow what an order adds "
        "to the one below it; reliability is the part of that addition on which the two generators agree.",
        "Intervals cover the choice of rows and of generator.",
        "They do not cover the model's own seed." * (len(result.runs) == 1),
        "A step's interval also allows for generators with four times the budget." * has_budget,
        "The clone method is that of Rende, Gerace, Laio and Goldt (NeurIPS 2024).",
    ]
    return lead, " ".join(filter(None, method))


def logged(answer: OrderAnswer) -> dict[str, Series]:
    return {
        f"{name}_{clone.order}": getattr(clone, name)
        for clone in answer.clones
        for name in ("loss", "share", "accuracy")
    }


def records(result: Profile) -> dict[str, Records]:
    rows = [
        (run.name, each.step, clone.order, loss, share, *(interval or (None, None)))
        for run in (*result.runs, *result.against)
        for clone in run.order.clones
        for each, loss, share, interval in zip(
            run.checkpoints, clone.loss, clone.share, clone.share_interval, strict=True
        )
    ]
    shares = dict.fromkeys(("loss", "share", "share_low", "share_high"), float)
    return {"order": Records({"run": str, "step": int, "order": int, **shares}, rows)}


def _grid(run: RunResult) -> Grid:
    last, snapshot = last_index(run), is_snapshot(run)
    columns = [
        Column("Order"),
        Column("Status"),
        Column(f"Learned at {clock()}", "estimate"),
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
    notes += [
        f"Order {clone.order}: its share stands clear of the {clone.control_share:.2f} that a predictor of "
        f"order {clone.baseline_order} can reach."
        for clone in run.order.clones
        if clone.control_share is not None and clone.status != "not_started"
    ]
    notes.append("Reliability is the part of what an order adds on which two independent generators agree.")
    if budgets := [clone.budget for clone in run.order.clones if clone.budget]:
        most = max(budgets, key=lambda budget: budget.steps)
        notes.append(f"Each generator got up to {most.steps:,} steps, over {most.tokens:,} tokens.")
    return Grid(run.name, columns, rows, notes)


def _note(clone: Clone) -> str:
    return f"Order {clone.order}: {clone.reason} {clone.remedy or ''}".strip()


VIEW = QuestionView(
    sentences,
    sections,
    records=records,
    logged=logged,
    lane=lane,
    facts=facts,
    place=place,
    quantity_name=quantity_name,
)
