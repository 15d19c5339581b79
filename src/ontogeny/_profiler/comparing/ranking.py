"""Which of several runs is the best, from the checkpoint to keep of each, paired on the held-out rows."""

from collections.abc import Sequence
from typing import Any

from ontogeny._checks.evidence import Evidence
from ontogeny._models.runs.hyperparameters import differing_settings, is_seed
from ontogeny._models.runs.training_files import Training
from ontogeny._profiler.schema import RunSetting, Standing
from ontogeny._questions.history import TEST
from ontogeny._stats.course import is_clear


def rank(runs: Sequence[Evidence]) -> dict[str, Any]:
    """Return the summary's `best_run`, `ties`, `ranking` and `settings`.

    A lead must be significant, corrected for the number of runs. Where no setting but the seed is known to
    differ, it must also be large enough to matter, since enough rows tell any two seeds apart.
    """
    splits, scored = runs[0].splits, [each for each in runs if each.kept]
    if len(runs) < 2 or not scored or not splits.has_test:
        return {}
    differing = differing_settings(
        [(each.source, each.setup.training if each.setup else Training()) for each in scored]
    )
    metric, structure = splits.metric, splits.structure
    keeps = {each.source.name: each.result.keep for each in scored if each.result and each.result.keep}
    scores = {
        each.source.name: each.history.measured[each.steps.index(keeps[each.source.name].step)][TEST]
        for each in scored
    }
    levels = {name: structure.mean(metric.badness(each)) for name, each in scores.items()}
    usable = {name for name, keep in keeps.items() if keep.usable}
    best, *others = sorted(scores, key=lambda name: (levels[name], name not in usable))
    least = splits.size(metric, levels[best]) / (1 if all(map(is_seed, differing)) else 10)

    def scored_as(name: str, **more: Any) -> Standing:
        return Standing(run=name, score=metric.mean(scores[name], structure).estimate(), **more)

    ranking, ties = [scored_as(best)], [best]
    for name in others:
        higher, lower = (best, name) if metric.higher_is_better else (name, best)
        behind = metric.difference(scores[higher], scores[lower], structure)
        ranking.append(scored_as(name, behind=behind.estimate()))
        if not is_clear(behind, least, len(others)):
            ties.append(name)
    settings = [
        RunSetting(name=name, values=dict(zip(scores, values, strict=True)))
        for name, values in differing.items()
    ]
    leads = best in usable and len(ties) < len(runs)
    return {
        "best_run": best if leads else None,
        "ties": tuple(ties),
        "ranking": tuple(ranking),
        "settings": tuple(settings),
    }
