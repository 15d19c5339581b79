"""From each row's scores to the answer of `ontogeny holdout`."""

import numpy as np
from jaxtyping import Bool

from ontogeny._commands.holdout.baselines import baselines_of
from ontogeny._commands.holdout.options import HoldoutOptions
from ontogeny._commands.holdout.ranks import broken_down, gate, ranked
from ontogeny._commands.holdout.schema import (
    HoldoutAnswer,
    MixingDiagnostic,
    PairedDifference,
    RowsNeeded,
)
from ontogeny._commands.holdout.scoring import Predictions
from ontogeny._schema.held_out import Leak
from ontogeny._stats import bounds
from ontogeny._stats.held_out import described, held_out_bounds
from ontogeny._stats.intervals import FEWEST_ROWS, Mean
from ontogeny._stats.metrics import ERROR, GIVEN_LOSS
from ontogeny._stats.sampling import pick, stream
from ontogeny._stats.series import mixing_coefficients
from ontogeny._stats.structure import Structure

_TRACE_POINTS = 60
_MOST_GROUPS_SHOWN = 500
_MOST_ROWS_FOR_MIXING = 1 << 19


def answer_holdout(
    given: Predictions,
    options: HoldoutOptions,
    parts: dict[str, np.ndarray],
    leaked: Bool[np.ndarray, " rows"] | None,
    positive_label: str | None,
) -> HoldoutAnswer:
    """`parts` are the rows of each value of --by. What is not said of every model is said of the first."""
    structure, values, mean = given.structure, given.values[given.first], given.means[given.first]
    fields = described(mean, values, structure, *["dependent"] * given.looks_dependent(values))
    # A model with one loss on every row has no interval, but it can still be compared.
    spread = bool(fields["interval"]) or (len(given.models) > 1 and not given.is_blind)
    baselines = baselines_of(given, options.loss_cap)
    cap = options.loss_cap or (
        1.0 if given.metric in (ERROR, GIVEN_LOSS) and 0 <= values.min() <= values.max() <= 1 else None
    )
    guarantees = held_out_bounds(values, structure, cap=cap, mixing_time=options.mixing_time) if cap else []
    return HoldoutAnswer(
        **fields,
        metric=options.metric or given.metric.name,
        models=[
            each.model_copy(update={"beats_baseline": baselines[each.column].beaten if baselines else None})
            for each in (ranked(given)[0] if spread else ())
        ],
        difference=_difference(given) if spread and len(given.models) == 2 else None,
        baseline=max(baselines.values(), key=lambda each: (each.beaten, not each.by_ranking), default=None),
        weighs=options.weigh,
        bounds=guarantees,
        leaks=() if leaked is None else (_leak(given, leaked),),
        mixing=None if structure.kind == "grouped" else _mixing(values, structure, options.seed),
        rows_needed=_rows_needed(mean, structure, cap, options) if fields["interval"] else None,
        trace=_trace(values, structure, options.seed),
        positive_label=positive_label,
        by=broken_down(given, parts),
        gate=None if options.fail_if_worse is None else gate(given, options.fail_if_worse),
    )


def _difference(given: Predictions) -> PairedDifference:
    paired, dependent = given.difference(*given.models), given.looks_dependent(given.gaps(*given.models))
    return PairedDifference(**dict(paired.estimate()), reliable=not (paired.doubts or dependent))


def _leak(given: Predictions, leaked: np.ndarray) -> Leak:
    groups, without = given.structure.groups, None
    assert groups is not None
    if leaked.any() and (~leaked).sum() >= FEWEST_ROWS and np.ptp(groups[~leaked]):
        rest = given[~leaked]
        without = None if rest.why_undefined else rest.means[rest.first].estimate()
    return Leak(kind="groups", rows=int(leaked.sum()), groups=len(np.unique(groups[leaked])), without=without)


def _in_order(values: np.ndarray, structure: Structure) -> np.ndarray:
    return values if structure.times is None else values[np.argsort(structure.times, kind="stable")]


def _mixing(values: np.ndarray, structure: Structure, seed: int) -> MixingDiagnostic | None:
    series = _in_order(values, structure)[:_MOST_ROWS_FOR_MIXING]
    if len(series) < 100:
        return None
    lags = np.unique(np.geomspace(1, len(series) // 10, 16).round().astype(int)).tolist()
    shuffled = stream(seed, "mixing").permutation(series)
    return MixingDiagnostic(
        lags=lags, beta=mixing_coefficients(series, lags), floor=mixing_coefficients(shuffled, lags)
    )


def _rows_needed(
    mean: Mean, structure: Structure, cap: float | None, options: HoldoutOptions
) -> RowsNeeded | None:
    """By default, for half the present width."""
    low, high = mean.interval()
    if low == high:
        return None
    width, rows = options.width or (high - low) / 2, None
    if cap:
        share, time = mean.value / cap, options.mixing_time

        def blocked(count: int) -> float:
            lag = bounds.best_lag(count, time or 1)
            return bounds.blocking(share, -(-count // lag), float(np.exp(-lag / (time or 1))))

        def plain(count: int) -> float:
            return bounds.held_out(share, count, binary=mean.shape == "binary" and structure.groups is None)

        if structure.kind != "ordered" or time:
            rows = bounds.rows_for(blocked if structure.kind == "ordered" else plain, share + width / cap)
        if rows and structure.groups is not None:
            rows = round(rows * mean.rows / (structure.groups.max() + 1))
    # With no errors seen, the interval shrinks like 1 / n, not 1 / √n.
    growth = ((high - low) / width) ** (
        2 if mean.standard_error and (mean.shape != "share" or 0 < mean.value < 1) else 1
    )
    return RowsNeeded(width=width, rows=int(np.ceil(min(mean.rows * growth, 1e18))), for_guarantee=rows)


def _trace(values: np.ndarray, structure: Structure, seed: int) -> list[tuple[float, float]]:
    if structure.groups is not None:
        counts = np.bincount(structure.groups)
        shown = np.sort(pick(len(counts), _MOST_GROUPS_SHOWN, stream(seed, "groups")))
        return list(zip(counts[shown], (np.bincount(structure.groups, values) / counts)[shown], strict=True))
    edges = np.unique(np.linspace(0, len(values), _TRACE_POINTS + 1).astype(int))
    means = np.add.reduceat(_in_order(values, structure), edges[:-1]) / np.diff(edges)
    return list(zip((edges[:-1] + edges[1:]) / 2, means, strict=True))
