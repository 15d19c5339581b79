"""A profile's first sentence."""

from collections.abc import Sequence

from ontogeny._commands.profile.shipping import average_name
from ontogeny._schema.profile import Profile, RunResult, Severity
from ontogeny._stats.answers import AnswerMetric
from ontogeny._stats.metrics import Metric
from ontogeny._stats.own_metric import metric_named
from ontogeny._views.checkpoints import is_snapshot
from ontogeny._views.curves import judged_curve
from ontogeny._views.diagnosis import MISREAD, is_misread
from ontogeny._views.words import checkpoint, moment, padded, percent, score, series

_PROBLEMS = {
    "bad_group": "a harmful group of training data",
    "batchnorm_statistics": "wrong BatchNorm statistics",
    "broken_checkpoint": "a broken checkpoint",
    "constant_output": "a constant output",
    "double_softmax": "softmax applied twice",
    "input_shift": "held-out inputs that differ from the training inputs",
    "instability": "unstable training",
    "label_noise": "wrong labels",
    "leakage": "data leakage",
    "learning_rate": "the learning rate",
    "never_stops": "answers that never stop",
    "recitation": "memorised training text",
    "repetition": "answers that repeat themselves",
    "setup_mismatch": "a saved tokenizer that differs from training",
    "shortcut": "a shortcut in the inputs",
    "weak_class": "a weak class",
    "weak_slice": "a weak slice of the data",
    "weight_decay": "too much weight decay",
}
"""What the headline calls a problem, where its code alone would not read as one."""
_MOST_PROBLEMS = 3
_ROWS = {"test": "held-out", "train": "training", "reference": "reference"}
_FIRST = "That checkpoint is the earliest of the run, so a still earlier step may have been better."
_UNTUNED = "That is the model before this training, so the training did not help."
_AVOIDABLE = {"broken_checkpoint", "forgetting", "instability", "likelihood_collapse", "overfitting"}
"""Where these concern all held-out rows, the checkpoint to keep is free of them."""
_INFLATING = {"leakage", "shortcut"}
_UNSEEN = {"forgetting", "never_stops", "recitation", "repetition", "weak_class", "weak_slice"}
"""A good held-out score says nothing about these."""
_BY_CLASS = ("macro_f1", "balanced_accuracy")


def headline(result: Profile) -> list[str]:
    """Return the first sentences: what is wrong, if anything, and which weights to keep."""
    misread = {each.run: MISREAD[each.code] for each in result.diagnosis if is_misread(each)}
    useless = [each.name for each in result.runs if each.baseline and each.baseline.beaten is False]
    if set(useless) - set(misread):
        useless = [each for each in useless if each not in misread]
        whose = "This run" if len(result.runs) == 1 else series(useless)
        causes = [
            each.caused_by
            for each in result.diagnosis
            if each.code == "no_better_than_baseline" and each.run in useless and each.caused_by
        ]
        cause = f" The likely cause is {_named(causes)}." * bool(causes)
        numbers = _best_against_baseline(result) if len(result.runs) == 1 else ""
        verb = "do" if len(useless) > 1 else "does"
        return [f"{whose} {verb} no better than ignoring the input{numbers}.{cause}"]
    if misread:
        whose = "This run" if len(result.runs) == 1 else series(list(misread))
        return [f"{whose} cannot be judged yet: {series(sorted(set(misread.values())))}."]
    if len(result.runs) > 1:
        return []
    found = problems_found(result, result.runs)
    choice = _choice(result, _lasting(result))
    cautions = _causes(result, result.runs, "caution") if choice and not found else []
    caution = f"But first read the caution{'s' * (len(cautions) > 1)} about {_named(cautions)}."
    return [told] if (told := " ".join(filter(None, [found, choice, caution * bool(cautions)]))) else []


def problems_found(result: Profile, runs: Sequence[RunResult], where: str = "") -> str:
    """Return a sentence that names these runs' problems but not their symptoms, or an empty one."""
    codes = _causes(result, runs, "problem")
    count = "a problem" if len(codes) == 1 else f"{len(codes)} problems"
    return f"Found {count}{where}: {_named(codes)}." if codes else ""


def _causes(result: Profile, runs: Sequence[RunResult], severity: Severity) -> list[str]:
    """Return the codes of these runs' findings of one severity, without symptoms and ignored ones."""
    names = {run.name for run in runs}
    own = (each for each in result.diagnosis if each.severity == severity and each.run in names)
    return list(dict.fromkeys(each.code for each in own if not (each.ignored or each.caused_by)))


