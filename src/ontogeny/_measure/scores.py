"""What one pass over a checkpoint leaves behind."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from jaxtyping import Float

from ontogeny._runtime.cache import Arrays, unpack_text

REAL = "real"
SEEN = "seen"


def clone_name(order: int) -> str:
    return f"clone{order}"


@dataclass(frozen=True)
class Scores:
    arrays: Arrays
    """Named "kind.part", as in "loss.real"."""

    def of_kind(self, kind: str) -> Arrays:
        return {
            name.partition(".")[2]: array
            for name, array in self.arrays.items()
            if name.startswith(f"{kind}.")
        }

    @cached_property
    def losses(self) -> dict[str, Float[np.ndarray, " rows"]]:
        """Each row's mean loss, for each named set of rows."""
        return self.of_kind("loss")

    @cached_property
    def errors(self) -> dict[str, Float[np.ndarray, " rows"]]:
        """The share of wrong first choices in each row, or the absolute error of a measurement."""
        return self.of_kind("error")

    @property
    def tempered(self) -> Float[np.ndarray, " rows"]:
        """The real rows' losses with the logits times `scale`."""
        return self.arrays.get("tempered", self.losses[REAL])

    @property
    def scale(self) -> float:
        """The factor on the logits that minimises the loss on the real rows that choose."""
        return float(self.arrays.get("scale", 1))

    @property
    def probe(self) -> Float[np.ndarray, "rows generators"]:
        """The model's mean log-probability under each generator, on each probed row.

        An over-sharp model is softened first. Sharpening a blunt one would credit it too early.
        """
        return self.arrays["probe"]

    @property
    def weights_key(self) -> str:
        return unpack_text(self.arrays["weights"])

    @property
    def finite(self) -> bool:
        return "non_finite" not in self.arrays
