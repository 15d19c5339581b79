"""The search among the plausible set-ups: the one that the model suits best, and that reproduces the log."""

from contextlib import suppress
from dataclasses import dataclass, replace

from ontogeny._errors import InputError
from ontogeny._models.run import Checkpoint, UnreadableError
from ontogeny._profiler.setup.logged_loss import TOLERANCE, LoggedLoss
from ontogeny._profiler.setup.trials import Trial, Trials
from ontogeny._runtime.keys import key_of
from ontogeny._stats.course import is_clear
from ontogeny._tasks.samples import Purpose
from ontogeny._tasks.setup import Setup

_LEAST_GAIN, _LEAST_SHARE = 0.02, 0.02
"""A rival must lower the loss by so many nats, and by this share of it, to replace a more usual set-up."""
_FAR_NATS, _FAR_SHARE = 0.1, 0.2
_NEARLY_BEATEN = 1.1
"""The baseline of a trial is fitted to the very rows that it is scored on, which flatters it."""
_MOST_ROUNDS, _MOST_SCREENED = 6, 32
_HALF_AND_EIGHTH = slice(0, 3, 2)
"""The shorter rows that one round tries. Half may be no better, where that is still far too long."""
_BEYOND_DOUBT = 1.0
"""Where a few rows carry most of the loss, a small sample can miss the logged loss by this share of it."""
_EXACT, _CLOSE, _FAR = 0.002, 0.01, 0.25


