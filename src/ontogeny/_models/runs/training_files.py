"""What a trainer left beside its checkpoints: its settings and its log. Reading them runs no code."""

import io
import json
import pickle
import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, model_validator

from ontogeny._errors import describe
from ontogeny._models.run import Run
from ontogeny._models.runs.training_log import TrainingLog
from ontogeny._runtime.notes import assume

RECORDED_FILE = "ontogeny-training.json"
RECORDED_FORMAT = 1
_LARGEST_PICKLE = 1 << 22
_DPO_VARIANTS = (
    "label_smoothing",
    "ld_alpha",
    "rpo_alpha",
    "use_weighting",
    "reference_free",
    "sync_ref_model",
)

Value = TypeVar("Value")


class TrainerArguments(BaseModel):
    """The settings that decide which tokens a trainer scored, and which loss it logged.

    The defaults are those of the versions of transformers and TRL that lacked the setting.
    """

    model_config = ConfigDict(frozen=True, strict=True)

    kind: str = ""
    """The name of their class, such as SFTConfig."""
    max_length: Annotated[int, Field(ge=2)] | None = Field(
        None, validation_alias=AliasChoices("max_length", "max_seq_length")
    )
    truncation_mode: str = "keep_start"
    packing: bool | None = None
    eval_packing: bool | None = None
    packing_strategy: str = "wrapped"
    completion_only_loss: bool | None = False
    assistant_only_loss: bool = False
    dataset_text_field: str | None = None
    loss_type: str | list[str] | None = None
    label_smoothing_factor: float = 0.0
    per_device_eval_batch_size: Annotated[int, Field(ge=1)] = 8
    beta: float | None = None
    center_rewards_coefficient: float | None = None
    alters_dpo: bool = False
    """Whether a setting beside `loss_type` changes the loss of DPO."""
    max_completion_length: Annotated[int, Field(ge=1)] | None = None
    # The rest is known only to a callback, which sees the trainer itself.
    has_own_loss: bool | None = None
    chat_template: str | None = None
    mlm_probability: Annotated[float, Field(gt=0, le=1)] | None = None
    row_length: Annotated[int, Field(ge=2)] | None = None
    """The length at which the prepared rows were cut."""

    @model_validator(mode="before")
    @classmethod
    def _with_dpo_variants(cls, stated: dict[str, Any]) -> dict[str, Any]:
        divergence = stated.get("f_divergence_type")
        alters = any(map(stated.get, _DPO_VARIANTS)) or stated.get("loss_weights") not in (None, [1])
        return {"alters_dpo": alters or (isinstance(divergence, str) and divergence != "reverse_kl")} | stated


@dataclass(frozen=True)
class Training:
    arguments: TrainerArguments | None = None
    log: TrainingLog = field(default_factory=TrainingLog)
    is_recorded: bool = False
    """Whether one of Ontogeny's callbacks wrote it."""
    by_trainer: bool = False
    """Whether the run was made by transformers' Trainer, or by a trainer that is built on it."""


def training_of(run: Run) -> Training:
    """A file that cannot be read is left out, with a line in the report's assumptions."""
    folders = folders_of(run)
    if recorded := next(_read(folders, RECORDED_FILE, _recorded), None):
        return recorded
    arguments = next(_read(folders, "training_args.bin", _arguments), None)
    if log := next(_read(folders, "trainer_state.json", _state), None):
        return Training(arguments, log, by_trainer=True)
    # Lightning writes version_0/metrics.csv beside version_0/checkpoints.
    above = [each.parent for each in folders if each.name == "checkpoints"]
    log = next(_read([*folders, *above], "metrics.csv", TrainingLog.of_lightning), TrainingLog())
    return Training(arguments, log, by_trainer=arguments is not None)


def folders_of(run: Run) -> list[Path]:
    """The run's last two checkpoints and their parent. A base model's files are of another training."""
    own = [each.source for each in run.checkpoints if isinstance(each.source, Path) and each != run.base]
    if not own:
        return [each for each in run.homes[:1] if (each / RECORDED_FILE).is_file()]
    folders = [each if each.is_dir() else each.parent for each in reversed(own[-2:])]
    return list(dict.fromkeys([*folders, *(each.parent for each in own[-1:] if each.name[-1:].isdigit())]))


def _read(folders: list[Path], name: str, read: Callable[[Path], Value]) -> Iterator[Value]:
    for path in filter(Path.is_file, (folder / name for folder in folders)):
        try:
            yield read(path)
        except Exception as error:  # A damaged file can fail in any way.
            assume(
                f"the trainer's {name}",
                f"{path} could not be read ({describe(error)}), so it is not used.",
                "Copy it again from the training machine.",
            )
            return


def _recorded(path: Path) -> Training:
    stored = json.loads(path.read_bytes())
    if stored["format"] != RECORDED_FORMAT:
        raise ValueError(f"format {stored['format']} is unknown")
    arguments = stored["arguments"] and TrainerArguments.model_validate(stored["arguments"])
    return Training(arguments, TrainingLog.of(stored["log"]), True, stored["trainer"] == "transformers")


def _state(path: Path) -> TrainingLog:
    return TrainingLog.of(json.loads(path.read_bytes()).get("log_history", ()))


def _arguments(path: Path) -> TrainerArguments:
    return TrainerArguments.model_validate(saved_arguments(path))


def saved_arguments(path: Path) -> dict[str, Any]:
    """The fields of a training_args.bin and its `kind`. Objects among them are inert, with a `state`."""
    with zipfile.ZipFile(path) as archive:
        (name,) = (each for each in archive.namelist() if each.endswith("/data.pkl"))
        with archive.open(name) as handle:
            found = _InertUnpickler(io.BytesIO(handle.read(_LARGEST_PICKLE))).load()
    return found.state | {"kind": type(found).__name__}


class _Inert:
    """Stands for any class or function that a pickle names. It keeps its state, and does nothing else."""

    state: Any = None
    given: tuple[Any, ...] = ()
    """The arguments that it was made with, such as an enum's value."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> "_Inert":
        made = super().__new__(cls)
        made.given = arguments
        return made

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        pass

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __call__(self, *arguments: Any) -> "_Inert":
        return _Inert()

    __setitem__ = append = extend = add = __init__


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> type:
        return type(name, (_Inert,), {})

    def persistent_load(self, key: Any) -> None:
        return None
