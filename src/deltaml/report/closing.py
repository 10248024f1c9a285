"""The lines that close a run in the terminal."""

from pathlib import Path
from typing import Any

import pandas as pd

from deltaml.pipeline.dataset import UNLABELLED, USED
from deltaml.report import formats
from deltaml.tables.files import CURVE, read_table, rows_of

_NOTES_SHOWN = 20
_LABELS_IN_WORDS = {
    "at most": "at most {:,.0f} labels",
    "extrapolated": "about {:,.0f} labels (extrapolated)",
    "read": "{:,.0f} labels (read from the curve)",
}


def closing_lines(folder: Path, unit: str) -> str:
    """The drops, the outliers, the learning curves or else the shifts, the best routes and the report's path."""
    tables = folder / "tables"
    lines = _counts_and_drops(tables) + _outliers(tables / "outliers.csv", unit)
    curves = read_table(tables / "learning_curves.csv")
    for column in ("mae_relative", "force_mae", "force_rmse"):
        if curves[column].isna().all():
            del curves[column]
    if curves["size"].any():
        units = f"{unit}, and forces in {unit}/Å" if "force_mae" in curves else unit
        lines += _aligned(f"Learning curves ({units})", curves)
    else:
        lines += _aligned(f"Shifts ({unit})", read_table(tables / "shifts.csv"))
    for target, routes in read_table(tables / "routes.csv").groupby("target", sort=False):
        lines.append(f"{target} within {routes['goal'].iloc[0]:.3g} {unit}: {_best_route(routes)}")
    has_goal = curves["size"].any() and curves["mae"].notna().any()
    if has_goal and read_table(tables / "routes.csv").empty and "mae_relative" not in curves:
        lines.append("No route has an error to hold against the goal. `of: relative` needs groups of several members.")
    if (tables / "screening.csv").exists():
        lines.append(f"Screened molecules, lowest first: {tables / 'screening.csv'}")
        recall = rows_of(read_table(tables / "screening_recall.csv"))
        lines += [f"  found {row['found']} of the true top {row['top']}" for row in recall]
    lines.append(f"Report: {(folder / 'report.html').absolute()}")
    return "\n".join(lines)


def _counts_and_drops(tables: Path) -> list[str]:
    rows = "reactions" if (tables / "reactions.csv").exists() else "molecules"
    status = read_table(tables / f"{rows}.csv")["status"]
    used = (status == USED).sum()
    unlabelled = (status == UNLABELLED).sum()
    dropped = len(status) - used - unlabelled
    lines = [f"{len(status)} {rows}: {used} used, {unlabelled} unlabelled"]
    path = tables / "dropped.csv"
    notes = read_table(path)  # the dropped molecules, then the table rows without a molecule
    for heading, group in (("Dropped", notes[:dropped]), ("Table rows that match no molecule", notes[dropped:])):
        if len(group):
            lines.append(f"{heading}: {len(group)}, all named in {path}")
            lines += [f"  {row['id']}: {row['cause']} {row['place']}".rstrip() for row in rows_of(group[:_NOTES_SHOWN])]
    return lines


def _outliers(path: Path, unit: str) -> list[str]:
    worst = read_table(path).drop_duplicates(["id", "target"])
    if worst.empty:
        return []
    lines = [f"Labels that the others contradict: {len(worst)}, all named in {path}. Check them, and their baselines"]
    for row in rows_of(worst[:_NOTES_SHOWN]):
        lines.append(f"  {row['id']}: {row['target']} is {row['residual']:+.4g} {unit} from its prediction")
    return lines


def _aligned(title: str, table: pd.DataFrame) -> list[str]:
    def cell(column: str, value: Any) -> str:
        return str(value) if column in (*CURVE, "count") else formats.figure(value)

    if table.empty:
        return []
    rows = [list(table.columns), *([cell(*item) for item in row.items()] for row in rows_of(table))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [title, *("  ".join(map(str.rjust, row, widths, strict=True)) for row in rows)]


def _best_route(routes: pd.DataFrame) -> str:
    best = next((row for row in rows_of(routes) if row["best"]), None)
    if not best:
        return "no learning curve is on course to reach it."
    if best["model"]:
        start = "learning directly" if best["baseline"] == "none" else f"from {best['baseline']}"
        sentence = f"{best['model']}, {start}, needs {_LABELS_IN_WORDS[best['basis']].format(best['labels'])}."
    else:
        sentence = "compute every molecule."
    if best["cost"] is not None:
        sentence += f" That is the cheapest route, at a cost of {formats.cost(best['cost'])}."
    return sentence
