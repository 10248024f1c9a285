"""The output tables, as named columns in the study's unit."""

import csv
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from deltaml.fits.task import fit_shift
from deltaml.pipeline.dataset import Levels
from deltaml.pipeline.pipeline import Pipeline, Result
from deltaml.storage import hdf
from deltaml.tables import routes
from deltaml.units import ENERGY

Table = list[Sequence[Any]]
"""A header, then rows."""

CURVE = ("target", "baseline", "model", "size")
_FORMULA = re.compile(r"(?!'*-\d+(\.\d+)?\Z)'*(\s*[-=+@]|[\t\r])")  # also behind apostrophes, so that it can be undone
_SEPARATOR = re.compile(r'[",;\t\r\n]')  # spreadsheets split at more than `csv.writer` quotes


def all_tables(pipeline: Pipeline) -> dict[str, Table]:
    """Every table of a study, by name."""
    by_curve = defaultdict(list)
    for fold in range(pipeline.splits["count"]):
        for result in pipeline.fits(fold):
            by_curve[result.pair.target, result.pair.label, result.model, result.size].append(result)
    levels, unit = pipeline.levels, ENERGY[pipeline.study.unit]
    curves = list(_curves(by_curve, unit))
    return {
        "molecules": molecules_table(levels),
        "dropped": [("id", "place", "cause"), *levels.notes],
        "splits": [("fold", "id", "role", "rank", "group"), *_splits(pipeline)],
        "fits": [
            (*CURVE, "fold", "sigma", "lambda", "inner_mae", "on_bound", "solver", "tuned_on", "weights"),
            *_fits(by_curve, unit),
        ],
        "predictions": [
            (*CURVE, "fold", "id", "reference", "predicted", "baseline_value"),
            *_predictions(by_curve, levels.inputs["ids"], unit),
        ],
        "learning_curves": [(*CURVE, "mae", "mae_std", "rmse", "r2", "count"), *curves],
        "routes": [routes.HEADER, *routes.routes(pipeline.study, curves)],
        "shifts": [
            ("baseline", "target", "shift", "shift_se", "mae_raw", "mae_shifted", "count"),
            *_shifts(pipeline, unit),
        ],
    }


def molecules_table(levels: Levels) -> Table:
    """Each molecule with its status and levels."""
    study = levels.study
    columns = [(levels.values(name, level) / ENERGY[study.unit]).tolist() for name, level in study.columns.items()]
    rows = zip(levels.molecules, levels.status, *columns, strict=True)
    return [
        ("id", "formula", "status", *study.columns, "charge", "multiplicity"),
        *((m.id, m.formula, status, *values, m.charge, m.multiplicity) for m, status, *values in rows),
    ]


def as_csv(table: Iterable[Sequence[Any]]) -> str:
    """CSV text. NaN is blank, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    return "".join([(",".join(map(_cell, row)) or '""') + "\n" for row in table])


def write_tables(tables: dict[str, Table], folder: Path) -> None:
    """Write each table as a CSV file of its name."""
    for name, table in tables.items():
        hdf.replace(folder / f"{name}.csv", as_csv(table).encode())


def read_table(path: Path) -> list[dict[str, str]]:
    """The rows of a table that `as_csv` wrote."""
    lines = table_lines(path)
    header = next(lines)
    return [dict(zip(header, line, strict=True)) for line in lines]


def table_lines(path: Path) -> Iterator[list[str]]:
    """The header and then each row of a table that `as_csv` wrote, without holding the table."""
    csv.field_size_limit(2**31 - 1)
    with path.open(encoding="utf-8", newline="") as file:
        for line in csv.reader(file):
            yield list(map(_text, line)) if "'" in "".join(line) else line


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.13g}"
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _SEPARATOR.search(text) else text


def _text(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _splits(pipeline: Pipeline) -> Iterable[Sequence[Any]]:
    ids = [pipeline.levels.inputs["ids"][index] for index in pipeline.levels.used]
    groups = pipeline.splits["groups"].tolist()
    for fold in range(pipeline.splits["count"]):
        for role, places in zip(("train", "test"), pipeline.members(fold), strict=True):
            for rank, place in enumerate(places.tolist()):
                yield fold, ids[place], role, rank, groups[place]


def _fits(by_curve: dict[tuple, list[Result]], unit: float) -> Iterable[Sequence[Any]]:
    for curve, results in by_curve.items():
        for result in results:
            if found := result.fit.details:
                settings = found.get("sigma", ""), found["lambda"], found["inner_mae"] / unit, found.get("on_bound", "")
                weights = " ".join(f"{weight:.13g}" for weight in found.get("weights", ()))
                yield *curve, result.fold, *settings, found["solver"], found["tuned_on"], weights


def _predictions(by_curve: dict[tuple, list[Result]], ids: list[str], unit: float) -> Iterable[Sequence[Any]]:
    for curve, results in by_curve.items():
        for result in results:
            values = np.column_stack([result.reference, result.fit.predicted, result.test.start]) / unit
            for index, row in zip(result.test.places.tolist(), values.tolist(), strict=True):
                yield *curve, result.fold, ids[index], *row


def _curves(by_curve: dict[tuple, list[Result]], unit: float) -> Iterable[Sequence[Any]]:
    for curve, results in by_curve.items():
        folds = [np.array([result.reference, result.fit.predicted]) / unit for result in results]
        folds = [fold[:, np.isfinite(fold[1])] for fold in folds]
        reference, predicted = np.hstack(folds)
        errors = predicted - reference
        if not len(errors):
            yield *curve, np.nan, np.nan, np.nan, np.nan, 0
            continue
        by_fold = [np.abs(fold[1] - fold[0]).mean() for fold in folds if fold.size]
        r2 = np.corrcoef(reference, predicted)[0, 1] ** 2 if np.ptp(reference) and np.ptp(predicted) else np.nan
        yield *curve, np.abs(errors).mean(), _spread(by_fold), np.sqrt(np.mean(errors**2)), r2, len(errors)


def _shifts(pipeline: Pipeline, unit: float) -> Iterable[Sequence[Any]]:
    for pair in pipeline.study.pairs:
        if len(pair.members) == 1 or (pair.members and tuple(pair.members)[:1] not in pipeline.study.baselines):
            rows, labels = pipeline.rows(pair)
            delta = (labels - rows.start) / unit
            left = (labels - fit_shift(rows, labels, pair.elementwise).mean(rows)) / unit
            error = _spread(delta) / np.sqrt(len(delta))
            yield pair.label, pair.target, delta.mean(), error, np.abs(delta).mean(), np.abs(left).mean(), len(delta)


def _spread(values: Sequence[float] | np.ndarray) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan
