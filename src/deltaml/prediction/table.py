"""The tables that come with a request: columns joined to molecules, and columns of text."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from deltaml.sheets.cells import find
from deltaml.sheets.join import join_column
from deltaml.sheets.records import SAMPLE, as_header, read_records
from deltaml.sheets.sheet import Sheet, scan_sheet
from deltaml.study.level import Source


def text_column(path: Path, column: str) -> Sheet:
    """A column of text, without footers. A row without an id is kept, and called by its text."""
    table = scan_sheet(path, [column])
    rows = {row.line: row for sheet in (scan_sheet(path, [column], id_column=column), table) for row in sheet.rows}
    return Sheet(table.name, table.labels, [row for row in sorted(rows.values()) if row.cells[0] or not row.aside])


def _has_column(path: Path, name: str, sheet: str | None = None) -> bool:
    """Whether a table's head holds this name."""
    records = read_records(path, [name], sheet)[2]
    return any(find(cells, name) for record in records[:SAMPLE] for cells in as_header(record))


class Cell(NamedTuple):
    """A molecule's text for a column, its place, and why it cannot be used if it cannot."""

    text: str = ""
    place: str = ""
    fault: str = ""


class Table:
    """A table joined to molecules. `ids()` gives all of their ids, each with whether it names just one structure."""

    def __init__(self, path: Path, ids: Callable[[], dict[str, bool]]) -> None:
        self.path = path
        self.used = False  # whether any column was taken
        self._ids = ids

    def cells(self, names: Sequence[str], source: Source | None = None) -> dict[str, Cell] | None:
        """The first of the columns that is there, by id. A file named as `source`'s is read as that one was."""
        same = source and source.table and source.table.name == self.path.name
        sheet = source.sheet if source and same else None
        column: str | int | None = next((name for name in names if _has_column(self.path, name, sheet)), None)
        if source and same and column is None and isinstance(source.column, int):
            column = source.column
        if column is None:
            return None
        key = source.id_column if source else None
        if not (_has_column(self.path, key, sheet) if isinstance(key, str) else same):
            key = None
        ids, self.used = self._ids(), True
        found = join_column(self.path, column, list(ids), id_column=key, sheet=sheet)
        cells = {}
        for index, (name, alone) in enumerate(ids.items()):
            fault = found.faults[index].cause if index in found.faults and not found.cells[index] else ""
            fault = fault if alone else "different structures have this id, so its row may mean any of them"
            cells[name] = Cell("" if fault else found.cells[index], found.places[index], fault)
        return cells
