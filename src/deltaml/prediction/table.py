"""The tables that come with a request: columns joined to molecules."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from deltaml.sheets.join import join_column
from deltaml.sheets.sheet import has_column
from deltaml.study.level import Source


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
        same_file = source if source and source.table and source.table.name == self.path.name else None
        sheet = same_file.sheet if same_file else None
        column: str | int | None = next((name for name in names if has_column(self.path, name, sheet)), None)
        if column is None and same_file and isinstance(same_file.column, int):
            column = same_file.column
        if column is None:
            return None
        id_column = source.id_column if source else None
        if isinstance(id_column, str):
            if not has_column(self.path, id_column, sheet):
                id_column = None
        elif not same_file:  # a position means nothing in another file
            id_column = None
        return self._join(column, id_column, sheet)

    def _join(self, column: str | int, id_column: str | int | None, sheet: str | None) -> dict[str, Cell]:
        ids = self._ids()
        self.used = True
        joined = join_column(self.path, column, list(ids), id_column=id_column, sheet=sheet)
        cells = {}
        for index, (name, is_unique) in enumerate(ids.items()):
            text = joined.cells[index]
            fault = ""
            if not is_unique:
                fault = "different structures have this id, so its row may mean any of them"
            elif not text and index in joined.faults:
                fault = joined.faults[index].cause
            cells[name] = Cell("" if fault else text, joined.places[index], fault)
        return cells
