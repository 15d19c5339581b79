"""Messages without the user's data. Our messages put it in quotes, so all that is quoted is suspect."""

import re
import warnings
from collections.abc import Callable, Collection
from functools import wraps

from ontogeny._errors import InputError
from ontogeny._runtime.notes import Arguments, DataFolder, Name, Value, noted

HIDDEN = "[redacted]"

# A quote that was cut short has no end, and is hidden to the end of the message.
_QUOTED = re.compile(r"""“(.*)”|“.*|(?<!\w)b?(['"])((?:\\.|(?!\2).)*)(?:\2|$)""", re.DOTALL)
_FOREIGN = re.compile(
    r"((?:raised |\()\w+: |\b\w*(?:Error|Exception): |Traceback ).*?( at \S+\.py, line \d+\.)?$", re.DOTALL
)
"""What another library or the user's own code raised. It may hold a row, without quotes."""
_TOKEN_ID = re.compile(r"\b(id|tag) -?\d+")


def without_data(message: str, names: Collection[str] = ()) -> str:
    """The message without quoted data, token ids, others' error texts and file names in a data folder.

    A quote stays if it is among `names`, or is a column of a table that the command has read.
    """
    public = {*names, *(each.text for each in noted(Name))}

    def quote(found: re.Match[str]) -> str:
        text = found[1] or found[3] or ""
        return found[0] if text in public or set(text.split(",")) <= public else HIDDEN

    message = _FOREIGN.sub(lambda found: f"{found[1]}{HIDDEN}{found[2] or '.'}", message)
    for folder in noted(DataFolder):
        inside = rf"(?<![\w/])({re.escape(str(folder.path))}[/\\]).*?\.\w+[^\s,:]*"
        message = re.sub(inside, rf"\1{HIDDEN}", message)
    return _TOKEN_ID.sub(rf"\1 {HIDDEN}", _QUOTED.sub(quote, message))


def redacting_errors(command: Callable[Arguments, Value]) -> Callable[Arguments, Value]:
    """With `redact=True`, a refusal holds no data, and other libraries' warnings are not shown."""

    @wraps(command)
    def redacting(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Value:
        if not keywords.get("redact"):
            return command(*arguments, **keywords)
        try:
            with warnings.catch_warnings(action="ignore"):
                return command(*arguments, **keywords)
        except InputError as error:
            given = {part for each in keywords.values() if isinstance(each, str) for part in each.split(",")}
            cause, remedy = (without_data(each, given) for each in (error.cause, error.remedy))
            where = error.where and without_data(error.where, given)
        if HIDDEN in f"{where}{cause}{remedy}":
            remedy += " Run it without --redact to see what is hidden."
        raise InputError(
            cause, remedy.strip(), where
        )  # Outside the handler, so that no traceback has the first.

    return redacting
