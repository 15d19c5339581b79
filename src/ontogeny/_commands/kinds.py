"""What each kind of result supplies to the page, the terminal and the saved folder."""

from ontogeny._commands.clone import view as clone
from ontogeny._commands.clone.schema import CloneResult
from ontogeny._commands.head import view as head
from ontogeny._commands.head.schema import HeadResult
from ontogeny._commands.holdout import view as holdout
from ontogeny._commands.holdout.schema import HoldoutResult
from ontogeny._commands.lab import view as lab
from ontogeny._commands.lab.schema import LabResult
from ontogeny._commands.retrain import view as retrain
from ontogeny._commands.retrain.schema import RetrainResult
from ontogeny._commands.skills import view as skills
from ontogeny._commands.skills.schema import SkillsResult
from ontogeny._schema.base import Result
from ontogeny._schema.result import ProfileResult
from ontogeny._views.profile import order_figures, overview, records
from ontogeny._views.sections import Kind

KINDS = {
    "profile": Kind(
        ProfileResult,
        "profile.html",
        overview.sentences,
        overview.grids,
        records.records,
        overview.facts,
        overview.sections,
        order_figures.draw,
        records.scalars,
    ),
    "clone": Kind(
        CloneResult, "clone.html", clone.sentences, clone.grids, clone.records, figures=clone.figures
    ),
    "lab": Kind.of(LabResult, lab),
    "holdout": Kind.of(HoldoutResult, holdout),
    "head": Kind.of(HeadResult, head),
    "skills": Kind.of(SkillsResult, skills),
    "retrain": Kind.of(RetrainResult, retrain),
}


def kind_of(result: Result) -> Kind:
    return KINDS[result.command]
