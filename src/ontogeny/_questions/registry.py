"""The questions of a profile, in the order of the report."""

from importlib import import_module

from ontogeny._questions.question import Question

QUESTIONS: tuple[Question, ...] = tuple(
    import_module(f"ontogeny.{folder}.schema").QUESTION
    for folder in (
        "_research.order",
        "_questions.timeline",
        "_questions.generation",
        "_questions.context",
        "_questions.memorisation",
        "_questions.preference",
        "_questions.overfitting",
        "_questions.features",
        "_questions.weaknesses",
        "_questions.trust",
    )
)
MORE_KEYS = tuple(each.keys for each in QUESTIONS if each.keys)
MORE_SUMMARY = tuple(each.summary for each in QUESTIONS if each.summary)
