from pathlib import Path
from typing import Annotated

import typer

import ontogeny
from ontogeny._cli.common import Json, Redact, finish, option


def report(
    saved: Annotated[Path, typer.Argument(metavar="DIR", help="A saved result, or its report.json.")],
    out: Annotated[Path | None, option("DIR", "Where to write. [default: in place]")] = None,
    redact: Redact = False,
    as_json: Json = False,
) -> None:
    """Draw a saved result again. It needs no checkpoints and no data.

    \b
    Examples:
      ontogeny report ontogeny-out/demo
      ontogeny report ontogeny-out/demo --redact --out to-share
    """
    folder = out or (saved.parent if saved.is_file() else saved)

    def redraw() -> "ontogeny.Report":
        from ontogeny._commands.output import open_out
        from ontogeny._runtime.out_folder import RESULT, adopt

        loaded = ontogeny.load(saved, redact=redact)
        if saved.resolve() in (folder.resolve(), (folder / RESULT).resolve()):
            adopt(folder, loaded.files)
        open_out(folder)
        loaded.save(folder)
        return loaded

    finish(redraw, folder, as_json)
