"""The result of each command, and how it is shown."""

from importlib import import_module
from typing import cast

from ontogeny._commands.diff.schema import DiffResult
from ontogeny._commands.explain.schema import ExplainResult
from ontogeny._commands.head.schema import HeadResult
from ontogeny._commands.holdout.schema import HoldoutResult
from ontogeny._commands.retrain.schema import RetrainResult
from ontogeny._commands.skills.schema import SkillsResult
from ontogeny._profiler.schema import ProfileResult
from ontogeny._research.clone.schema import CloneResult
from ontogeny._research.lab.schema import LabResult
from ontogeny._schema.base import Result
from ontogeny._views.sections import View

RESULTS: dict[str, type[Result]] = {
    "profile": ProfileResult,
    "diff": DiffResult,
    "explain": ExplainResult,
    "clone": CloneResult,
    "lab": LabResult,
    "holdout": HoldoutResult,
    "head": HeadResult,
    "skills": SkillsResult,
    "retrain": RetrainResult,
}


def view_of(result: Result) -> View:
    """The module `view`, in the folder of the command."""
    package = "_research" if isinstance(result, CloneResult | LabResult) else "_commands"
    return cast(View, import_module(f"ontogeny.{package}.{result.command}.view"))
