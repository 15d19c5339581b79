"""A significant share of the training or held-out labels look wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

from ontogeny._checks.base import BuiltIn, answer_to, held_out_rows, training_rows
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._questions.overfitting.audit_words import advice, verdict
from ontogeny._views.words import in_percent


def _rate_of_wrong_labels(run: Evidence) -> str | None:
    if run.result is None or (audit := run.result.overfitting).noise_rate or audit.test_noise_rate:
        return None
    return {
        "few_held_out": "There are too few held-out rows to audit the labels: hold out more.",
        "many_classes": "There are too many classes to audit the labels.",
    }.get(audit.noise_doubt, "No checkpoint is accurate enough to audit the labels.")


@dataclass
class LabelNoise(BuiltIn):
    """Reports the overfitting question's label audit, in the words of the report's section on it."""

    code = "label_noise"
    questions = ("overfitting",)
    needs = (held_out_rows, training_rows, answer_to(*questions, even_undecided=True), _rate_of_wrong_labels)

    harmful_rate: float = 0.04
    """It is a caution only if significantly more labels are wrong. Many public data sets have this many."""

    def applies(self, run: Evidence) -> bool:
        return run.splits.task.picks_one_class

    def judge(self, run: Evidence) -> Iterator[Finding]:
        """Wrong held-out labels are a reason to trust a similar estimate for the training ones."""
        if (answer := run.answer("overfitting")).status == "skipped":
            return
        trained, held_out = answer.noise_rate, answer.test_noise_rate
        for side in ("train", "test"):
            if (audited := answer.audited(side)).is_noisy:
                message = verdict(audited, side)
            elif answer.audited("test").is_noisy and trained and trained.mean >= held_out.interval[0]:
                message = f"Like the held-out labels, {in_percent(trained)} of the training ones look wrong."
            else:
                continue
            is_harmful = max(each.interval[0] for each in (trained, held_out) if each) > self.harmful_rate
            yield Finding("caution" if is_harmful else "note", message, advice(audited, side), subject=side)
