from typing import Annotated, Any, Literal

from pydantic import Field, create_model

from ontogeny._commands.options import DiagnosisOptions, ScoredOptions
from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.options import (
    FUNCTION,
    Argument,
    BudgetOptions,
    Flag,
    Given,
    Options,
    Several,
    WorkerOptions,
)
from ontogeny._schema.profile import CAUSES

QuestionName: Any = Literal[(*(question.name for question in QUESTIONS), CAUSES)]
QuestionOptions: Any = create_model(
    "QuestionOptions", __base__=tuple(each.options for each in QUESTIONS[::-1] if each.options is not Options)
)


class ProfileOptions(DiagnosisOptions, ScoredOptions, WorkerOptions, BudgetOptions, QuestionOptions):
    """The options of `profile`.

    ontogeny profile runs/gpt --train train.txt --test valid.txt
    ontogeny profile runs/plain --model lm.py:build --train train.npy
    ontogeny profile runs/bert --train train.csv --test dev.csv --transfer other.csv
    ontogeny profile EleutherAI/pythia-14m --reference sample.txt
    """

    first = ("train", "test", "model", "only", "fail_on", "out")
    section = "What to measure"

    run: Annotated[Given[Any], Argument("RUN...", repeats=True)]
    """A folder of checkpoints, one checkpoint, or a model name. Of several, the best is named."""
    more_runs: Annotated[Given[tuple[Any, ...]], Argument()] = ()
    """Its other seeds."""
    only: Annotated[Several[QuestionName] | None, Flag("Q,Q,..")] = Field(
        None, description=f"The questions to answer, of {', '.join(QuestionName.__args__)}. Default: all."
    )
    steps: Annotated[Several[Annotated[int, Field(ge=0)]] | None, Flag("N,N,..")] = None
    """Profile only the checkpoints at these steps."""
    base: Annotated[Given[Any], Flag("MODEL")] = None
    """What fine-tuning started from, as step 0. Default: an adapter's own base."""
    against: Annotated[Given[Any], Flag("RUN", repeats=True)] = None
    """The runs of another experiment, to compare with."""
    reference: Annotated[Given[Any], Flag("FILE")] = None
    """Data like the training data, when that is not at hand."""
    probes: Annotated[Given[Any], Flag(FUNCTION, "--probe", repeats=True)] = None
    """Your own curve: a function that takes the model, and returns a number or one for each item."""
    metric: Annotated[Given[Any], Flag(f"NAME|{FUNCTION}")] = None
    """What counts as better: loss, accuracy, f1, auc, rmse and others, or a function of (truth, outputs) for
    which higher is better. For generated answers: exact_match, final_answer, chrf or reward. Default: by the
    task."""
    export: Annotated[Given[Any], Flag("DIR")] = None
    """Try averages of checkpoints too, and write the best weights here. If none are fit to ship, the run
    fails on not_exported."""
