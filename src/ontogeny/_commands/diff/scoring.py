"""OLD and NEW as one run of two checkpoints, with NEW's scores in OLD's terms."""

from dataclasses import dataclass, replace

import numpy as np

from ontogeny._commands.diff.pairing import Pairing
from ontogeny._data.examples import Examples
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._models.run import Checkpoint
from ontogeny._profiler.estimate import announce, work_of
from ontogeny._profiler.measuring.input_checks import warn_of_run
from ontogeny._profiler.measuring.scorer import Failure, Measured, Scorer
from ontogeny._profiler.preparation import Prepared
from ontogeny._profiler.watching.scored import PREFERENCE
from ontogeny._questions.history import TEST, History
from ontogeny._questions.measurement import Measurement, Scores
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import warn
from ontogeny._runtime.progress import Advance
from ontogeny._tasks.base import Pass, Task

SHARES, DOCUMENTS = "shares", "documents"
_MOST_UNSPELLED = 0.02


def score(pairing: Pairing) -> History:
    """Give the profiler OLD as step 0 and NEW as step 1, and measure both."""
    profiler, new = pairing.profiler, pairing.new
    for side in (profiler, new):
        _watch_held_out(side, pairing)
    scored, other = profiler.scored[0], new.scored[0].run
    (old,), (latest,) = scored.run.checkpoints, other.checkpoints
    scored.run = replace(
        scored.run, name=f"{scored.run.name} → {other.name}", notices=scored.run.notices + other.notices
    )
    scored.scorer = _PairScorer(profiler.loader, profiler.cache, scored.scorer.code, pairing)
    scored.allows_copies = True
    scored.keep([])
    for step, checkpoint in enumerate((old, latest)):
        profiler.add(replace(checkpoint, step=step))
    profiler.checks.refuse_blind_gate([profiler.evidence(scored)])
    announce(profiler, work_of(profiler))
    profiler.measure()
    for checkpoint, failure in scored.failures.items():
        raise InputError(f"{failure.problem}.", "Compare another checkpoint.", checkpoint.path)
    warn_of_run(scored, profiler.splits)
    if is_in_bytes(pairing):
        _to_bits_per_byte(pairing)
    return scored.history()


def is_in_bytes(pairing: Pairing) -> bool:
    """Whether two language models cut the text differently, so that losses per token cannot be compared."""
    return not pairing.shares_rows and bool(pairing.profiler.scored[0].history()[SHARES, "shares"])


def _watch_held_out(side: Prepared, pairing: Pairing) -> None:
    """Training rows are not scored. Curves of single tokens need both models to have the same tokens."""
    watchlist, task = side.watchlist, side.splits.task
    watchlist.curves = [
        replace(each, trained=[])
        for each in watchlist.curves
        if pairing.shares_rows or each.held_out[0][0] in watchlist.sets
    ]
    used = {name for curve in watchlist.curves for name, _ in curve.held_out}
    watchlist.sets = {name: each for name, each in watchlist.sets.items() if name in used}
    watchlist.measurements = {name: each for name, each in watchlist.measurements.items() if name in used}
    watchlist.measurements[SHARES] = Scores(Pass(task, side.splits.test), ("shares",))
    if pairing.documents is not None:
        watchlist.measurements[DOCUMENTS] = Scores(Pass(task, pairing.documents))


