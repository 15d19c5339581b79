"""How the memorisation question is shown."""

from ontogeny._questions.memorisation.schema import Recited
from ontogeny._questions.question import QuestionView
from ontogeny._schema.base import Example
from ontogeny._schema.profile import Profile
from ontogeny._views.sections import Exhibit, Folded, Part, Section
from ontogeny._views.words import counted, moment, number

_METHOD = (
    "The most repeated passages of the training data, and then a sample, are shown to the last checkpoint. A "
    "row scores the surprise of its heaviest run of tokens that the model gets right, under a 4-gram model "
    "of the other training text. Tokens that can be copied from the row, or that held-out rows share, count "
    "for nothing. A passage is listed if it scores over twice the best held-out row and greedy decoding "
    "gives it back. Other prompts or sampling may draw out more."
)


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
    passages = [
        (Example(row=place, id=each.id, text=f"{each.prefix} → {each.text}"), _about(each))
        for place, each in enumerate(answer.recited)
    ]
    lead = (
        "Given the text before the arrow, the model adds the rest. The most surprising come first, and each "
        f"must pass {number(answer.threshold, 0)} nats."
    )
    shown = [Exhibit("Recited passages", lead, passages)] * bool(passages)
    parts: list[Part] = [*sentences(result), Folded("Show the passages, which may be secrets", shown)]
    return [Section("What does it recite?", parts, _METHOD, explains=("recitation",))]


def _about(passage: Recited) -> str:
    copies = "1 copy" if passage.copies == 1 else f"{passage.copies:,} copies"
    since = f", since {moment(passage.since_step)}" * (passage.since_step is not None)
    return f"{copies} in the training data; {passage.tokens:,} tokens, {number(passage.score, 0)} nats{since}"


VIEW = QuestionView(sentences, sections)
