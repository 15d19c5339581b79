"""Which class each label stands for."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from jaxtyping import Int

from ontogeny._data.columns import canonical
from ontogeny._data.examples import Examples
from ontogeny._data.files import lines_of
from ontogeny._data.guards import doubt_unlabelled
from ontogeny._errors import InputError
from ontogeny._runtime.notes import assume
from ontogeny._stats.structure import all_whole

MOST_CLASSES = 1000
"""Of a head that Ontogeny fits."""


@dataclass(frozen=True)
class Classes:
    names: tuple[str, ...]
    by_number: bool = False
    """Whether the data gives each class by its place in `names`."""

    @classmethod
    def found_in(cls, examples: Examples) -> "Classes":
        names = tuple(dict.fromkeys(canonical(str(label)) for label in np.unique(_flat(examples))))
        if not 2 <= len(names) <= MOST_CLASSES:
            remedy = f"Give 2 to {MOST_CLASSES:,} classes, or pass --task regression."
            raise InputError(
                f"it has {len(names):,} distinct label{'s' * (len(names) > 1)}.", remedy, examples.name
            )
        doubt_unlabelled(names, examples.name)
        return cls(names)

    @classmethod
    def of_model(cls, count: int, names: Sequence[str] | None, train: Examples) -> "Classes":
        """`names` are the model's own, or those of --labels."""
        if names is not None and len(names) != count:
            raise InputError(
                f"There are {len(names)} labels for {count} classes.", "Give --labels one for each."
            )
        labels = np.unique(_flat(train))
        spelled = [canonical(str(label)) for label in labels]
        if names is not None and set(spelled) <= set(map(canonical, names)):
            return cls(tuple(names))
        if count == 2 and spelled == ["-1", "1"]:
            assumed = f"In {train.name}, the label -1 stands for the first class, and 1 for the second."
            assume(f"the classes of {train.name}", assumed, "If that is wrong, pass --labels=1,-1.")
            return cls(("-1", "1"))
        if train.kind == "files" and names is None and len(labels) == count:
            _assume_sorted(labels.tolist(), train.name)
            return cls(tuple(labels))
        if all(name.lstrip("-").isdigit() for name in spelled):
            return cls(tuple(names or map(str, range(count))), by_number=True)
        if names is None:
            remedy = (
                f"List them in the order of its {count} outputs, as in --labels "
                f"{','.join(spelled[:count])[:200]}"
            )
            raise InputError(
                "the labels are words, and the model does not say which output is which.", remedy, train.name
            )
        return cls(tuple(names))

    def knows(self, examples: Examples) -> bool:
        return set(_spelled(examples)[0]) <= self._places.keys()

    def encode(self, examples: Examples) -> Int[np.ndarray, " rows"]:
        (spelled, which), places = _spelled(examples), self._places
        if unknown := [index for index, name in enumerate(spelled) if name not in places]:
            known = ", ".join(list(places)[:12]) + (", ..." if len(places) > 12 else "")
            where = examples.place(int(np.argmax(which == unknown[0])))
            cause = f"the label {spelled[unknown[0]][:60]!r} is not among the classes ({known[:300]})."
            raise InputError(cause, "Mend the label, or name a model's classes with --labels.", where)
        return np.array([places[name] for name in spelled])[which]

    @cached_property
    def _places(self) -> dict[str, int]:
        return {
            str(place) if self.by_number else canonical(name): place for place, name in enumerate(self.names)
        }


def _assume_sorted(folders: list[str], name: str) -> None:
    """As torchvision sorts them. People put 2 before 10, and a before B."""
    natural = sorted(folders, key=lambda each: re.sub(r"\d+", lambda run: run[0].zfill(20), each.casefold()))
    assume(
        f"the classes of {name}",
        f"The folders of {name} are taken for the model's outputs in the order {', '.join(folders)[:200]}.",
        f"If it was trained with another, list it, as in --labels {','.join(natural)[:200]}",
        doubt=None if natural == folders else "class_order",
    )


def looks_measured(examples: Examples) -> bool:
    """Whether the targets are measurements. Whole numbers are, if most values stand for only a few rows."""
    y = examples.y
    if y.dtype == object or _is_one_hot(y):
        return False
    return y.ndim > 1 or not all_whole(y) or len(np.unique(y)) > max(20, len(y) / 5)


def measurements(examples: Examples) -> np.ndarray:
    if examples.y.dtype == object:
        raise InputError("its labels are not numbers.", "Use --task classification.", examples.name)
    return examples.y.reshape(len(examples), -1).astype(np.float64)


def read_names(given: str | os.PathLike[str] | Sequence[str] | None) -> list[str] | None:
    """A list, names with commas between them, or a file with a name on each line."""
    if not isinstance(given, str | os.PathLike):
        return None if given is None else list(map(str, given))
    names = lines_of(Path(given)) if os.path.isfile(given) else str(given).split(",")  # noqa: PTH113
    return [name.strip() for name in names if name.strip()]


def _is_one_hot(y: np.ndarray) -> bool:
    return y.ndim == 2 and bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all())


def _flat(examples: Examples) -> np.ndarray:
    if examples.y.ndim > 1 and not _is_one_hot(examples.y):
        raise InputError(
            "it has several labels a row.", "Give one, or pass --task regression.", examples.name
        )
    return examples.y if examples.y.ndim == 1 else examples.y.argmax(axis=1)


def _spelled(examples: Examples) -> tuple[list[str], np.ndarray]:
    labels, which = np.unique(_flat(examples), return_inverse=True)
    return [canonical(str(label)) for label in labels], which
