"""What a file's name says about it."""

import re
from decimal import Decimal
from pathlib import Path

_WEIGHT_SUFFIXES = {".safetensors", ".pt", ".pth", ".ckpt", ".bin"}
_NOT_WEIGHTS = re.compile(
    r"(?<![a-z])(optim|optimi[sz]er|scheduler|scaler|rng|random_states|training_args|tmp|temp|partial)(?![a-z])"
)
_NUMBER = r"(\d+(?:\.\d+)?[km](?![a-z])|\d+)"
_STEP_WORDS = (r"steps?|iter(?:ation)?s?|updates?", r"checkpoint|ckpt|chkpt")
_FACTORS = {"k": 10**3, "m": 10**6}


def is_set_aside(name: str) -> bool:
    """Whether the name is that of a hidden file, a half-written one, or training state without weights."""
    return name.startswith(".") or _NOT_WEIGHTS.search(name.lower()) is not None


def is_weight_file(path: Path) -> bool:
    name = path.name.lower()
    if path.suffix.lower() not in _WEIGHT_SUFFIXES or is_set_aside(name) or not path.is_file():
        return False
    # Token files end in .bin too.
    return not name.endswith(".bin") or re.search("model|step|iter|ckpt|checkpoint|weights", name) is not None


def step_in_name(name: str) -> int | None:
    """The number after a word such as `step` or `checkpoint`, or else the only free-standing number."""
    stem = name.lower()
    if Path(stem).suffix in _WEIGHT_SUFFIXES:
        stem = Path(stem).stem
    for words in _STEP_WORDS:
        if found := re.search(rf"(?<![a-z])(?:{words})[-_= ]?{_NUMBER}", stem):
            return _value(found[1])
    without_metrics = re.sub(r"\d+\.\d+(?![\dkm])", "", stem)
    # No `m` here: without a word before it, 14m is a model's size.
    numbers = re.findall(r"(?:^|[-_= .]|epoch|model)(\d+(?:\.\d+)?k|\d+)(?![a-z\d])", without_metrics)
    return _value(numbers[0]) if len(numbers) == 1 else None


def _value(number: str) -> int:
    return int(Decimal(number.rstrip("km")) * _FACTORS.get(number[-1], 1))
