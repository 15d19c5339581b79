from typing import Annotated

from ontogeny._cli.common import Json, Out, Redact, Seed, argument, option, run_command


def skills(
    table: Annotated[str, argument("TABLE", "A row for each test item.")],
    passed_column: Annotated[str, option("NAME", "Whether the model passed the item.")] = "passed",
    skills_column: Annotated[str, option("NAME", "The item's skills, separated by ; , or |.")] = "skills",
    step_column: Annotated[
        str | None, option("NAME", "The checkpoint's step. [default: step, if there is one]")
    ] = None,
    out: Out = None,
    redact: Redact = False,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Find a model's competence on each skill and each pair of skills.

    \b
    Example:
      ontogeny skills items.csv --passed-column correct --skills-column tags
    """
    run_command("skills", "table", locals())
