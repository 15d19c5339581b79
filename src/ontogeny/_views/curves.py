"""What a curve's unit says about it."""

from ontogeny._schema.profile import Curve
from ontogeny._stats.metrics import METRICS

_SHARES = {"recall": "recall", "preference": "share of pairs"} | {
    name: each.title for name, each in METRICS.items() if each.is_share
}


def is_share(curve: Curve) -> bool:
    return curve.unit in _SHARES


def score_name(curve: Curve) -> str:
    return {**_SHARES, "rmse": "RMSE", "probe": "value"}.get(curve.unit, f"loss ({curve.unit})")
