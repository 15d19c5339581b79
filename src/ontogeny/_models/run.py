"""What a run is, once it has been found."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from torch import nn

from ontogeny._schema.base import Clock, Notice


class UnreadableError(Exception):
    """A damaged checkpoint. The rest of its run is still profiled."""


def no_weights() -> NoReturn:
    """The source of a checkpoint of which only the measurements were kept."""
    raise UnreadableError("its weights were not saved")


@dataclass(frozen=True)
class BaseModel:
    """The model that an adapter is applied to."""

    name: str
    folder: Path
    quantisation: str = ""
    """The bitsandbytes settings that training loaded it with, as JSON."""
    homes: tuple[Path, ...] = field(default=(), compare=False)
    """The folders of the adapter's run, where its tokenizer may lie."""


@dataclass(frozen=True)
class Checkpoint:
    step: int | None
    path: str
    """How the report names it."""
    source: Path | nn.Module | Callable[[], Path] = field(repr=False)
    """A file or folder, a live model, or a function that downloads the folder."""
    files: tuple[Path, ...] = field(default=(), repr=False, compare=False)
    """Those that it had when it was found. A trainer may delete them at any time."""
    base_of: Path | None = None
    """For a base model, the adapter whose task and vocabulary it is loaded with."""
    applied_to: BaseModel | None = None
    """For an adapter, and for the base model of one."""

    @property
    def has_weights(self) -> bool:
        return self.source is not no_weights

    def without_weights(self) -> "Checkpoint":
        return replace(self, source=no_weights)

    def resolve(self) -> Path | nn.Module:
        return self.source if isinstance(self.source, Path | nn.Module) else self.source()


@dataclass(frozen=True)
class Run:
    name: str
    checkpoints: tuple[Checkpoint, ...]
    """In order of step."""
    homes: tuple[Path, ...] = ()
    """The folders, or the GGUF file, in which to look for its tokenizer, likeliest first."""
    notices: tuple[Notice, ...] = ()
    base: Checkpoint | None = None
    """For a run of adapters, the model that they were trained on, at step 0."""
    clock: Clock = "step"
    final: Checkpoint | None = None
    """The model that training ended with: a checkpoint, not always the last, or a suite's `main`."""
    is_live: bool = False
    """Whether it is still training. Steps then arrive one by one, and only the latest has weights."""
    reference: Checkpoint | None = None
    """The model that preferences are measured against, if that is not where the run started."""
