"""The questions of a profile, in the order of the report."""

from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from ontogeny._schema.base import Answer
from ontogeny._schema.options import Options

if TYPE_CHECKING:
    from ontogeny._questions.plan import Plan


@dataclass(frozen=True)
class Question:
    """The folder of that name. Its modules are imported on first use, so that a view needs no torch.

    - `schema`: the class `<Name>Answer`, and `<Name>Options` and the `CODES` of its findings if it has any.
    - `measure`: the class `<Name>Plan`, which says what to measure.
    - `answer`: `answer(history, plan)`, and `files(history, plan)` if it has any.
    - `view`: `sentences(result)` and `sections(result)`. It may have `records(result)` for Parquet files,
      and `logged(answer)` for loggers.
    """

    name: str
    judges: bool = False
    """Whether its answer has a say in which checkpoint to keep. The others are told which that is."""

    def part(self, module: str) -> ModuleType:
        return import_module(f"ontogeny._questions.{self.name}.{module}")

    @property
    def schema(self) -> type[Answer]:
        return getattr(self.part("schema"), f"{self.name.title()}Answer")

    @property
    def options(self) -> type[Options]:
        return getattr(self.part("schema"), f"{self.name.title()}Options", Options)

    @property
    def codes(self) -> tuple[str, ...]:
        return getattr(self.part("schema"), "CODES", ())

    @property
    def plan(self) -> "type[Plan]":
        return getattr(self.part("measure"), f"{self.name.title()}Plan")


QUESTIONS = (
    Question("order"),
    Question("timeline"),
    Question("context"),
    Question("memorisation"),
    Question("overfitting", judges=True),
    Question("features", judges=True),
    Question("weaknesses"),
    Question("trust"),
)
