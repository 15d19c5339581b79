"""Chats, and prompts with their completions, as token ids with a mask over the answers."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from ontogeny._data.cells import unpacked
from ontogeny._data.records import Record, Records, named_among
from ontogeny._data.tokenizer import Tokenizer, shared_start
from ontogeny._errors import InputError, describe
from ontogeny._runtime.notes import assume

Turn = dict[str, Any]

_CHATS = ("messages", "conversations", "conversation")
_ALPACA = ("instruction", "input", "output")
_PAIRS = (("prompt", "completion"), ("question", "answer"), ("instruction", "output"))
_SETTINGS = ("tools", "chat_template_kwargs")
_ROLES = ("system", "developer", "user", "assistant", "tool", "ipython")
_SHAREGPT = {"human": "user", "gpt": "assistant", "observation": "tool"}
_MARKS = re.compile(r"\{%[-+]?\s*generation\s*[-+]?%\}")
_TURNS = re.compile(r"""\s*\[\s*\{\s*["'](role|content|from|value)["']\s*:""")
_STAND_IN = "\ue000"
_ALPACA_PROMPT = (
    "Below is an instruction that describes a task{}. Write a response that appropriately completes the "
    "request.\n\n### Instruction:\n{}\n\n{}### Response:\n"
)


class Exchange(NamedTuple):
    ids: Int[np.ndarray, " length"]
    answers: Bool[np.ndarray, " length"]


def exchange_fields(fields: Sequence[str], named: str | None = None) -> tuple[str, ...]:
    """The field of a chat, or those of a prompt and then its completion. Empty if there are none."""
    if named is None:
        forms: Sequence[Sequence[str]] = (*zip(_CHATS), _ALPACA, *_PAIRS)
    elif named_among(fields, [named]):
        forms = [[named]] if named.lower() in _CHATS else []
    else:
        forms = [named.split(",")]
    form = named_among(fields, *forms)
    return (*form, *(name for name in _SETTINGS if form and name in fields))


def pair_fields(fields: Sequence[str], named: str | None = None) -> tuple[str, ...]:
    """Those of a prompt and then its completion alone."""
    found = exchange_fields([name for name in fields if name not in (*_CHATS, *_SETTINGS)], named)
    return found if len(found) > 1 else ()


def is_chat(value: Any) -> bool:
    """A text that spells a list, such as a question about [1, 2], is one only if it spells turns."""
    if not isinstance(value, str):
        return isinstance(value, list | tuple | np.ndarray)
    if _TURNS.match(value):  # Even if the rest is damaged.
        return True
    turns = unpacked(value)
    first = turns[0] if isinstance(turns, list) and turns else None
    return isinstance(first, dict) and ("role" in first or "from" in first)


def read_exchanges(records: Records, tokenizer: Tokenizer) -> list[Exchange]:
    """One for each record. Of several bad records, the first in the file is named."""
    reading, found = _Reading(records, tokenizer), {}
    for index in np.argsort(records.rows).tolist():
        found[index] = reading.exchange(index)
    return [found[index] for index in range(len(records))]


class _Reading:
    def __init__(self, records: Records, tokenizer: Tokenizer) -> None:
        self.records, self.backend = records, tokenizer.backend
        self.names = [name for name in records.used if name not in _SETTINGS]
        self.is_alpaca = self.names[0].lower() == _ALPACA[0] and self.names[-1].lower() == _ALPACA[-1]
        # A model whose tokenizer cannot spell Alpaca's prompt was not trained with it.
        self.spells_alpaca = self.is_alpaca and tokenizer.spells(_ALPACA_PROMPT.format("", "", ""))

    def exchange(self, index: int) -> Exchange:
        record, place = self.records.items[index], self.records.place(index)
        first, last = (self.records.field(index, self.names[end]) for end in (0, -1))
        if len(self.names) == 1:
            turns = _turns(first, self.names[0], place)
            if not any(turn["role"] == "assistant" for turn in turns):
                raise InputError("the chat has no assistant turn.", "Add the answer, or remove it.", place)
            return self._chat(turns, partial(self._rendered, record, place))
        if is_chat(first):
            prompt, completion = _turns(first, self.names[0], place), _turns(last, self.names[-1], place)
            self._say("is a chat, put through the tokenizer's chat template")
            render = partial(self._rendered, record, place)
            texts = render(prompt, add_generation_prompt=True), render(prompt + completion)
            return self._completed(*texts, add_special_tokens=False)
        *parts, answer = (_text(record.get(name), name, place) for name in self.names)
        opening, end = self._prompt(parts), self.backend.eos_token or ""
        return self._completed(opening, opening + answer.removesuffix(end) + end)

    def _say(self, how: str) -> None:
        name = self.records.name
        remedy = "If training joined them in another way, give its own input_ids and labels."
        assume(f"the rows of {name}", f"In {name}, {' with '.join(self.names)} {how}.", remedy)

    def _prompt(self, parts: list[str]) -> str:
        if not self.is_alpaca:
            self._say("is one row, with nothing between them and the end token after them")
            return "".join(parts)
        if not self.spells_alpaca:
            self._say("is one row, with a line feed after each part of the prompt and the end token last")
            return "".join(f"{part}\n" for part in parts if part)
        self._say("is one row, in Alpaca's prompt and with the end token last")
        given = "".join(parts[1:])
        paired = ", paired with an input that provides further context" if given else ""
        return _ALPACA_PROMPT.format(paired, parts[0], given and f"### Input:\n{given}\n\n")

    def _completed(self, prompt: str, whole: str, **options: bool) -> Exchange:
        """As in TRL, a token that spans the boundary belongs to the completion."""
        start, ids = (self.backend(text, verbose=False, **options)["input_ids"] for text in (prompt, whole))
        return Exchange(np.array(ids, np.int64), np.arange(len(ids)) >= shared_start(start, ids))

    def _rendered(self, record: Record, place: str, turns: list[Turn], **options: Any) -> Any:
        if not self.backend.chat_template:
            remedy = "Name the tokenizer that training used with --tokenizer, or give input_ids and labels."
            raise InputError("this is a chat, and the tokenizer has no chat template.", remedy, place)
        try:
            tools, settings = (unpacked(record.get(name)) for name in _SETTINGS)
            options = {"tokenize": False, **(settings or {}), **options}
            return self.backend.apply_chat_template(turns, tools=tools or None, **options)
        except Exception as error:  # A template may raise anything.
            cause = f"the chat template refuses this chat ({describe(error)})."
            raise InputError(cause, "Mend or remove it.", place) from error

    def _chat(self, turns: list[Turn], render: Callable[..., Any]) -> Exchange:
        text, is_fast = render(turns), getattr(self.backend, "is_fast", False)
        if is_fast and _MARKS.search(self.backend.get_chat_template()):
            self._say("is a chat, put through the tokenizer's chat template, which marks the answers")
            marked = render(turns, tokenize=True, return_dict=True, return_assistant_tokens_mask=True)
            return Exchange(np.array(marked["input_ids"]), np.array(marked["assistant_masks"], bool))
        self._say("is a chat, put through the tokenizer's chat template. An answer includes what closes it")
        encode = partial(self.backend, add_special_tokens=False, verbose=False)
        encoded = encode(text, return_offsets_mapping=is_fast)
        ids, ends = encoded["input_ids"], [end for _, end in encoded.get("offset_mapping", ())]

        def tokens_before(place: int) -> int:
            if is_fast:
                return int(np.searchsorted(ends, place, side="right"))
            return shared_start(encode(text[:place])["input_ids"], ids)

        answers = np.zeros(len(ids), bool)
        for number, turn in enumerate(turns):
            if turn["role"] == "assistant":
                answers[slice(*map(tokens_before, _span(turns, number, text, render)))] = True
        return Exchange(np.array(ids, np.int64), answers)


def _span(turns: list[Turn], number: int, text: str, render: Callable[..., str]) -> tuple[int, int]:
    """Where an answer stands in the chat's text, from after its header to the end of what closes it."""
    before, bare = (
        render(turns[:number], add_generation_prompt=asks) if number else "" for asks in (True, False)
    )
    through, has_header = render(turns[: number + 1]), before != bare and text.startswith(before)
    if has_header and text.startswith(through):
        return len(before), len(through)
    # The template rewrites earlier turns, or shows no header on its own. Another answer shows the place.
    other = [*turns[:number], {"role": "assistant", "content": _STAND_IN}, *turns[number + 1 :]]
    head, _, tail = render(other).rpartition(_STAND_IN)
    start = len(before) if has_header else shared_start(head, text)
    if text.startswith(through):
        return start, len(through)
    closing = render(other[: number + 1]).rpartition(_STAND_IN)[2]
    return start, len(text) - len(tail) + shared_start(tail, closing)


def _text(value: Any, name: str, place: str) -> str:
    if value is not None and not np.isscalar(value):
        remedy = "Give text there, or name other fields with --text-column A,B."
        raise InputError(f"{name!r} is of type {type(value).__name__}, not text.", remedy, place)
    # A data frame's empty cell is NaN. JSON can spell half of a surrogate pair, which no tokenizer accepts.
    return "" if value is None or value != value else str(value).encode(errors="replace").decode()


def _turns(value: Any, name: str, place: str) -> list[Turn]:
    turns = unpacked(value)
    if not isinstance(turns, list | tuple) or not all(isinstance(turn, Mapping) for turn in turns):
        remedy = 'Write each turn as {"role": ..., "content": ...}.'
        raise InputError(f"{name!r} is not a list of turns.", remedy, place)
    return [_turn(turn, place) for turn in turns]


def _turn(given: Mapping[str, Any], place: str) -> Turn:
    turn = {name: value for name, value in given.items() if value is not None}
    role, content = turn.pop("from", turn.get("role")), turn.pop("value", turn.get("content"))
    spelled = str(role).strip().lower()
    if (known := _SHAREGPT.get(spelled, spelled)) not in _ROLES:
        raise InputError(f"the role {role!r} is unknown.", "Use system, user, assistant or tool.", place)
    if content is None and "tool_calls" not in turn:
        raise InputError(f"a turn of the {known} has no content.", "Mend or remove it.", place)
    if isinstance(content, list | np.ndarray) and all(
        isinstance(part, Mapping) and isinstance(part.get("text"), str) for part in content
    ):
        content = "".join(part["text"] for part in content)
    return turn | {"role": known, "content": _text(content, "content", place)}
