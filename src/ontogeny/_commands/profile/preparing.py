"""From a command's keywords to a profiler that is ready to score."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ontogeny._commands.arguments import named_evals
from ontogeny._commands.output import cache_in, check_outside, open_cache
from ontogeny._commands.profile.exporting import export_to
from ontogeny._commands.profile.loading import function_if_given, loader_for
from ontogeny._commands.profile.options import RunOptions
from ontogeny._data.files.data_sets import has_held_out
from ontogeny._models.run import Run
from ontogeny._profiler.chosen_metric import metric_in
from ontogeny._profiler.diagnosis import check_gate
from ontogeny._profiler.preparation import SetupFor
from ontogeny._profiler.probes import probes_in
from ontogeny._profiler.profiler import Profiler
from ontogeny._questions.registry import QUESTIONS
from ontogeny._tasks.inputs import DataOptions, Sources


class Settings:
    """The keywords of `profile`, checked before any work. One that is absent or None has its default."""

    def __init__(self, keywords: Mapping[str, Any]) -> None:
        self.given = given = defaultdict[str, Any](lambda: None, keywords)
        self.run, self.data = RunOptions.among(given), DataOptions.among(given)
        self.questions = {each: each.options.among(given) for each in QUESTIONS}
        check_gate(self.run.fail_on, self.run.only)
        if given["redact"]:
            check_outside(given["out"], cache=given["cache"])

    def sources(self) -> Sources:
        """The data, with what is needed to read it."""
        given = self.given
        train, reference, test = given["train"], given["reference"], given["test"]
        if test is None and has_held_out(train, "--train"):
            test = train  # Each option reads its own split.
        if train is None and reference is None and not self.data.for_clones:
            reference = test  # Without clones it only gives the baseline.
        return Sources(
            train,
            reference,
            test,
            self.data.columns,
            given["tokenizer"],
            given["labels"],
            function_if_given(given["transform"], "--transform"),
            cache_in(given["out"], given["cache"]),
            named_evals(given["evals"]),
        )

    def profiler(self, runs: list[Run], own: int = 1, setup: SetupFor | None = None) -> Profiler:
        """Read the data, plan the questions and open the folders. The first `own` runs are the experiment."""
        given, sources = self.given, self.sources()
        metric, probes = metric_in(given["metric"]), probes_in(given["probes"])
        loader = loader_for(
            runs, self.run, *(given[name] for name in ("device", "model", "forward", "tokenizer"))
        )
        export = export_to(
            given["export"], runs, own, loader, given["tokenizer"], given["out"], given["cache"]
        )
        profiler = Profiler(
            runs, loader, sources, self.data, self.questions, self.run.only, probes, metric, export, setup
        )
        open_cache(given["out"], given["cache"])
        if export:
            export.folder.open()
        return profiler
