"""Which generator to build, and how large."""

from jaxtyping import Float
from torch import Tensor

from ontogeny._data.text.corpus import Layout
from ontogeny._errors import InputError
from ontogeny._research.generators import squared
from ontogeny._research.generators.chain import CausalChain
from ontogeny._research.generators.couplings import MOST_COUPLED
from ontogeny._research.generators.generator import Design, Generator
from ontogeny._research.generators.independent import Independent
from ontogeny._research.generators.masked_chain import MaskedChain
from ontogeny._research.generators.ngram import Ngram
from ontogeny._research.schema import GeneratorKind

DEFAULT_ORDERS: dict[GeneratorKind, tuple[int, ...]] = {
    "chain": (2, 3, 4),
    "squared": (2, 3, 5),
    "ngram": (2, 3, 4),
}
HIGHEST_ORDER = 16


def check_order(kind: GeneratorKind, order: int, length: int) -> None:
    if kind == "squared" and order not in (1, *squared.ORDERS):
        remedy = f"Choose among {', '.join(map(str, squared.ORDERS))}, or use --generator chain."
        raise InputError(f"No number of squared layers gives order {order}.", remedy)
    if kind != "squared" and order > HIGHEST_ORDER:
        cause = f"Order {order} is too high for a {kind} generator."
        raise InputError(cause, f"The limit is {HIGHEST_ORDER}.")
    if order > length:
        cause = f"Order {order} needs more tokens than the {length} in a row."
        raise InputError(cause, "Lower the order or raise --length.")


def design_for(
    kind: GeneratorKind, order: int, *, causal: bool, length: int, symbols: int, layout: Layout
) -> Design:
    if kind != "chain":
        width = min(128, max(32, 4 * symbols)) if kind == "squared" else 0
        return Design(kind, causal, order, length, layout, width)
    if layout == "alignment" and length * symbols <= MOST_COUPLED:
        # The couplings hold every pair term already.
        return Design(kind, causal, order, length, layout, 1 if order == 2 else 32)
    # A channel of order k can hold k − 1 pair terms. At equal widths a higher order would fit even
    # pairwise data better than order 2 does, so every order gets the same number of factors in all.
    if not causal or layout == "alignment":
        factors = 512 if symbols > 32 and causal else 256
        return Design(kind, causal, order, length, layout, max(factors // (order - 1), 32))
    # Beside phrases, a chain is left with what is far or tied to a position. Few symbols make width cheap.
    factors = 256 if symbols <= 32 else 96 if symbols <= 256 or layout == "rows" else 32
    rank = 32 if symbols <= 32 else 96 if symbols <= 256 else 128
    return Design(kind, causal, order, length, layout, factors // (order - 1), rank)


def build(design: Design, base: Float[Tensor, "positions symbols"]) -> Generator:
    """An unfitted generator. Its random start comes from torch's global stream."""
    if design.order <= 1:
        return Independent(design, base)
    if design.kind == "chain":
        return CausalChain(design, base) if design.causal else MaskedChain(design, base)
    return squared.Squared(design, base) if design.kind == "squared" else Ngram(design, base)
