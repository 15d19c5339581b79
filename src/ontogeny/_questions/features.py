"""Which checkpoint's features serve a target best, and what became of them."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from jaxtyping import Bool, Int

from ontogeny._measure.scores import Scores
from ontogeny._questions.evidence import History
from ontogeny._runtime.cache import unpack_text
from ontogeny._schema.base import Estimate
from ontogeny._schema.features import Block, Collapse, FeaturesAnswer, WorstGroup
from ontogeny._stats.intervals import Mean, clopper_pearson
from ontogeny._stats.structure import Structure

FEWEST_ROWS = 25
_NEGLIGIBLE = 0.005
_TOLERABLE = 0.08


@dataclass(frozen=True)
class ProbedRows:
    source: Literal["transfer", "test"]
    classes: tuple[str, ...]
    """Empty for measurements."""
    structure: Structure
    selects: Bool[np.ndarray, " rows"]
    reports: Bool[np.ndarray, " rows"]
    cells: Int[np.ndarray, " rows"] | None
    """Each row's pair of label and group."""
    blocks: tuple[str, ...]


def best_index(history: History, rows: ProbedRows) -> int:
    """By the score on the rows that select. The loss there breaks ties."""
    keys = [
        (-_merits(scores)[rows.selects].mean(), float(scores.arrays["probe_loss"]))
        for scores in history.scores
    ]
    return min(reversed(range(len(keys))), key=keys.__getitem__)


def reported_merits(scores: Scores, rows: ProbedRows) -> np.ndarray:
    return _merits(scores)[rows.reports]


def answer_features(history: History, rows: ProbedRows, real: Structure) -> FeaturesAnswer:
    structure, best, last = rows.structure[rows.reports], best_index(history, rows), history.scores[-1]
    merits = [reported_merits(scores, rows) for scores in history.scores]
    over_first, over_last, overall = (
        Mean.of(merits[a] - merits[b], structure) for a, b in ((best, 0), (best, -1), (-1, 0))
    )

    def series(name: str) -> tuple[float | None, ...]:
        part = rows.reports if name.startswith("merit.") else ()
        return history.series(lambda scores: scores.arrays[name][part]) if name in last.arrays else ()

    collapse = None
    if "collapse" in last.arrays:
        measures = np.array([scores.arrays["collapse"] for scores in history.scores]).T.tolist()
        collapse = Collapse(
            **{f"nc{index}": history.spread(each) for index, each in enumerate(measures, start=1)}
        )
    drops = [last.arrays[f"drop.{index}"] for index in range(len(rows.blocks))]
    return FeaturesAnswer(
        **_verdict(len(history), len(merits[0]), over_first, over_last, overall),
        best_step=history.steps[best],
        metric="accuracy" if rows.classes else "r2",
        target=rows.source,
        layer=unpack_text(last.arrays["layer"]),
        rows=len(merits[0]),
        score=series("merit.probe"),
        score_interval=history.spread(
            Mean.of(each, structure, "binary" if rows.classes else "signed").interval() for each in merits
        ),
        standardised_score=series("merit.standardised"),
        unchanged_score=series("merit.unchanged"),
        over_first=over_first.estimate(),
        over_last=over_last.estimate(),
        certified=all(scores.arrays["certified"] for scores in history.scores),
        rank=series("rank"),
        neuron_clusters=series("clusters"),
        collapse=collapse,
        blocks=[
            Block(
                name=name, drop=series(f"drop.{index}"), last_drop=Mean.of(drop, real[: len(drop)]).estimate()
            )
            for index, (name, drop) in enumerate(zip(rows.blocks, drops, strict=True))
        ],
        worst_group=None
        if rows.cells is None
        else _worst_group(history, rows.cells, rows.selects | rows.reports),
    )


def _merits(scores: Scores, name: str = "probe") -> np.ndarray:
    return scores.arrays[f"merit.{name}"]


def _verdict(checkpoints: int, rows: int, over_first: Mean, over_last: Mean, overall: Mean) -> dict[str, Any]:
    def clear(mean: Mean, sign: int = 1) -> bool:
        return min(sign * bound for bound in mean.interval()) > 0 and sign * mean.value > _NEGLIGIBLE

    if checkpoints < 2:
        return {
            "status": "undecided",
            "reason": "One checkpoint shows no trend.",
            "remedy": "Add earlier ones.",
        }
    if rows >= FEWEST_ROWS:
        if clear(over_last):
            return {"status": "answered", "verdict": "peak" if clear(over_first) else "declining"}
        if clear(overall) or clear(overall, -1):
            return {"status": "answered", "verdict": "improving" if overall.value > 0 else "declining"}
        if max(each.half_width() for each in (over_last, overall)) <= _TOLERABLE:
            return {"status": "answered", "verdict": "flat"}
    needed = 4 * max(
        FEWEST_ROWS, rows * (max(each.half_width() for each in (over_last, overall)) / _TOLERABLE) ** 2
    )
    return {
        "status": "undecided",
        "reason": f"The {rows:,} rows that are left to report on cannot tell the checkpoints apart.",
        "remedy": f"Give about {float(f'{1.2 * needed:.2g}'):,.0f} labelled rows.",
    }


def _worst_group(history: History, cells: np.ndarray, tested: np.ndarray) -> WorstGroup:
    members = [tested & (cells == cell) for cell in np.unique(cells[tested])]

    def worst(scores: Scores, name: str) -> Estimate:
        """The minimum lies above the lowest of the cells' simultaneous lower bounds."""
        counts = [(_merits(scores, name)[rows].sum(), rows.sum()) for rows in members]
        bounds = [clopper_pearson(hits, size, 1 - 0.05 / len(members)) for hits, size in counts]
        return Estimate(
            mean=min(hits / size for hits, size in counts), interval=tuple(np.min(bounds, axis=0))
        )

    before, after = ([worst(scores, name) for scores in history.scores] for name in ("unchanged", "balanced"))
    return WorstGroup(
        before=history.spread(each.mean for each in before),
        after=history.spread(each.mean for each in after),
        last_before=before[-1],
        last_after=after[-1],
        cells=len(members),
    )
