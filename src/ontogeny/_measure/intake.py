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

from ontogeny._data.examples import Examples
from ontogeny._data.images import as_image
from ontogeny._data.tokenizer import Tokenizer
from ontogeny._errors import InputError
from ontogeny._models.batches import Feed, TextFeed, Tokenising
from ontogeny._models.forward import Predictor
from ontogeny._models.pretrained import context_of
from ontogeny._models.user_code import function_key, running_user_code
from ontogeny._models.vision import find_processor
from ontogeny._runtime.keys import key_of

_LONGEST_TEXT = 512
_ONE_SHAPE = "Give --transform a function that takes one image or row, and returns a tensor of one shape."


@dataclass(frozen=True)
class Intake:
    convert: Callable[[np.ndarray], Any]
    description: str
    batch_size: int | None
    guessed: bool = False
    code: str = ""
    """A digest of the user's transform."""

    def key(self, examples: Examples) -> str:
        """What it makes of these texts, or of the first few images or rows."""
        made = self.convert(examples.x if examples.kind == "text" else examples.x[:4])
        return key_of(
            self.code, self.description, made.float().numpy() if isinstance(made, Tensor) else repr(made)
        )

    def feed(self, examples: Examples) -> Feed:
        return (TextFeed if isinstance(self.convert, Tokenising) else Feed)(
            examples.x, self.convert, self.batch_size
        )


@dataclass(frozen=True)
class Hints:
    """What the user and the run say about preparing inputs."""

    transform: Callable[[Any], Any] | None
    tokenizer: Callable[[], Tokenizer]
    homes: Sequence[Path]
    length: int | None
    batch_size: int | None
    trust_remote_code: bool


def find_intake(
    examples: Examples, predictor: Predictor, hints: Hints, attempt: Callable[[Feed], object]
) -> Intake:
    """The first way of preparing the inputs on which `attempt` succeeds. Else the first failure is raised."""
    failures = []
    for convert, description, guessed in _ways(examples, predictor, hints):
        try:
            attempt(Intake(convert, description, None).feed(examples[:3]))
        except InputError as error:
            failures.append(error)
            continue
        first = next(Intake(convert, description, None).feed(examples[:1]).batches())[1]
        shape = (
            f", and reached the model with shape {tuple(first.shape[1:])}"
            if isinstance(first, Tensor)
            else ""
        )
        return Intake(
            convert, f"{description}{shape}.", hints.batch_size, guessed, function_key(hints.transform)
        )
    if examples.columns:
        used = (
            "The inputs were the columns "
            f"{', '.join(examples.columns[:12])}{', ...' * (len(examples.columns) > 12)}."
        )
        raise InputError(failures[0].cause, f"{used} {failures[0].remedy}", failures[0].where)
    raise failures[0]


def cost_of(predictor: Predictor, feed: Feed) -> float:
    """Floating-point operations for one row. It sets the budget without looking at a clock."""
    with FlopCounterMode(display=False) as counter:
        for _, batch in feed[:4].batches():
            predictor.call(batch)
    parameters = sum(parameter.numel() for parameter in predictor.model.parameters())
    return counter.get_total_flops() / min(len(feed), 4) or 2.0 * parameters + 1


def _ways(
    examples: Examples, predictor: Predictor, hints: Hints
) -> Iterator[tuple[Callable[[np.ndarray], Any], str, bool]]:
    pictures = examples.kind == "files" or (examples.are_images and examples.x.dtype == np.uint8)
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
        yield Tokenising(tokenizer, length), f"Texts were tokenised, and cut at {length} tokens", False
    elif not pictures:
        yield _as_tensor, "Inputs were not scaled", False
        if examples.x.dtype.kind != "f" or examples.columns:
            yield (lambda x: _as_tensor(x).float()), "Inputs were made floats, not scaled", False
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
