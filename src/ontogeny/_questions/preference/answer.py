"""The curves of the held-out pairs."""

from typing import TYPE_CHECKING

import numpy as np

from ontogeny._questions.history import TEST, Answered, History
from ontogeny._questions.preference.collapse import Collapse
from ontogeny._questions.preference.schema import PreferenceAnswer

if TYPE_CHECKING:
    from ontogeny._questions.preference.measure import PreferencePlan


def answer(history: History, plan: "PreferencePlan") -> Answered:
    structure, leads = plan.splits.structure, history[TEST, "lead"]
    longer = np.sign(plan.lengths[:, 0] - plan.lengths[:, 1])
    # A tie, as under the reference model, counts half.
    wins = [(1 + np.sign(each * longer)[longer != 0]) / 2 for each in leads] if longer.any() else []
    collapse = Collapse(history, structure, plan.prompts) if plan.beta else None
    since = collapse.last_sound + 1 if collapse else len(history)
    found = PreferenceAnswer(
        status="answered",
        beta=plan.beta,
        accuracy=history.means([each > 0 for each in leads], structure),
        margin=history.means(leads, structure),
        chosen=history.means(history[TEST, "chosen"], structure),
        rejected=history.means(history[TEST, "rejected"], structure),
        longer_wins=history.means(wins),
        longer_chosen=float(np.mean(longer[longer != 0] > 0)) if wins else None,
        collapsed_at=history.steps[since] if since < len(history) else None,
    )
    return Answered(found, details=collapse)
