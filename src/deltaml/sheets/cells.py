"""What a cell of a table is: a name, a number in some spelling, or a blank."""

import math
import re
from collections.abc import Callable, Iterable, Sequence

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
    return " ".join(name.split()).casefold()


def find(cells: list[str], name: str) -> list[int]:
    exact = [i for i, cell in enumerate(cells) if cell == name]
    return exact or [i for i, cell in enumerate(cells) if fold(cell) == fold(name)]


def holds(cells: list[str], names: Sequence[str]) -> bool:
    return all(find(cells, name) for name in names)


def names_ids(cells: list[str]) -> bool:
    return any(fold(cell) in ID_NAMES for cell in cells)


def is_number(cell: str) -> bool:
    return cell[-1:] != "," and (not math.isnan(number(cell.replace(",", "."))) or bool(_GROUPED.fullmatch(cell)))


def has_number(cells: list[str]) -> bool:
    return any(map(is_number, cells))


def has_value(cells: list[str]) -> bool:
    """Titles and footers hold years and counts, but seldom a number with a sign or a fraction."""
    return any(is_number(cell) and not cell.isdigit() for cell in cells)


def split_number(cells: list[str]) -> bool:
    """Could two neighbouring cells be the halves of a number with a decimal comma?"""
    return bool(re.search(r",[-+−]?\d+,\d+(,|$)", ",".join(cells)))


def _reading(cell: str) -> tuple[str, str]:
    """A cell as a plain number if it is one, and the decimal mark that it proves: "." or "," or "" for neither."""
    if _EITHER.fullmatch(cell):
        return cell, ""
    if grouped := _GROUPED.fullmatch(cell):
        mark = grouped[2][0] if grouped[2] else {",": ".", ".": ","}.get(grouped[1], "")
        return cell.replace(grouped[1], "").replace(",", "."), mark
    if not is_number(cell):
        return cell, ""
    return cell.replace(",", "."), "," if "," in cell else "." if "." in cell else ""


def plain_numbers(cells: list[str], places: Callable[[int], str], context: Iterable[str], *, typed: bool) -> list[str]:
    """One column, with blanks emptied, thousands separators removed and decimal commas made points.

    `places` names the place of a cell. `context` holds the table's other cells, which may prove the decimal mark.
    A `typed` column comes from a workbook, where a point is always decimal.
    """
    cells = ["" if cell.lower() in _BLANKS and cell != "Na" else cell for cell in cells]
    if not re.search(r"[, '’]|\.\d{3}\.", "\n".join(cells)):
        return cells
    readings = [_reading(cell) for cell in cells]
    marks = {mark for _, mark in readings if mark}
    if not marks:
        marks = {_reading(cell)[1] for cell in context if "," in cell} - {""}
    cells = [text for text, _ in readings]
    open_cells = [n for n, (text, mark) in enumerate(readings) if not mark and _EITHER.fullmatch(text)]
    settled = (abs(number(text)) for text, mark in readings if mark or not _EITHER.fullmatch(text))
    largest = max((value for value in settled if not math.isnan(value)), default=math.inf)
    for n in open_cells:
        cell = cells[n]
        sign, whole = cell[-4], cell[:-4] + cell[-3:]
        if marks == {sign} or (sign == "." and ("," not in marks or typed)):
            cells[n] = cell.replace(",", ".")
        elif len(marks) == 1 and abs(number(whole)) < 30 * largest:  # else more likely a slip of the pen
            cells[n] = whole
        else:
            raise Refusal(
                f"{places(n)}: `{cell}` may be {cell.replace(',', '.')} or {whole}. "
                "Write the column with one decimal mark, a point, and no thousands separator"
            )
    return cells
