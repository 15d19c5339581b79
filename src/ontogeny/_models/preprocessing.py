"""Finding out how a model wants its examples."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.flop_counter import FlopCounterMode

from ontogeny._data.encoded import Padding, padding_of
from ontogeny._data.examples import PAIR, Examples
from ontogeny._data.images import as_image
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._models.batches import Preprocessing, Tokenising
from ontogeny._models.forward import Predictor
from ontogeny._models.pretrained import context_of, is_pretrained, pads_of
from ontogeny._models.reading import Reader
from ontogeny._models.user_code import function_key, running_user_code
from ontogeny._models.vision import find_processor
from ontogeny._runtime.keys import key_of
from ontogeny._runtime.notes import assume, warn

_LONGEST_TEXT = 512
_OPERATIONS = {"cpu": 3e12}
_ONE_SHAPE = "Give --transform a function that takes one image or row, and returns a tensor of one shape."


@dataclass(frozen=True)
class Hints:
    """What the user and the run say about preparing inputs."""

    transform: Callable[[Any], Any] | None
    tokenizer: Callable[[], Tokenizer]
    homes: Sequence[Path]
    length: int | None
    batch_size: int | None
    trust_remote_code: bool
    cut: int | None = None
    """The set-up's length, which counts where the user gave none."""
    exif: bool = False
    image_mode: str | None = None


def find_preprocessing(
    examples: Examples, predictor: Predictor, hints: Hints, reader: Reader
) -> Preprocessing:
    """The first way of preparing the inputs on which the model runs. Else the first failure is raised."""
    failures = []
    for convert, description, guessed in _ways(examples, predictor, hints):
        try:
            reader.read(predictor, Preprocessing(convert), examples.x[:3])
        except InputError as error:
            failures.append(error)
            continue
        made = convert(examples.x[: 64 if examples.kind == "text" else 4])
        if isinstance(made, Tensor):
            description, made = (
                f"{description}, and reached the model with shape {tuple(made.shape[1:])}",
                made.float().numpy(),
            )
        assume("the inputs", f"{description}.", "If training did anything else to them, pass --transform.")
        if guessed and _are_pictures(examples):
            warn(
                "default_scaling", f"{description}. If training did anything else to them, pass --transform."
            )
        digest = key_of(function_key(hints.transform), made, isinstance(convert, Tokenising) and convert)
        return Preprocessing(convert, digest, f"{description}.", hints.batch_size, guessed)
    if examples.columns:
        used = f"{', '.join(examples.columns[:12])}{', ...' * (len(examples.columns) > 12)}"
        words = [name for name, cells in examples.other.items() if not cells[0][-1:].isdigit()]
        left_out = "".join(f" The column {name!r} holds no numbers, and was left out." for name in words[:1])
        remedy = (
            f"The inputs were the columns {used}.{left_out} If the model does not take one of them, name it "
            "with --id-column, --group-column or --time-column, or remove it. Else adapt the call with "
            "--transform or --forward."
        )
        raise InputError(failures[0].cause, remedy, failures[0].where)
    raise failures[0]


def affordable_rows(predictor: Predictor, preprocessing: Preprocessing, examples: Examples) -> int:
    """From the floating-point operations for one row, so that the budget does not depend on a clock."""
    with FlopCounterMode(display=False) as counter:
        for _, batch in preprocessing.batches(examples.x[:4]):
            predictor.call(batch)
    cost = counter.get_total_flops() / min(len(examples), 4) or 2.0 * predictor.parameters + 1
    return int(np.clip(round(_OPERATIONS.get(predictor.device.type, 1e14) / cost, -2), 1000, 100_000))


def _are_pictures(examples: Examples) -> bool:
    return examples.kind == "files" or (examples.are_images and examples.x.dtype == np.uint8)


