"""The recommendation in full: the ties, the weight average, what to expect, and what was exported."""

from ontogeny._schema.profile import Average, Keep, Profile, RunResult
from ontogeny._stats.metrics import Metric
from ontogeny._stats.own_metric import metric_named
from ontogeny._stats.selection import FOLDS
from ontogeny._views.curves import judged_curve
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
    "Checkpoints are compared row by row. The best of many is partly the luckiest, so the expected score is "
    f"cross-fitted: the choice is made again without each of {FOLDS} parts of the held-out rows, and scored "
    "on that part. An average must gain when it is judged in the same way. None of this can "
    "see a leak, or a shift between the held-out rows and later use."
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


def section(result: Profile) -> Section | None:
    run, keep = result.runs[0], result.runs[0].keep
    if not (keep and keep.usable and keep.metric and (keep.exported_to or (keep.score and keep.decided_by))):
        return None
    metric, chosen = metric_named(keep.metric), bool(keep.average and keep.average.chosen)
    single = f"{'Of single checkpoints, keep' if chosen else 'Keep'} {keep.path}. {keep.reason}"
    verdict = [f"Ship {average_name(keep.average)}." if keep.average and chosen else single]
    if keep.score:
        is_leaky = any((each.code, each.severity) == ("leakage", "problem") for each in result.diagnosis)
        verdict.append(
            "The held-out rows leak, so they cannot say what to expect on new ones."
            if is_leaky
            else f"On new rows like the held-out ones, expect its {metric.title}{_of_answers(run)} to be "
            f"{measured(keep.score.mean, keep.score.interval, metric.is_share)}."
        )
    rivals = [single * chosen, _ties(keep), _average(keep, metric)]
    parts = [" ".join(verdict), _grid(run, keep, metric), " ".join(filter(None, rivals)), _next(keep)]
    title = "What to ship" + f" ({run.name})" * (len(result.runs) > 1)
    return Section(title, list(filter(None, parts)), _METHOD, explains=("still_improving",))


def _of_answers(run: RunResult) -> str:
    return " on the answers" * bool(run.setup and run.setup.settings.get("keep_by") == "answers")


def _ties(keep: Keep) -> str | None:
    others = [step(each) for each in keep.ties if each != keep.step]
    if keep.decided_by in (None, "features"):
        return None
    if not others:
        return "Every other checkpoint is clearly worse."
    if len(others) > _MOST_LISTED:
        return f"{len(others)} other checkpoints, from {others[0]} to {others[-1]}, may be as good."
    return f"{capital(_saves())}{'s' * (len(others) > 1)} {series(others)} may be as good."


def _average(keep: Keep, metric: Metric) -> str | None:
    if (average := keep.average) is None:
        return None
    gain = points(average.gain, metric.is_share)
    if not average.chosen and average.gain.mean > 0:
        return f"An average gains {gain}, but the held-out rows are too few to rule out a loss."
    if not average.chosen:
        return f"Averaging weights does not help: its gain over {checkpoint(keep.step)} is {gain}."
    doubt = " That may be luck, but it is the better bet." * (average.gain.interval[0] <= 0)
    return f"The average gains {gain} over {checkpoint(keep.step)}.{doubt}"


def _grid(run: RunResult, keep: Keep, metric: Metric) -> Grid | None:
    """The checkpoint to keep, beside those that one might have taken instead."""
    test, average = judged_curve(run), keep.average
    scored = [at for at, value in enumerate(test.value) if value is not None]
    if len(scored) < 2 or keep.score is None:
        return None
    roles = {
        "single choice" if average and average.chosen else "to keep": [
            each.path for each in run.checkpoints
        ].index(keep.path),
        "best on these rows": min(reversed(scored), key=lambda at: metric.from_badness(test.value[at] or 0)),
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
    return Grid(
        "", [Column("Weights"), Column("Which"), Column(f"Held-out {metric.title}", "estimate")], rows, []
    )


def _next(keep: Keep) -> str:
    if keep.exported_to is None:
        return "--export DIR also tries averages of checkpoints, and writes the best weights there."
    return _exported(keep)


def _exported(keep: Keep) -> str:
    told = f"The weights are in the folder {keep.exported_to}. Loaded from there, they scored the same."
    return told + " The findings are about single checkpoints." * bool(keep.average and keep.average.chosen)
