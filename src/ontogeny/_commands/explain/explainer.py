"""A run that is prepared as for `profile`, and then measured for each training row's effect."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from jaxtyping import Float

from ontogeny._commands.explain.effects import NEEDS_GRADIENTS, Effects, WeightDigests, refuse_quantised
from ontogeny._commands.explain.options import ExplainOptions
from ontogeny._commands.explain.queries import Query, query_of_curve, query_of_rows
from ontogeny._commands.profile.loading import loader_for
from ontogeny._commands.profile.preparing import sources_of
from ontogeny._data.tables.columns import plain_name
from ontogeny._errors import InputError
from ontogeny._models.loading.files import home_of, json_in
from ontogeny._models.run import Checkpoint, Run
from ontogeny._profiler.estimate import Work, announce
from ontogeny._profiler.measuring.scored_run import ScoredRun
from ontogeny._profiler.preparation import Prepared
from ontogeny._profiler.watching.watchlist import Watchlist, followed_values
from ontogeny._questions.measurement import Measurement
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.notes import warn
from ontogeny._tasks.base import Task
from ontogeny._tasks.further import CLASS, with_classes
from ontogeny._tasks.inputs import DataOptions, Inputs
from ontogeny._tasks.named_rows import training_rows

MOST_CHECKPOINTS = 6
_WEIGHT_COPIES = 2
"""The gradient, and either one batch's part of it or the weights after a step along it."""


