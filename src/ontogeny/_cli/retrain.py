from typing import Annotated

from ontogeny._cli.common import (
    CacheFolder,
    Cluster,
    GroupColumn,
    HeldOut,
    Json,
    LabelColumn,
    LabelledTask,
    LossCap,
    Out,
    Seed,
    TextColumn,
    TimeColumn,
    Workers,
    argument,
    option,
    run_command,
)


def retrain(
    recipe: Annotated[str, argument("RECIPE", "FILE.py:FUNCTION, where fit(x, y, seed) returns a model.")],
    train: Annotated[str, option("FILE", "Labelled rows: an .npz, a table or a folder of images.")],
    vary: Annotated[str, option("noise|size|subsets", "Flip labels, add data, or leave rows out.")],
    test: HeldOut = None,
    repeats: Annotated[
        int | None, option("N", "Fits of each setting. [default: 8 noise, 20 size, 100 subsets]")
    ] = None,
    noise: Annotated[str | None, option("P,P,..", "The shares of labels to flip. [default: 0.1,0.2]")] = None,
    sizes: Annotated[
        str | None, option("N,N,..", "The counts of rows or groups. [default: 9, log-spaced]")
    ] = None,
    loss_cap: LossCap = None,
    task: LabelledTask = None,
    label_column: LabelColumn = None,
    text_column: TextColumn = None,
    group_column: GroupColumn = None,
    time_column: TimeColumn = None,
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
    workers: Workers = None,
    cluster: Cluster = None,
    cache: CacheFolder = None,
) -> None:
    """Fit a recipe many times: is its overfitting benign, what does it memorise, does more data help?

    \b
    Examples:
      ontogeny retrain recipe.py:fit --train data.npz --vary noise
      ontogeny retrain recipe.py:fit --train visits.csv --vary size --group-column patient --workers 4
    """
    run_command("retrain", "recipe", locals())
