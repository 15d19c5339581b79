"""What --redact does with each field of a result. One that can hold text and is not listed is removed."""

from enum import Enum, auto
from functools import cache
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel


class Rule(Enum):
    KEPT = auto()
    """Our own words, options, paths, and the names of classes, columns and layers."""
    REMOVED = auto()
    """The user's data, and all that is made from single rows of it."""
    MESSAGE = auto()
    """Our own sentences, in which the user's data is hidden."""
    GROUP = auto()
    """A name such as source=web, in which a number takes the place of the column's value."""
    TAG = auto()
    """A column's value alone, which becomes a number."""
    ID = auto()
    """Kept if it is a public name or a place such as train.csv:12. Else it is hidden, also in messages."""


_ANYWHERE = {"code": Rule.KEPT, **dict.fromkeys(("message", "reason", "remedy"), Rule.MESSAGE)}
_LISTED = {
    Rule.KEPT: {
        "Result": "command task unit files source",
        "Provenance": "versions settings hashes",
        "Diagnosis": "failed_on checked",
        "RunResult": "name",
        "Summary": "best_run ties",
        "Standing": "run",
        "RunSetting": "name values",
        "SetupUsed": "settings",
        "CheckpointResult": "path",
        "Baseline": "name",
        "Curve": "unit",
        "Diagnosed": "run caused_by",
        "Keep": "path metric exported_to",
        "DataUsed": "classes",
        "HeldOutScore": "metric doubts",
        "Bound": "name",
        "FeaturesAnswer": "layer",
        "Block": "name",
        "GenerationAnswer": "metric",
        "Swap": "label suggested",
        "ClassScore": "label confused_with",
        "Confusion": "label",
        "Shortcut": "label where",
        "Reliance": "name",
        "DiffResult": "old new",
        "CurveChange": "unit",
        "ScoreChange": "metric",
        "ClassRows": "label",
        "LayerChange": "name",
        "SettingChange": "name",
        "ExplainAnswer": "finding",
        "HoldoutResult": "failed_on",
        "HoldoutAnswer": "positive_label",
        "ModelScore": "column",
        "Gate": "against",
        "RetrainAnswer": "metric",
        "HeadAnswer": "classes",
        "CloneResult": "saved_to",
        "LabResult": "lab",
    },
    Rule.REMOVED: {
        "Profile": "explain_with",
        "Example": "label text thumbnail",
        "Suspect": "suggested",
        "Answering": "predicted",
        "Shortcut": "examples",
        "RowChange": "old_prediction new_prediction",
        "DataUsed": "samples examples",
        "Recited": "prefix text",
        "ContextAnswer": "examples",
        "GenerationAnswer": "examples",
        "OrderAnswer": "gallery",
        "Control": "samples",
        "CloneChecks": "samples",
        "CloneAnswer": "real_samples",
        "DiffAnswer": "gained_tokens lost_tokens",
        "SettingChange": "old new",
    },
    Rule.MESSAGE: {
        "Assumption": "about assumed",
        "DataUsed": "preprocessing",
        "Summary": "disagreements",
        "Difference": "quantity",
        "HeldOutScore": "assumption",
        "Bound": "assumptions",
        "WeaknessesAnswer": "unsearched",
        "DiffAnswer": "layers_reason",
    },
    Rule.GROUP: {
        "Curve": "name",
        "Event": "curve also",
        "CurveChange": "name",
        "ExplainAnswer": "curve",
        "GroupEffect": "name",
        "Slice": "rule",
        "Part": "name",
    },
    Rule.TAG: {"Skill": "name"},
    Rule.ID: {"Example": "id", "Recited": "id", "Diagnosed": "subject"},
}
_RULES = {
    (kind, name): rule
    for rule, kinds in _LISTED.items()
    for kind, names in kinds.items()
    for name in names.split()
}

KEPT_COLUMNS = {
    "run",
    "split",
    "row",
    "rank",
    "chance",
    "mean_loss",
    "last_loss",
    "fitted_at",
    "forgotten",
    "effect",
}
"""Of the tables that lie beside report.json. The other columns are emptied."""
KEPT_ARRAYS = {"weight", "bias", "classes"}


@cache
def listed_rule(kind: type[BaseModel], name: str) -> Rule | None:
    inherited = (_RULES.get((each.__name__, name)) for each in kind.__mro__)
    return next(filter(None, inherited), _ANYWHERE.get(name))


def rule_of(part: BaseModel, name: str) -> Rule | None:
    """None for numbers, fixed choices and further parts."""
    if name == "where" and getattr(part, "kind", None) == "word":
        return Rule.REMOVED
    if name in ("message", "remedy") and not getattr(part, "built_in", True):
        return Rule.REMOVED  # A user's check may put a row into its message, without quotes.
    unlisted = Rule.REMOVED if holds_text(type(part).model_fields[name].annotation) else None
    return listed_rule(type(part), name) or unlisted


def holds_text(annotation: Any) -> bool:
    """Whether it allows more than numbers, fixed choices and parts that have rules of their own."""
    if get_origin(annotation) is Literal:
        return False
    if arguments := get_args(annotation):
        return any(map(holds_text, arguments))
    is_part = isinstance(annotation, type) and issubclass(annotation, BaseModel)
    return not is_part and annotation not in (bool, int, float, type(None), ...)
