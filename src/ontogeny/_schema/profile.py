"""The parts of a profile's result that do not depend on its questions."""

from typing import TYPE_CHECKING, Any, Literal

from pydantic import Field, JsonValue

from ontogeny._schema.base import Clock, Estimate, Frozen, Interval, Result, Series

Severity = Literal["problem", "caution", "note"]
CAUSES = "causes"
"""The name under which --only selects the checks that name a cause."""
CheckpointStatus = Literal["ok", "duplicate", "non_finite", "unreadable"]
RealRows = Literal["test", "train", "reference"]


class CheckpointResult(Frozen):
    step: int | None
    """None for a lone checkpoint that does not state its step."""
    path: str
    status: CheckpointStatus
    test_loss: float | None = None
    train_loss: float | None = None
    test_error: float | None = None
    train_error: float | None = None


class Baseline(Frozen):
    """The predictor that ignores the input."""

    name: str
    loss: float
    score: float
    """In the metric of `keep`."""
    beaten: bool | None
    """Whether some checkpoint is clearly better. None if the rows are too few to tell."""


class Curve(Frozen):
    name: str
    unit: str
    value: Series
    interval: tuple[Interval | None, ...]
    train_value: Series = ()
    baseline: float | None
    """None for a probe."""
    documents: int


class Event(Frozen):
    kind: Literal["learned", "sudden", "delayed", "forgotten", "overfitted", "spike"]
    curve: str
    step: float
    span: Interval
    size: Estimate
    """How far the curve moved, in its own unit. It is above 0 for a gain and for a loss alike."""
    also: tuple[str, ...] = ()
    """The other curves on which the same cause shows."""


class Diagnosed(Frozen):
    """A finding, as the report holds it. Only a `problem` says that something is wrong with the run."""

    code: str
    severity: Severity
    run: str
    step: int | None
    """Since when."""
    subject: str
    message: str
    remedy: str
    caused_by: str | None = None
    """The code of the finding of which this is a symptom."""
    ignored: bool = False
    """Whether --ignore names it, so that it fails no gate."""
    built_in: bool = True
    """False for a finding of the user's own check."""


class Unchecked(Frozen):
    """A check that applies to the task, and could not run."""

    code: str
    reason: str


class Average(Frozen):
    """The best of the weight averages that were tried."""

    steps: tuple[int | None, ...]
    weights: tuple[float, ...]
    """Each step's share. They are equal, except on the line to a fine-tune's base."""
    held_out: Estimate
    """Its own score on the rows that chose it."""
    gain: Estimate
    """Over the checkpoint to keep, cross-fitted. Above 0 is better in every metric."""
    chosen: bool


class Keep(Frozen):
    step: int | None
    path: str
    reason: str
    decided_by: Literal["features", "overfitting", "metric"] | None
    """None when nothing could be compared, so that it is merely the last checkpoint."""
    usable: bool = True
    """False if no checkpoint beats the baseline."""
    metric: str | None = None
    ties: tuple[int | None, ...] = ()
    """The steps that the held-out rows cannot tell from the best."""
    score: Estimate | None = None
    """What to expect on new rows, cross-fitted: of the average if that is chosen, and else of `step`."""
    average: Average | None = None
    exported_to: str | None = None


class Part(Frozen):
    text: str
    target: bool


class ScoredExample(Frozen):
    id: str
    parts: tuple[Part, ...]


class DataUsed(Frozen):
    """How much of the data the numbers rest on."""

    length: int | None = None
    vocabulary: int | None = None
    fit_rows: int = 0
    real_rows: int
    real_rows_from: RealRows
    fit_sampled: bool = False
    real_sampled: bool
    samples: tuple[str, ...] = ()
    examples: tuple[ScoredExample, ...] = ()
    """Two rows as they were scored, where a record is a row."""
    seen_rows: int = 0
    """The training rows that were scored."""
    training_rows: int | None = None
    classes: tuple[str, ...] = ()
    preprocessing: str | None = None
    """What was done to the inputs on their way to a classifier or regressor."""

    @property
    def has_logits(self) -> bool:
        return bool(self.classes or self.vocabulary)


class SetupUsed(Frozen):
    """How the data was turned into rows, and whether that reproduces the trainer's log."""

    source: Literal["given", "recorded", "trainer", "inferred"]
    status: Literal["confirmed", "unconfirmed", "contradicted"]
    settings: dict[str, JsonValue]
    reason: str
    """What the status rests on."""


class Logged(Frozen):
    """The trainer's own log. Each series has an entry for each step, or is empty if it was never logged."""

    steps: tuple[int, ...]
    train_loss: Series = ()
    eval_loss: Series = ()
    learning_rate: Series = ()
    gradient_norm: Series = ()


class RunResult(Frozen):
    """It also has each question's answer, under the question's name."""

    name: str
    checkpoints: tuple[CheckpointResult, ...]
    clock: Clock = "step"
    baseline: Baseline | None = None
    starts_at_base: bool = False
    """Whether its first usable checkpoint is the trained model that it was fine-tuned from."""
    curves: tuple[Curve, ...] = ()
    keep: Keep | None = None
    setup: SetupUsed | None = None
    logged: Logged | None = None

    if TYPE_CHECKING:

        def __getattr__(self, question: str) -> Any: ...


class Diagnosis(Result):
    """A result with findings."""

    diagnosis: tuple[Diagnosed, ...] = ()
    """Worst first."""
    checked: tuple[str, ...] = ()
    """The codes whose checks ran."""
    unchecked: tuple[Unchecked, ...] = ()
    failed_on: tuple[str, ...] = ()
    """The codes in it that --fail-on names."""


class Profile(Diagnosis):
    runs: tuple[RunResult, ...]
    data: DataUsed
    against: tuple[RunResult, ...] = ()
    explain_with: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """For each run with a finding about a curve, the arguments with which `explain` follows it up. They are
    empty if the model or the data was a Python object."""

    if TYPE_CHECKING:

        def __getattr__(self, key_of_a_question: str) -> Any: ...
