"""The report: one HTML file that works offline, and a few lines for the terminal."""

import base64
from collections import Counter
from pathlib import Path

from deltaml.levels.values import Levels
from deltaml.shipped import ROOT
from deltaml.tables import read_table


def render(levels: Levels, grouping: str, tables: Path, figures: Path) -> str:
    """The report's HTML. Every piece of the user's text is escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    study = levels.study
    environment = Environment(loader=FileSystemLoader(ROOT / "workflow"), autoescape=True, undefined=StrictUndefined)
    environment.filters["figure"] = _figure
    return environment.get_template("report.html.j2").render(
        study=study,
        grouping=grouping,
        statuses=Counter(levels.status),
        notes=levels.notes,
        curves=read_table(tables / "learning_curves.csv"),
        shifts=read_table(tables / "shifts.csv"),
        images={path.stem: base64.b64encode(path.read_bytes()).decode() for path in figures.glob("*.png")},
    )


def closing_lines(folder: Path, unit: str) -> str:
    """The drops, the learning curves (or, without sizes, the shifts) and the report's path."""
    statuses = Counter(row["status"] for row in read_table(folder / "tables/molecules.csv"))
    lines = [f"{statuses.total()} molecules: {statuses['used']} used, {statuses['unlabelled']} unlabelled"]
    if dropped := read_table(folder / "tables/dropped.csv"):
        lines.append(f"Dropped: {len(dropped)}, all named in {folder / 'tables/dropped.csv'}")
        lines += [f"  {row['id']}: {row['cause']} {row['place']}".rstrip() for row in dropped[:20]]
    rows, title = read_table(folder / "tables/learning_curves.csv"), "Learning curves"
    if all(row["size"] == "0" for row in rows):
        rows, title = read_table(folder / "tables/shifts.csv"), "Shifts"
    if rows:
        text = ("target", "baseline", "model", "size", "count")
        cells = [
            list(rows[0]),
            *([cell if key in text else _figure(cell) for key, cell in row.items()] for row in rows),
        ]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += [f"{title} ({unit})", *("  ".join(map(str.rjust, row, widths)) for row in cells)]
    return "\n".join([*lines, f"Report: {(folder / 'report.html').absolute()}"])


def _figure(cell: str | float) -> str:
    if cell == "":
        return ""
    value = float(cell)
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:#.3g}"