def _named(codes: Sequence[str]) -> str:
    named = [_PROBLEMS.get(code, code.replace("_", " ")) for code in dict.fromkeys(codes)]
    if len(named) > _MOST_PROBLEMS + 1:
        named[_MOST_PROBLEMS:] = [f"{len(named) - _MOST_PROBLEMS} more"]
    return series(named)


def _lasting(result: Profile) -> set[str]:
    """Return the codes of the problems that choosing the right checkpoint does not solve."""
    problems = (each for each in result.diagnosis if each.severity == "problem" and not each.ignored)
    return {each.code for each in problems if each.code not in _AVOIDABLE or each.subject != "test"}


def _choice(result: Profile, lasting: set[str]) -> str:
    """Return the weights to keep and their score. Every figure belongs to the weights that it names."""
    run, keep = result.runs[0], result.runs[0].keep
    verb = "The best of this faulty run is" if lasting else "Keep"
    if keep is None or not keep.usable:
        return keep.reason if keep else ""
    if run.preference.collapsed_at is not None and keep.decided_by:
        if keep.step == 0:
            return "Discard this run and keep the starting model: preference tuning made the answers worse."
        return f"{verb} {checkpoint(keep.step)}: further preference tuning made the answers worse."
    if not run.curves or keep.metric is None:
        return f"{verb} {checkpoint(keep.step)}." if keep.decided_by else ""
    metric, at = metric_named(keep.metric), [each.path for each in run.checkpoints].index(keep.path)
    curve = judged_curve(run)
    value, interval, remarks = curve.value[at], curve.interval[at], _remarks(metric, lasting)
    subject = f"The {'last ' * (not is_snapshot(run))}checkpoint's"
    if keep.average and keep.average.chosen:
        subject = f"{verb} {average_name(keep.average)}: its"
        value, interval = keep.average.held_out.mean, keep.average.held_out.interval
    elif is_snapshot(run) and len(run.checkpoints) > 1:
        subject = f"Only {checkpoint(keep.step)} can be scored: its"
    elif keep.decided_by:
        subject = f"{verb} {checkpoint(keep.step)}: its"
        if at == 0:
            remarks.append(_FIRST if keep.step else _UNTUNED)
    shown = percent if metric.is_share else padded
    told = f"{subject} {_ROWS[result.data.real_rows_from]} {metric.title} is {shown(value)}"
    if interval:
        told += f" ({result.confidence:.0%} interval {' to '.join(map(shown, interval))})"
    return " ".join([f"{told}{_rival(run, metric, at)}.", *remarks])


def _rival(run: RunResult, metric: Metric, at: int) -> str:
    """Return the score to compare the checkpoint at this place with, as the end of a sentence."""
    values = judged_curve(run).value
    first, start = next((place, each) for place, each in enumerate(values) if each is not None)
    if run.starts_at_base and first != at:
        return f", against {score(metric, start)} for the base model"
    if isinstance(metric, AnswerMetric):
        return f", against {score(metric, start)} at {moment(run.checkpoints[first].step)}" * (first != at)
    if (baseline := run.baseline) is None:
        return ""
    name = baseline.name if baseline.name.endswith("model") else f"the baseline ({baseline.name})"
    if baseline.name.endswith(("frequencies", "mean")):
        name = "a baseline that ignores the input"
    return f", against {score(metric, baseline.score)} for {name}"


def _remarks(metric: Metric, lasting: set[str]) -> list[str]:
    """Return why the score looks better than the model is."""
    if "never_stops" in lasting and metric.name == "exact_match":
        return ["That score hides the problem: it ignores what follows the expected answer."]
    if lasting & _INFLATING:
        return ["The model's score is probably too good."]
    unseen = _UNSEEN - {"weak_class"} if metric.name in _BY_CLASS else _UNSEEN
    return ["That score alone would hide the problem."] if lasting & unseen else []


def _best_against_baseline(result: Profile) -> str:
    run = result.runs[0]
    if not (run.curves and run.baseline and run.keep and run.keep.metric):
        return ""
    metric = metric_named(run.keep.metric)
    values = [each for each in judged_curve(run).value if each is not None]
    best = score(metric, max(values) if metric.higher_is_better else min(values))
    last, rows = score(metric, values[-1]), _ROWS[result.data.real_rows_from]
    told = f"its best {rows} {metric.title} is {best}"
    if last != best:
        told = f"its {rows} {metric.title} ends at {last} ({best} at best)"
    return f": {told}, and the baseline's is {score(metric, run.baseline.score)}"
