"""A profile's numbers for programs."""

from collections.abc import Iterator

from ontogeny._schema.base import Series
from ontogeny._schema.result import ProfileResult, RunResult
from ontogeny._views.tables import Records

_SUSPECT: dict[str, type] = {
    "row": int,
    "label": str,
    "suggested": str,
    "mean_loss": float,
    "last_loss": float,
    "memorised": bool,
    "fitted_at": int,
    "forgotten": int,
    "text": str,
}
_MEANS = ("test_loss", "train_loss", "test_error", "train_error")


def records(result: ProfileResult) -> dict[str, Records]:
    runs = (*result.runs, *result.against)
    suspects = [
        (run.name, *(getattr(each, name) for name in _SUSPECT))
        for run in runs
        for each in run.overfitting.suspects
    ]
    checkpoints = [
        (run.name, each.step, each.path, each.status, *(getattr(each, name) for name in _MEANS))
        for run in runs
        for each in run.checkpoints
    ]
    curves = [
        (run.name, each.step, clone.order, loss, share, *(interval or (None, None)))
        for run in runs
        for clone in run.order.clones
        for each, loss, share, interval in zip(
            run.checkpoints, clone.loss, clone.share, clone.share_interval, strict=True
        )
    ]
    where: dict[str, type] = {"run": str, "step": int}
    shares = dict.fromkeys(("loss", "share", "share_low", "share_high"), float)
    return {
        "checkpoints": Records(
            {**where, "path": str, "status": str, **dict.fromkeys(_MEANS, float)}, checkpoints
        ),
        "order": Records({**where, "order": int, **shares}, curves),
        "suspects": Records({"run": str, **_SUSPECT}, suspects),
    }


def scalars(result: ProfileResult) -> Iterator[tuple[int, str, float]]:
    runs = (*result.runs, *result.against)
    for run in runs:
        prefix = f"{run.name}/" if len(runs) > 1 else ""
        for name, series in _series(run).items():
            for checkpoint, value in zip(run.checkpoints, series, strict=False):
                if value is not None:
                    yield checkpoint.step or 0, prefix + name, value


def _series(run: RunResult) -> dict[str, Series]:
    series = {name: tuple(getattr(each, name) for each in run.checkpoints) for name in _MEANS}
    for clone in run.order.clones:
        series |= {
            f"order/{name}_{clone.order}": getattr(clone, name) for name in ("loss", "share", "accuracy")
        }
    for name in ("score", "standardised_score", "unchanged_score", "rank", "neuron_clusters"):
        series[f"features/{name}"] = getattr(run.features, name)
    return series | {"overfitting/tempered_loss": run.overfitting.tempered_loss}
