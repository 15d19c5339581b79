"""Which of the files and folders in a run's folder are checkpoints."""

import re
from pathlib import Path

from ontogeny._errors import InputError
from ontogeny._models.loading.files import (
    RECORD_FILE,
    home_of,
    is_adapter,
    is_configured,
    json_in,
    named_adapters,
    own_files,
    weight_files,
)
from ontogeny._models.runs.names import (
    STEP_WORD,
    is_gguf,
    is_reference,
    is_set_aside,
    is_weight_file,
    listed,
    step_in_name,
)

_COUNTER = re.compile(f"checkpoint|ckpt|epoch|(?<!global_)(?:{STEP_WORD})", re.IGNORECASE)
_DEEPEST = 3


def run_within(path: Path) -> Path:
    """`path`, or the folder of checkpoints that it only wraps, as in lightning_logs/version_0/checkpoints."""
    folder = path
    for _ in range(_DEEPEST):
        if entries_in(folder):
            return folder
        inner = [each for each in folder.iterdir() if each.is_dir() and not is_set_aside(each.name)]
        if len(inner := [each for each in inner if each.name == "checkpoints"] or inner) != 1:
            break
        folder = inner[0]
    return path


def entries_in(path: Path) -> list[Path]:
    """The checkpoints in `path`, and last `path` itself if it holds a model too. Or `path` alone."""
    if not path.is_dir():
        return [path]
    children = [each for each in sorted(path.iterdir()) if not is_set_aside(each.name)]
    folders = [each for each in children if each.is_dir() and _is_checkpoint(each)]
    own = own_files(path)
    files = [
        each for each in children if is_weight_file(each) and "-of-" not in each.name and each not in own
    ]
    if not own and len(files) == 1 and files[0].name.startswith("model") and not _has_step(files[0]):
        own, files = files, []
    if not (own or files or folders):
        if len(packed := list(filter(is_gguf, children))) > 1:
            raise InputError(f"it holds several GGUF files ({listed(packed)}).", "Name one of them.", path)
        return packed
    if not own:
        return [path] if not files and _is_around_an_adapter(path, folders) else folders + files
    if is_configured(path):
        folders = [each for each in folders if not _is_part(each)]
    if is_configured(path) or len(files) < 2:
        files = list(filter(_has_step, files))
    return [*folders, *files, path] if files or any(map(_has_step, folders)) else [path]


def _is_checkpoint(folder: Path) -> bool:
    if is_reference(folder.name) and is_adapter(folder):
        return False
    if weight_files(folder):
        return True
    if step_in_name(folder.name) is None:
        return False
    adapters = named_adapters(folder)
    if len(adapters) > 1 and not any(_COUNTER.search(each.name) or _has_log(each) for each in adapters):
        cause = f"it holds several adapters ({', '.join(each.name for each in adapters)})."
        raise InputError(cause, "Keep one in each checkpoint, or name one adapter's folder.", folder)
    return (folder / "config.json").is_file()


def _is_around_an_adapter(path: Path, folders: list[Path]) -> bool:
    """Whether `path` is a checkpoint with a named adapter in it, and not a run with one checkpoint."""
    if folders != [home_of(path)]:
        return False
    is_outer = _COUNTER.search(path.absolute().name) and not _COUNTER.search(folders[0].name)
    return bool(is_outer or _has_log(path) or not _has_step(folders[0]))


def _is_part(folder: Path) -> bool:
    """Whether it belongs to the model in its parent, as DeepSpeed's global_step100 or a 2_Dense does."""
    if _has_log(folder) or is_adapter(home_of(folder)) or "model_type" in json_in(folder / "config.json"):
        return False
    return not _COUNTER.search(folder.name)


def _has_log(folder: Path) -> bool:
    return any((folder / name).is_file() for name in (RECORD_FILE, "trainer_state.json"))


def _has_step(entry: Path) -> bool:
    return step_in_name(entry.name) is not None or _has_log(entry)
