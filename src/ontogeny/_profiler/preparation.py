"""What comes before any scoring: the task, the set-up, the rows and the curves to follow."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ontogeny._errors import InputError
from ontogeny._models.calling.forward import NonFiniteError
from ontogeny._models.calling.survey import code_of, first_predictor
from ontogeny._models.loading.loader import Loader
from ontogeny._models.run import Run
from ontogeny._profiler.choosing.chosen_metric import judged_by, scores_of
from ontogeny._profiler.measuring.input_checks import check_base, check_steady
from ontogeny._profiler.measuring.scored_run import ScoredRun
from ontogeny._profiler.measuring.scorer import Scorer
from ontogeny._profiler.setup.decide import Decision, decide
from ontogeny._profiler.setup.trials import Trials
from ontogeny._profiler.watching.watchlist import Watchlist
from ontogeny._questions.history import CHECK, TEST, TRAIN
from ontogeny._questions.measurement import Inspection
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import NO_CACHE
from ontogeny._runtime.device import private_randomness
from ontogeny._stats.metrics import Metric
from ontogeny._tasks.base import Splits, Task
from ontogeny._tasks.inputs import DataOptions, Inputs, Sources
from ontogeny._tasks.registry import choose_task
from ontogeny._tasks.setup import Setup

SetupFor = Callable[[type[Task], Inputs], Setup]


class Prepared:
    """Runs that are ready to be scored on the same rows.

    Making one loads a checkpoint of each run and reads the data, so most bad input is refused here.

    Args:
        metric: What "better" means, if not the task's own metric.
        setup: How data becomes rows, or a function that says so. By default the first run decides for all.
    """

    def __init__(
        self,
        runs: list[Run],
        loader: Loader,
        sources: Sources,
        data: DataOptions,
        metric: Metric | None = None,
        setup: Setup | SetupFor | None = None,
    ) -> None:
        self.loader, self.cache, self.data, self.metric = loader, sources.cache, data, metric
        self.is_live = runs[0].is_live
        self.scored: list[ScoredRun] = []
        self.decisions: dict[str, Decision] = {}
        for run in runs:
            with private_randomness(0):
                self.setup = setup = self._prepare(run, sources, setup)
            if run.base in run.checkpoints:
                check_base(run.checkpoints[0], loader, self.splits)

    def _prepare(self, run: Run, sources: Sources, shared: Setup | SetupFor | None) -> Setup:
        inputs = Inputs(sources, self.data, run, first_predictor(run, self.loader))
        earliest = next(each for each in run.checkpoints if each.path == inputs.first.where)
        with _refusing_non_finite(earliest.path):
            kind = type(self.splits.task) if self.scored else task_of(inputs, self.loader)
            trials = Trials(kind, inputs, self.loader)
            del inputs  # A trial loads another checkpoint in this one's place.
            shared = shared(kind, trials.inputs) if callable(shared) else shared
            self.decisions[run.name] = decision = decide(trials, shared, is_trained=not run.is_live)
            first = trials.load(earliest)
            if self.scored:
                self.splits.task.check_run(trials.inputs.under(decision.setup))
            else:
                self._read(kind, trials.inputs.under(decision.setup))
            self.splits.task.check(first, self.splits.test)
            check_steady(first, self.splits)
            code = code_of(first, self.loader, self.splits.task.first_batch(self.splits.test))
        # A monitor stores its measurements itself, since they cannot be made again.
        self.scored.append(ScoredRun(run, Scorer(self.loader, NO_CACHE if run.is_live else self.cache, code)))
        return decision.setup

    def _read(self, kind: type[Task], inputs: Inputs) -> None:
        self.splits: Splits = judged_by(kind.prepare(inputs), self.metric)
        self.resolved, self.watchlist = dict(self.splits.resolved), Watchlist(self.splits, inputs)
        if self.watchlist.answers:
            self.splits = replace(self.splits, settings=self.splits.settings | {"keep_by": "answers"})

    def curve_requests(self, *, saves_passes: bool = False) -> Iterator[Request]:
        """What to measure of each checkpoint to follow every curve of the watchlist."""
        yield Request(CHECK, Inspection(self.splits.task, self.splits.test[:8]))
        for name, examples in self.watchlist.sets.items():
            reusable = saves_passes and (name == TEST or (name == TRAIN and examples.kind != "tokens"))
            yield Request(name, scores_of(self.splits, examples, reusable=reusable))
        yield from (Request(*each) for each in self.watchlist.measurements.items())


def task_of(inputs: Inputs, loader: Loader) -> type[Task]:
    """The task that the user named, or else the one that the model and the data imply."""
    with _refusing_non_finite(inputs.first.where):
        return choose_task(loader.task, inputs)


@contextmanager
def _refusing_non_finite(path: str) -> Iterator[None]:
    try:
        yield
    except NonFiniteError:
        remedy = "Check the weights, and the scale of the inputs."
        raise InputError("its output is not finite.", remedy, path) from None
