"""Which checks ran, and whether --fail-on fails. A check that could not run never passes a gate."""

from collections.abc import Sequence
from pathlib import Path

from ontogeny._errors import InputError
from ontogeny._models.run import Run
from ontogeny._profiler.diagnosis import CODES, silenced_by
from ontogeny._profiler.needs import NO_HELD_OUT_ROWS, REQUIREMENTS, Known
from ontogeny._profiler.profiler import Profiler
from ontogeny._schema.profile import Diagnosed, RunResult, Unchecked


def refuse_blind_gate(gate: Sequence[str], profiler: Profiler, runs: Sequence[Run]) -> None:
    """Raise an InputError before the work, if a check of the gate is already known not to run."""
    if "problem" in gate and not profiler.splits.has_test:
        cause = "--fail-on problem cannot pass without held-out rows, since most problems show only on them."
        raise InputError(cause, "Give them as --test, or name the codes to fail on.")
    for run in runs:
        known = Known(profiler, [each.step for each in run.checkpoints])
        for code in (each for each in CODES if each in gate and REQUIREMENTS[each].applies(known)):
            if (missing := REQUIREMENTS[code].missing(known)) and not _log_may_show(code, run):
                where = run.name if len(runs) > 1 else None
                raise InputError(f"--fail-on {code} cannot be checked.", missing, where)


def _log_may_show(code: str, run: Run) -> bool:
    """A trainer's log can show these where the checkpoints cannot."""
    logs = (home / name for home in run.homes for name in ("trainer_state.json", "ontogeny-training.json"))
    return (
        code in ("overfitting", "instability") and len(run.checkpoints) == 1 and any(map(Path.is_file, logs))
    )


def coverage(
    profiler: Profiler, runs: Sequence[RunResult], diagnosis: Sequence[Diagnosed]
) -> tuple[list[str], list[Unchecked]]:
    """The codes that were checked in every run or were raised, and those that were not."""
    known = [
        Known(profiler, [each.step for each in run.checkpoints if each.status == "ok"], run) for run in runs
    ]
    checked, unchecked, raised = [], [], {each.code for each in diagnosis}
    for code in CODES:
        reasons = {
            run.name: REQUIREMENTS[code].missing(each) or _silence(code, run.name, diagnosis)
            for run, each in zip(runs, known, strict=True)
            if REQUIREMENTS[code].applies(each)
        }
        name, reason = next((each for each in reasons.items() if each[1]), ("", None))
        if reason and code not in raised:
            is_shared = set(reasons.values()) == {reason}
            unchecked.append(Unchecked(code=code, reason=reason if is_shared else f"{name}: {reason}"))
        elif reasons or code in raised:
            checked.append(code)
    return checked, unchecked


def _silence(code: str, run: str, diagnosis: Sequence[Diagnosed]) -> str | None:
    cause = next((each for each in diagnosis if each.run == run and code in silenced_by(each)), None)
    return None if cause is None else f"The problem {cause.code} hides such findings: fix it first."


def failed_on(
    diagnosis: Sequence[Diagnosed], unchecked: Sequence[Unchecked], gate: Sequence[str]
) -> list[str]:
    found = [each.code for each in diagnosis if {each.code, each.severity} & set(gate)]
    for each in unchecked:
        if each.code in gate or ("problem" in gate and each.reason == NO_HELD_OUT_ROWS):
            found.append(each.code)
    return list(dict.fromkeys(found))
