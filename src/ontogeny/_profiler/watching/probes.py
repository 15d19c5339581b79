"""The user's own functions of a model, each as a curve."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import itemgetter
from typing import Any

import numpy as np
from torch import Tensor, nn

from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.user_code import FunctionSource, function_key, load_function, running_user_code
from ontogeny._profiler.watching.curves import Followed
from ontogeny._profiler.watching.scored import Scored
from ontogeny._profiler.watching.watched import Watched
from ontogeny._questions.history import History
from ontogeny._questions.measurement import FAILED, Measurement
from ontogeny._runtime.cache import Arrays, pack_text, unpack_text
from ontogeny._runtime.notes import warn
from ontogeny._stats.intervals import Mean
from ontogeny._stats.metrics import Metric, RowScores
from ontogeny._stats.structure import Structure

_CONTRACT = "It takes the model, and returns a number, or one for each of the same items."


@dataclass(frozen=True, eq=False)
class UserProbe(Measurement):
    function: Callable[[nn.Module], Any] = field(compare=False)
    code: str

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        """The function gets a copy, which it may change."""
        try:
            with running_user_code("it", _CONTRACT):
                found = self.function(copy.deepcopy(predictor.model))
                values = np.ravel(
                    found.detach().cpu().double() if isinstance(found, Tensor) else found
                ).astype(float)
            if not (values.size and np.isfinite(values).all()):
                raise InputError("it returned no finite number.", _CONTRACT)
        except InputError as error:
            return {FAILED: pack_text(str(error))}
        return {"value": values}


@dataclass(frozen=True)
class _Own(Metric):
    """Nothing says which way is better, so it is the way that the curve went."""

    sign: float = 1.0

    def badness(self, scores: RowScores) -> np.ndarray:
        return self.sign * self.values(scores)

    def mean(self, scores: RowScores, structure: Structure) -> Mean:
        return Mean.of(self.values(scores))


def probes_in(
    given: Mapping[str, FunctionSource] | Sequence[FunctionSource] | None,
) -> dict[str, Measurement]:
    """By the name of their curves. One without a name gets its function's."""
    listed: Any = [given] if isinstance(given, str) or callable(given) else given or ()
    sources = (
        given.items()
        if isinstance(given, Mapping)
        else [(getattr(each, "__name__", str(each).rpartition(":")[2]), each) for each in listed]
    )
    functions = {f"probe:{name}": load_function(source, "--probe") for name, source in sources}
    if len(functions) < len(sources):
        raise InputError("Two probes have the same name.", "Rename one of the functions.")
    return {name: UserProbe(function, function_key(function)) for name, function in functions.items()}


def follow_probe(history: History, name: str) -> Followed | None:
    """One that fails costs only its own curve."""
    measured = [each[name] for each in history.measured]
    causes = [
        f"at {checkpoint.path} {unpack_text(each[FAILED])}"
        for checkpoint, each in zip(history.checkpoints, measured, strict=True)
        if FAILED in each
    ]
    if causes or len({len(each["value"]) for each in measured}) > 1:
        warn(
            "probe_failed",
            f"{name} has no curve: {causes[0] if causes else f'its count of items changes. {_CONTRACT}'}",
        )
        return None
    moves = np.array([each["value"].mean() for each in measured]) - measured[0]["value"].mean()
    metric = _Own(
        "probe",
        "value",
        itemgetter("value"),
        is_share=False,
        sign=-np.sign(moves[np.abs(moves).argmax()]) or 1.0,
    )
    return Followed(
        Watched(name, [], family="probe"), metric, Scored(measured, Structure()), None, measured[0]
    )
