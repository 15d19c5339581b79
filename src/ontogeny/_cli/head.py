from typing import Annotated

import typer

from ontogeny._cli import common
from ontogeny._cli.common import argument, option, run_command


def head(
    features: Annotated[str, argument("FEATURES", "An .npz with x and y, or a table with a label column.")],
    test: common.HeldOut = None,
    solver: Annotated[str, option("newton|lbfgs|svrg", "The result does not depend on it.")] = "newton",
    penalty: Annotated[
        float | None, option("X", "λ in mean loss + (λ/2)|w|². [default: by leave-one-out]")
    ] = None,
    trained_features: Annotated[
        bool, typer.Option("--trained-features", help="The features were trained on the fitted rows.")
    ] = False,
    task: common.LabelledTask = None,
    label_column: common.LabelColumn = None,
    group_column: common.GroupColumn = None,
    out: common.Out = None,
    redact: common.Redact = False,
    seed: common.Seed = 0,
    as_json: common.Json = False,
) -> None:
    """Fit a linear head on fixed features, with nothing to tune and a certificate.

    \b
    Example:
      ontogeny head embeddings.npz
    """
    run_command("head", "features", locals())
