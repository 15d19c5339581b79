"""Where a classifier or regressor is weak, and what it leans on."""

from typing import Literal

from ontogeny._questions.question import Question
from ontogeny._schema.base import Answer, Estimate, Example, Frozen

MOST = 3
"""How many weaknesses of one kind get a finding and examples."""

Box = tuple[int, int, int, int]
"""Top, left, bottom and right in pixels. The last two lie just outside."""


class Answering(Example):
    """A row, perhaps altered, with the model's answer to it."""

    predicted: str | None = None
    change: Literal["removed", "added"] | None = None


class Confusion(Frozen):
    label: str
    rows: int


class ClassScore(Frozen):
    label: str
    rows: int
    training_rows: int | None
    recall: Estimate
    precision: float | None
    """None if the class is never predicted."""
    confused_with: str | None
    """The commonest wrong answer."""
    confusions: tuple[Confusion, ...] = ()
    weak: bool = False
    auc: Estimate | None = None
    """Of a weak class against the rest."""
    examples: tuple[Answering, ...] = ()


class Slice(Frozen):
    rule: str
    rows: int
    score: Estimate
    """Accuracy, or a regressor's mean absolute error, on the rows that did not suggest the rule."""
    rest: Estimate
    borderline: bool = False
    """Whether it is merely where classes meet, and the model is as unsure as it should be."""
    examples: tuple[Answering, ...] = ()


class Shortcut(Frozen):
    label: str
    kind: Literal["patch", "word", "column"]
    where: str
    """The box in words, the word, or the column's name."""
    box: Box | None
    """None also for a patch that stands at another place in each image."""
    transplant: Estimate
    """The share of other classes' rows that turn into this class once they get the part."""
    removal: Estimate
    """The share of its right answers that are lost without the part."""
    stamp: bool = False
    """Whether a patch looks put on, and no part of what the image shows."""
    rows_from: Literal["test", "train"] = "test"
    """`train` if only training rows bear it out."""
    examples: tuple[Answering, ...] = ()


class Reliance(Frozen):
    name: str
    rise: Estimate
    """Of the mean absolute error, when the column is shuffled."""


class WeaknessesAnswer(Answer):
    step: int | None = None
    classes: tuple[ClassScore, ...] = ()
    slices: tuple[Slice, ...] = ()
    shortcuts: tuple[Shortcut, ...] = ()
    columns: tuple[Reliance, ...] = ()
    """What a regressor rests on, the most first."""
    searched: tuple[Literal["slices", "shortcuts"], ...] = ()
    unsearched: tuple[str, ...] = ()
    """What could not be looked for, and why."""


QUESTION = Question(__package__, WeaknessesAnswer)
