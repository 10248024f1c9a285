"""The shape of a table: its header, its width, and which column is which."""

import difflib
import re
from collections import Counter
from dataclasses import dataclass

from deltaml.errors import Refusal
from deltaml.sheets.cells import ID_NAMES, find, fold, has_number, has_value, holds, is_number, names_ids, split_number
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
        for name in ID_NAMES:
            if (found := find(self.header, name)) and (name == "id" or found[0] not in asked):
                return self.position(name)
        for i in range(self.width):
            cells = [row[i] for _, row, _ in body[:SAMPLE] if i < len(row) and row[i]]
            nameless = self.header and re.fullmatch(r"|Unnamed: \d+", self.header[i])
            if not cells or (nameless and sum(bool(re.fullmatch(r"0|[1-9]\d*", c)) for c in cells) > len(cells) / 2):
                continue  # a margin, or an index that counts the rows
            if i not in asked or i not in self.numeric:
                return i
            break
        raise self.refusal("no column of ids. Head one `id`, or say which it is with `id_column`")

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
        if self.separator == "\t" and self.header and len(filled) == sum(map(bool, self.header)):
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


def find_layout(name: str, records: list[Record], separator: str, names: list[str]) -> tuple[Layout, list[Record]]:
    """The table's shape, and its records below the titles and the header."""
    live = [i for i, (_, cells, _) in enumerate(records) if not COMMENT.match(cells[0])]
    if not live:
        raise Refusal(f"{name}, line 1: the table is empty")
    sample = {i: records[i][1] for i in live[:SAMPLE]}
    data = (
        [i for i, cells in sample.items() if has_value(cells)]
        or [i for i, cells in sample.items() if has_number(cells)]
        or list(sample)
    )
    aligned = Counter(len(aligned_cells(records[i][2])) for i in data if separator == SPACE).most_common(1)
    usual, count = Counter(len(sample[i]) for i in reversed(data)).most_common(1)[0]
    if aligned and aligned[0][1] > count and aligned[0][0] > 1:
        usual = aligned[0][0]
    widths = {usual, *(width for width, _ in aligned if width > 1)}
    first = next((i for i in data if len(sample[i]) == usual and sum(map(bool, sample[i])) > 1), data[0])

    def rank(i: int, cells: list[str]) -> tuple[bool, ...] | None:
        """How much a record is like the header; None if it cannot be."""
        has_id = names_ids(cells)
        filled = [cell for cell in cells if cell]
        fits = len(cells) in widths if separator == SPACE else len(filled) > 1
        named = bool(names) and holds(cells, names)
        wordy = not has_number(filled) and not any(map(_FAILURE.fullmatch, filled))
        headed = has_id and i <= first and not has_value(cells)
        if named or (fits and (headed or (wordy and i in sample and (i < data[0] or bool(names))))):
            return named, fits, has_id, i in sample, len(filled) >= usual - 1
        return None

    heads = [(i, cells) for i, record in enumerate(records[: max(sample) + 1]) for cells in as_header(record)]
    ranked = [(score, -i, cells) for i, cells in heads if any(cells) and (score := rank(i, cells))]
    if ranked:
        _, back, header = max(ranked, key=lambda head: head[:2])
        while not header[-1]:
            header.pop()
        start, line, width = 1 - back, records[-back][0], len(header)
    else:
        full = (i for i, row in sample.items() if len(row) == usual and sum(map(bool, row)) > 1)
        start = min(next(full, data[0]), data[0] if has_value(sample[data[0]]) else len(records))
        header, line, width = [], records[start][0], usual
    body = [records[i] for i in live if i >= start]
    if not body:
        raise Refusal(f"{name}, line {line}: a header, but no rows below it")

    below = [cells for _, cells, _ in body[:SAMPLE]]
    filled = Counter(i for cells in below for i, cell in enumerate(cells[:width]) if cell)
    numbers = Counter(i for cells in below for i, cell in enumerate(cells[:width]) if is_number(cell))
    numeric = [i for i, count in numbers.items() if 2 * count >= filled[i]]
    spaced = any(len(cells) > width == len(aligned_cells(text)) for _, cells, text in body if text)
    return Layout(name, line, separator, header, width, usual, numeric, spaced), body
