"""The report: one HTML file that works offline."""

import base64
import math
from collections import Counter
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from deltaml.pipeline.dataset import Dataset
from deltaml.pipeline.provenance import provenance
from deltaml.report import formats
from deltaml.report.findings import findings, plot_data
from deltaml.report.map import map_view
from deltaml.shipped import TEMPLATES
from deltaml.study.schema import Study
from deltaml.tables.files import CURVE, read_table, rows_of
from deltaml.units import ENERGY

_LARGEST_PICTURE = 250_000  # bytes; pictures stand in for the plots where scripts cannot run


def render(study: Study, dataset: Dataset, grouping: str, folders: Iterable[Path]) -> str:
    """The report's HTML, from the tables and figures in `folders`. Every piece of the user's text is escaped."""
    files = {path.name: path for folder in folders for path in folder.glob("*")}

    @cache
    def table(name: str) -> pd.DataFrame:
        return read_table(files[f"{name}.csv"]) if f"{name}.csv" in files else pd.DataFrame()

    def rows(name: str, most: int | None = None) -> list[dict[str, Any]]:
        return rows_of(table(name).iloc[:most])

    seed = study.validation.seed
    decimals = 2 + math.ceil(math.log10(ENERGY[study.unit]))  # enough for 0.01 kcal/mol
    curves = table("learning_curves")
    targets = findings(
        dataset, seed, curves.assign(mae=curves[study.goal.column]), table("routes"), table("predictions")
    )
    pictures = [path for path in files.values() if path.suffix == ".png" and path.stat().st_size <= _LARGEST_PICTURE]
    drops = list(dataset.drops.values())
    template = _environment(decimals).get_template("report.html.j2")
    return template.render(
        study=study,
        grouping=grouping,
        noun=dataset.row_noun,
        statuses=Counter(dataset.status),
        drops=drops,
        unmatched=dataset.inputs.unmatched,
        causes=Counter(note.cause for note in drops),
        targets=targets,
        forces=rows_of(curves[[*CURVE, "force_mae", "force_rmse"]].dropna()),
        plots=plot_data(study, dataset, targets) | {"decimals": decimals},
        provenance=provenance(study, dataset.inputs.files),
        rows=rows,
        row_count=lambda name: len(table(name)),
        map_view=lambda: map_view(dataset, seed, table),
        pictures={path.stem: base64.b64encode(path.read_bytes()).decode() for path in pictures},
    )


def _environment(decimals: int) -> Environment:
    environment = Environment(loader=FileSystemLoader(TEMPLATES), autoescape=True, undefined=StrictUndefined)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    environment.filters |= {
        "figure": formats.figure,
        "cost": formats.cost,
        "whole": formats.whole,
        "energy": lambda value: "" if value is None else f"{value:.{decimals}f}",
        "basename": lambda path: Path(path).name,
    }
    return environment
