from pathlib import Path
from typing import Annotated

import typer

import ontogeny
from ontogeny._cli.common import Json, finish, option


def report(
    saved: Annotated[Path, typer.Argument(metavar="DIR", help="A saved result, or its report.json.")],
    out: Annotated[Path | None, option("DIR", "Where to write. [default: in place]")] = None,
    as_json: Json = False,
) -> None:
    """Draw a saved result again. It needs no checkpoints and no data.

    \b
    Example:
      ontogeny report ontogeny-out/demo
    """
    folder = out or (saved.parent if saved.is_file() else saved)

    def redraw() -> "ontogeny.Report":
        from ontogeny._commands.output import open_out
        from ontogeny._runtime.out_folder import RESULT, adopt

        loaded = ontogeny.load(saved)
        if saved.resolve() in (folder.resolve(), (folder / RESULT).resolve()):
            adopt(folder, loaded.files)
        open_out(folder)
        loaded.save(folder)
        return loaded

    finish(redraw, folder, as_json)
