from typing import Annotated, Any

from pydantic import Field

from ontogeny._commands.options import ScoredOptions
from ontogeny._schema.options import Argument, Flag, Given, Several, WorkerOptions


class ExplainOptions(ScoredOptions, WorkerOptions):
    """The options of `explain`.

    ontogeny explain runs/tuned --train chats.jsonl --test held_out.jsonl
    ontogeny explain runs/bert --train train.csv --test dev.csv --curve class=1
    ontogeny explain runs/bert --train train.csv --test dev.csv --rows dev.csv:2,dev.csv:7
    """

    first = ("train", "test", "curve", "rows", "by", "model", "out")
    section = "What to explain"

    run: Annotated[Given[Any], Argument("RUN")]
    """A folder of checkpoints, one checkpoint, or a model name."""
    curve: Annotated[Given[str | None], Flag("NAME")] = None
    """The curve to explain, as a profile names it. Default: that of the run's worst finding, or else test."""
    rows: Annotated[Given[Any], Flag("ID,..")] = None
    """The ids of held-out rows, whose loss is explained in place of a curve's."""
    steps: Annotated[Several[Annotated[int, Field(ge=0)]] | None, Flag("N,N,..")] = None
    """Use the checkpoints at these steps. Default: up to six, spread evenly over training."""
    base: Annotated[Given[Any], Flag("MODEL")] = None
    """The model that adapters are applied to. Default: an adapter's own base."""
