"""The options of every command that scores a model on data. `ScoredOptions` has them all."""

from importlib import import_module
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter
from pydantic_core import PydanticCustomError

from ontogeny._schema.options import (
    FUNCTION,
    CacheOptions,
    DeviceOptions,
    Flag,
    Given,
    Names,
    Options,
    OutputOptions,
    ScoringOptions,
    listed,
)

Dtype = Annotated[
    Literal["float32", "bfloat16", "float16", "float64"],
    BeforeValidator(lambda dtype: str(dtype).removeprefix("torch.")),
]


def _task(name: Any) -> Any:
    """The tasks need torch, so help must not import them."""
    names: Any = Literal[import_module("ontogeny._tasks.registry").NAMED]
    return TypeAdapter(names).validate_python(name)


def _gate(given: Any) -> list[Any]:
    if not (codes := [code for each in listed(given) for code in listed(each)]):
        raise PydanticCustomError("gate", "An empty gate passes every run: give problem, or diagnosis codes")
    return codes


class SourceOptions(Options):
    section = ScoringOptions.section

    train: Annotated[Given[Any], Flag("FILE")] = None
    """The data that the model was trained on."""
    test: Annotated[Given[Any], Flag("FILE")] = None
    """Held-out data: rows that it was not trained on."""
    evals: Annotated[Given[Any], Flag("NAME=FILE", "--eval", repeats=True)] = None
    """More held-out sets to watch, each with a name. The verdict still rests on --test."""


class ModelOptions(Options):
    section = "Loading and calling the model"

    model: Annotated[Given[Any], Flag(FUNCTION)] = None
    """A function that returns the nn.Module, for plain state dicts."""
    forward: Annotated[Given[Any], Flag(FUNCTION)] = None
    """A function that takes the model and a batch, and returns the logits."""
    loss: Annotated[Given[Any], Flag(FUNCTION)] = None
    """Your own loss, for any other torch model: a function that takes (outputs, targets) as tensors, and
    returns one loss a row. For data without labels, the targets are the inputs."""
    transform: Annotated[Given[Any], Flag(FUNCTION)] = None
    """A function that takes one image or row, and returns the model's input."""
    task: Annotated[Annotated[str, BeforeValidator(_task)] | None, Flag("NAME")] = None
    """causal, masked, seq2seq, classification, multi-label, token-classification, regression, preference
    or reward-model. Default: what the model and the data imply."""
    tokenizer: Annotated[Given[Any], Flag("PATH")] = None
    """A tokenizer's folder, file or name. Default: each model's own."""
    labels: Annotated[Given[Any], Flag("A,B,..|FILE")] = None
    """The classes, in the order of the model's outputs."""
    dtype: Annotated[Dtype | None, Flag("TYPE")] = None
    """float32, bfloat16, float16 or float64. Default: float32 on a CPU, else as stored."""
    allow_pickle: Annotated[bool, Flag()] = False
    """Let a checkpoint's pickle run code."""


class DiagnosisOptions(Options):
    section = "Diagnosis"

    fail_on: Annotated[list[str], BeforeValidator(_gate), Flag("problem|CODE,..", repeats=True)] = Field(
        default_factory=list
    )
    """Exit with status 3 if the diagnosis has any problem, or one of these codes. They are listed in the
    report's `failed_on`."""
    ignore: Annotated[Names, Flag("CODE[:SUBJECT]", repeats=True)] = Field(default_factory=list, exclude=True)
    """A known finding. It stays in the report, marked `ignored`, and fails no gate."""
    checks: Annotated[Given[Any], Flag("FILE.py:CLASS", "--check", repeats=True)] = None
    """Your own check: a subclass of ontogeny.Check. In Python, a list of instances."""


class ScoredOptions(SourceOptions, ModelOptions, ScoringOptions, OutputOptions, DeviceOptions, CacheOptions):
    """The model, its data, the output and the hardware."""
