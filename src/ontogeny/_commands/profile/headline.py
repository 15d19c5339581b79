"""A profile's first sentence, and the picture that goes with it."""

from ontogeny._commands.profile.shipping import average_name, shown
from ontogeny._schema.profile import Profile
from ontogeny._stats.own_metric import metric_named
from ontogeny._views.checkpoints import curve, is_snapshot, timeline
from ontogeny._views.sections import Picture
from ontogeny._views.words import score, sentence, series, step


def headline(result: Profile) -> list[str]:
    """Every figure in it belongs to the weights that it names."""
    run, keep, baseline = result.runs[0], result.runs[0].keep, result.runs[0].baseline
    if useless := [each.name for each in result.runs if each.keep and not each.keep.usable]:
        whose = "This run" if len(result.runs) == 1 else series(useless)
        return [f"{whose} {'do' if len(useless) > 1 else 'does'} no better than ignoring the input."]
    if len(result.runs) > 1 or keep is None:
        return []
    if baseline is None or keep.metric is None:
        return [f"Keep checkpoint {step(keep.step)}."] if keep.decided_by else []
    metric, at = metric_named(keep.metric), [each.path for each in run.checkpoints].index(keep.path)
    value, interval = run.curves[0].value[at], run.curves[0].interval[at]
    rows = {"test": "held-out", "train": "training", "reference": "reference"}[result.data.real_rows_from]
    subject = (
        f"Keep checkpoint {step(keep.step)}: its"
        if keep.decided_by
        else f"The {'last ' * (not is_snapshot(run))}checkpoint's"
    )
    if keep.average and keep.average.chosen:
        subject = f"Keep {average_name(keep.average)}: its"
        value, interval = keep.average.held_out.mean, keep.average.held_out.interval
    return [
        f"{subject} {rows} {metric.title} is {shown(metric, value, interval)}, against "
        f"{score(metric, baseline.score)} for {baseline.name}."
    ]


def score_picture(result: Profile) -> Picture | None:
    run = result.runs[0]
    if not (run.keep and run.keep.metric and run.baseline):
        return None
    test, title = run.curves[0], metric_named(run.keep.metric).title
    lines = [
        curve(run, "Training", test.train_value, -1),
        curve(
            run,
            "Held-out" if result.data.real_rows_from == "test" else "Real rows",
            test.value,
            0,
            band=test.interval,
        ),
        curve(run, f"Baseline: {run.baseline.name}", (test.baseline,) * len(run.checkpoints), 5, "dashed"),
    ]
    marks = ((run.keep.step or 0, "keep"),) if run.keep.decided_by and run.keep.usable else ()
    caption = "The baseline is a predictor that ignores its input. The band is the interval."
    return timeline(
        run, "score", f"The {title} through the run", caption, sentence(title)[:-1], lines, marks=marks
    )
