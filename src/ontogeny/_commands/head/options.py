from typing import Annotated, Any

from ontogeny._schema.heads import SolverName
from ontogeny._schema.options import Argument, Flag, Given, LabelOptions, OutputOptions, Positive


class HeadOptions(LabelOptions, OutputOptions):
    """The options of `head`.

    ontogeny head embeddings.npz
    """

    features: Annotated[Given[Any], Argument("FEATURES")]
    """An .npz with x and y, or a table with a label column. In Python also a pair of arrays."""
    solver: Annotated[SolverName, Flag("newton|lbfgs|svrg")] = "newton"
    """The optimiser. The result does not depend on it."""
    penalty: Annotated[Positive | None, Flag("X")] = None
    """λ in mean loss + (λ/2)|w|². Default: chosen by leave-one-out."""
    trained_features: Annotated[bool, Flag()] = False
    """The features were trained on the fitted rows."""
