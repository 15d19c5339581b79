"""Both models' scores, as the history of a run from OLD to NEW."""

from dataclasses import replace

import numpy as np

from ontogeny._commands.diff.pairing import Pairing
from ontogeny._data.examples import Examples
from ontogeny._data.text.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._profiler.checks import warn_of_run
from ontogeny._profiler.scored import PREFERENCE
from ontogeny._profiler.scoring import Measured
from ontogeny._profiler.watchlist import Watchlist
from ontogeny._questions.history import CHECK, TEST, History
from ontogeny._questions.measurement import Check, Measurement, Scores
from ontogeny._questions.plan import Request
from ontogeny._runtime.cache import Arrays
from ontogeny._runtime.notes import warn
from ontogeny._tasks.base import Pass, Task

SHARES, DOCUMENTS = "shares", "documents"
_MOST_UNSPELLED = 0.02


def score(pairing: Pairing) -> tuple[History, Watchlist]:
    """With OLD's curves, which serve both. Training rows are not scored."""
    watchlist = pairing.profilers[0].watchlist
    watchlist.curves = [
        replace(each, trained=[])
        for each in watchlist.curves
        if pairing.shares_rows or each.family != "tokens"
    ]
    old, new = (_measured(pairing, side, watchlist) for side in (0, 1))
    own, other = (each.splits.used.classes for each in pairing.profilers)
    if own != other:
        new = {name: _reordered(each, np.array(list(map(own.index, other)))) for name, each in new.items()}
    history = History("", [0, 1], [old, new], [True, True])
    if is_in_bytes(pairing, history):
        _to_bits_per_byte(pairing, history, watchlist)
    return history, watchlist


def is_in_bytes(pairing: Pairing, history: History) -> bool:
    return not pairing.shares_rows and bool(history[SHARES, "shares"])


def _measured(pairing: Pairing, side: int, watchlist: Watchlist) -> Measured:
    profiler = pairing.profilers[side]
    task, sets = profiler.splits.task, (watchlist if pairing.shares_rows else profiler.watchlist).sets
    wanted: dict[str, Measurement] = {
        CHECK: Check(task, sets[TEST][:8]),
        SHARES: Scores(Pass(task, sets[TEST]), ("shares",)),
    }
    for name in dict.fromkeys(name for curve in watchlist.curves for name, _ in curve.held_out):
        wanted[name] = (
            Scores(Pass(task, sets[name]), task.kept_scores)
            if name in sets
            else _by(task, watchlist.measurements[name])
        )
    if pairing.documents is not None:
        wanted[DOCUMENTS] = Scores(Pass(task, pairing.documents))
    (scored,) = profiler.scored
    scored.measure([("", Request(*each)) for each in wanted.items()])
    for checkpoint, failure in scored.failures.items():
        raise InputError(f"{failure.problem}.", "Compare another checkpoint.", checkpoint.path)
    warn_of_run(scored, profiler.splits)
    return scored.history().measured[0]


def _by(task: Task, measurement: Measurement) -> Measurement:
    passes = {
        name: replace(each, task=task) for name, each in vars(measurement).items() if isinstance(each, Pass)
    }
    return replace(measurement, **passes)


def _reordered(scores: Arrays, places: np.ndarray) -> Arrays:
    """`places` says where each of NEW's classes stands among OLD's."""
    labels = {name: places[scores[name]] for name in ("target", "predicted") if name in scores}
    columns = {
        name: each[:, np.argsort(places)] for name, each in scores.items() if name.startswith("class_")
    }
    return scores | labels | columns


def _to_bits_per_byte(pairing: Pairing, history: History, watchlist: Watchlist) -> None:
    """Each row then weighs by its bytes."""
    for name in {
        name for each in watchlist.curves if each.metric is not PREFERENCE for name, _ in each.held_out
    }:
        sides = [each.watchlist.sets[name] for each in pairing.profilers]
        spelled = np.array([_bytes(*each) for each in zip(sides, pairing.tokenizers, strict=True)])
        sizes = watchlist.rows[name]["weights"] = spelled.max(axis=0).clip(min=1)
        # A tokenizer may drop the space with which a passage starts.
        if (np.ptp(spelled, axis=0) - 1).clip(min=0).sum() > _MOST_UNSPELLED * sizes.sum():
            warn(
                "texts_differ",
                f"{sides[0].name}: one model's tokens spell less of the text than the other's, which "
                "flatters it. Its tokenizer may lose characters, or its rows may be cut sooner.",
            )
        for measured, examples in zip(history.measured, sides, strict=True):
            bits = measured[name]["loss"] * examples.structure.weights / np.log(2)
            measured[name] = measured[name] | {"loss": bits / sizes}
    for name in {name for each in watchlist.curves if each.metric is PREFERENCE for name, _ in each.held_out}:
        # Pairs are judged by each text's total, which is the loss times OLD's count of tokens.
        old, new = (each.watchlist.sets[name].structure.weights for each in pairing.profilers)
        history.measured[1][name] = history.measured[1][name] | {"loss": history[name, "loss"][1] * new / old}


def _bytes(examples: Examples, tokenizer: Tokenizer | None) -> list[int]:
    assert tokenizer is not None and examples.mask is not None
    targets = [row[mask].tolist() for row, mask in zip(examples.y, examples.mask, strict=True)]
    texts = tokenizer.backend.batch_decode(
        targets, skip_special_tokens=True, clean_up_tokenization_spaces=False
    )
    return [len(text.encode()) for text in texts]
