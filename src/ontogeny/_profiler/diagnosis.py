"""One ranked list of what is wrong, and the gate that it gives."""

from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from typing import get_args

from ontogeny._errors import InputError
from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.profile import Diagnosed, Severity
from ontogeny._views.diagnosis import MISREAD

_FIRST = ("no_better_than_baseline", *MISREAD, "instability", "forgetting")
_LAST = ("still_improving",)
CODES = (*_FIRST, *dict.fromkeys(code for question in QUESTIONS for code in question.codes), *_LAST)
"""Within a severity, in this order."""
_MOOT: dict[str, Collection[str]] = {
    "no_better_than_baseline": ("overfitting", "forgetting", "weak_class", "weak_slice"),
    **dict.fromkeys(MISREAD, set(CODES) - {"no_better_than_baseline", *MISREAD, "leakage"}),
    "instability": ("still_improving",),
}
"""What a problem makes pointless to say of its run."""


def ranked(findings: Iterable[Diagnosed]) -> list[Diagnosed]:
    """Each run's worst for a code and a subject. Within a severity, the codes take turns."""
    severities = get_args(Severity)
    ordered = sorted(findings, key=lambda each: (severities.index(each.severity), CODES.index(each.code)))
    problems = [each for each in ordered if each.severity == "problem"]
    moot = {(each.run, code) for each in problems for code in _MOOT.get(each.code, ())}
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


def failed_on(diagnosis: Iterable[Diagnosed], gate: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(each.code for each in diagnosis if {each.code, each.severity} & set(gate)))
