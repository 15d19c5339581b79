from typing import Annotated, Any, Literal

from pydantic import Field

from ontogeny._schema.options import (
    Argument,
    CacheOptions,
    Flag,
    Given,
    LabelOptions,
    OutputOptions,
    Positive,
    Several,
    TextColumn,
    TimeColumn,
    WorkerOptions,
)

Sizes = Annotated[Several[Annotated[int, Field(ge=1)]], Field(min_length=2, max_length=100)]


class RetrainOptions(LabelOptions, OutputOptions, WorkerOptions, CacheOptions):
    """The options of `retrain`.

    ontogeny retrain recipe.py:fit --train data.npz --vary noise
    ontogeny retrain recipe.py:fit --train visits.csv --vary size --group-column patient --workers 4
    """

    recipe: Annotated[Given[Any], Argument("RECIPE")]
    """FILE.py:FUNCTION, where fit(x, y, seed) returns a model. In Python also a scikit-learn estimator. x is
    a pandas data frame if the table has words or missing values, or the recipe selects columns by name."""
    train: Annotated[Given[Any], Flag("FILE")]
    """Labelled rows: an .npz, a table or a folder of images."""
    vary: Annotated[Literal["noise", "size", "subsets"], Flag("noise|size|subsets")]
    """Flip labels, add data, or leave rows out."""
    repeats: Annotated[Annotated[int, Field(ge=3, le=100_000)] | None, Flag("N")] = None
    """Fits of each setting. Default: 8 for noise, 20 for size, 100 for subsets."""
    noise: Annotated[Several[Annotated[float, Field(gt=0, lt=0.5)]] | None, Flag("P,P,..")] = None
    """The fractions of labels to flip. Default: 0.1,0.2."""
    sizes: Annotated[Sizes | None, Flag("N,N,..")] = None
    """The counts of rows or groups to train on. Default: 9, log-spaced."""
    loss_cap: Annotated[Positive | None, Flag("X")] = None
    """Clip each squared error at this. Default: ten times the target's variance."""
    text_column: TextColumn = None
    time_column: TimeColumn = None
