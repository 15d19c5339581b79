"""The recommendation in full: the ties, the weight average, what to expect, and what was exported."""

from ontogeny._schema.profile import Average, Keep, Profile, RunResult
from ontogeny._stats.metrics import Metric
from ontogeny._stats.own_metric import metric_named
from ontogeny._stats.selection import FOLDS
from ontogeny._views.curves import judged_curve
from ontogeny._views.scores import is_leaky
from ontogeny._views.sections import Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import (
    capital,
    checkpoint,
    clock,
    measured,
    percent,
    points,
    series,
    step,
)

_MOST_LISTED = 6
_METHOD = (
    "The best of many checkpoints is partly the luckiest, so its own score is optimistic. The expected score"
    f" corrects for that by cross-validation: the held-out rows are split into {FOLDS} parts, and for each"
    " part the checkpoint is chosen on the other parts and scored on that one. A weight average is judged in"
    " the same way. This cannot detect leakage, or a difference between the held-out data and the data in"
    " deployment."
)


def _saves() -> str:
    return "checkpoint" if clock() == "step" else clock()


def average_name(average: Average) -> str:
    first, last = step(average.steps[0]), step(average.steps[-1])
    if average.steps[0] == 0:
        return f"{checkpoint(average.steps[-1])} with {percent(average.weights[0], 0)} of its base"
    return f"the average of {_saves()}s {first} {'to' if len(average.steps) > 2 else 'and'} {last}"


def sentences(result: Profile) -> list[str]:
    """What follows the headline."""
    keep = result.runs[0].keep
    return [_exported(keep)] if keep and keep.exported_to else []


def section(result: Profile, problems: str = "") -> Section | None:
    """`problems` is the headline's sentence about what is wrong, or empty."""
    run, keep = result.runs[0], result.runs[0].keep
    if not (keep and keep.usable and keep.metric and (keep.exported_to or (keep.score and keep.decided_by))):
        return None
    metric, chosen = metric_named(keep.metric), bool(keep.average and keep.average.chosen)
    single = f"{'Of single checkpoints, keep' if chosen else 'Keep'} {keep.path}. {keep.reason}"
    advice = "The best weights are" if problems else "Ship"
    verdict = [f"{advice} {average_name(keep.average)}." if keep.average and chosen else single]
    if problems:
        verdict.insert(0, f"{problems} Read the diagnosis before you ship.")
    if keep.score:
        verdict.append(
            "Because of the leakage, the held-out score does not predict the score on new data."
            if is_leaky(result)
            else (
                f"On new data like the held-out data, expect its {metric.title}{_of_answers(run)} to be "
                f"{measured(keep.score.mean, keep.score.interval, metric.is_share)}."
            )
        )
    rivals = [single * chosen, _ties(keep), _average(keep, metric)]
    parts = [" ".join(verdict), _grid(run, keep, metric), " ".join(filter(None, rivals)), _next(keep)]
    return Section("What to ship", list(filter(None, parts)), _METHOD, explains=("still_improving",))


def _of_answers(run: RunResult) -> str:
    return " on the answers" * bool(run.setup and run.setup.settings.get("keep_by") == "answers")


def _ties(keep: Keep) -> str | None:
    others = [step(each) for each in keep.ties if each != keep.step]
    if keep.decided_by in (None, "features"):
        return None
    if not others:
        return "Every other checkpoint is significantly worse."
    if len(others) > _MOST_LISTED:
        return f"{len(others)} other checkpoints, from {others[0]} to {others[-1]}, may be just as good."
    return f"{capital(_saves())}{'s' * (len(others) > 1)} {series(others)} may be just as good."


def _average(keep: Keep, metric: Metric) -> str | None:
    if (average := keep.average) is None:
        return None
    gain = points(average.gain, metric.is_share)
    if not average.chosen and average.gain.mean > 0:
        return (
            f"A weight average gains {gain}, but there are too few held-out rows to be sure that it is not"
            " worse."
        )
    if not average.chosen:
        over = checkpoint(keep.step)
        return f"Averaging weights does not help: its cross-validated gain over {over} is {gain}."
    doubt = (average.gain.interval[0] <= 0) * (
        " That gain is not statistically significant, but its interval rules out a drop that would matter."
    )
    return f"The average gains {gain} over {checkpoint(keep.step)}.{doubt}"


def _grid(run: RunResult, keep: Keep, metric: Metric) -> Grid | None:
    """The checkpoint to keep, beside those that one might have taken instead."""
    test, average = judged_curve(run), keep.average
    if _of_answers(run) and keep.metric == "loss":
        test = next((each for each in run.curves if each.name == "role=completion"), test)
    scored = [at for at, value in enumerate(test.value) if value is not None]
    if len(scored) < 2 or keep.score is None:
        return None
    roles = {
        "best single checkpoint" if average and average.chosen else "to keep": (
            [each.path for each in run.checkpoints].index(keep.path)
        ),
        "best score": min(reversed(scored), key=lambda at: metric.from_badness(test.value[at] or 0)),
        "last": scored[-1],
    }
    rows = [
        [
            capital(checkpoint(run.checkpoints[at].step)),
            ", ".join(role for role in roles if roles[role] == at),
            measured(test.value[at], test.interval[at], metric.is_share),
        ]
        for at in sorted(set(roles.values()))
    ]
    if average:
        own = measured(average.held_out.mean, average.held_out.interval, metric.is_share)
        rows.append([capital(average_name(average)), "exported" if average.chosen else "tried", own])
    title = f"Held-out {metric.title}{_of_answers(run)}"
    columns = [Column("Weights"), Column("Role"), Column(title, "estimate")]
    return Grid("", columns, rows, [])


def _next(keep: Keep) -> str:
    if keep.exported_to is None:
        return "Pass --export DIR to try averages of the checkpoints too, and write the best weights to DIR."
    return _exported(keep)


def _exported(keep: Keep) -> str:
    told = f"The weights were exported to {keep.exported_to}. Reloaded from there, they gave the same score."
    return told + " The diagnosis is about the single checkpoints, not the average." * bool(
        keep.average and keep.average.chosen
    )
