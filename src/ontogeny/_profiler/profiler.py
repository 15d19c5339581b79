"""From runs and their data to answers: plan, measure, answer, recommend."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from ontogeny._errors import InputError
from ontogeny._models.calling.forward import NonFiniteError
from ontogeny._models.calling.survey import code_of, first_predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._models.run import Checkpoint, Run
from ontogeny._profiler.baseline import baseline_findings, judge_baseline
from ontogeny._profiler.checks import check_base, check_steady, warn_of_run, with_dependence
from ontogeny._profiler.chosen_metric import check_values, in_file_order, judged_by, scores_of
from ontogeny._profiler.class_order import class_order_findings
from ontogeny._profiler.curves import follow
from ontogeny._profiler.events import find_events
from ontogeny._profiler.export import Export
from ontogeny._profiler.keep import Choice, recommend
from ontogeny._profiler.log_findings import log_findings
from ontogeny._profiler.probes import follow_probe
from ontogeny._profiler.scaling import ScalingTrial
from ontogeny._profiler.schema import AnsweredRun
from ontogeny._profiler.scored_run import ScoredRun
from ontogeny._profiler.scoring import Scorer
from ontogeny._profiler.setup.decide import Decision, decide
from ontogeny._profiler.setup.trials import Trials
from ontogeny._profiler.stability import improvement_findings, instability_findings, non_finite_findings
from ontogeny._profiler.watchlist import ANSWERS, Watchlist
from ontogeny._profiler.worsening import worsening_findings
from ontogeny._questions.history import CHECK, TEST, TRAIN, Answered, History, Quantity
from ontogeny._questions.measurement import Check, Measurement
from ontogeny._questions.plan import NotApplicableError, Plan, Request
from ontogeny._questions.registry import QUESTIONS, Question
from ontogeny._runtime.device import private_randomness
from ontogeny._runtime.keys import key_of
from ontogeny._schema.options import Options
from ontogeny._schema.profile import Diagnosed, Keep, RunResult
from ontogeny._stats.metrics import Metric
from ontogeny._tasks.base import Splits, Task
from ontogeny._tasks.inputs import DataOptions, Inputs, Sources
from ontogeny._tasks.registry import choose_task
from ontogeny._tasks.setup import Setup
from ontogeny._views.diagnosis import MISREAD
from ontogeny._views.words import counting

Asking = dict[Question, Options]

_NOT_ASKED = ("It is not among the questions in --only.",)
_PUT_OFF = (
    "This report was written before that question's long work was done.",
    "If the profile was interrupted, run it again: it goes on where it stopped.",
)
_DIVERGED = {
    "status": "undecided",
    "reason": "No checkpoint gave finite scores.",
    "remedy": "Check the training for divergence.",
}


@dataclass
class Outcome:
    """Of one run."""

    result: RunResult
    weights: str
    """A digest of all its checkpoints'."""
    quantities: dict[str, Quantity] = field(default_factory=dict)
    findings: list[Diagnosed] = field(default_factory=list)
    files: dict[str, Any] = field(default_factory=dict)
    """Data frames and named arrays, by the stem of their file."""


