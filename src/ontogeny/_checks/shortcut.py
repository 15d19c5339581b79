"""A small part of the input, such as a stamp, a word or a column, decides the model's answer."""

from dataclasses import dataclass, replace

from ontogeny._checks.base import BuiltIn, answer_to, search_for, worst
from ontogeny._checks.evidence import Evidence
from ontogeny._checks.leakage import telling_column
from ontogeny._checks.public import Finding
from ontogeny._questions.weaknesses import schema
from ontogeny._questions.weaknesses.view import effects_of, part_of

_REMEDIES = {
    "stamp": "Crop or mask it, or put it on images of all classes, and train again.",
    "patch": "If the examples show that it is no part of what the class means, mask it and train again.",
    "word": "If new texts may lack it, or have it in other classes, take it out and train again.",
    "column": "If new rows may not follow that pattern, take the column out and train again.",
}


@dataclass
class Shortcut(BuiltIn):
    code = "shortcut"
    questions = ("weaknesses",)
    needs = (answer_to(*questions), search_for("shortcuts"))

    grave_share: float = 0.5
    """A stamp is a problem if adding or removing it changes more than this share of the answers."""

    def applies(self, run: Evidence) -> bool:
        """To a classifier of one class a row, and to a regressor of a table."""
        is_table = run.splits.test.kind == "array" and not run.splits.test.are_images
        return run.splits.task.picks_one_class or (is_table and not run.splits.used.classes)

    def judge(self, run: Evidence) -> list[Finding]:
        """A column that decides two classes is reported once, and one that leaks is left to `leakage`."""
        if not (details := run.details("weaknesses")):
            return []
        answer = run.answer("weaknesses")
        places = {each.where: each for each in sorted(answer.shortcuts, key=lambda each: each.label)}
        found = [
            self._finding(each, is_ordinary=where in details.ordinary)
            for where, each in places.items()
            if where not in details.leaks
        ]
        if answer.columns:
            told = (telling_column(name, each, run.splits) for name, each in details.telling.items())
            found += [replace(each, severity="note") for each in told]
        return worst(found, schema.MOST)

    def _finding(self, shortcut: schema.Shortcut, *, is_ordinary: bool) -> Finding:
        """Many tables have one column that says most, so relying on an ordinary one is only a note."""
        is_grave = shortcut.stamp and max(shortcut.transplant.mean, shortcut.removal.mean) > self.grave_share
        return Finding(
            "problem" if is_grave else "note" if is_ordinary else "caution",
            f"The model tells class {shortcut.label} by {part_of(shortcut)}. {effects_of(shortcut)}",
            _REMEDIES["stamp" if shortcut.stamp else shortcut.kind],
            subject=f"class={shortcut.label}",
        )
