from typing import Annotated

import typer

from ontogeny._cli.common import (
    GroupColumn,
    HeldOut,
    Json,
    LabelColumn,
    LabelledTask,
    Out,
    Seed,
    argument,
    option,
    run_command,
)


def head(
    features: Annotated[str, argument("FEATURES", "An .npz with x and y, or a table with a label column.")],
    test: HeldOut = None,
    solver: Annotated[str, option("newton|lbfgs|svrg", "The result does not depend on it.")] = "newton",
    penalty: Annotated[
        float | None, option("X", "λ in mean loss + (λ/2)|w|². [default: by leave-one-out]")
    ] = None,
    trained_features: Annotated[
        bool, typer.Option("--trained-features", help="The features were trained on the fitted rows.")
    ] = False,
    task: LabelledTask = None,
    label_column: LabelColumn = None,
    group_column: GroupColumn = None,
    out: Out = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Fit a linear head on fixed features, with nothing to tune and a certificate.

    \b
    Example:
      ontogeny head embeddings.npz
    """
    run_command("head", "features", locals())
