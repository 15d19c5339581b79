"""What a callback can see of its trainer, in the form in which it is saved beside a checkpoint."""

import inspect
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from ontogeny._data.files.data_sets import is_a
from ontogeny._models.runs.training_files import RECORDED_FILE, RECORDED_FORMAT, TrainerArguments
from ontogeny._runtime.atomic import write_bytes

_LIBRARIES = ("transformers.", "trl.", "peft.")
_ROWS_INSPECTED, _SHORTEST_CUT = 256, 16


def caller(kind: str) -> Any:
    """The nearest calling object of the class with this name, or None. The Trainer does not pass itself."""
    frame = inspect.currentframe()
    while frame is not None and not is_a(frame.f_locals.get("self"), kind):
        frame = frame.f_back
    return frame and frame.f_locals["self"]


def arguments_of(trainer: Any, args: Any) -> TrainerArguments | None:
    """None if a setting of a subclass has the name of a known one and another meaning."""
    stated = vars(args) | {"kind": type(args).__name__}
    if trainer is not None:
        collator, owners = trainer.data_collator, (type(trainer).compute_loss, type(trainer.model))
        is_usual = all(each.__module__.startswith(_LIBRARIES) for each in owners)
        stated |= {
            "has_own_loss": bool(getattr(trainer, "compute_loss_func", None)) or not is_usual,
            "chat_template": getattr(trainer, "chat_template", None),
            "mlm_probability": collator.mlm_probability if getattr(collator, "mlm", False) else None,
            "row_length": _row_length(trainer.train_dataset),
        }
    try:
        return TrainerArguments.model_validate(stated)
    except ValidationError:
        return None


def _row_length(rows: Any) -> int | None:
    """The length at which many prepared rows end. A transform may be random, so none is run."""
    is_stored = "input_ids" in (getattr(rows, "column_names", None) or ()) and hasattr(rows, "with_format")
    if not (is_stored and is_a(rows, "Dataset") and hasattr(rows, "__len__")):
        return None
    lengths = list(map(len, rows.with_format(None)[:_ROWS_INSPECTED]["input_ids"]))
    is_cut = max(lengths) >= _SHORTEST_CUT and lengths.count(max(lengths)) > max(1, len(lengths) / 20)
    return max(lengths) if is_cut else None


def save_training(
    folder: Path, trainer: str, arguments: TrainerArguments | None, log: Iterable[Mapping[str, Any]]
) -> None:
    """Write the settings and the numbers of the log. No row of the data is among them."""
    numbers = [
        {
            name: value
            for name, value in entry.items()
            if isinstance(value, int | float) and not name.startswith("ontogeny/")
        }
        for entry in log
    ]
    stored = {
        "format": RECORDED_FORMAT,
        "trainer": trainer,
        "arguments": arguments and arguments.model_dump(),
        "log": numbers,
    }
    write_bytes(folder / RECORDED_FILE, json.dumps(stored).encode())
