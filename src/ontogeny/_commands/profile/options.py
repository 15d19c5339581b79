"""The options of `profile` that belong to no task or question."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field
from pydantic_core import PydanticCustomError

from ontogeny._questions.registry import QUESTIONS
from ontogeny._schema.options import Options, listed
from ontogeny._tasks.registry import TASKS

Dtype = Annotated[
    Literal["float32", "bfloat16", "float16", "float64"],
    BeforeValidator(lambda dtype: str(dtype).removeprefix("torch.")),
]
TaskName: Any = Literal[tuple(task.name for task in TASKS)]
QuestionName: Any = Literal[tuple(question.name for question in QUESTIONS)]


def _gate(given: Any) -> list[Any]:
    if not (codes := listed(given)):
        raise PydanticCustomError("gate", "An empty gate passes every run: give problem, or diagnosis codes")
    return codes


class RunOptions(Options):
    task: TaskName | None = None
    only: Annotated[list[QuestionName], BeforeValidator(listed), Field(min_length=1)] | None = None
    steps: (
        Annotated[list[Annotated[int, Field(ge=0)]], BeforeValidator(listed), Field(min_length=1)] | None
    ) = None
    fail_on: Annotated[list[str], BeforeValidator(_gate)] = Field(default_factory=list)
    dtype: Dtype = "float32"
    allow_pickle: bool = False
    trust_remote_code: bool = False
