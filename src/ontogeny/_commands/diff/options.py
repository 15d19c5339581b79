from typing import Annotated, Any

from pydantic import Field

from ontogeny._commands.options import DiagnosisOptions, ScoredOptions
from ontogeny._schema.options import Argument, Flag, Given


class DiffOptions(DiagnosisOptions, ScoredOptions):
    """The options of `diff`.

    ontogeny diff runs/old-0 runs/new-0 --test valid.txt
    ontogeny diff runs/tuned exports/tuned --test chats.jsonl --fail-on export_differs
    """

    first = ("test", "train", "model", "fail_on", "out")

    old: Annotated[Given[Any], Argument("OLD")]
    """A checkpoint or a model name. Of a folder of checkpoints, the last."""
    new: Annotated[Given[Any], Argument("NEW")]
    """The model to compare with it."""
    test: Annotated[Given[Any], Flag("FILE")] = None
    """Data that neither model was trained on. Required."""
    train: Annotated[Given[Any], Flag("FILE")] = None
    """The training data. It is not scored: it says which tokens and classes are rare."""
    base: Annotated[Given[Any], Flag("MODEL")] = None
    """What both were tuned from. The report then says how much of OLD's gain over it is left in NEW."""
    margin: Annotated[Annotated[float, Field(ge=0, allow_inf_nan=False)] | None, Flag("X")] = None
    """The change in loss that counts as none. Default: 0.01 nats, or 1% of a regression's loss."""
