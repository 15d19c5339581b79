"""How the timeline is shown."""

from functools import partial

from matplotlib.figure import Figure

from ontogeny._schema.profile import Profile, RunResult
from ontogeny._views.charts import colour, legend_above, new_chart, step_axis
from ontogeny._views.curves import is_share
from ontogeny._views.sections import Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import estimate, in_percent, order_name, shortened, step, step_with_interval

_MOST_LANES = 12
_LOOKS = {"learned": 3, "sudden": 2, "delayed": 7, "forgotten": 5, "overfitted": 4, "spike": 1}
_METHOD = (
    "A curve is learned where it has made half of its gain over the baseline for good, and its span runs "
    "from a tenth "
    "to nine tenths. That is sudden if it follows a plateau and goes from a fifth to four fifths within a "
    "doubling of the step, and delayed if "
    "the training rows got there 3 times earlier. A spike is one checkpoint that is clearly worse than both "
    "neighbours. "
    "An event that several curves share is listed once."
)


def sentences(result: Profile) -> list[str]:
    """The diagnosis has the losses, and a gradual gain is no news. Nor is one class's jump in recall."""
    how = {"sudden": "was learned suddenly", "delayed": "was learned long after its training rows"}
    events = result.runs[0].timeline.events
    news = [each for each in events if each.kind in how and not each.curve.startswith("class=")][:2]
    return [
        f"{'The held-out data' if each.curve == 'test' else f'The curve {each.curve}'} {how[each.kind]}, "
        f"around step {step(each.step)}."
        for each in news
    ]


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    if not (events := run.timeline.events):
        return []
    shares = {each.name for each in run.curves if is_share(each)}
    columns = [
        Column("Curve"),
        Column("Event"),
        Column("Step", "estimate"),
        Column("Size", "estimate"),
        Column("Also on"),
    ]
    rows = [
        [
            each.curve,
            each.kind,
            step_with_interval(each.step, each.span),
            in_percent(each.size, " points") if each.curve in shares else estimate(each.size),
            ", ".join(each.also[:4]) + f" and {len(each.also) - 4} more" * (len(each.also) > 4),
        ]
        for each in events
    ]
    caption = "Each bar is the span of an event, and each ring its step."
    picture = Picture("timeline", "The run's events", caption, partial(_draw, run, result.generator))
    return [
        Section(
            "What happened when",
            [picture, Grid(f"All {len(rows)} events", columns, rows, [], folded=len(rows) > 8)],
            _METHOD,
        )
    ]


def _draw(run: RunResult, generator: str) -> Figure:
    """Of many events, gradual gains are the first to be left out."""
    marks = [
        (each.curve, each.kind, each.step, each.span)
        for each in sorted(
            run.timeline.events, key=lambda each: (each.kind == "learned", each.curve != "test")
        )
    ]
    lanes = list(dict.fromkeys(curve for curve, *_ in marks))[:_MOST_LANES]
    orders = [
        (order_name(each.order, generator), "learned", each.learned_at, each.learned_at_interval)
        for each in run.order.clones
        if each.learned_at
    ]
    marks = sorted([each for each in marks if each[0] in lanes] + orders, key=lambda mark: mark[2])
    lanes = list(dict.fromkeys(curve for curve, *_ in marks))
    figure, axes = new_chart(1.2 + 0.32 * len(lanes))
    step_axis(axes, [each.step or 0 for each in run.checkpoints])
    for number, (curve, kind, at, span) in enumerate(marks):
        place, tint, is_first = (
            lanes.index(curve),
            colour(_LOOKS[kind]),
            all(each[1] != kind for each in marks[:number]),
        )
        axes.plot(
            span,
            (place, place),
            color=tint,
            linewidth=5,
            solid_capstyle="butt",
            label=kind.capitalize() * is_first,
        )
        axes.plot(
            at, place, "o", color="white", markeredgecolor=tint, markersize=8, markeredgewidth=1.8, zorder=3
        )
    axes.set_yticks(range(len(lanes)), [shortened(each, 28) for each in lanes])
    axes.set_ylim(len(lanes) - 0.4, -0.6)
    legend_above(figure, axes)
    return figure


def records(result: Profile) -> dict[str, Records]:
    rows = [
        (run.name, each.kind, each.curve, each.step, *each.span, each.size.mean)
        for run in (*result.runs, *result.against)
        for each in run.timeline.events
    ]
    numbers = dict.fromkeys(("step", "start", "end", "size"), float)
    return {"events": Records({"run": str, "kind": str, "curve": str, **numbers}, rows)}
