"""The shape of a table: its header, its width, and which column is which."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.sheets.cells import (
    ID_NAMES,
    count_filled,
    find,
    fold,
    has_number,
    has_value,
    holds,
    is_number,
    names_ids,
    split_number,
)
from deltaml.sheets.records import COMMENT, GRID, SAMPLE, SPACE, Record, aligned_cells, as_header

_FAILURE = re.compile(r"fail(ed)?|error|\*+", re.IGNORECASE)


@dataclass(frozen=True)
class Layout:
    name: str
    line: int  # of the header, or else of the first row
    separator: str
    header: list[str]  # empty if there is none
    width: int
    usual: int  # the commonest number of cells in a row
    numeric: list[int]  # the columns that mostly hold numbers
    spaced: bool  # whitespace separates, and yet some cells hold a space

    def refusal(self, cause: str) -> Refusal:
        return Refusal(f"{self.name}, line {self.line}: {cause}")

    def position(self, column: str | int) -> int:
        if isinstance(column, int):
            if not 1 <= column <= self.width:
                raise self.refusal(f"no column {column}; positions run from 1 to {self.width}")
            return column - 1
        found = find(self.header, column)
        if len(found) > 1:
            raise self.refusal(f"columns {found[0] + 1} and {found[1] + 1} are both named `{column}`")
        if found:
            return found[0]
        if column.isdecimal():
            raise self.refusal(f"no column is named `{column}`. Write a position without quotes or leading zeros")
        if not any(self.header):
            raise self.refusal(f"no header, so no column `{column}`. Give its position, counted from 1")
        known = {fold(cell)[:80]: cell[:80] for cell in self.header if cell}
        nearest = difflib.get_close_matches(fold(column), known, n=1, cutoff=0)[0]
        raise self.refusal(f"no column `{column}`; the nearest is `{known[nearest]}`")

    def id_position(self, body: list[Record], asked: list[int]) -> int:
        """The column with a usual name for ids, or else the first that is neither empty nor a row index."""
        for name in ID_NAMES:
            found = find(self.header, name)
            if found and (name == "id" or found[0] not in asked):
                return self.position(name)
        rows = [record.cells for record in body[:SAMPLE]]
        for i in range(self.width):
            cells = [row[i] for row in rows if i < len(row) and row[i]]
            if not cells or self._is_row_index(i, cells):
                continue
            if i not in asked or i not in self.numeric:
                return i
            break
        raise self.refusal("no column of ids. Head one `id`, or say which it is with `id_column`")

    def _is_row_index(self, position: int, cells: list[str]) -> bool:
        """Whether a column has no name and mostly holds whole numbers, as pandas writes its index."""
        if not self.header or not re.fullmatch(r"|Unnamed: \d+", self.header[position]):
            return False
        whole_numbers = [cell for cell in cells if re.fullmatch(r"0|[1-9]\d*", cell)]
        return len(whole_numbers) > len(cells) / 2

    def fit(self, cells: list[str], text: str) -> list[str] | None:
        """One cell for each column, or None where values may have shifted."""
        width = self.width
        if self.separator == SPACE:
            if len(cells) == width and not (self.spaced and "  " in text):
                return cells
            aligned = aligned_cells(text)
            return aligned if len(aligned) == width else None
        if len(cells) == width:
            return cells
        padded = (cells + [""] * width)[:width]
        if self.separator == GRID or not any(cells[1:]):
            return padded
        filled = [cell for cell in cells if cell]
        if self.separator == "\t" and self.header and len(filled) == count_filled(self.header):
            rest = iter(filled)  # aligned with runs of tabs
            return [next(rest) if name else "" for name in self.header]
        if has_number(cells[width:]):
            return None
        if len(cells) > width and len(cells) != self.usual and self.separator == "," and split_number(cells):
            return None
        if len(cells) > width and not any(cells[width:]):
            return padded
        # Only remarks are missing or extra, provided that every column of numbers has its own.
        return padded if self.numeric and all(is_number(padded[i]) for i in self.numeric) else None


class _Sample(NamedTuple):
    """What the first records show of a table. An index counts all records, comments included."""

    rows: dict[int, list[str]]  # the cells of those that are no comment, by index
    data: list[int]  # the indices of those that look like data
    usual: int  # the commonest number of cells in these
    widths: set[int]  # the numbers of cells that a header may have where whitespace separates
    first_full: int  # the index of the first row of data with the usual number of cells


class _HeaderScore(NamedTuple):
    """How much a record is like the header. An earlier field outweighs all later ones."""

    has_names: bool
    fits_width: bool
    has_id: bool
    uncommented: bool
    nearly_full: bool


class _Header(NamedTuple):
    record_index: int
    cells: list[str]


def find_layout(name: str, records: list[Record], separator: str, names: list[str]) -> tuple[Layout, list[Record]]:
    """The table's shape, and its records below the titles and the header."""
    uncommented = [i for i, record in enumerate(records) if not COMMENT.match(record.cells[0])]
    if not uncommented:
        raise Refusal(f"{name}, line 1: the table is empty")
    sample = _survey(records, uncommented[:SAMPLE], separator)
    if found := _find_header(records, sample, separator, names):
        header = found.cells
        start = found.record_index + 1
        line = records[found.record_index].line
        width = len(header)
    else:
        header = []
        start = _start_without_header(sample)
        line = records[start].line
        width = sample.usual
    body = [records[i] for i in uncommented if i >= start]
    if not body:
        raise Refusal(f"{name}, line {line}: a header, but no rows below it")
    numeric = _numeric_columns(body, width)
    spaced = any(len(record.cells) > width == len(aligned_cells(record.text)) for record in body if record.text)
    return Layout(name, line, separator, header, width, sample.usual, numeric, spaced), body


