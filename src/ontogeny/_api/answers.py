"""Putting the four questions to a scored run."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from ontogeny._api.bench import NOT_ASKED, Bench, Skipped
from ontogeny._api.scored_run import ScoredRun
from ontogeny._measure.scores import REAL
from ontogeny._questions.against import Quantity
from ontogeny._questions.features import answer_features, best_index, reported_merits
from ontogeny._questions.keep import recommend
from ontogeny._questions.order import answer_order
from ontogeny._questions.overfitting import answer_overfitting
from ontogeny._questions.suspects import learning_curves, suspects_of
from ontogeny._questions.trust import answer_trust
from ontogeny._schema.features import FeaturesAnswer
from ontogeny._schema.options import ProfileOptions, Question
from ontogeny._schema.order import OrderAnswer
from ontogeny._schema.overfitting import OverfittingAnswer
from ontogeny._schema.result import RunResult
from ontogeny._schema.trust import TrustAnswer

_NO_TEST = Skipped("There are no held-out rows.", "Give data that the model was not trained on as --test.")
_NO_TRAIN = Skipped("The training data is not known.", "Give it as --train.")


@dataclass(frozen=True)
class Answered:
    result: RunResult
    quantities: dict[str, Quantity]
    """What --against compares."""
    examples: pl.DataFrame | None = None
    head: dict[str, np.ndarray] | None = None


def answer_run(scored: ScoredRun, bench: Bench, options: ProfileOptions) -> Answered:
    history, has_test = scored.history, bench.data.real_rows_from == "test"
    checkpoints = [
        entry.result(real_is_held_out=bench.data.real_rows_from != "train") for entry in scored.entries
    ]
    if not len(history):
        none = {
            "status": "undecided",
            "reason": "No checkpoint gave finite scores.",
            "remedy": "Check the training for divergence.",
        }
        answers = dict.fromkeys(("order", "overfitting", "features", "trust"), none)
        return Answered(
            RunResult.model_validate({"name": scored.run.name, "checkpoints": checkpoints, **answers}), {}
        )

    def skipped(question: Question, why: Skipped) -> dict[str, str | None]:
        return {"status": "skipped", **vars(why if options.asks(question) else NOT_ASKED)}

    last, structure, head, examples = history.scores[-1], bench.real.structure, None, None
    side = "train" if bench.data.real_rows_from == "train" else "test"
    quantities = {
        f"{side}_{kind}": Quantity(last.arrays[f"{kind}.{REAL}"].astype(float), structure)
        for kind in ("loss", "error")
    }
    if isinstance(bench.instrument, Skipped):
        order = OrderAnswer.model_validate(skipped("order", bench.instrument))
    else:
        order, draws = answer_order(history, bench.instrument, structure, seed=options.seed)
        order, quantities = bench.finish_order(scored, order), quantities | draws

    overfitting = OverfittingAnswer.model_validate(
        skipped("overfitting", _NO_TRAIN if has_test else _NO_TEST)
    )
    if bench.seen is not None and options.asks("overfitting"):
        examples = pl.DataFrame(learning_curves(history, bench.seen)).sort("row")
        examples = examples.with_columns(pl.col("^fitted_at$").replace(-1, None), run=pl.lit(scored.run.name))
        if has_test:
            overfitting = answer_overfitting(
                history, bench.real, bench.seen, has_temperature=bench.task != "regression"
            )
        else:
            overfitting = overfitting.model_copy(update={"suspects": tuple(suspects_of(history, bench.seen))})

    if isinstance(probed := bench.probed, Skipped):
        features = FeaturesAnswer.model_validate(skipped("features", probed))
    else:
        features = answer_features(history, probed, structure)
        best = history.scores[best_index(history, probed)]
        quantities["probe_score"] = Quantity(reported_merits(best, probed), probed.structure[probed.reports])

    keep = recommend(
        {entry.checkpoint.step: entry.checkpoint.path for entry in scored.usable}, overfitting, features
    )
    kept = scored.usable[history.steps.index(keep.step)]
    assert kept.scores is not None
    if not isinstance(probed, Skipped):
        head = kept.scores.of_kind("head") | {"classes": np.array(probed.classes, dtype=str)}
    trust = TrustAnswer.model_validate(skipped("trust", _NO_TEST))
    if has_test and options.asks("trust"):
        trust = answer_trust(
            keep.step,
            kept.scores,
            structure,
            bench.overlap,
            regression=bench.task == "regression",
            compared=len(history),
            more_bounds=bench.more_bounds(scored, kept),
        )
    result = RunResult(
        name=scored.run.name,
        checkpoints=checkpoints,
        order=order,
        overfitting=overfitting,
        features=features,
        trust=trust,
        keep=keep,
    )
    return Answered(result, quantities, examples, head)
