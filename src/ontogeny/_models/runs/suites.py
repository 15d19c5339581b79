"""Which revisions of a published model are a run, and at which steps."""

import re
from collections import defaultdict
from collections.abc import Iterable

_NAME = re.compile(
    r"(?P<series>.*?)(?:global_step|step|ckpt|checkpoint)[-_]?(?P<step>\d+)(?P<k>k?)(?:[-_].*)?"
)


def steps_of_revisions(names: Iterable[str]) -> tuple[dict[int, str], list[str]]:
    """The revisions by step, and the names of the series that were left out.

    A stage that counts its steps anew is put after the one before it. Of several series for one stage,
    which are variants that were trained side by side, the longest is taken.
    """
    found = defaultdict[str, dict[int, str]](dict)
    for name in sorted(names, key=lambda name: (len(name), name)):
        if match := _NAME.fullmatch(name.lower()):
            found[match["series"]].setdefault(int(match["step"]) * (1000 if match["k"] else 1), name)
    stages = dict[int, str]()
    for series in sorted(found, key=lambda series: (-len(found[series]), series)):
        stages.setdefault(int(stage[1]) if (stage := re.search(r"stage[-_]?(\d+)", series)) else 1, series)
    run = dict[int, str]()
    for _, series in sorted(stages.items()):
        offset = max(run) if run and min(found[series]) <= max(run) else 0
        run = {offset + step: name for step, name in found[series].items()} | run
    return dict(sorted(run.items())), [
        min(found[each].values()) for each in found if each not in stages.values()
    ]
