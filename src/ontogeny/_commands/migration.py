"""Brings a stored result up to date as it is loaded, so that the views know one form only."""

import re

from ontogeny._schema.base import Result
from ontogeny._schema.profile import Curve, Diagnosed, Profile, RunResult


def migrated(result: Result) -> Result:
    if not isinstance(result, Profile):
        return result
    runs = {
        side: tuple(_with_curve(run, result) for run in getattr(result, side)) for side in ("runs", "against")
    }
    return result.model_copy(update={**runs, "diagnosis": tuple(map(_without_passage, result.diagnosis))})


def _with_curve(run: RunResult, result: Profile) -> RunResult:
    """A run that was stored without curves gets the one that its checkpoints' losses make."""
    test, train = (
        tuple(getattr(each, name) if each.status == "ok" else None for each in run.checkpoints)
        for name in ("test_loss", "train_loss")
    )
    scored = [losses for losses in (test, train) if any(each is not None for each in losses)]
    if run.curves or not scored:
        return run
    curve = Curve(
        name="test",
        unit=result.unit,
        value=scored[0],
        interval=(None,) * len(run.checkpoints),
        train_value=scored[1] if scored[1:] else (),
        baseline=None,
        documents=result.data.real_rows,
    )
    return run.model_copy(update={"curves": (curve,)})


def _without_passage(finding: Diagnosed) -> Diagnosed:
    """A message that quotes a recited passage would print it. The passage stays in `memorisation`."""
    if finding.code != "recitation":
        return finding
    return finding.model_copy(update={"message": re.sub(r"(?s): “.*”", "", finding.message)})
