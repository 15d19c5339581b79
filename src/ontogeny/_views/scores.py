"""What `holdout` and the trust question of `profile` show alike."""

from ontogeny._schema.held_out import HeldOutScore, Leak
from ontogeny._schema.profile import Profile
from ontogeny._stats import metrics
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import ABSENT, capital, counted, estimate, figures, spanned

METRICS = {name: metric.title for name, metric in metrics.METRICS.items()}
METHOD = (
    "The interval allows for dependence between rows: for a time series the variance is estimated from its"
    " low frequencies, and for grouped rows by a jackknife over the groups. Intervals of losses are computed"
    " on a log scale, and those of proportions are Clopper-Pearson intervals. No interval can show leakage,"
    " or a difference between the held-out data and the data in deployment."
)


def metric_name(score: HeldOutScore) -> str:
    return METRICS.get(score.metric or "", "loss")


def headline(score: HeldOutScore, subject: str = "The", least_leak: float = 0) -> list[str]:
    """Leaks of a smaller share of the rows than `least_leak` are left out."""
    told = [f"{subject} held-out {metric_name(score)} is {spanned(score.mean, score.interval)}."]
    if score.reliable and (score.effective_rows or 0) < 0.8 * (score.rows or 0):
        told.append(
            f"The {score.rows:,} rows depend on each other, so the interval is as wide as for"
            f" {score.effective_rows:,.0f} independent rows."
        )
    if not score.reliable:
        told.append(f"The interval is not reliable. {score.reason} {score.remedy}")
    return told + [
        leak_sentence(leak, score) for leak in score.leaks if leak.rows > least_leak * (score.rows or 0)
    ]


def is_leaky(result: Profile) -> bool:
    """Whether so much leaks that the held-out score does not predict the score on new data."""
    return any((each.code, each.severity) == ("leakage", "problem") for each in result.diagnosis)


def leak_sentence(leak: Leak, score: HeldOutScore) -> str:
    share = f"{leak.rows:,} of the {score.rows:,} held-out rows"
    if leak.kind == "groups":
        found = f"The split leaks: {share} are from {counted(leak.groups or 0, 'group')} seen in training"
    else:
        found = f"{share} are copies or near-copies of training data (exact copies: {leak.exact_rows:,})"
    if leak.without is None:
        return f"{found}, so the score says little about new data."
    return f"{found}; without them the {metric_name(score)} is {estimate(leak.without)}."


def score_grid(score: HeldOutScore) -> Grid:
    columns = [
        Column("Dependence"),
        Column(capital(metric_name(score)), "estimate"),
        Column("Rows", "diagnostic"),
        Column("Effective rows", "diagnostic"),
        Column("Interval is reliable"),
    ]
    kind = f"in {counted(score.groups, 'group')}" if score.groups else str(score.structure)
    row = [
        kind,
        spanned(score.mean, score.interval),
        f"{score.rows:,}",
        f"{max(score.effective_rows or 0, 1):,.0f}",
    ]
    clean = {
        "groups": "No held-out group occurs in training.",
        "duplicates": "No held-out row is a copy of the training data that was searched.",
    }
    notes = [score.assumption or "", *(clean[leak.kind] for leak in score.leaks if not leak.rows)]
    return Grid("", columns, [[*row, "yes" if score.reliable else "NO"]], notes)


def bounds_grid(score: HeldOutScore, title: str) -> Grid | None:
    rows = [
        [
            bound.name,
            figures(bound.value) + " (vacuous)" * bound.vacuous,
            ABSENT if bound.value is None else bound.kind.replace("certificate", "guaranteed"),
            bound.assumptions,
        ]
        for bound in score.bounds
    ]
    return (
        Grid(title, list(map(Column, ("Method", "Upper bound", "Kind", "Assumptions"))), rows, [])
        if rows
        else None
    )