def _ways(
    examples: Examples, predictor: Predictor, hints: Hints
) -> Iterator[tuple[Callable[[np.ndarray], Any], str, bool]]:
    """Each with its description, and whether its scale is a guess."""
    pictures = _are_pictures(examples)
    if hints.transform is not None:
        yield partial(_transformed, hints.transform, pictures), "Inputs went through --transform", False
    elif examples.kind == "text":
        tokenizer = hints.tokenizer().backend
        longest = min(context_of(predictor.model) or _LONGEST_TEXT, tokenizer.model_max_length)
        if (hints.length or 0) > longest:
            raise InputError(
                f"--length is beyond the model's context of {longest:,}.", f"Use {longest} or less."
            )
        length = hints.length or min(longest, _LONGEST_TEXT)
        tokenising = Tokenising(tokenizer, length)
        hints.tokenizer().doubt_unknown(
            np.concatenate(tokenising(examples.x[:1000])["input_ids"]), examples.name
        )
        yield tokenising, f"Texts were tokenised, and cut at {length} tokens", False
    elif examples.kind == "ids":
        yield _parsed, "Token ids were taken as they are, without what their attention mask hides", False
    elif (pad := _pad_in(examples, predictor)) is not None:
        yield partial(_unpadded, pad), "Token ids were taken without their padding", False
    elif not pictures:
        yield _as_tensor, "Inputs were not scaled", True
        if examples.x.dtype.kind != "f" or examples.columns:
            yield (lambda x: _as_tensor(x).float()), "Inputs were made floats, not scaled", True
    elif found := find_processor(predictor.model, hints.homes, trust_remote_code=hints.trust_remote_code):
        yield (lambda x: found[0](list(map(as_image, x)))), found[1], False
    else:
        own = "L" if as_image(examples.x[0]).mode == "L" else "RGB"
        for mode in dict.fromkeys((own, "RGB", "L")):
            for layout, arrange in _LAYOUTS.items():
                yield partial(_scaled, mode, arrange), f"Pixels were divided by 255, {layout}", True


_LAYOUTS: dict[str, Callable[[Tensor], Tensor]] = {
    "channels first": lambda batch: batch.permute(0, 3, 1, 2).contiguous(),
    "in one flat row": lambda batch: batch.permute(0, 3, 1, 2).flatten(1),
    "channels last": lambda batch: batch.squeeze(3),
}


def _pad_in(examples: Examples, predictor: Predictor) -> Padding | None:
    """A model of transformers was trained with a mask over its padding. Any other gets its rows whole."""
    if not is_pretrained(predictor.model) or examples.x.ndim != 2 or examples.x.dtype.kind not in "iu":
        return None
    return padding_of(examples.x, *pads_of(predictor.model), examples.name)


def _unpadded(pad: Padding, x: np.ndarray) -> dict[str, list[list[int]]]:
    return {"input_ids": [pad.off(row).tolist() or [pad.id] for row in x]}


def _parsed(x: np.ndarray) -> dict[str, list[list[int]]]:
    fields = zip(*([list(map(int, part.split())) for part in text.split(PAIR)] for text in x), strict=True)
    return dict(zip(("input_ids", "token_type_ids"), map(list, fields), strict=False))


def _as_tensor(x: np.ndarray) -> Tensor:
    return torch.tensor(x if x.dtype.kind == "f" else x.astype(np.int64))


def _scaled(mode: str, arrange: Callable[[Tensor], Tensor], x: np.ndarray) -> Tensor:
    if x.dtype == np.uint8 and x.shape[3:] == {"L": (), "RGB": (3,)}[mode]:
        pixels = torch.tensor(x)
    else:
        pixels = _stacked([np.array(as_image(each).convert(mode)) for each in x])
    return arrange(pixels.reshape(*pixels.shape[:3], -1) / 255)


def _transformed(transform: Callable[[Any], Any], pictures: bool, x: np.ndarray) -> Tensor:
    rows = [as_image(each) if pictures else each if isinstance(each, str) else each.copy() for each in x]
    with running_user_code("--transform", _ONE_SHAPE):
        return _stacked([transform(row) for row in rows])


def _stacked(rows: list[Any]) -> Tensor:
    tensors = [torch.as_tensor(row) for row in rows]
    if len({tensor.shape for tensor in tensors}) > 1:
        raise InputError("The inputs differ in size.", _ONE_SHAPE)
    return torch.stack(tensors)
