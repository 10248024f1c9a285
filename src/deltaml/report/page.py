"""The report: one HTML file that works offline, and a few lines for the terminal."""

import base64
import math
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from deltaml.pipeline.dataset import Levels
from deltaml.pipeline.provenance import provenance
from deltaml.report.findings import findings, plot_data
from deltaml.report.map import map_view
from deltaml.shipped import ROOT
from deltaml.tables.results import read_table
from deltaml.units import ENERGY

_LARGEST_PICTURE = 250_000  # bytes; pictures stand in for the plots where scripts cannot run


def render(levels: Levels, grouping: str, folders: Iterable[Path]) -> str:
    """The report's HTML, from the tables and figures in `folders`. Every piece of the user's text is escaped."""
    from jinja2 import Environment, FileSystemLoader, StrictUndefined

    study, files = levels.study, {path.name: path for folder in folders for path in folder.glob("*")}
    decimals = 2 + math.ceil(math.log10(ENERGY[study.unit]))  # enough for 0.01 kcal/mol
    environment = Environment(loader=FileSystemLoader(ROOT / "workflow"), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "figure": _figure,
        "cost": _cost,
        "energy": lambda cell: "" if cell == "" else f"{float(cell):.{decimals}f}",
        "whole": lambda cell: "" if cell == "" else f"{float(cell):,.0f}",
        "basename": lambda path: Path(path).name,
    }

    def read(name: str) -> list[dict[str, str]]:
        return read_table(files[f"{name}.csv"]) if f"{name}.csv" in files else []

    targets = findings(levels, read("learning_curves"), read("routes"), files["predictions.csv"])
    pictures = [path for path in files.values() if path.suffix == ".png" and path.stat().st_size <= _LARGEST_PICTURE]
    drops = levels.notes[: len(levels.drops)]
    return environment.get_template("report.html.j2").render(
        study=study,
        grouping=grouping,
        statuses=Counter(levels.status),
        drops=drops,
        unmatched=levels.notes[len(drops) :],
        causes=Counter(cause for _, _, cause in drops),
        targets=targets,
        plots=plot_data(levels, targets) | {"decimals": decimals},
        provenance=provenance(study, levels.inputs.get("files", {})),
        read=read,
        map_view=lambda: map_view(levels, read),
        pictures={path.stem: base64.b64encode(path.read_bytes()).decode() for path in pictures},
    )


def closing_lines(folder: Path, unit: str) -> str:
    """The drops, the learning curves (or, without sizes, the shifts) and the report's path."""
    statuses = Counter(row["status"] for row in read_table(folder / "tables/molecules.csv"))
    lines = [f"{statuses.total()} molecules: {statuses['used']} used, {statuses['unlabelled']} unlabelled"]
    path = folder / "tables/dropped.csv"
    notes = read_table(path)  # the dropped molecules, then the table rows without a molecule
    dropped = statuses.total() - statuses["used"] - statuses["unlabelled"]
    for heading, group in (("Dropped", notes[:dropped]), ("Table rows that match no molecule", notes[dropped:])):
        if group:
            lines.append(f"{heading}: {len(group)}, all named in {path}")
            lines += [f"  {row['id']}: {row['cause']} {row['place']}".rstrip() for row in group[:20]]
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
    lines += _answer(read_table(folder / "tables/routes.csv"), unit)
    if (folder / "tables/screening.csv").exists():
        lines.append(f"Screened molecules, lowest first: {folder / 'tables/screening.csv'}")
        recall = read_table(folder / "tables/screening_recall.csv")
        lines += [f"  found {row['found']} of the true top {row['top']}" for row in recall]
    return "\n".join([*lines, f"Report: {(folder / 'report.html').absolute()}"])


def _answer(routes: list[dict[str, str]], unit: str) -> list[str]:
    """For each target, a sentence on its best route."""
    sentences: dict[str, str] = {}
    for row in routes:
        opening = f"{row['target']} within {float(row['goal']):.3g} {unit}:"
        sentences.setdefault(row["target"], f"{opening} no learning curve is on course to reach it.")
        if row["best"] == "True":
            start = "learning directly" if row["baseline"] == "none" else f"from {row['baseline']}"
            count = {"at most": "at most {:,} labels", "extrapolated": "about {:,} labels (extrapolated)"}
            labels = count.get(row["basis"], "{:,} labels (read from the curve)").format(int(row["labels"]))
            route = f"{row['model']}, {start}, needs {labels}" if row["model"] else "compute every molecule"
            cost = f" That is the cheapest route, at a cost of {_cost(row['cost'])}." if row["cost"] else ""
            sentences[row["target"]] = f"{opening} {route}.{cost}"
    return list(sentences.values())


def _cost(cell: str) -> str:
    return cell and format(float(cell), ",.0f" if float(cell) >= 100 else ".3g")


def _figure(cell: str | float) -> str:
    if cell == "":
        return ""
    value = float(cell)
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:#.3g}"
