"""How an experiment's result is shown."""

from dataclasses import replace

from ontogeny._research.lab.schema import Claim, LabResult, Sheet
from ontogeny._views.sections import Picture, Section
from ontogeny._views.tables import Column, Grid, Records
from ontogeny._views.words import figures


def sentences(result: LabResult) -> list[str]:
    claims = result.lab.claims
    failed = [f"Not reproduced: {claim.claim}." for claim in claims if not claim.holds]
    count = f"{len(claims) - len(failed)} of the" if failed else "All"
    return [f"{count} {len(claims)} claims of the {result.lab.name} experiment hold.", *failed]


def grids(result: LabResult) -> list[Grid]:
    columns = [Column("Claim"), Column("Expected"), Column("Measured", "diagnostic"), Column("Holds")]
    rows = [
        [claim.claim, _unbroken(claim.expected), _measured(claim), "yes" if claim.holds else "NO"]
        for claim in result.lab.claims
    ]
    return [Grid(result.lab.name, columns, rows, []), *map(_sheet, result.lab.sheets)]


def records(result: LabResult) -> dict[str, Records]:
    points = [
        (chart.name, index, line.label, x, y)
        for chart in result.lab.charts
        for index, line in enumerate(chart.lines)
        for x, y in zip(line.x, line.y, strict=True)
    ]
    return {"curves": Records({"chart": str, "line": int, "label": str, "x": float, "y": float}, points)}


def facts(result: LabResult) -> str:
    return result.lab.setting


def sections(result: LabResult) -> list[Section]:
    claims, *sheets = grids(result)
    return [Section("Claims", [replace(claims, title=""), *map(Picture.of, result.lab.charts), *sheets])]


def _sheet(sheet: Sheet) -> Grid:
    columns = [
        Column(title, None if all(isinstance(row[place], str) for row in sheet.rows) else "diagnostic")
        for place, title in enumerate(sheet.columns)
    ]
    rows = [[cell if isinstance(cell, str) else figures(cell) for cell in row] for row in sheet.rows]
    return Grid(sheet.title, columns, rows, [sheet.note] if sheet.note else [])


def _unbroken(text: str) -> str:
    return text.replace(" ", "\xa0") if len(text) < 20 else text


def _measured(claim: Claim) -> str:
    if isinstance(claim.measured, str):
        return claim.measured
    values = claim.measured if isinstance(claim.measured, tuple) else (claim.measured,)
    return "; ".join(figures(value, 4) for value in values)
