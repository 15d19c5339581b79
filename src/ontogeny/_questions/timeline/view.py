"""How the timeline's events are told. The profile's first screen draws them."""

from ontogeny._questions.question import QuestionView
from ontogeny._schema.profile import Profile
from ontogeny._views.curves import is_share
from ontogeny._views.sections import Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import clock, moment, points, step_with_interval

_METHOD = (
    "A curve is learned where it has made half of its gain over the baseline for good, and its span runs "
    "from a tenth to nine tenths. That is sudden if it follows a plateau and goes from a fifth to four "
    "fifths within a doubling of the step, and delayed if the training rows got there 3 times earlier. A "
    "spike is one checkpoint that is clearly worse than both neighbours. An event that several curves share "
    "is listed once."
)


def sentences(result: Profile) -> list[str]:
    """The diagnosis has the losses, and a gradual gain is no news. Nor is one class's jump in recall."""
    how = {"sudden": "was learned suddenly", "delayed": "was learned long after its training rows"}
    events = result.runs[0].timeline.events
    news = [each for each in events if each.kind in how and not each.curve.startswith("class=")][:2]
    return [
        f"{'The held-out data' if each.curve == 'test' else f'The curve {each.curve}'} {how[each.kind]}, "
        f"around {moment(each.step)}."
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
        Column(clock().title(), "estimate"),
        Column("Size", "estimate"),
        Column("Also on"),
    ]
    rows = [
        [
            each.curve,
            each.kind,
            step_with_interval(each.step, each.span),
            points(each.size, each.curve in shares),
            ", ".join(each.also[:4]) + f" and {len(each.also) - 4} more" * (len(each.also) > 4),
        ]
        for each in events
    ]
    parts, explained = [Grid("", columns, rows, [])], ("instability", "forgetting test")
    return [Section("Each event of the timeline", parts, _METHOD, is_appendix=True, explains=explained)]


def records(result: Profile) -> dict[str, Records]:
    rows = [
        (run.name, each.kind, each.curve, each.step, *each.span, each.size.mean)
        for run in (*result.runs, *result.against)
        for each in run.timeline.events
    ]
    numbers = dict.fromkeys(("step", "start", "end", "size"), float)
    return {"events": Records({"run": str, "kind": str, "curve": str, **numbers}, rows)}


VIEW = QuestionView(sentences, sections, records=records)
