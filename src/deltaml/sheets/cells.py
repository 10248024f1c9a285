"""What a cell of a table is: a name, a number in some spelling, or a blank."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.sheets.text import number

ID_NAMES = (
    *("id", "mol_id", "mol id", "molid", "molecule_id", "molecule id", "name", "molecule", "filename", "file name"),
    *("file_name", "file", "path", "mol", "compound", "system", "species", "structure", "element"),
)
_BLANKS = {"nan", "na", "n/a", "#n/a", "<na>", "null", "-", "−", "–", "—"}
_GROUPED = re.compile(r"[-+−–]?[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*((?!\1)[.,]\d*)?")
_EITHER = re.compile(r"[-+−–]?[1-9]\d{0,2}[,.]\d{3}")


def fold(name: str) -> str:
    """A name without regard to case and spacing."""
    return " ".join(name.split()).casefold()


def find(cells: list[str], name: str) -> list[int]:
    """The positions of the cells that equal `name`, or else of those that do so once folded."""
    exact = [i for i, cell in enumerate(cells) if cell == name]
    return exact or [i for i, cell in enumerate(cells) if fold(cell) == fold(name)]


def holds(cells: list[str], names: Sequence[str]) -> bool:
    return all(find(cells, name) for name in names)


def names_ids(cells: list[str]) -> bool:
    return any(fold(cell) in ID_NAMES for cell in cells)


def count_filled(cells: list[str]) -> int:
    return sum(map(bool, cells))


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark and perhaps thousands separators."""
    if cell.endswith(","):
        return False
    return not math.isnan(number(cell.replace(",", "."))) or bool(_GROUPED.fullmatch(cell))


def has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def has_value(cells: list[str]) -> bool:
    """Titles and footers hold years and counts, but seldom a number with a sign or a fraction."""
    return any(is_number(cell) and not cell.isdigit() for cell in cells)


def split_number(cells: list[str]) -> bool:
    """Could two neighbouring cells be the halves of a number with a decimal comma?"""
    return bool(re.search(r",[-+−]?\d+,\d+(,|$)", ",".join(cells)))


class _Reading(NamedTuple):
    text: str  # the cell, as a plain number if it is one
    mark: str = ""  # the decimal mark that the cell proves, if any


def _reading(cell: str) -> _Reading:
    if _EITHER.fullmatch(cell):
        return _Reading(cell)
    if grouped := _GROUPED.fullmatch(cell):
        thousands, fraction = grouped.groups()
        mark = fraction[0] if fraction else {",": ".", ".": ","}.get(thousands, "")
        return _Reading(cell.replace(thousands, "").replace(",", "."), mark)
    if not is_number(cell):
        return _Reading(cell)
    if "," in cell:
        return _Reading(cell.replace(",", "."), ",")
    return _Reading(cell, "." if "." in cell else "")


def _is_ambiguous(reading: _Reading) -> bool:
    """Whether its one mark may be decimal or part the thousands, as in 1,234."""
    return not reading.mark and bool(_EITHER.fullmatch(reading.text))


def plain_numbers(cells: list[str], places: Callable[[int], str], context: Iterable[str], *, typed: bool) -> list[str]:
    """One column, with blanks emptied, thousands separators removed and decimal commas made points.

    `places` names the place of a cell. `context` holds the table's other cells, which may prove the decimal mark.
    A `typed` column comes from a workbook, where a point is always decimal.
    """
    cells = ["" if cell.lower() in _BLANKS and cell != "Na" else cell for cell in cells]
    if not re.search(r"[, '’]|\.\d{3}\.", "\n".join(cells)):
        return cells
    readings = [_reading(cell) for cell in cells]
    marks = {reading.mark for reading in readings} - {""}
    if not marks:
        marks = {_reading(cell).mark for cell in context if "," in cell} - {""}
    cells = [reading.text for reading in readings]
    ambiguous = [n for n, reading in enumerate(readings) if _is_ambiguous(reading)]
    magnitudes = (abs(number(reading.text)) for reading in readings if not _is_ambiguous(reading))
    largest = max((value for value in magnitudes if not math.isnan(value)), default=math.inf)
    for n in ambiguous:
        cell = cells[n]
        mark = cell[-4]
        whole = cell.replace(mark, "")
        if marks == {mark} or (mark == "." and ("," not in marks or typed)):
            cells[n] = cell.replace(",", ".")
        elif len(marks) == 1 and abs(number(whole)) < 30 * largest:  # else more likely a typing error
            cells[n] = whole
        else:
            raise Refusal(
                f"{places(n)}: `{cell}` may be {cell.replace(',', '.')} or {whole}. "
                "Write the column with one decimal mark, a point, and no thousands separator"
            )
    return cells
