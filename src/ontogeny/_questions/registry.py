"""The questions of a profile, in the order of the report."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any, Literal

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
      `logged(answer)` for loggers, and `lane`, `facts`, `place` and `quantity_name` for the first screen.

    `schema` may also have `<Name>Keys` and `<Name>Summary`, which add keys to the report and to its summary.
    """

    name: str
    judges: bool = False
    """Whether its answer has a say in which checkpoint to keep. The others are told which that is."""

    package: str = "_questions"
    covers_seeds: bool = False
    """Whether its view shows all runs together. The others show the first."""
    trains: bool = False
    """Whether it trains models of its own, and so needs enough training data."""

    def part(self, module: str) -> ModuleType:
        return import_module(f"ontogeny.{self.package}.{self.name}.{module}")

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
    Question("order", package="_research", covers_seeds=True, trains=True),
    Question("timeline"),
    Question("context"),
    Question("memorisation"),
    Question("overfitting", judges=True),
    Question("features", judges=True),
    Question("weaknesses"),
    Question("trust"),
)


def offered(name: str) -> list[tuple[Question, Callable[..., Any]]]:
    """The functions of this name that the questions' views have."""
    return [(each, function) for each in QUESTIONS if (function := getattr(each.part("view"), name, None))]


def extensions(kind: Literal["Keys", "Summary"]) -> tuple[Any, ...]:
    """The classes with which questions add keys to the report, or to its summary."""
    found = (getattr(each.part("schema"), f"{each.name.title()}{kind}", None) for each in QUESTIONS)
    return tuple(filter(None, found))
