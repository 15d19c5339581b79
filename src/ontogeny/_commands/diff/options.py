from typing import Annotated, Any

from ontogeny._commands.options import DiagnosisOptions, ScoredOptions
from ontogeny._schema.options import Argument, Flag, Given


class DiffOptions(DiagnosisOptions, ScoredOptions):
    """The options of `diff`.

    ontogeny diff runs/old-0 runs/new-0 --test valid.txt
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
