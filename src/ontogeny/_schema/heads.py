"""What is known of a fitted linear head."""

from typing import Literal

from ontogeny._schema.base import Frozen

SolverName = Literal["newton", "lbfgs", "svrg"]


class Representation(Frozen):
    """How well a set of features suits a linear head. The errors are mean squared, of a ridge probe."""

    left_out_error: float
    generalised_cv: float
    ridge_penalty: float
    effective_rank: float
    tail_start: int
    """The k of Bartlett and others' r_k and R_k: the first with r_k at least half the rows, or else 0."""
    tail_rank: float
    tail_rank_squared: float
    margin_bound: float | None