@dataclass(frozen=True)
class _PairScorer(Scorer):
    """Makes any measurement of OLD on NEW too, with NEW's own preprocessing, tokens and order of classes."""

    pairing: Pairing

    def measure(
        self, measurements: dict[str, Measurement], wanted: dict[Checkpoint, list[str]], advance: Advance
    ) -> dict[Checkpoint, Measured | Failure]:
        (_, checkpoint), own = self.pairing.profiler.scored[0].run.checkpoints, self._for_new(measurements)
        found = super().measure(
            measurements, {at: wanted[at] for at in wanted.keys() - {checkpoint}}, advance
        )
        keys = {key: key_of(own[key]) for key in wanted[checkpoint]}
        scorer, by_own_key = self.pairing.new.scored[0].scorer, {keys[key]: own[key] for key in keys}
        result = scorer.measure(by_own_key, {checkpoint: list(by_own_key)}, advance)[checkpoint]
        if not isinstance(result, Failure):
            result = {key: self._reordered(result[keys[key]]) for key in keys}
        return found | {checkpoint: result}

    def _for_new(self, measurements: dict[str, Measurement]) -> dict[str, Measurement]:
        old, new = self.pairing.profiler, self.pairing.new
        own = {key: _with_task(each, new.splits.task) for key, each in measurements.items()}
        if not self.pairing.shares_rows:
            by_name = {each.name: each.measurement for each in new.curve_requests()}
            own |= {key_of(each.measurement): by_name[each.name] for each in old.curve_requests()}
        return own

    def _reordered(self, scores: Arrays) -> Arrays:
        """NEW's scores, with the classes in OLD's order."""
        old, new = (each.splits.used.classes for each in self.pairing.sides)
        if old == new:
            return scores
        places = np.array(list(map(old.index, new)))
        labels = {name: places[scores[name]] for name in ("target", "predicted") if name in scores}
        columns = {
            name: each[:, np.argsort(places)] for name, each in scores.items() if name.startswith("class_")
        }
        return scores | labels | columns


def _with_task(measurement: Measurement, task: Task) -> Measurement:
    fields = vars(measurement)
    passes = {name: replace(each, task=task) for name, each in fields.items() if isinstance(each, Pass)}
    return replace(measurement, **passes, **dict.fromkeys(fields.keys() & {"task"}, task))


def _to_bits_per_byte(pairing: Pairing) -> None:
    """Convert both models' losses, and the baseline's. Each row then weighs by its bytes."""
    profiler = pairing.profiler
    scored, watchlist = profiler.scored[0], profiler.watchlist
    history = scored.history()
    pairs = {name for each in watchlist.curves if each.metric is PREFERENCE for name, _ in each.held_out}
    for name in watchlist.sets:
        sides = [each.watchlist.sets[name] for each in pairing.sides]
        tokens = [np.asarray(each.structure.weights) for each in sides]
        if name in pairs:
            # They are judged by each text's total, which is the loss times OLD's count of tokens.
            factors = [each / tokens[0] for each in tokens]
        else:
            # Prompts hold the text that a chat template adds, so theirs may differ with sound tokenizers.
            sizes = watchlist.rows[name]["weights"] = _sizes(sides, pairing, may_differ=name == "role=prompt")
            factors = [each / np.log(2) / sizes for each in tokens]
        for checkpoint, measured, factor in zip(history.checkpoints, history.measured, factors, strict=True):
            scored.measured[checkpoint][scored.keys["", name]] = _scaled(measured[name], factor)
        watchlist.baselines[name] = _scaled(watchlist.baselines[name], factors[0])
    splits = profiler.splits
    profiler.splits = replace(
        splits,
        structure=replace(splits.structure, weights=watchlist.rows[TEST]["weights"]),
        baseline=splits.baseline._replace(scores=watchlist.baselines[TEST]),
    )


def _scaled(scores: Arrays, factor: np.ndarray) -> Arrays:
    return scores | {"loss": scores["loss"] * factor}


def _sizes(sides: list[Examples], pairing: Pairing, *, may_differ: bool) -> np.ndarray:
    """The bytes of text in each row's targets."""
    spelled = np.array([_bytes(*each) for each in zip(sides, pairing.tokenizers, strict=True)])
    sizes = spelled.max(axis=0).clip(min=1)
    # A tokenizer may drop the space with which a passage starts.
    if not may_differ and (np.ptp(spelled, axis=0) - 1).clip(min=0).sum() > _MOST_UNSPELLED * sizes.sum():
        warn(
            "texts_differ",
            f"{sides[0].name}: one model is scored on less of the text than the other, so its loss "
            "looks better than it is. Check whether its tokenizer drops characters, whether --length "
            "cuts its rows sooner, or whether the chat templates write the answers differently.",
        )
    return sizes


def _bytes(examples: Examples, tokenizer: Tokenizer | None) -> list[int]:
    assert tokenizer is not None and examples.mask is not None
    targets = [row[mask].tolist() for row, mask in zip(examples.y, examples.mask, strict=True)]
    texts = tokenizer.backend.batch_decode(
        targets, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return [len(text.encode()) for text in texts]