def _survey(records: list[Record], indices: list[int], separator: str) -> _Sample:
    rows = {i: records[i].cells for i in indices}
    data = (
        [i for i, cells in rows.items() if has_value(cells)]
        or [i for i, cells in rows.items() if has_number(cells)]
        or list(rows)
    )
    usual, usual_count = Counter(len(rows[i]) for i in reversed(data)).most_common(1)[0]
    widths = set()
    if separator == SPACE:
        aligned_widths = Counter(len(aligned_cells(records[i].text)) for i in data)
        aligned_width, aligned_count = aligned_widths.most_common(1)[0]
        if aligned_width > 1:
            widths.add(aligned_width)
            if aligned_count > usual_count:
                usual = aligned_width
    widths.add(usual)
    first_full = next((i for i in data if _is_full(rows[i], usual)), data[0])
    return _Sample(rows, data, usual, widths, first_full)


def _is_full(cells: list[str], usual: int) -> bool:
    return len(cells) == usual and count_filled(cells) > 1


def _find_header(records: list[Record], sample: _Sample, separator: str, names: list[str]) -> _Header | None:
    """The first of the records that are most like a header, without its trailing empty cells."""
    best = None
    best_score = None
    for index, record in enumerate(records[: max(sample.rows) + 1]):
        for cells in as_header(record):
            score = _header_score(index, cells, sample, separator, names)
            if score is not None and (best_score is None or score > best_score):
                best = _Header(index, cells)
                best_score = score
    while best and not best.cells[-1]:
        best.cells.pop()
    return best


def _header_score(
    index: int, cells: list[str], sample: _Sample, separator: str, names: list[str]
) -> _HeaderScore | None:
    """None for a record that cannot be the header."""
    filled = [cell for cell in cells if cell]
    if not filled:
        return None
    score = _HeaderScore(
        has_names=bool(names) and holds(cells, names),
        fits_width=len(cells) in sample.widths if separator == SPACE else len(filled) > 1,
        has_id=names_ids(cells),
        uncommented=index in sample.rows,
        nearly_full=len(filled) >= sample.usual - 1,
    )
    heads_ids = score.has_id and index <= sample.first_full and not has_value(cells)
    only_words = not has_number(filled) and not any(map(_FAILURE.fullmatch, filled))
    well_placed = score.uncommented and (index < sample.data[0] or bool(names))
    plausible = score.fits_width and (heads_ids or (only_words and well_placed))
    return score if score.has_names or plausible else None


def _start_without_header(sample: _Sample) -> int:
    """The index of the first record that is no title."""
    first_data = sample.data[0]
    start = next((i for i, cells in sample.rows.items() if _is_full(cells, sample.usual)), first_data)
    if has_value(sample.rows[first_data]):
        return min(start, first_data)
    return start


def _numeric_columns(body: list[Record], width: int) -> list[int]:
    """The columns in which at least half of the filled cells are numbers."""
    rows = [record.cells[:width] for record in body[:SAMPLE]]
    filled = Counter(i for row in rows for i, cell in enumerate(row) if cell)
    numbers = Counter(i for row in rows for i, cell in enumerate(row) if is_number(cell))
    return [i for i, count in numbers.items() if 2 * count >= filled[i]]