@dataclass(frozen=True)
class Search:
    trials: Trials
    checkpoint: Checkpoint
    logged: LoggedLoss
    earlier: "Search | None" = None
    """On another checkpoint with a logged evaluation loss. A wrong set-up may match one by chance."""

    def trial(self, setup: Setup, purpose: Purpose) -> Trial | None:
        return self.trials(self.checkpoint, setup, purpose)

    def rivals(self, setup: Setup, lengths: slice = slice(None)) -> list[Setup]:
        """The set-ups that differ from this one in one respect, and that the user's options allow."""
        inputs = self.trials.inputs
        sample = self.trials.sample(setup, "compare") if self.logged.scores_tokens else None
        try:
            found = list(self.trials.kind.setups(inputs.under(setup)))
        except InputError:
            found = []
        found += sample.shorter(setup)[lengths] if sample else ()
        return [each for each in dict.fromkeys(inputs.under(each).setup for each in found) if each != setup]

    def gain(
        self, setup: Setup, over: Setup, nats: float = _LEAST_GAIN, share: float = _LEAST_SHARE
    ) -> float:
        """How much lower the loss is on the tokens that both score. 0 unless significant and large."""
        own, other = self.trial(setup, "compare"), self.trial(over, "compare")
        if not (own and other and (found := own.gain_over(other))):
            return 0.0
        gain, level = found
        return gain.value if is_clear(gain, max(nats * self.logged.scores_tokens, share * level), 10) else 0.0

    def is_far_better(self, setup: Setup, than: Setup) -> bool:
        return self.gain(setup, than, _FAR_NATS, _FAR_SHARE) > 0

    def likeliest(self, start: Setup) -> Setup:
        """A trained model has the lowest loss on data that is prepared as its training data was."""
        best, left = start, {start}
        for _ in range(_MOST_ROUNDS):
            rivals = [
                each
                for each in self.rivals(best, _HALF_AND_EIGHTH)
                if each not in left and self._changes_inputs(each, best)
            ]
            gains = {each: self.gain(each, best) for each in rivals}
            if not any(gains.values()):
                break
            left.add(best := max(gains, key=gains.__getitem__))
        sample = self.trials.sample(best, "compare")
        trial = self.trial(best, "compare") if sample and (best != start or sample.has_free_length) else None
        if trial is None:
            return start
        trimmed = self.trials.inputs.under(trial.sample.without_untrained(best, trial.scores)).setup
        best = best if self.trials.inputs.options.length and trimmed.overflow != best.overflow else trimmed
        best = self._truncated(best)
        # A model that has learned nothing may prefer any set-up.
        trial = self.trial(best, "compare")
        return best if trial and trial.mean.value < _NEARLY_BEATEN * trial.guessed else start

    def _truncated(self, setup: Setup) -> Setup:
        """With only the start of each long text, if the model does significantly worse on the rest."""
        whole, cut = self.trial(setup, "compare"), replace(setup, overflow="keep_start")
        if setup.overflow or not (whole and whole.sample.text and not whole.sample.text.packed):
            return setup
        start = self.trial(cut, "compare")
        least = max(_LEAST_GAIN, _FAR_SHARE / 4 * whole.mean.value)
        return cut if start and is_clear(whole.mean.minus(start.mean), least, 10) else setup

    def _changes_inputs(self, rival: Setup, setup: Setup) -> bool:
        """The loss on shared tokens cannot choose between set-ups that differ only in their targets.

        Nor can it show that records were packed: earlier ones serve as examples, which helps many models.
        """
        sample = self.trials.sample(setup, "compare")
        names = ["loss_on", "end_token", "overflow", "mask_rate"]
        names += ["length", "packed"] * bool(sample and sample.has_free_length and not sample.text)
        return replace(rival, **{name: getattr(setup, name) for name in names}) != setup

    @property
    def _has_held_out(self) -> bool:
        return bool(self.logged.held_out) and self.trials.kind.has_held_out(self.trials.inputs)

    def held_out_excess(self, setup: Setup, *, screening: bool = False) -> float | None:
        """How far the held-out loss is from the log. Screening stops if a small sample rules it out."""
        if not self._has_held_out:
            return None
        purposes: list[Purpose] = ["test", "whole test"] if screening else ["whole test"]
        for purpose in purposes:
            if (trial := self.trial(setup, purpose)) is None:
                return float("inf")
            excess = self.logged.excess(trial, self.logged.held_out)
            if excess > (_BEYOND_DOUBT if trial.mean.doubts else TOLERANCE):
                break
        return excess

    def trained_excess(self, setup: Setup) -> float | None:
        if not (band := self.logged.trained) or self.trials.inputs.sources.train is None:
            return None
        trial = self.trial(setup, "train")
        return self.logged.excess(trial, [band]) if trial else float("inf")

    def distance(self, setup: Setup, *, screening: bool = False) -> float | None:
        """From the log: on held-out rows if it has them, and else on training rows. None without either."""
        excess = self.held_out_excess(setup, screening=screening)
        return self.trained_excess(setup) if excess is None else excess

    def earlier_distance(self, setup: Setup) -> float:
        with suppress(UnreadableError):
            excess = self.earlier.held_out_excess(setup) if self.earlier else None
            return 0.0 if excess is None or excess == float("inf") else excess
        return 0.0

    def agrees(self, setup: Setup, *, twice: bool = False) -> bool | None:
        """Whether the log gives no reason to look further. None if it cannot be compared."""
        if (excess := self.held_out_excess(setup)) is not None:
            return excess <= _CLOSE and not (twice and self.earlier_distance(setup) > _CLOSE)
        return None if (excess := self.trained_excess(setup)) is None else excess <= _FAR

    def reproducing(self, start: Setup) -> Setup:
        """The set-up that reproduces the log best. The forms that come closest are tried at every length."""
        distances, waiting, known = {start: self.distance(start) or 0.0}, [start], {self._rows_of(start)}
        # A rival must halve the distance, so that one which is only as good does not replace the usual.
        worst = {start: max(distances[start], self.earlier_distance(start)) / 2}
        while waiting and len(distances) < _MOST_SCREENED and min(worst.values()) > _EXACT:
            waiting.remove(nearest := min(waiting, key=distances.__getitem__))
            by_rows = {self._rows_of(each): each for each in reversed(self.rivals(nearest))}
            rivals = [each for rows, each in reversed(by_rows.items()) if rows not in known]
            known |= by_rows.keys()
            distances |= {each: self.distance(each, screening=True) or 0.0 for each in rivals}
            waiting += [each for each in rivals if each.length == start.length]
            matches = [
                each for each in rivals if distances[each] <= _CLOSE and self._may_replace(each, start)
            ]
            worst |= {each: max(distances[each], self.earlier_distance(each)) for each in matches}
        best = min(worst, key=worst.__getitem__)
        return best if worst[best] <= _CLOSE else start

    def _rows_of(self, setup: Setup) -> str:
        """Equal for set-ups that make the same rows of this data."""
        sample = self.trials.sample(setup, "test" if self._has_held_out else "train")
        return key_of(sample and (sample.task, sample.examples))

    def _may_replace(self, rival: Setup, usual: Setup) -> bool:
        """Among many rivals one may match by chance, so the training rows must not speak against it."""
        if (self.trained_excess(usual) or 0) <= _FAR < (self.trained_excess(rival) or 0):
            return False
        return rival.length != usual.length or not self.is_far_better(usual, rival)
