"""How the weaknesses are shown."""

from collections.abc import Iterator, Sequence

from ontogeny._questions.question import QuestionView
from ontogeny._questions.weaknesses.schema import (
    MOST,
    Answering,
    ClassScore,
    Shortcut,
    Slice,
    WeaknessesAnswer,
)
from ontogeny._schema.profile import Profile
from ontogeny._tasks.descriptions import description_of
from ontogeny._views.drawings import Intervals
from ontogeny._views.sections import Exhibit, Part, Picture, Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import (
    ABSENT,
    counted,
    estimate,
    figures,
    in_percent,
    moment,
    percent,
    series,
    shortened,
)

_METHOD = (
    "Slices: a shallow decision tree proposes rules on half of the held-out rows. A rule is listed if the"
    " other half confirms twice the error of the rest, after correcting for the number of rules tried."
    " Shortcuts: a part of the input that sets a class apart in the training rows is copied into rows of"
    " other classes, and removed from the class's own rows, to see whether the prediction follows it. Only"
    " you can tell whether relying on that part is legitimate."
)
_CODES = ("shortcut", "leakage", "weak_class", "weak_slice")
_CHANGES = {"removed": "without it", "added": "with it added"}
_MOST_DRAWN, _MOST_LISTED = 12, 200


def sentences(result: Profile) -> list[str]:
    """What is wrong stands in the diagnosis."""
    answer = result.runs[0].weaknesses
    if (resting := _resting(answer)) is not None:
        return [resting]
    return [] if len(answer.classes) < 3 or any(each.weak for each in answer.classes) else [_weakest(answer)]


def sections(result: Profile) -> list[Section]:
    run = result.runs[0]
    answer, score = run.weaknesses, description_of(result.task).row_score
    if answer.status != "answered":
        return []
    parts: list[Part | None] = [
        _verdict(answer),
        *_swapped(answer),
        _picture(answer),
        *_errors(answer, score),
    ]
    parts += [_shortcuts(answer), _slices(answer, score), _classes(answer), _columns(answer)]
    return [Section("Where is it weak?", [*parts, " ".join(answer.unsearched)], _METHOD, explains=_CODES)]


def _weakest(answer: WeaknessesAnswer) -> str:
    worst = min(answer.classes, key=lambda each: each.recall.interval[1])
    if worst.recall.mean == 1:
        return "No class is significantly weaker than the others."
    mistaken = f", most often mistaken for {worst.confused_with}" * (worst.confused_with is not None)
    return f"The weakest class is {worst.label}, with a recall of {in_percent(worst.recall)}{mistaken}."


def _resting(answer: WeaknessesAnswer) -> str | None:
    clear = [each for each in answer.columns if each.rise.interval[0] > 0]
    names = [shortened(each.name, 40) for each in clear[:MOST] if each.rise.mean > clear[0].rise.mean / 10]
    return f"The predictions depend most on {series(names)}." if names else None


def _verdict(answer: WeaknessesAnswer) -> str:
    told = [_weakest(answer) if answer.classes else _resting(answer)]
    if "slices" in answer.searched:
        count = sum(not each.borderline for each in answer.slices)
        told.append(
            f"Found {counted(count, 'slice')} with twice the error of the rest."
            if count
            else "No weak slice was found."
        )
    if "shortcuts" in answer.searched and answer.classes:
        parts = list(dict.fromkeys(map(part_of, answer.shortcuts)))[:MOST]
        told.append(f"The model relies on {series(parts)}." if parts else "No shortcut was found.")
    if answer.step is not None:
        told.append(f"These results are for {moment(answer.step)}.")
    return " ".join(filter(None, told))


def _by_recall(answer: WeaknessesAnswer) -> list[ClassScore]:
    return sorted(answer.classes, key=lambda each: (not each.weak, each.recall.mean))


def _picture(answer: WeaknessesAnswer) -> Picture | None:
    if len(answer.classes) > 2:
        rows = [
            (each.label, each.recall.mean, each.recall.interval, 5 if each.weak else 2)
            for each in _by_recall(answer)[:_MOST_DRAWN]
        ]
        caption = "The share of each class's held-out rows that the model gets right, the lowest first."
        return Picture("classes", "Recall by class", caption, Intervals(rows, "Recall", percent=True))
    if len(answer.columns) > 2:
        rows = [(each.name, each.rise.mean, each.rise.interval, 2) for each in answer.columns[:_MOST_DRAWN]]
        caption = "Correlated columns can stand in for each other, so each of them may look unimportant."
        drawing = Intervals(rows, "Rise in the mean absolute error when the column is shuffled")
        return Picture("columns", "Which columns the predictions depend on", caption, drawing)
    return None


def _swapped(answer: WeaknessesAnswer) -> Iterator[Exhibit]:
    for each in list({each.where: each for each in answer.shortcuts}.values())[:MOST]:
        yield _exhibit(f"How {part_of(each)} decides class {each.label}", effects_of(each), each.examples)


