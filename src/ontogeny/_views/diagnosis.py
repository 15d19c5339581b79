"""The diagnosis, as the page and the terminal both show it."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ontogeny._schema.base import Result
from ontogeny._schema.profile import Diagnosed, Diagnosis, Profile
from ontogeny._views.follow_up import follow_up
from ontogeny._views.sections import Section
from ontogeny._views.words import series, shortened

_SHOWN = 3
"""The findings on the first screen."""
_NAMED = 4
"""The subjects that are named of the findings folded under another."""
_CORE = ("overfitting", "instability")
"""Without these checks, a run is not called healthy."""
MISREAD = {
    "setup_mismatch": "the data does not seem to be prepared as in training",
    "wrong_scaling": "the data does not seem to be scaled as in training",
    "wrong_class_order": "the classes do not seem to be in the order of training",
}
"""The codes under which the scores say little about a run."""


def is_misread(finding: Diagnosed) -> bool:
    """Whether it says that the scores are wrong. A mismatch that only affects serving leaves them right."""
    return finding.code in MISREAD and finding.subject != "serving"


class Item(NamedTuple):
    severity: str
    """Or "ignored" or, for what was and was not checked, "healthy", "partial" or "unchecked"."""
    code: str
    message: str
    remedy: str = ""
    subject: str = ""
    symptoms: "tuple[Item, ...]" = ()
    """The findings of other codes that it causes."""
    alike: "tuple[Item, ...]" = ()
    """The other findings of its code."""
    run: str = ""
    """Empty unless there are several."""
    follow_up: str = ""
    """The `explain` command for its curve."""


def findings_of(result: Result) -> list[tuple[Diagnosed, Item]]:
    """Every finding, worst first, with none folded."""
    if not isinstance(result, Diagnosis):
        return []
    is_named, findings = isinstance(result, Profile) and len(result.runs) > 1, []
    for each in result.diagnosis:
        message, severity = (
            f"{each.run}: " * is_named + each.message,
            "ignored" if each.ignored else each.severity,
        )
        item = Item(severity, each.code, message, each.remedy, each.subject, run=each.run * is_named)
        findings.append((each, item._replace(follow_up=follow_up(each, result))))
    return findings


def _folded(result: Result) -> list[Item]:
    """One item for each cause: its worst finding, with the others of its code and its symptoms."""
    groups: dict[tuple[str, bool], list[Item]] = {}
    for finding, item in findings_of(result):
        groups.setdefault((finding.caused_by or finding.code, finding.ignored), []).append(item)
    return [
        first._replace(
            symptoms=tuple(each for each in rest if each.code != first.code),
            alike=tuple(each for each in rest if each.code == first.code),
        )
        for first, *rest in groups.values()
    ]


def items_of(result: Result) -> list[Item]:
    """The causes, worst first. What was checked, and what could not be, is among the first few."""
    if not isinstance(result, Diagnosis):
        return []
    items = _folded(result)
    if result.checked and all(each.severity == "note" for each in result.diagnosis):
        is_whole = not any(each.code in _CORE or result.command == "diff" for each in result.unchecked)
        told = (
            "No problem was found." if is_whole else "No problem was found, but important checks did not run."
        )
        items.insert(
            0, Item("healthy" if is_whole else "partial", "", told, f"Checked for: {_named(result.checked)}.")
        )
    if result.unchecked:
        told = f"Not checked: {_named([each.code for each in result.unchecked])}."
        reasons = " ".join(dict.fromkeys(each.reason for each in result.unchecked))
        items.insert(_SHOWN, Item("unchecked", "", told, reasons))
    return items


def _named(codes: Sequence[str]) -> str:
    return series([code.replace("_", " ") for code in codes])


def what_is_folded(item: Item) -> str:
    """As in "2 more like it: class=3 and class=5. Symptoms: overfitting.", or empty if nothing is."""
    told = []
    if item.alike:
        names = (f"{each.run} {each.subject}".removesuffix(" test").strip() for each in item.alike)
        told.append(f"{len(item.alike)} more like it: {_first_few([shortened(each, 40) for each in names])}.")
    if item.symptoms:
        counts = Counter(each.code.replace("_", " ") for each in item.symptoms)
        told.append(
            f"Symptoms: {series([code + f' ({count})' * (count > 1) for code, count in counts.items()])}."
        )
    return " ".join(told)


def _first_few(names: Sequence[str]) -> str:
    return series(names if len(names) <= _NAMED + 1 else [*names[:_NAMED], f"{len(names) - _NAMED} others"])


def shown(items: Sequence[Item]) -> int:
    """How many of the items stand on the first screen."""
    return _SHOWN + any(each.severity == "unchecked" for each in items)


def the_rest(items: Sequence[Item]) -> str:
    """What is not on the first screen, as in "1 more problem and 2 more notes"."""
    counts = Counter(each.severity.replace("ignored", "ignored finding") for each in items[shown(items) :])
    return series([f"{count} more {severity}{'s' * (count > 1)}" for severity, count in counts.items()])


def evidence_for(item: Item, sections: Sequence[Section]) -> int | None:
    """The place of a section: the one that names its subject too, or its code, or else the first."""
    if not item.code:
        return None
    keys = (f"{item.code} {item.subject}", item.code)
    return next((place for key in keys for place, each in enumerate(sections) if key in each.explains), 0)
