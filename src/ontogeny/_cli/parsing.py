"""Checks on the command line itself, before any command runs."""

from collections import Counter
from typing import Any

from typer.core import TyperCommand

from ontogeny._cli.common import refuse
from ontogeny._errors import InputError


class StrictCommand(TyperCommand):
    """Refuses an option that would be ignored: one that a repeat replaces, or an unset shell variable."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        values, _, given = self.make_parser(ctx).parse_args(args=list(args))
        options: list[Any] = [each for each in given if each.param_type_name == "option"]
        for option, count in Counter(each for each in options if not each.is_flag).items():
            flag, value = option.opts[0], values[option.name]
            if count > 1 and not option.multiple:
                remedy = "Give it once" + ", with commas between its values" * (",.." in option.metavar)
                refuse(InputError(f"{flag} is given {count} times.", f"{remedy}."))
            if "" in (value if option.multiple else [value]):
                refuse(InputError(f"{flag} is empty.", "Give it a value, or leave it out."))
        return super().parse_args(ctx, args)
