"""How the result of `skills` is shown."""

from ontogeny._commands.skills.schema import Skill, SkillsAnswer, SkillsResult
from ontogeny._schema.base import Estimate
from ontogeny._schema.chart import Chart, line
from ontogeny._views.drawings import Intervals
from ontogeny._views.sections import Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import (
    cannot_tell,
    counted,
    figures,
    in_percent,
    number,
    percent,
    series,
    shortened,
)

_SHOWN = 15


def sentences(result: SkillsResult) -> list[str]:
    answer = result.skills
    rate = in_percent(Estimate(mean=answer.failure_rate, interval=answer.failure_interval))
    told = [f"The model fails {rate} of the items."]
    if answer.status != "answered":
        return told + cannot_tell(answer, "how it does by skill")
    weak = [skill for skill in answer.skills if skill.weak][:3]
    if weak:
        names = [f"{shortened(skill.name, 60)} ({percent(skill.competence, 0)} passed)" for skill in weak]
        told.append(f"It is weakest at {series(names)}.")
    else:
        told.append("No skill is clearly weaker than the rest.")
    if answer.independence and not answer.independence.plausible:
        told.append("The tags go together more than chance allows, so the bound does not apply.")
    return told


def facts(result: SkillsResult) -> str:
    answer = result.skills
    at = "" if answer.step is None else f" at step {figures(answer.step)}"
    return (
        f"{counted(answer.items, 'item')}{at}, with {number(answer.skills_per_item, 1)} of "
        f"{counted(len(answer.skills), 'skill')} each on average. Items are taken as independent."
    )


def grids(result: SkillsResult) -> list[Grid]:
    answer = result.skills
    both = (("The weakest skills", "Skill", answer.skills), ("The weakest pairs", "Pair", answer.tuples))
    return [_grid(title, column, skills) for title, column, skills in both if skills]


def sections(result: SkillsResult) -> list[Section]:
    answer = result.skills
    rows = [
        (skill.name, skill.competence, skill.interval, 5 if skill.weak else 2)
        for skill in answer.skills[:_SHOWN]
    ]
    drawing = Intervals(rows, "Share of items passed", 1 - answer.failure_rate)
    caption = (
        "The dashed line is the share over all items. Orange skills are clearly below it, allowing for "
        "their number."
    )
    test = "With one tag an item, their independence needs no test."
    if answer.independence:
        verdict = "fit" if answer.independence.plausible else "do not fit"
        test = f"The tags {verdict} independent draws (p = {number(answer.independence.p_value, 3)})."
    method = (
        "Arora and Goyal (2023): if each item needs k skills drawn at random, a low failure rate limits "
        "the share of skills that can fail often. The bound is for many items a skill; with few, sampling "
        "noise can pass it. Independence is tested by swapping tags between items."
    )
    return [
        Section(
            "Competence",
            [Picture("skills", "The weakest skills", caption, drawing), *grids(result), _steps(answer)],
        ),
        Section("Beside the bound", [test, _curve(answer)], method),
    ]


def records(result: SkillsResult) -> dict[str, Records]:
    schema: dict[str, type] = {"name": str, "items": int, "competence": float, "low": float, "high": float}
    return {
        name: Records(schema, [(each.name, each.items, each.competence, *each.interval) for each in skills])
        for name, skills in (("skills", result.skills.skills), ("tuples", result.skills.tuples))
    }


def _grid(title: str, column: str, skills: tuple[Skill, ...]) -> Grid:
    rows = [
        [
            shortened(skill.name, 80),
            f"{skill.items:,}",
            in_percent(Estimate(mean=skill.competence, interval=skill.interval)),
        ]
        for skill in skills[:8]
    ]
    return Grid(
        title, [Column(column), Column("Items", "diagnostic"), Column("Passed", "estimate")], rows, []
    )


def _curve(answer: SkillsAnswer) -> Picture:
    lines = [
        line(
            f"{name}, {side}",
            [point.threshold for point in curve],
            [getattr(point, side) for point in curve],
            tint,
            "solid" if side == "observed" else "dashed",
        )
        for name, curve, tint in (("Skills", answer.curve, 2), ("Pairs", answer.tuple_curve, 3))
        for side in ("observed", "bound")
    ]
    caption = "A pair's bound is the skills' bound at twice the failure rate."
    labels = {"x_label": "Failure rate", "y_label": "Share that fail more often"}
    return Picture.of(
        Chart(name="bound", title="How many skills fail often", caption=caption, lines=lines, **labels)
    )


def _steps(answer: SkillsAnswer) -> Picture | None:
    if len(answer.steps) < 2:
        return None
    steps, rates = [each.step for each in answer.steps], [each.failure_rate for each in answer.steps]
    curve = line("", steps, rates, 2, "joined", [each.interval for each in answer.steps])
    caption = "Everything else on this page is of the last step."
    return Picture.of(
        Chart(name="steps", title="Over training", caption=caption, y_label="Failure rate", lines=(curve,))
    )
