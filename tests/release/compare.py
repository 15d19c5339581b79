"""Whether the present still holds all that a release held. Additions pass; removals and changes do not."""

import json
import math
from pathlib import Path

EXPECTED = Path(__file__).parent / "expected"
_RELATIVE, _ABSOLUTE = 1e-4, 2e-5


def released(name):
    return json.loads((EXPECTED / f"{name}.json").read_text())


def broken(then, now, path=""):
    """One line for each breach. A dictionary may gain keys; a list must keep its length and order."""
    if isinstance(then, dict) and isinstance(now, dict):
        return [
            line
            for key, value in then.items()
            for line in (
                broken(value, now[key], f"{path}/{key}") if key in now else [f"{path}/{key} is gone"]
            )
        ]
    if isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        pairs = enumerate(zip(then, now, strict=True))
        return [line for index, pair in pairs for line in broken(*pair, f"{path}/{index}")]
    return [] if _same(then, now) else [f"{path} was {then!r} and is {now!r}"]


def _same(then, now):
    if isinstance(then, float) and isinstance(now, float):
        return math.isclose(then, now, rel_tol=_RELATIVE, abs_tol=_ABSOLUTE)
    return type(then) is type(now) and then == now


def broken_call(then, now):
    """The same for the parameters of a function or a command, where a new one must be optional."""
    added = [name for name, facts in now.items() if name not in then and facts.get("required")]
    return broken(then, now) + [f"/{name} is new and required" for name in added]


def broken_sets(then, now):
    """The same where each key has a set of members, written as words, which may grow."""
    return broken(
        *({key: dict.fromkeys(words.split()) for key, words in each.items()} for each in (then, now))
    )