class Profiler:
    """Making one looks at a checkpoint of each run, so that most bad input is refused early."""

    def __init__(
        self,
        runs: list[Run],
        loader: Loader,
        sources: Sources,
        data: DataOptions,
        options: Asking,
        only: list[str] | None,
        probes: dict[str, Measurement],
        metric: Metric | None = None,
        export: Export | None = None,
        setup: Setup | None = None,
    ) -> None:
        """All runs are scored under one set-up: the one that is given, or else that of the first run."""
        self.probes, self.metric, self.export = probes, metric, export
        self.exported: Keep | None = None
        self.loader, self.cache, self.codes = loader, sources.cache, dict[Run, str]()
        self.plans: dict[Question, Plan] = {}
        self.later: dict[Question, Plan] = {}
        self.scored: list[ScoredRun] = []
        self.skipped: dict[Question, tuple[str, ...]] = dict.fromkeys(options, _NOT_ASKED)
        self.is_narrowed, self.seed = only is not None, data.seed
        self.setup, self.decisions = setup, dict[str, Decision]()
        for run in runs:
            with private_randomness(0):
                self._add(run, sources, data, options, only)
            if run.base in run.checkpoints:
                check_base(run.checkpoints[0], loader, self.splits)

    def _add(
        self, run: Run, sources: Sources, data: DataOptions, options: Asking, only: list[str] | None
    ) -> None:
        inputs = Inputs(sources, data, run, first_predictor(run, self.loader))
        earliest = next(each for each in run.checkpoints if each.path == inputs.first.where)
        try:
            kind = type(self.splits.task) if self.codes else choose_task(self.loader.task, inputs)
            trials = Trials(kind, inputs, self.loader)
            del inputs  # A trial loads another checkpoint in this one's place.
            self.decisions[run.name] = decision = self._decide(trials)
            self.setup, first = decision.setup, trials.load(earliest)
            if self.codes:
                self.splits.task.check_run(trials.inputs.under(self.setup))
            else:
                self._plan(kind, trials.inputs.under(self.setup), options, only)
            self.splits.task.check(first, self.splits.test)
            check_steady(first, self.splits)
            self.codes[run] = code_of(first, self.loader, self.splits.task.first_batch(self.splits.test))
        except NonFiniteError:
            remedy = "Check the weights, and the scale of the inputs."
            raise InputError("its output is not finite.", remedy, earliest.path) from None

    def _decide(self, trials: Trials) -> Decision:
        return decide(trials, self.setup)

    def _plan(self, kind: type[Task], inputs: Inputs, options: Asking, only: list[str] | None) -> None:
        self.splits: Splits = judged_by(kind.prepare(inputs), self.metric)
        self.resolved, self.watchlist = dict(self.splits.resolved), Watchlist(self.splits, inputs)
        if self.watchlist.answers:
            self.splits = replace(self.splits, settings=self.splits.settings | {"keep_by": "answers"})
        self.scaling = ScalingTrial(self.splits, may_fail=self.loader.device.type == "cpu")
        for question, own in options.items():
            self.resolved |= question.plan.resolved(self.splits, own)
            try:
                if only is None or question.name in only:
                    self.plans[question] = question.plan(self.splits, own, inputs)
                    del self.skipped[question]
            except NotApplicableError as error:
                self.skipped[question] = error.args

    def put_off_slow_questions(self) -> bool:
        """Until `take_up_the_rest`, they count as skipped. Whether there are any."""
        self.later = {each: plan for each, plan in self.plans.items() if plan.is_slow(self.cache)}
        self.plans = {each: plan for each, plan in self.plans.items() if each not in self.later}
        self.skipped |= dict.fromkeys(self.later, _PUT_OFF)
        return bool(self.later)

    def take_up_the_rest(self) -> None:
        plans = self.plans | self.later
        self.plans, self.later = {each: plans[each] for each in QUESTIONS if each in plans}, {}
        self.skipped = {each: why for each, why in self.skipped.items() if each not in plans}

    def profile(self) -> list[Outcome]:
        """Asked again, it measures only what is new."""
        requests, is_first = list(self._first_round()), not self.scored
        self.scored = self.scored or [self._scored(run, code) for run, code in self.codes.items()]
        for each in self.scored:
            each.measure(requests)
            each.measure(self.scaling.requests)  # The last checkpoint may have been set aside.
        if is_first and (history := next(filter(len, (each.history() for each in self.scored)), None)):
            if (dependent := with_dependence(self.splits, history)) is not self.splits:
                self.splits = in_file_order(dependent)
            for plan in (self.plans | self.later).values():
                plan.splits = self.splits
        outcomes = []
        for each in self.scored:
            with counting(each.run.clock):
                outcomes.append(self._outcome(each))
        return outcomes

    def _scored(self, run: Run, code: str) -> ScoredRun:
        return ScoredRun(run, Scorer(self.loader, self.cache, code))

    def _first_round(self) -> Iterator[tuple[str, Request]]:
        task, saves = self.splits.task, self.is_narrowed and self.cache.folder is not None
        yield "", Request(CHECK, Check(task, self.splits.test[:8]))
        for name, examples in self.watchlist.sets.items():
            reusable = saves and (name == TEST or (name == TRAIN and examples.kind != "tokens"))
            yield "", Request(name, scores_of(self.splits, examples, reusable=reusable))
        yield from (("", Request(*each)) for each in (self.watchlist.measurements | self.probes).items())
        yield from self.scaling.requests
        for question, plan in self.plans.items():
            yield from ((question.name, Request(*each)) for each in plan.measurements(self.cache).items())

    def _outcome(self, scored: ScoredRun) -> Outcome:
        splits, history, checkpoints = self.splits, scored.history(), list(scored.results(self.splits))
        warn_of_run(scored, splits)
        fields: dict[str, Any] = {
            "name": scored.run.name,
            "checkpoints": checkpoints,
            "clock": scored.run.clock,
        }
        decision = self.decisions[scored.run.name]
        log = decision.verdict.training.log
        fields |= {
            "setup": decision.reported(splits),
            "logged": log.reported() if log.last_step >= 0 else None,
        }
        weights = key_of(list(scored.weights().values()))
        findings = list(non_finite_findings(scored.run.name, checkpoints))
        export = self.export if self.export and self.export.run is scored.run else None
        if not history:
            if export:
                export.decline("no checkpoint gave finite scores")
            return Outcome(
                AnsweredRun(**fields, **{each.name: _DIVERGED for each in QUESTIONS}),
                weights,
                findings=findings,
            )
        check_values(history, splits)
        for question, why in self.skipped.items():
            fields[question.name] = dict(zip(("status", "reason", "remedy"), ("skipped", *why), strict=False))
        followed = follow(history, splits, self.watchlist)
        followed += filter(None, (follow_probe(history, name) for name in self.probes))
        scored.events = events = find_events(history, splits, followed, self.seed)
        fields |= {
            "baseline": judge_baseline(history, splits),
            "curves": [each.curve(history, splits) for each in followed],
        }
        answered = self._answer(scored, [each for each in self.plans if each.judges], None)
        judged = AnsweredRun(**fields, **{name: each.answer for name, each in answered.items()})
        keep, choice = self._recommend(scored.history(), judged)
        misread = self.scaling.findings(history) or class_order_findings(history, splits)
        verdict = decision.verdict.settled(
            history, splits, beaten=fields["baseline"].beaten, has_cause=bool(misread)
        )
        if misread:
            reason = f"No checkpoint can be judged: {MISREAD[misread[0].code]}."
            keep = keep.model_copy(update={"usable": False, "reason": reason})
        if verdict.status == "contradicted":
            keep = verdict.keep(history, keep)
            fields["baseline"] = fields["baseline"].model_copy(update={"beaten": None})
            fields["setup"] = replace(decision, verdict=verdict).reported(splits)
            if export:
                export.decline("the measured loss contradicts the trainer's log")
        elif export:
            self.exported = keep = self.exported or export(choice, keep)
        findings += [*misread, *verdict.findings(history, splits)]
        kept = history.checkpoints[history.steps.index(keep.step)]
        answered |= self._answer(scored, [each for each in self.plans if not each.judges], kept)
        findings += baseline_findings(history, splits, fields["baseline"], misread)
        findings += [
            *instability_findings(history, splits),
            *improvement_findings(scored.history(kept=kept), splits),
        ]
        result = AnsweredRun(**fields, **{name: each.answer for name, each in answered.items()}, keep=keep)
        if not any((each.code, each.severity) == ("instability", "problem") for each in findings):
            findings += worsening_findings(history, splits, events, followed, result)
        findings += log_findings(history, splits, log) if scored.run.clock == "step" else ()
        outcome = Outcome(result, weights, findings=findings)
        side = "train" if splits.used.real_rows_from == "train" else "test"
        for kind in ("loss", "error"):
            outcome.quantities[f"{side}_{kind}"] = Quantity(
                history[TEST, kind][-1].astype(float), splits.structure
            )
        for question, plan in self.plans.items():
            outcome.quantities |= answered[question.name].quantities
            outcome.findings += answered[question.name].findings
            if files := getattr(question.part("answer"), "files", None):
                outcome.files |= files(scored.history(question.name, kept), plan)
        return outcome

    def _recommend(self, history: History, judged: AnsweredRun) -> tuple[Keep, Choice]:
        """Where training covered the prompts too, the loss on the answers decides."""
        splits, answers = self.splits, self.watchlist.answers
        if answers is not None and all(ANSWERS in each for each in history.measured):
            history = replace(history, measured=[each | {TEST: each[ANSWERS]} for each in history.measured])
            splits = answers
        keep = recommend(history, splits, judged, self.seed)
        if splits is answers and keep.usable and keep.decided_by:
            keep = keep.model_copy(update={"reason": f"{keep.reason} The loss on the answers alone decided."})
        return keep, Choice(history, splits, judged, self.seed)

    def _answer(
        self, scored: ScoredRun, questions: list[Question], kept: Checkpoint | None
    ) -> dict[str, Answered]:
        while scored.measure(
            [
                (each.name, request)
                for each in questions
                for request in self.plans[each].follow_up(scored.history(each.name, kept), self.loader)
            ]
        ):
            pass
        return {
            each.name: each.part("answer").answer(scored.history(each.name, kept), self.plans[each])
            for each in questions
        }
