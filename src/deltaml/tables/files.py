"""Result tables as CSV files. Text stays text both ways, so an id such as `007` or `NA` comes back as it was."""

import csv
from collections.abc import Iterable, Mapping
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from deltaml.sheets.output import as_csv, original_text
from deltaml.storage import hdf

Tables = dict[str, pd.DataFrame]
"""Tables by the names of their files."""

CURVE = ["target", "baseline", "model", "size"]
"""The columns that name one point of a learning curve."""

_TEXT_COLUMNS = {"id", "formula", "status", "place", "cause", "role", "target", "baseline", "model", "solver"}
_TEXT_COLUMNS |= {"weights", "basis", "typical", "method", "level", "note"}


def table_text(table: pd.DataFrame) -> str:
    """A table as CSV text."""
    return as_csv(chain([list(table.columns)], zip(*_cells_by_column(table), strict=True)))


def write_tables(tables: Mapping[str, pd.DataFrame], folder: Path) -> None:
    """Write each table as a CSV file of its name."""
    for name, table in tables.items():
        hdf.replace(folder / f"{name}.csv", table_text(table).encode())


def read_table(path: Path) -> pd.DataFrame:
    """A table that `write_tables` wrote. A blank is NaN among numbers, and empty among text."""
    with path.open(encoding="utf-8", newline="") as file:
        columns = [original_text(name) for name in next(csv.reader(file))]
    text_columns = _text_columns(path.stem, columns)
    table = pd.read_csv(
        path,
        header=0,
        names=columns,
        dtype=dict.fromkeys(text_columns, object),
        keep_default_na=False,
        na_values={name: [""] for name in columns if name not in text_columns},
        skip_blank_lines=False,
        low_memory=False,
    )
    for name in text_columns:
        table[name] = pd.Series([original_text(cell) for cell in table[name].tolist()], dtype=object)
    return table


def rows_of(table: pd.DataFrame) -> list[dict[str, Any]]:
    """Each row by column name, with None for a blank number."""
    return [dict(zip(table.columns, row, strict=True)) for row in zip(*_cells_by_column(table), strict=True)]


def _cells_by_column(table: pd.DataFrame) -> Iterable[list[Any]]:
    return (column.astype(object).where(column.notna(), None).tolist() for _, column in table.items())


def _text_columns(table: str, columns: list[str]) -> list[str]:
    if table in ("molecules", "reactions"):  # their other columns have the user's names
        return [name for name in columns if name in ("id", "formula", "status")]
    if table == "classes":
        return [name for name in columns if name != "fold"]
    if table == "search_costs":
        return []
    return [name for name in columns if name in _TEXT_COLUMNS]
