"""What a file's name says about it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from pathlib import Path

from ontogeny._runtime.cache import is_entry

_WEIGHT_SUFFIX = re.compile(r"(\.(safetensors|pt|pth|ckpt|bin))?\.tar$|\.(safetensors|pt|pth|ckpt|bin)$")
_NOT_WEIGHTS = re.compile(
    r"(?<![a-z])(optim|optimi[sz]er|scheduler|scaler|rng|random_states|training_args|tmp|temp|partial)(?![a-z])"
)
_NUMBER = r"(\d+(?:\.\d+)?[km](?![a-z])|\d+)"
_DATE = r"20\d\d[-_.]?[01]\d[-_.]?[0-3]\d(?:[-_t ]?[0-2]\d[-_:]?[0-5]\d(?:[-_:]?[0-5]\d)?)?(?=[-_.]|$)"
STEP_WORD = r"steps?|iter(?:ation)?s?|updates?"
_FACTORS = {"k": 10**3, "m": 10**6}


def is_set_aside(name: str) -> bool:
    """Whether the name is that of a hidden file, a half-written one, or training state without weights."""
    return name.startswith(".") or _NOT_WEIGHTS.search(name.lower()) is not None


def is_reference(name: str) -> bool:
    """Whether an adapter of this name is the frozen copy that preference training compares with."""
    return name.lower() in ("ref", "reference", "ref_adapter", "reference_adapter")


def is_gguf(path: Path) -> bool:
    return path.suffix.lower() == ".gguf" and path.is_file()


def is_weight_file(path: Path) -> bool:
    name = path.name.lower()
    if not _WEIGHT_SUFFIX.search(name) or is_set_aside(name) or is_entry(path) or not path.is_file():
        return False
    if name.endswith(".tar"):
        return re.search(r"\.(pt|pth|ckpt)\.tar$", name) is not None or _starts_as_torch_does(path)
    # Token files end in .bin too.
    return not name.endswith(".bin") or re.search("model|step|iter|ckpt|checkpoint|weights", name) is not None


def step_in_name(name: str) -> int | None:
    """The number after a word such as `step` or `checkpoint`, or else the only free-standing number."""
    stem = _stem(name)
    for words in (STEP_WORD, r"checkpoint|ckpt|chkpt"):
        if found := re.search(rf"(?<![a-z])(?:{words})[-_= ]?{_NUMBER}", stem):
            return _value(found[1])
    without_metrics = re.sub(r"\d+\.\d+(?![\dkm])", "", stem)
    # No `m` here: without a word before it, 14m is a model's size.
    numbers = re.findall(r"(?:^|[-_= .]|epoch|model)(\d+(?:\.\d+)?k|\d+)(?![a-z\d])", without_metrics)
    return _value(numbers[0]) if len(numbers) == 1 else None


def numbers_in_name(name: str) -> list[tuple[str, int]]:
    """Each whole number with the word before it, if any. A date counts as one number, of the word `date`."""
    stem = re.sub(rf"(?<!\d){_DATE}", lambda date: "_date" + re.sub(r"\D", "", date[0]), _stem(name))
    stem = re.sub(r"\d+(\.\d+)?e-\d+|\d+\.\d+(?![\dkm])", "#", stem)
    return [(word, _value(number)) for word, number in re.findall(rf"([a-z]*)[-_= ]?{_NUMBER}", stem)]


def listed(paths: Sequence[Path]) -> str:
    """The first few names, for a message."""
    names = [path.absolute().name for path in paths]
    return ", ".join(names[:4]) + (f" and {len(names) - 4} more" if len(names) > 4 else "")


def _stem(name: str) -> str:
    return _WEIGHT_SUFFIX.sub("", name.lower())


def _value(number: str) -> int:
    return int(Decimal(number.rstrip("km")) * _FACTORS.get(number[-1], 1))


def _starts_as_torch_does(path: Path) -> bool:
    """PyTorch's tutorials call a checkpoint .tar. A real archive is neither a zip file nor a pickle."""
    with suppress(OSError), path.open("rb") as handle:
        return handle.read(4).startswith((b"PK\x03\x04", b"\x80\x02"))
    return False
