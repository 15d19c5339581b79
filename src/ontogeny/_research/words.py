"""What `clone` and the order question of `profile` say alike."""

from collections.abc import Iterator

from ontogeny._research.schema import Mixing
from ontogeny._schema.base import Notice


def mixing_notices(subject: str, mixing: Mixing | None, consequence: str = "") -> Iterator[Notice]:
    if mixing is None:
        return
    if not mixing.mixed:
        r_hat = "no chain moved" if mixing.r_hat is None else f"R-hat {mixing.r_hat:.2f}"
        message = (
            f"{subject} has not mixed in {mixing.sweeps} sweeps ({r_hat}; {mixing.unchanged_share:.0%} of "
            f"its tokens unchanged, {mixing.unchanged_by_chance:.0%} by chance; loss {mixing.loss:.2f} from "
            f"a hot start, {mixing.loss_from_cold:.2f} from a cold one). Raise --sweeps.{consequence}"
        )
        yield Notice(code="not_mixed", message=message)
    if mixing.drifted:
        message = (
            f"{subject} is {'more' if mixing.loss < mixing.real_loss else 'less'} predictable than real data "
            f"(conditional loss {mixing.loss:.2f} against {mixing.real_loss:.2f}).{consequence}"
        )
        yield Notice(code="drifted", message=message)


_ORDER_NAMES = {
    1: "token frequencies",
    2: "pair interactions",
    3: "three-body interactions",
    4: "four-body interactions",
    5: "five-body interactions",
    6: "six-body interactions",
}


def order_name(order: int, generator: str) -> str:
    if generator == "gaussian":
        return "class means" if order == 1 else "class covariances"
    if generator == "ngram" and order > 1:
        return f"{order}-grams"
    return _ORDER_NAMES.get(order, f"{order}-body interactions")