class Explainer(Prepared):
    """One run with its training rows, their columns, and the query if the user named one."""

    def __init__(self, run: Run, options: ExplainOptions) -> None:
        if options.curve is not None and options.rows is not None:
            raise InputError("--curve and --rows cannot be used together.", "Give only one of them.")
        if options.train is None:
            raise InputError("--train is required.", "Give the data that the model was trained on.")
        if options.dtype in ("bfloat16", "float16"):
            remedy = (
                "Leave --dtype out. Checkpoints that are stored in half precision are then run in float32."
            )
            raise InputError(
                f"{options.dtype} is not precise enough to measure the effects of single rows.", remedy
            )
        for checkpoint in run.checkpoints:
            _refuse_stored_quantised(checkpoint)
        self.options, data = options, DataOptions.among(options)
        sources = sources_of(options, data)
        loader = loader_for([run], options.model_copy(update={"dtype": options.dtype or "float32"}))
        super().__init__([run], replace(loader, merges_adapters=False), sources, data)

    def _read(self, kind: type[Task], inputs: Inputs) -> None:
        refuse_quantised(inputs.first.model, inputs.first.where)
        self.splits = splits = kind.prepare(inputs)
        if not splits.has_test:
            raise InputError("--test is required.", "Give the held-out rows whose loss is to be explained.")
        self.train, self.total = training_rows(splits, inputs)
        self.columns = with_classes(splits, self.train)
        self.followed = followed_values(self.columns, inputs.options, self.train)
        known = {plain_name(name) for name in self.followed}
        if absent := [name for name in inputs.options.by or () if plain_name(name) not in known]:
            names = ", ".join(name for name in self.columns if name != CLASS)
            remedy = f"Give --by one of: {names}." if names else "The data has no column to group by."
            raise InputError(f"there is no column {absent[0]!r}.", remedy, self.train.name)
        self._watch(inputs)
        self.query: Query | None = None
        if self.options.rows is not None:
            self.query = query_of_rows(self.options.rows, splits, inputs)
        elif self.options.curve is not None:
            self.query = query_of_curve(str(self.options.curve), self.watchlist, splits)

    def _watch(self, inputs: Inputs) -> None:
        """Follow the usual curves, and those of --by. The held-out rows need not have its columns."""

        def by(columns: list[str] | None) -> Watchlist:
            options = inputs.options.model_copy(update={"by": columns})
            return Watchlist(self.splits, replace(inputs, options=options))

        self.watchlist = usual = by(None)
        named = {plain_name(name) for name in inputs.options.by or ()}
        columns = [name for name in usual.columns if plain_name(name) in named]
        families = [name for name in usual.columns if any(each.family == name for each in usual.curves)]
        self.held_out_by = list(dict.fromkeys(columns + families)) if columns else None
        if not set(columns) <= set(families):
            self.watchlist = by(self.held_out_by)

    def effects(self, query: Query) -> tuple[Float[np.ndarray, " examples"], list[Checkpoint], int]:
        """The effects summed over checkpoints, those checkpoints, and the number of weights that count."""
        run = self.scored[0].run
        # An adapter's base lacks the weights that were trained.
        trained = [each for each in run.checkpoints if each.base_of is None]
        chosen = trained if self.options.steps else _spread(trained)
        if not chosen:
            raise InputError("step 0 is the adapters' base model.", "Give --steps a later step.", run.name)
        # A gradient costs about three passes, and the central difference two.
        passes = [*((rows, 3 * len(chosen)) for rows, _ in query), (self.train, 2 * len(chosen))]
        announce(self, Work(chosen, passes, weight_copies=0 if chosen[-1].applied_to else _WEIGHT_COPIES))
        moved = self._moved(trained[0], chosen[-1])
        measurement = Effects.of(self.splits.task, query, self.train, moved, self.options.batch_size)
        if not (found := self._measure(measurement, chosen)):
            remedy = "Check the training for divergence, or give --steps earlier checkpoints."
            raise InputError("no checkpoint could be read and gave finite losses.", remedy, run.name)
        total = np.sum([each["effect"] for each in found.values()], axis=0)
        return total, list(found), int(next(iter(found.values()))["weights"])

    def _moved(self, first: Checkpoint, last: Checkpoint) -> tuple[str, ...]:
        """The parameters of an adapter, or else those that differ. One whole model alone shows none."""
        if first is last and not last.applied_to:
            return ()
        digests = list(self._measure(WeightDigests(), list(dict.fromkeys([first, last]))).values())
        return tuple(
            name
            for name in sorted(digests[-1] if digests else ())
            # The names of an adapter's parameters hold its own, which is "default" once it is loaded.
            if (last.applied_to and "default" in name.split("."))
            or not np.array_equal(digests[0].get(name, ()), digests[-1][name])
        )

    def _measure(self, measurement: Measurement, checkpoints: list[Checkpoint]) -> dict[Checkpoint, Arrays]:
        whole = self.scored[0]
        scored = ScoredRun(replace(whole.run, checkpoints=tuple(checkpoints)), whole.scorer)
        scored.allows_copies = True
        scored.measure([("", Request("own", measurement))])
        for checkpoint, failure in scored.failures.items():
            warn(failure.status, f"{checkpoint.path} is left out: {failure.problem}.")
        history = scored.history()
        return {each: own["own"] for each, own in zip(history.checkpoints, history.measured, strict=True)}


def _spread(checkpoints: list[Checkpoint]) -> list[Checkpoint]:
    """A few checkpoints at even distances in training. Step 0 has seen no data, and is used only if alone."""
    later = [each for each in checkpoints if each.step != 0] or checkpoints
    if len(later) <= MOST_CHECKPOINTS:
        return later
    steps = np.array([each.step or 0 for each in later])
    wanted = np.linspace(checkpoints[0].step or 0, steps[-1], MOST_CHECKPOINTS + 1)[1:]
    return [later[at] for at in np.unique(np.abs(steps - wanted[:, None]).argmin(axis=1))]


def _refuse_stored_quantised(checkpoint: Checkpoint) -> None:
    """A quantised base is fine: the adapters that were trained on it have gradients."""
    if isinstance(checkpoint.source, Path) and not checkpoint.applied_to:
        settings = json_in(home_of(checkpoint.source) / "config.json").get("quantization_config")
        if isinstance(settings, dict) and settings:
            cause = f"it is quantised ({settings.get('quant_method', 'bitsandbytes')})."
            raise InputError(cause, NEEDS_GRADIENTS, checkpoint.path)
