"""What `holdout` and the trust question of `profile` show alike."""

from ontogeny._schema.held_out import HeldOutScore, Leak
from ontogeny._stats import metrics
from ontogeny._views.tables import Column, Grid
from ontogeny._views.words import ABSENT, capital, counted, estimate, figures, spanned

METRICS = {name: metric.title for name, metric in metrics.METRICS.items()}
METHOD = (
    "Ordered rows get their variance from the slowest cosines of the series, and grouped rows from a "
    "jackknife over groups. Positive losses get their interval on a log scale, and 0/1 losses Clopper and "
    "Pearson's. An interval cannot see a leak or a shift between the held-out rows and later use."
)


def metric_name(score: HeldOutScore) -> str:
    return METRICS.get(score.metric or "", "loss")


def headline(score: HeldOutScore, subject: str = "The", least_leak: float = 0) -> list[str]:
    """Leaks of a smaller share of the rows than `least_leak` are left out."""
    told = [f"{subject} held-out {metric_name(score)} is {spanned(score.mean, score.interval)}."]
    if (score.effective_rows or 0) < 0.8 * (score.rows or 0):
        told.append(f"The {score.rows:,} rows say as much as {score.effective_rows:,.0f} independent ones.")
    if not score.reliable:
        told.append(f"The interval is not reliable. {score.reason} {score.remedy}")
    return told + [
        leak_sentence(leak, score) for leak in score.leaks if leak.rows > least_leak * (score.rows or 0)
    ]


def leak_sentence(leak: Leak, score: HeldOutScore) -> str:
    share = f"{leak.rows:,} of the {score.rows:,} held-out rows"
    if leak.kind == "groups":
        found = f"The split leaks: {share} are from {counted(leak.groups or 0, 'group')} seen in training"
    else:
        found = f"{share} repeat training data ({leak.exact_rows:,} exactly)"
    if leak.without is None:
        return f"{found}, so the score says little about new data."
    return f"{found}; without them the {metric_name(score)} is {estimate(leak.without)}."


def score_grid(score: HeldOutScore) -> Grid:
    columns = [
        Column("Rows are"),
        Column(capital(metric_name(score)), "estimate"),
        Column("Rows", "diagnostic"),
        Column("Effective rows", "diagnostic"),
        Column("Reliable"),
    ]
    kind = f"in {counted(score.groups, 'group')}" if score.groups else str(score.structure)
    row = [kind, spanned(score.mean, score.interval), f"{score.rows:,}", f"{score.effective_rows:,.0f}"]
    clean = {
        "groups": "No held-out group occurs in training.",
        "duplicates": "No held-out row repeats the training data that was searched.",
    }
    notes = [score.assumption or "", *(clean[leak.kind] for leak in score.leaks if not leak.rows)]
    return Grid("", columns, [[*row, "yes" if score.reliable else "NO"]], notes)


def bounds_grid(score: HeldOutScore, title: str) -> Grid | None:
    rows = [
        [
            bound.name,
            figures(bound.value) + " (vacuous)" * bound.vacuous,
            ABSENT if bound.value is None else bound.kind,
            bound.assumptions,
        ]
        for bound in score.bounds
    ]
    return (
        Grid(title, list(map(Column, ("Bound", "At most", "Kind", "Rests on"))), rows, []) if rows else None
    )