def _errors(answer: WeaknessesAnswer, score: str) -> Iterator[Exhibit]:
    for weak in _by_recall(answer)[:MOST]:
        if weak.examples:
            lead = f"Its recall is {in_percent(weak.recall)}."
            yield _exhibit(f"Missed rows of class {weak.label}", lead, weak.examples)
    for found in [each for each in answer.slices if each.examples][:MOST]:
        lead = f"On these {found.rows:,} rows {scores_of(found, score)}."
        yield _exhibit(f"Errors where {shortened(found.rule, 120)}", lead, found.examples)


def _exhibit(title: str, lead: str, examples: Sequence[Answering]) -> Exhibit:
    def about(each: Answering) -> str:
        first = _CHANGES[each.change] if each.change else f"labelled {each.label}" * bool(each.label)
        return first if each.predicted is None else f"{first}, predicted {each.predicted}"

    return Exhibit(title, lead, [(each, about(each)) for each in examples])


def _shortcuts(answer: WeaknessesAnswer) -> Grid | None:
    rows = [
        [each.label, shortened(each.where, 60), in_percent(each.transplant), in_percent(each.removal)]
        for each in answer.shortcuts
    ]
    columns = [
        Column("Class"),
        Column("Part"),
        Column("Other rows that flip when it is added", "estimate"),
        Column("Correct predictions lost without it", "estimate"),
    ]
    return Grid("Shortcuts", columns, rows, [], folded=True) if rows else None


def _slices(answer: WeaknessesAnswer, score: str) -> Grid | None:
    spell, title = in_percent if score == "accuracy" else estimate, score.capitalize()
    rows = [
        [each.rule + " *" * each.borderline, f"{each.rows:,}", spell(each.score), spell(each.rest)]
        for each in answer.slices
    ]
    columns = [Column("Where"), Column("Rows", "diagnostic"), Column(title, "estimate")]
    notes = ["The scores come from the half of the held-out rows that was not used to find the rule."]
    if any(each.borderline for each in answer.slices):
        notes.append(
            "* The classes overlap here, and the model is as unsure as it should be. This is not a fault."
        )
    columns.append(Column("On the rest", "estimate"))
    folded = all(each.borderline for each in answer.slices)
    return Grid("Slices with twice the error", columns, rows, notes, folded) if rows else None


def _classes(answer: WeaknessesAnswer) -> Grid | None:
    rows = [
        [
            each.label,
            f"{each.rows:,}",
            ABSENT if each.training_rows is None else f"{each.training_rows:,}",
            in_percent(each.recall),
            percent(each.precision),
            ", ".join(f"{other.label} ({other.rows:,})" for other in each.confusions) or ABSENT,
        ]
        for each in _by_recall(answer)[:_MOST_LISTED]
    ]
    columns = [
        Column("Class"),
        *(Column(title, "diagnostic") for title in ("Held-out rows", "Training rows")),
        Column("Recall", "estimate"),
        Column("Precision", "diagnostic"),
        Column("Mistaken for (rows)"),
    ]
    rest = len(answer.classes) - len(rows)
    notes = [f"The other {rest:,} are in report.json."] if rest else []
    return Grid("Classes", columns, rows, notes, folded=len(rows) > 2) if rows else None


def _columns(answer: WeaknessesAnswer) -> Grid | None:
    rows = [[each.name, estimate(each.rise)] for each in answer.columns]
    columns = [Column("Column"), Column("Rise in the mean absolute error", "estimate")]
    return Grid("The importance of each column", columns, rows, [], folded=True) if rows else None


def part_of(shortcut: Shortcut) -> str:
    where = shortened(shortcut.where, 60)
    place = f"at pixel {where}" if shortcut.box else "anywhere in the image"
    return {
        "patch": f"a {'stamp (a recurring mark)' if shortcut.stamp else 'patch'} {place}",
        "word": f"“{where}”",
        "column": f"the column {where}",
    }[shortcut.kind]


def effects_of(shortcut: Shortcut) -> str:
    rows = {"patch": "images", "word": "texts", "column": "rows"}[shortcut.kind]
    transplant, removal = (percent(each.mean, 0) for each in (shortcut.transplant, shortcut.removal))
    unseen = " This was measured on training rows, since the held-out rows lack it."
    return (
        f"Copied into {rows} of other classes, it makes the model predict class {shortcut.label} for "
        f"{transplant} of them. Without it, the model loses {removal} of its correct predictions of "
        f"that class.{unseen * (shortcut.rows_from == 'train')}"
    )


def scores_of(found: Slice, score: str) -> str:
    own, rest = (
        (percent(each.mean, 0) if score == "accuracy" else figures(each.mean))
        for each in (found.score, found.rest)
    )
    return f"the {score} is {own}, against {rest} on the rest"


VIEW = QuestionView(sentences, sections)
