"""The arguments with which `explain` reads a profile's run and data again."""

import os
from collections.abc import Iterator, Mapping
from typing import Any

from ontogeny._commands.arguments import listed
from ontogeny._commands.explain.options import ExplainOptions
from ontogeny._commands.profile.options import ProfileOptions
from ontogeny._commands.report import Report
from ontogeny._schema.options import Option
from ontogeny._views.follow_up import is_about_a_curve

_NOT_REPEATED = {
    "run",
    "out",
    "cache",
    "redact",
    "progress",
    "dtype",
    "sequences",
    "device",
    "workers",
    "cluster",
}
"""`explain` has its own output, precision and budget of rows, and no report depends on the hardware."""


def with_explain_arguments(report: Report, sources: list[Any], options: ProfileOptions) -> Report:
    """Record them for each run that has a finding about a curve. `sources` are the runs as given."""
    result = report._result
    if options.train is None or report.data.real_rows_from != "test":
        return report
    followed = {each.run for each in report.diagnosis if is_about_a_curve(each, result)}
    found = {}
    for run, source in zip(report.runs, sources, strict=True):
        if run.name in followed:
            words = [source, *_flags(options)]
            is_spelled = all(isinstance(each, str | os.PathLike | int) for each in words)
            found[run.name] = tuple(map(str, words)) if is_spelled else ()
    report._result = result.model_copy(update={"explain_with": found})
    return report


def _flags(options: ProfileOptions) -> Iterator[Any]:
    for name, option in ExplainOptions.declared().items():
        value = getattr(options, name, None)
        is_default = value is None or (isinstance(value, int) and value == option.default)
        if name not in _NOT_REPEATED and not is_default:
            yield from _spelled(option, value)


def _spelled(option: Option, value: Any) -> list[Any]:
    """The option's words on a command line. A value that has no such form is left as it is."""
    if value is True:
        return [option.spelling]
    if option.name == "evals" and isinstance(value, Mapping):
        value = [
            f"{name}={data}" if isinstance(data, str | os.PathLike) else data for name, data in value.items()
        ]
    elif option.name in ("steps", "labels") and isinstance(value, list | tuple):
        value = ",".join(map(str, value)) if not any("," in str(each) for each in value) else value
    values = listed(value) if option.flag and option.flag.repeats else [value]
    return [word for each in values for word in (option.spelling, each)]
