from typing import Annotated

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def retrain(
    recipe: Annotated[str, argument("RECIPE", "FILE.py:FUNCTION, where fit(x, y, seed) returns a model.")],
    train: Annotated[str, option("FILE", "Labelled rows: an .npz, a table or a folder of images.")],
    vary: Annotated[str, option("noise|size|subsets", "Flip labels, add data, or leave rows out.")],
    test: common.HeldOut = None,
    repeats: Annotated[
        int | None, option("N", "Fits of each setting. [default: 8 noise, 20 size, 100 subsets]")
    ] = None,
    noise: Annotated[str | None, option("P,P,..", "The shares of labels to flip. [default: 0.1,0.2]")] = None,
    sizes: Annotated[
        str | None, option("N,N,..", "The counts of rows or groups. [default: 9, log-spaced]")
    ] = None,
    loss_cap: common.LossCap = None,
    task: common.LabelledTask = None,
    label_column: common.LabelColumn = None,
    text_column: common.TextColumn = None,
    group_column: common.GroupColumn = None,
    time_column: common.TimeColumn = None,
    out: common.Out = None,
    redact: common.Redact = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
    workers: common.Workers = None,
    cluster: common.Cluster = None,
    cache: common.CacheFolder = None,
) -> None:
    """Fit a recipe many times: is its overfitting benign, what does it memorise, does more data help?

    \b
    Examples:
      ontogeny retrain recipe.py:fit --train data.npz --vary noise
      ontogeny retrain recipe.py:fit --train visits.csv --vary size --group-column patient --workers 4
    """
    run_command("retrain", "recipe", locals())
