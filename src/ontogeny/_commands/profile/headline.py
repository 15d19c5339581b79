"""A profile's first sentence."""

from ontogeny._commands.profile.shipping import average_name
from ontogeny._schema.profile import Profile
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.own_metric import metric_named
from ontogeny._views.checkpoints import is_snapshot
from ontogeny._views.curves import judged_curve
from ontogeny._views.diagnosis import MISREAD, is_misread
from ontogeny._views.words import checkpoint, measured, moment, score, series


def headline(result: Profile) -> list[str]:
    """Every figure in it belongs to the weights that it names."""
    run, keep, baseline = result.runs[0], result.runs[0].keep, result.runs[0].baseline
    misread = {each.run: MISREAD[each.code] for each in result.diagnosis if is_misread(each)}
    cause = f": {series(sorted(set(misread.values())))}"
    if useless := [each.name for each in result.runs if each.baseline and each.baseline.beaten is False]:
        whose = "This run" if len(result.runs) == 1 else series(useless)
        cause *= set(useless) == set(misread)
        return [f"{whose} {'do' if len(useless) > 1 else 'does'} no better than ignoring the input{cause}."]
    if misread:
        return [
            f"{'This run' if len(result.runs) == 1 else series(list(misread))} cannot be judged yet{cause}."
        ]
    if len(result.runs) > 1 or keep is None:
        return []
    if run.preference.collapsed_at is not None and keep.decided_by:
        return [f"Keep {checkpoint(keep.step)}: further preference tuning made the answers worse."]
    if not run.curves or keep.metric is None:
        return [f"Keep {checkpoint(keep.step)}."] if keep.decided_by else []
    metric, at = metric_named(keep.metric), [each.path for each in run.checkpoints].index(keep.path)
    curve = judged_curve(run)
    value, interval = curve.value[at], curve.interval[at]
    rows = {"test": "held-out", "train": "training", "reference": "reference"}[result.data.real_rows_from]
    subject = (
        f"Keep {checkpoint(keep.step)}: its"
        if keep.decided_by
        else f"The {'last ' * (not is_snapshot(run))}checkpoint's"
    )
    if keep.average and keep.average.chosen:
        subject = f"Keep {average_name(keep.average)}: its"
        value, interval = keep.average.held_out.mean, keep.average.held_out.interval
    against = f", against {score(metric, baseline.score)} for {baseline.name}" if baseline else ""
    first, start = next((place, each) for place, each in enumerate(curve.value) if each is not None)
    if run.starts_at_base and first != at:
        against = f", against {score(metric, start)} for the base model"
    elif isinstance(metric, AnswerMetric):
        against = f", against {score(metric, start)} at {moment(run.checkpoints[first].step)}" * (first != at)
    return [f"{subject} {rows} {metric.title} is {measured(value, interval, metric.is_share)}{against}."]
