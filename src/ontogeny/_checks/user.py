"""Loads a user's own checks, and runs them beside the built-in ones."""

import copy
import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch

from ontogeny._checks.base import BuiltIn
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Check, Finding, MeasuredRun
from ontogeny._errors import InputError
from ontogeny._models.calling.forward import Predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._models.user_code import function_key, load_function, running_user_code
from ontogeny._questions.measurement import FAILED, Measurement
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import Arrays, pack_text, unpack_text
from ontogeny._runtime.notes import warn
from ontogeny._tasks.base import Splits

_CONTRACT = (
    "A check subclasses ontogeny.Check and has a code. Its measure(model) returns a dict of numbers, and its "
    "judge(run) yields ontogeny.Finding."
)
_VALUE = "value "
"""Stands before the user's names, so that none is taken for one of ours."""


def user_checks(given: Any, built_in: Sequence[str]) -> list["UserCheck"]:
    """Load one check or a list of them. Each is an instance, a class or FILE.py:CLASS."""
    sources = given if isinstance(given, list | tuple) else [] if given is None else [given]
    checks, taken = list(map(_loaded, sources)), ["problem", *built_in]
    for check in checks:
        code, where = getattr(check, "code", None), _place(check.judge)
        if not (isinstance(code, str) and re.fullmatch(r"[\w.-]+", code)) or code in taken:
            cause = f"the code {code} is taken." if code in taken else "this check has no valid code."
            raise InputError(cause, "Give its class one of its own, such as: code = 'weights_grow'", where)
        taken.append(code)
    for check in checks:
        if not isinstance(check.explains, list | tuple | set) or any(x not in taken for x in check.explains):
            remedy = f"Choose from: {', '.join(taken[1:])}."
            raise InputError("explains must be a tuple of codes.", remedy, _place(check.judge))
    return list(map(UserCheck, checks))


def _loaded(source: Any) -> Check:
    found = load_function(source, "--check", "class") if isinstance(source, str) else source
    if inspect.isclass(found) and issubclass(found, Check):
        with running_user_code(
            f"creating {found.__name__}", _CONTRACT, source if found is not source else None
        ):
            return found()
    if not isinstance(found, Check):
        name = source if isinstance(source, str) else getattr(found, "__name__", type(found).__name__)
        raise InputError(f"{name} is not a check.", _CONTRACT)
    return found


def _place(code: Any) -> str:
    """The file and line at which a generator stands, or a method begins."""
    if frame := getattr(code, "gi_frame", None):
        return f"{frame.f_code.co_filename}, line {frame.f_lineno}"
    defined = getattr(inspect.unwrap(code), "__code__", None)
    return f"{defined.co_filename}, line {defined.co_firstlineno}" if defined else repr(code)


@dataclass(frozen=True, eq=False)
class UserMeasurement(Measurement):
    """A check's `measure`, on a copy of the model. A failure is kept as text, so that no work is lost."""

    measure: Callable[[Any], Any] = field(compare=False)
    digest: str

    def compute(self, predictor: Predictor, outputs: list[Arrays]) -> Arrays:
        model = copy.deepcopy(predictor.model)
        try:
            with running_user_code("measure", ""):
                found = self.measure(model)
        except InputError as error:
            return {FAILED: pack_text(str(error))}
        try:
            return {f"{_VALUE}{name}": _numbers(value) for name, value in found.items()}
        except (AttributeError, TypeError, ValueError, RuntimeError):
            return {FAILED: pack_text(f"measure returned no dict of numbers at {_place(self.measure)}.")}


def _numbers(value: Any) -> np.ndarray:
    return torch.as_tensor(value, dtype=torch.float64, device="cpu").detach().numpy()


class UserCheck(BuiltIn):
    """A user's check as the engine runs it. If it fails under a monitor, it is only listed as unchecked."""

    rests_on_scores = False

    def __init__(self, check: Check) -> None:
        self.check, self.code, self.explains = check, check.code, tuple(check.explains)
        self.name = f"check:{check.code}"
        self.failure: str | None = None

    def prepare(self, splits: Splits, loader: Loader) -> Iterator[Request]:
        kind: Any = type(self.check)
        if kind.measure is not Check.measure:
            # The class and the attributes are digested apart, since a local class cannot be pickled.
            digest = function_key(partial(kind, kind.measure, **vars(self.check)))
            yield Request(self.name, UserMeasurement(self.check.measure, digest), is_optional=True)

    def missing(self, run: Evidence) -> str | None:
        return super().missing(run) or self.failure

    def judge(self, run: Evidence) -> Iterable[Finding]:
        self.failure = None
        try:
            return self._findings(self._as_measured(run))
        except InputError as error:
            if not run.source.is_live:
                raise
            self.failure = error.cause
            warn("check_failed", error.cause)
            return ()

    def _as_measured(self, run: Evidence) -> MeasuredRun:
        """A value is NaN where it was not measured, as before a monitor was given the check."""
        measured: list[Mapping[str, Any]] = [each.get(self.name, {}) for each in run.history.measured]
        if failures := [unpack_text(each[FAILED]) for each in measured if FAILED in each]:
            raise InputError(f"In the check {self.code}, {failures[0]}", _CONTRACT)
        values = {
            name.removeprefix(_VALUE): [each.get(name, np.array(np.nan)).tolist() for each in measured]
            for name in dict.fromkeys(name for each in measured for name in each)
        }
        curves = {
            curve.watched.name: [
                float(curve.metric.mean(each, curve.held_out.structure).value)
                for each in curve.held_out.checkpoints
            ]
            for curve in run.curves
        }
        return MeasuredRun(run.source.name, run.steps, values, curves)

    def _findings(self, run: MeasuredRun) -> list[Finding]:
        findings = []
        with running_user_code(f"The check {self.code}", _CONTRACT):
            given = self.check.judge(run)
            for each in given if isinstance(given, Iterable) else [] if given is None else [given]:
                if not isinstance(each, Finding):
                    place = _place(given if inspect.isgenerator(given) else self.check.judge)
                    cause = f"The check {self.code} gave a {type(each).__name__}, not a Finding, at {place}."
                    raise InputError(cause, _CONTRACT)
                findings.append(each)
        return findings
