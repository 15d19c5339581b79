"""What of the weaknesses belongs in the diagnosis, and how grave it is."""

from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, NamedTuple

from ontogeny._questions.history import History
from ontogeny._questions.weaknesses.columns import NEARLY_PERFECT, TELLING
from ontogeny._questions.weaknesses.schema import ClassScore, Shortcut, Slice, WeaknessesAnswer
from ontogeny._questions.weaknesses.trials import Giveaway
from ontogeny._schema.profile import Diagnosed, Severity
from ontogeny._views.words import counted, figures, number, percent, shortened

if TYPE_CHECKING:
    from ontogeny._tasks.base import Splits

MOST = 3
"""Of one code."""
_BADLY_RANKED = 0.75
_STARVED = 0.25
"""A class's share of the training rows, over its share of the held-out ones."""
_IF_KNOWN = "Check that it is known before the label is. If not, take the column out and train again."
_REMEDIES = {
    "stamp": "Crop or mask it, or put it on images of all classes, and train again.",
    "patch": "If the examples show that it is no part of what the class means, mask it and train again.",
    "word": "If new texts may lack it, or have it in other classes, take it out and train again.",
    "column": "If new rows may not follow that pattern, take the column out and train again.",
}


class Usual(NamedTuple):
    """The median of the other classes."""

    recall: float
    auc: float


class _Told(NamedTuple):
    severity: Severity
    message: str
    remedy: str
    subject: str


def of(
    history: History,
    splits: "Splits",
    answer: WeaknessesAnswer,
    usual: Mapping[str, Usual],
    giveaways: Mapping[str, Giveaway],
) -> Iterator[Diagnosed]:
    relied_on = {each.where for each in answer.shortcuts} | {
        each.name for each in answer.columns if each.rise.interval[0] > 0
    }
    told = {name: each for name, each in giveaways.items() if name in relied_on}
    leaks = {name: each for name, each in told.items() if each.alone >= TELLING}
    # A column that decides two classes is told once.
    places = {each.where: each for each in sorted(answer.shortcuts, key=lambda each: each.label)}
    shortcuts = [_shortcut(each) for where, each in places.items() if where not in leaks]
    if answer.columns:
        shortcuts += [_column(name, each, splits) for name, each in told.items() if name not in leaks]
    weak = sorted((each for each in answer.classes if each.weak), key=lambda each: each.recall.mean)
    for code, found in {
        "shortcut": shortcuts,
        "leakage": [_column(name, each, splits) for name, each in leaks.items()],
        "weak_class": [_weak_class(each, usual[each.label], splits) for each in weak],
        "weak_slice": [_weak_slice(each, splits) for each in answer.slices if not each.borderline],
    }.items():
        for each in sorted(found, key=lambda each: each.severity != "problem")[:MOST]:
            yield history.finding(code, each.severity, None, each.message, each.remedy, each.subject)


def part_of(shortcut: Shortcut) -> str:
    where = shortened(shortcut.where, 60)
    return {
        "patch": f"a {'stamp' if shortcut.stamp else 'patch'} at {where}",
        "word": f"“{where}”",
        "column": f"the column {where}",
    }[shortcut.kind]


def effects_of(shortcut: Shortcut) -> str:
    rows = {"patch": "images", "word": "texts", "column": "rows"}[shortcut.kind]
    transplant, removal = (percent(each.mean, 0) for each in (shortcut.transplant, shortcut.removal))
    unseen = " That is on training rows: the held-out ones do not show it." * (shortcut.rows_from == "train")
    return (
        f"Put into {rows} of other classes, it turns {transplant} of them into {shortcut.label}. Without it, "
        f"{removal} of the class's right answers are lost.{unseen}"
    )


def _shortcut(shortcut: Shortcut) -> _Told:
    is_grave = shortcut.stamp and max(shortcut.transplant.mean, shortcut.removal.mean) > 0.5
    return _Told(
        "problem" if is_grave else "caution",
        f"The model tells class {shortcut.label} by {part_of(shortcut)}. {effects_of(shortcut)}",
        _REMEDIES["stamp" if shortcut.stamp else shortcut.kind],
        f"class={shortcut.label}",
    )


def _column(name: str, found: Giveaway, splits: "Splits") -> _Told:
    alone, others = (percent(max(each, 0)) for each in (found.alone, found.others))
    if splits.used.classes:
        message = f"The column {name} alone gives the label with a balanced accuracy of {alone}"
    else:
        message = f"The column {name} alone explains {alone} of the target's variance"
    message += f", and the model rests on it. A simple model of all other columns reaches {others}."
    # In a series, the value before is known in time and often nearly the same.
    forecasts = splits.test.times is not None and not splits.used.classes
    is_grave = found.alone >= NEARLY_PERFECT and found.flatters and not (found.defines or forecasts)
    return _Told("problem" if is_grave else "caution", message, _IF_KNOWN, name)


def _weak_class(found: ClassScore, usual: Usual, splits: "Splits") -> _Told:
    message = (
        f"Class {found.label} has a recall of {percent(found.recall.mean, 0)}, where other classes have "
        f"{percent(usual.recall, 0)}."
    )
    if found.confused_with is not None:
        message += f" It is most often taken for {found.confused_with}."
    starved, total = False, splits.used.training_rows
    if found.training_rows is not None and total:
        starved = found.training_rows / total < _STARVED * found.rows / len(splits.test)
        message += f" It has {counted(found.training_rows, 'training row')} of {total:,}."
    remedy = "Give it more training rows or more weight, and check its labels."
    subject = f"class={found.label}"
    if found.auc is None:
        return _Told("caution", message, remedy, subject)
    lags = found.auc.interval[1] < usual.auc and 1 - found.auc.mean > 1.5 * (1 - usual.auc) + 0.01
    auc = f"an AUC of {number(found.auc.mean)}"
    if found.training_rows == 0 or (lags and (starved or found.auc.interval[1] < _BADLY_RANKED)):
        message += f" A threshold alone will not mend that: it has {auc}, and others {number(usual.auc)}."
        return _Told("problem", message, remedy, subject)
    if found.auc.mean > _BADLY_RANKED:
        message += f" With {auc}, the model ranks it better than it picks it."
        remedy = "If its misses are costly, lower its threshold, or give it more weight in training."
    return _Told("caution", message, remedy, subject)


def scores_of(found: Slice, classifies: bool) -> str:
    own, rest = (
        (percent(each.mean, 0) if classifies else figures(each.mean)) for each in (found.score, found.rest)
    )
    return f"the {'accuracy' if classifies else 'mean absolute error'} is {own}, against {rest} on the rest"


def _weak_slice(found: Slice, splits: "Splits") -> _Told:
    return _Told(
        "caution",
        f"Where {shortened(found.rule, 120)} ({found.rows:,} of {len(splits.test):,} held-out rows), "
        f"{scores_of(found, bool(splits.used.classes))}.",
        "Check the inputs and labels of such rows, train on more of them, or do not rely on the model there.",
        found.rule,
    )
