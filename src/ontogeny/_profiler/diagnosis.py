"""One ranked list of what is wrong."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import get_args

from ontogeny._errors import InputError
from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.profile import Diagnosed, Severity
from ontogeny._views.diagnosis import MISREAD, is_misread

_FIRST = ("no_better_than_baseline", *MISREAD, "broken_checkpoint", "instability", "forgetting")
_LAST = ("still_improving",)
CODES = (*_FIRST, *dict.fromkeys(code for question in QUESTIONS for code in question.codes), *_LAST)
"""Within a severity, in this order."""
_NEED_RIGHT_SCORES = set(CODES) - {"no_better_than_baseline", *MISREAD, "broken_checkpoint", "leakage"}
_MOOT: dict[str, Collection[str]] = {
    "no_better_than_baseline": ("overfitting", "forgetting", "weak_class", "weak_slice"),
    **dict.fromkeys(MISREAD, _NEED_RIGHT_SCORES),
    "setup_mismatch": set(CODES) - {"setup_mismatch", "broken_checkpoint", "leakage"},
    "instability": ("forgetting", "still_improving"),
}


def silenced_by(finding: Diagnosed) -> Collection[str]:
    """The codes that this finding makes pointless to report for its run."""
    is_harmless = finding.severity != "problem" or (finding.code in MISREAD and not is_misread(finding))
    return () if is_harmless else _MOOT.get(finding.code, ())


def ranked(findings: Iterable[Diagnosed]) -> list[Diagnosed]:
    """Each run's worst for a code and a subject. Within a severity, the codes take turns."""
    severities = get_args(Severity)
    ordered = sorted(findings, key=lambda each: (severities.index(each.severity), CODES.index(each.code)))
    moot = {(each.run, code) for each in ordered for code in silenced_by(each)}
    firsts: dict[tuple[str, str, str], Diagnosed] = {}
    for each in ordered:
        if (each.run, each.code) not in moot:
            firsts.setdefault((each.run, each.code, each.subject), each)
    turns = Counter[tuple[str, str, str]]()

    def place(each: Diagnosed) -> tuple[int, int]:
        turns[kind := (each.run, each.code, each.severity)] += 1
        return severities.index(each.severity), turns[kind]

    return sorted(firsts.values(), key=place)


def check_gate(gate: Sequence[str], only: Sequence[str] | None) -> None:
    """A gate that can never close would pass every run."""
    if unknown := [code for code in gate if code not in ("problem", *CODES)]:
        raise InputError(
            f"--fail-on does not know {unknown[0][:80]!r}.", f"Give problem, or any of: {', '.join(CODES)}."
        )
    for code in sorted(gate):
        givers = [question.name for question in QUESTIONS if code in question.codes]
        if only is not None and givers and not set(givers) & set(only):
            raise InputError(
                f"--fail-on {code} needs the question {' or '.join(givers)}.", "Add it to --only."
            )
