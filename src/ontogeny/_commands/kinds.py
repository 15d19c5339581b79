"""The result of each command, and how it is shown."""

from importlib import import_module
from typing import cast

from ontogeny._commands.clone.schema import CloneResult
from ontogeny._commands.diff.schema import DiffResult
from ontogeny._commands.head.schema import HeadResult
from ontogeny._commands.holdout.schema import HoldoutResult
from ontogeny._commands.lab.schema import LabResult
from ontogeny._commands.retrain.schema import RetrainResult
from ontogeny._commands.skills.schema import SkillsResult
from ontogeny._profiler.schema import ProfileResult
from ontogeny._schema.base import Result
from ontogeny._views.sections import View

RESULTS: dict[str, type[Result]] = {
    "profile": ProfileResult,
    "diff": DiffResult,
    "clone": CloneResult,
    "lab": LabResult,
    "holdout": HoldoutResult,
    "head": HeadResult,
    "skills": SkillsResult,
    "retrain": RetrainResult,
}


def view_of(result: Result) -> View:
    return cast(View, import_module(f"ontogeny._commands.{result.command}.view"))
