"""The data is not prepared as it was in training, to judge by the trainer's log."""

from collections.abc import Iterator

from ontogeny._checks.base import BuiltIn
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._views.words import shortened

_OF_TOKENS = (
    "Training probably used another chat template, tokenizer or prompt format, or other data.",
    "Give training's tokenizer as --tokenizer, or its own input_ids and labels as the data.",
)
_OF_LABELLED_ROWS = (
    "Training probably preprocessed the inputs in another way, or numbered the classes differently.",
    "Pass training's preprocessing as --transform, and the classes in its order as --labels.",
)


def _confirmed_setup(run: Evidence) -> str | None:
    setup = run.result and run.result.setup
    if setup and setup.status == "unconfirmed" and setup.source != "recorded":
        return "No training log confirms that the data is prepared as in training."
    return None


class SetupMismatch(BuiltIn):
    """Reports the comparison with the log that `_profiler/setup` makes when it chooses the set-up."""

    code = "setup_mismatch"
    needs = (_confirmed_setup,)
    voids_codes = ("no_better_than_baseline", "wrong_scaling", "wrong_class_order")
    rests_on_scores = False

    def applies(self, run: Evidence) -> bool:
        return bool(run.result and run.result.setup)

    def voids(self, problem: Finding, other: BuiltIn) -> bool:
        """A mismatch that only affects serving leaves the scores right."""
        return problem.subject != "serving" and (other.code in self.voids_codes or other.rests_on_scores)

    def judge(self, run: Evidence) -> Iterator[Finding]:
        verdict, splits = run.setup, run.splits
        if verdict and verdict.status == "contradicted":
            has_tokens, row = splits.test.kind == "tokens", splits.task.show(splits.test, 0).text
            cause, remedy = _OF_TOKENS if has_tokens else _OF_LABELLED_ROWS
            shown = f" A row was scored as {shortened(row, 160)!r}." if row and has_tokens else ""
            yield Finding("problem", f"{verdict.reason} {cause}{shown}", remedy)
        elif verdict and verdict.serving:
            remedy = "Change the saved tokenizer or its chat template to match training, or train again."
            yield Finding("problem", verdict.serving, remedy, subject="serving")
