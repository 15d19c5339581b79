"""Training one generator within a budget."""

from collections.abc import Iterator

import numpy as np
import torch

from ontogeny._data.text.corpus import Layout
from ontogeny._models.training import pace, train
from ontogeny._research.generators.clones import Effort
from ontogeny._research.generators.couplings import COUPLED_BATCHES
from ontogeny._research.generators.generator import Rows, Trainable, loss_of
from ontogeny._runtime.progress import Advance, ignore
from ontogeny._stats.temperature import best_scale

BATCH_TOKENS = 2048
FEWEST_STEPS = 300

_WARM_UP = 20
_LOOKS = 12
_LOOKS_IN_ONE_PASS = 4
_EARLY_LOOKS = (0, 4, 10)
_STEPS_ON_A_DEVICE = 1024
_MOST_BATCHES_ON_A_DEVICE = 8
_OVERFITTED_NATS = 0.01
_SCALES = np.array([0.6, 0.9, 1.1, 1.5])


def steps_for(tokens: int, layout: Layout) -> int:
    return max(FEWEST_STEPS, tokens // (BATCH_TOKENS * (COUPLED_BATCHES if layout == "alignment" else 1)))


def fit(
    generator: Trainable,
    rows: Rows,
    weights: torch.Tensor | None,
    validation: Rows,
    *,
    steps: int,
    seed: int,
    close_fit: bool = False,
    advance: Advance = ignore,
) -> Effort:
    """Train in place, and keep the running average of the weights that did best on `validation`.

    With `close_fit`, keep instead the last one that still beats the start, and leave it uncalibrated.
    """
    rng = torch.Generator().manual_seed(seed)
    size, steps = schedule(generator, rows, steps)
    batches = draw_batches(rows, weights, size, rng)
    # The weights' memory, 1 / (rate × decay), is kept near one pass: little data is regularised more.
    decay = float(np.clip(20 * size / len(rows), 0.02, 0.3))
    generator.begin(rows, size)
    average, best = generator.copy_to_average(), generator.stored()
    memory = steps / (2 * _LOOKS)
    # Rows that are seen once cannot be overfitted, so there is no turn to watch for.
    count, early = (_LOOKS, _EARLY_LOOKS) if steps * size > len(rows) else (_LOOKS_IN_ONE_PASS, (0,))
    looks = {round(steps * look / count) for look in range(1, count + 1)}
    losses: dict[int, float] = {}
    groups = generator.parameter_groups(decay)
    if close_fit:
        groups = [group | {"lr": group.get("close_fit_lr", group["lr"])} for group in groups]
    for step in train(
        groups, lambda: generator.training_loss(next(batches), rng), steps=steps, warm_up=_WARM_UP
    ):
        if step:
            generator.after_step(pace(step - 1, steps, _WARM_UP))
        with torch.no_grad():
            for slow, fast in zip(average.parameters(), generator.parameters(), strict=True):
                slow.lerp_(fast, 1 / min(1 + step / 4, memory))
        advance((step > 0) / steps)
        if step in looks or step in early:
            losses[step] = _validation_loss(average, validation)
            good_enough = losses[0] if close_fit else min(losses.values())
            if losses[step] <= good_enough:
                best = average.stored()
            regular = [loss for at, loss in losses.items() if at in looks]
            if (
                len(regular) > 3
                and min(regular[-3:]) > max(min(regular), good_enough if close_fit else 0) + _OVERFITTED_NATS
            ):
                break
    advance(1 - step / steps)
    generator.restore(best)
    if not close_fit:
        _calibrate(generator, validation)
    halfway = min(loss for at, loss in losses.items() if at <= steps / 2)
    return Effort(step, step * size * rows.shape[1], halfway - min(losses.values()))


def schedule(generator: Trainable, rows: Rows, steps: int) -> tuple[int, int]:
    """The rows in a batch and the steps, for a budget of `steps` usual batches.

    An accelerator takes several of those at once, as long as that leaves enough steps to converge.
    """
    usual = min(len(rows), max(1, generator.batch_multiple * BATCH_TOKENS // rows.shape[1]))
    most = 1 if rows.is_cpu else min(_MOST_BATCHES_ON_A_DEVICE, len(rows) // usual)
    at_once = max(1, min(steps // _STEPS_ON_A_DEVICE, most))
    return usual * at_once, steps // at_once


def draw_batches(rows: Rows, weights: torch.Tensor | None, size: int, rng: torch.Generator) -> Iterator[Rows]:
    """Pass after pass. With `weights`, a pass holds each row as often as its weight says, to within one."""
    while True:
        order = torch.randperm(len(rows), generator=rng)
        if weights is not None:
            marks = (torch.arange(len(rows)) + torch.rand((), generator=rng)).double() * weights.mean()
            order = torch.searchsorted(weights.cumsum(0), marks).clamp(max=len(rows) - 1)[order]
        order = order.to(rows.device, non_blocking=True)
        for start in range(0, len(rows) - size + 1, size):
            yield rows.index_select(0, order[start : start + size])


@torch.no_grad()
def _validation_loss(generator: Trainable, rows: Rows) -> float:
    losses = [loss_of(*generator.validation_logits(rows[part])) for part in generator.batches(len(rows))]
    return float(torch.cat(losses).mean().nan_to_num(1e9, 1e9))


@torch.no_grad()
def _calibrate(generator: Trainable, rows: Rows) -> None:
    """Fit one scale on the logits. A blunt generator would let a sharper one of its order pass for higher."""
    slopes = np.zeros(len(_SCALES))
    for part in generator.batches(len(rows)):
        logits, targets = generator.validation_logits(rows[part])
        relative = logits - logits.gather(-1, targets[..., None])
        slopes += [float((relative * scale).softmax(-1).mul_(relative).sum()) for scale in _SCALES.tolist()]
    generator.scale.fill_(best_scale(_SCALES, slopes))
