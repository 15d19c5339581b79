"""How the memorisation question is shown."""

from ontogeny._questions.memorisation.schema import MemorisationAnswer
from ontogeny._schema.profile import Profile
from ontogeny._views.sections import Section
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import counted, number, shortened, step

_METHOD = (
    "The most repeated passages of the training data, and then a sample, are shown to the last checkpoint. A "
    "row scores the surprise of its heaviest run of tokens that the model gets right, under a 4-gram model "
    "of the other training text. Tokens that can be copied from the row, or that held-out rows share, count "
    "for nothing. A passage is listed if it scores over twice the best held-out row and greedy decoding "
    "gives it back. Other prompts or sampling may draw out more."
)
_IN_TERMINAL = 5


def sentences(result: Profile) -> list[str]:
    answer = result.runs[0].memorisation
    if answer.verdict is None:
        return []
    count = counted(len(answer.recited), "training passage") if answer.recited else "no training passage"
    if answer.searched_share == 1:
        return [f"It recites {count}, in a search of all the training data."]
    share = f"{100 * answer.searched_share:.2g}%" if answer.searched_share < 0.99 else "99%"
    return [f"It recites {count}, in a search of {share} of the training data, the most repeated first."]


def sections(result: Profile) -> list[Section]:
    answer = result.runs[0].memorisation
    if answer.verdict is None:
        return []
    return [Section("What does it recite?", [*sentences(result), _grid(answer, None, 2000)], _METHOD)]


def grids(result: Profile) -> list[Grid]:
    grid = _grid(result.runs[0].memorisation, _IN_TERMINAL, 60)
    return [grid] if grid and len(result.runs) == 1 else []


def _grid(answer: MemorisationAnswer, most: int | None, characters: int) -> Grid | None:
    numbers = (Column(title, "diagnostic") for title in ("Copies", "Tokens", "Score", "Since step"))
    rows = [
        [
            each.id,
            f"{each.copies:,}",
            f"{each.tokens:,}",
            number(each.score, 0),
            step(each.since_step),
            f"{each.prefix[-characters // 3 :]} → {shortened(each.text, characters)}",
        ]
        for each in answer.recited[:most]
    ]
    note = f"The strongest come first. A passage must score over {number(answer.threshold, 0)} nats."
    columns = [Column("Row"), *numbers, Column("Prefix → what the model adds")]
    return Grid("Recited passages", columns, rows, [note]) if rows else None
