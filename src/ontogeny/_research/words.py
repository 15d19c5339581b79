"""What `clone` and the order question of `profile` say alike."""

from collections.abc import Iterator

from ontogeny._research.schema import Mixing
from ontogeny._schema.base import Notice


def mixing_notices(
    subject: str, mixing: Mixing | None, consequence: str = "", *, remedy: str = " Raise --sweeps."
) -> Iterator[Notice]:
    if mixing is None:
        return
    if not mixing.mixed:
        if mixing.is_stuck():
            cause = (
                f"{mixing.unchanged_share:.0%} of its tokens are the same as after half of the sweeps, "
                f"against {mixing.unchanged_by_chance:.0%} by chance"
            )
        elif (mixing.p_starts or 1) <= (mixing.p_halfway or 1):
            cause = f"Markov chains from hot and cold starts give different rows (p = {mixing.p_starts:.4f})"
        else:
            cause = f"its statistics still changed in the second half of them (p = {mixing.p_halfway:.4f})"
        message = f"{subject} has not converged in {mixing.sweeps:,} sweeps: {cause}.{remedy}{consequence}"
        yield Notice(code="not_mixed", message=message)
    if mixing.drifted:
        message = (
            f"{subject} is {'more' if mixing.loss < mixing.real_loss else 'less'} predictable than real "
            f"data: the generator's loss is {mixing.loss:.2f} on it and {mixing.real_loss:.2f} on real rows "
            f"that it was not fitted to.{consequence}"
        )
        yield Notice(code="drifted", message=message)


_ORDER_NAMES = {
    1: "token frequencies",
    2: "interactions between two tokens",
    3: "interactions among three tokens",
    4: "interactions among four tokens",
    5: "interactions among five tokens",
    6: "interactions among six tokens",
}


def order_name(order: int, generator: str) -> str:
    if generator == "gaussian":
        return "class means" if order == 1 else "class covariances"
    if generator == "ngram" and order > 1:
        return f"{order}-grams"
    return _ORDER_NAMES.get(order, f"interactions among {order} tokens")
