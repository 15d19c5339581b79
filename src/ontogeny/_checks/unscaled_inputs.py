"""The first layer gets raw inputs that are far larger than its initialisation assumes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ontogeny._checks.causes.activity import ACTIVITY
from ontogeny._checks.causes.base import POOR_FIT, Cause, harm_of, latest
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.public import Finding
from ontogeny._views.words import figures


@dataclass
class UnscaledInputs(Cause):
    """It looks at what the first layer receives, so a model that normalises its own inputs passes."""

    code = "unscaled_inputs"
    reads = (ACTIVITY,)
    explains = (*POOR_FIT, "dead_units", "learning_rate", "double_softmax", "constant_output", "instability")

    least_size: float = 20.0
    """The root mean square of the largest input."""
    least_ratio: float = 20.0
    """Of that to the median input's deviation. Below it, the inputs are only named if the run is harmed."""

    def applies(self, run: Evidence) -> bool:
        return run.splits.task.scores_examples and run.splits.test.kind in ("array", "files")

    def find(self, run: Evidence) -> Iterator[Finding]:
        if (spread := (found := latest(run, ACTIVITY)).get("input_deviation")) is None or not spread.any():
            return
        sizes, typical = np.hypot(found["input_mean"], spread), float(np.median(spread[spread > 0]))
        if sizes[at := int(sizes.argmax())] < self.least_size:
            return
        harm, is_uneven = harm_of(run), sizes[at] >= self.least_ratio * typical
        if not (harm or is_uneven):
            return
        columns = run.splits.test.columns
        name = f"column {columns[at]}" if len(columns) == len(sizes) else f"input {at}"
        message = (
            f"The inputs reach the first layer unscaled: {name} has a mean of "
            f"{figures(found['input_mean'][at])} and a deviation of {figures(spread[at])}"
        )
        message += f", while the median input's deviation is {figures(typical)}." if is_uneven else "."
        remedy = "Standardise each input with its mean and deviation on the training rows, and train again."
        yield harm.finding(message, remedy)
