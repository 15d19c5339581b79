"""The migration of observations from format 1, whose one digest stood for all the data and options."""

import json
from typing import Any

from ontogeny._profiler.profiler import Profiler
from ontogeny._runtime.keys import key_of
from ontogeny._tasks.base import Task
from ontogeny._tasks.inputs import Inputs
from ontogeny._tasks.setup import Setup

_OPTIONS = {
    "order": ("seed", "generator", "sampler", "sweeps", "orders"),
    "timeline": ("seed",),
    "context": ("seed",),
    "memorisation": ("seed",),
    "overfitting": ("seed",),
    "features": ("seed", "layer", "blocks"),
    "weaknesses": ("seed",),
    "trust": ("seed",),
}


def setup_of(kind: type[Task], inputs: Inputs) -> Setup:
    """The set-up with which format 1 was always measured, since it stored none."""
    if not kind.predicts_tokens:
        return Setup(length=512, exif=True, classes_by_name=True)
    return Setup(extra_fields=False) if kind.reads_rows(inputs) else Setup(length=64, packed=True)


def setting_of(profiler: Profiler) -> str:
    """The digest that format 1 stored for this data and these options. It names all that went into it."""
    splits, plans = profiler.splits, {question.name: plan for question, plan in profiler.plans.items()}
    return key_of(
        splits.task.name,
        {name: splits.hashes[name] for name in ("fit_rows", "real_rows")},
        {
            name: splits.resolved[name]
            for name in ("sequences", "length", "fit_tokens")
            if name in splits.resolved
        },
        profiler.watchlist.sets,
        [
            {name: getattr(plans[question].options, name) for name in names}
            for question, names in _OPTIONS.items()
            if question in plans
        ],
    )


def migrated(about: dict[str, Any], data: str, inputs: dict[str, str]) -> dict[str, Any]:
    """The header in format 2, for an observation whose setting is that of `data` and `inputs`."""
    measurements: dict[str, dict[str, Any]] = {}
    for number, (name, array) in enumerate(map(json.loads, about["arrays"])):
        stored = measurements.setdefault(name, {"input": inputs.get(name), "arrays": {}})
        stored["arrays"][array] = str(number)
    failure = about["failure"] and dict(zip(("status", "problem"), about["failure"], strict=True))
    return {
        "format": 2,
        "data": data,
        "failure": failure,
        "warned": about["warned"],
        "measurements": measurements,
    }
