"""A table file as rows of text cells, each with its line number and id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.sheets.cells import fold, has_number, has_value, plain_numbers, split_number
from deltaml.sheets.layout import Layout, find_layout
from deltaml.sheets.records import GRID, SAMPLE, Record, check_extent, read_records

_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|count|mae|rmse):?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    id: str
    cells: tuple[str, ...]  # one for each asked column, "" where blank
    fault: str = ""  # why the cells cannot be assigned to columns; they are then blank
    aside: bool = False  # looks like a footer or a total


@dataclass(frozen=True)
class Sheet:
    name: str  # the file's name, with the sheet's where a workbook has several
    labels: list[str]  # the asked columns as messages name them
    rows: list[Row]

    def place(self, row: Row) -> str:
        return f"{self.name}, line {row.line}"


def scan_sheet(
    path: Path, columns: Sequence[str | int], *, id_column: str | int | None = None, sheet: str | None = None
) -> Sheet:
    """The columns asked for by name or by position from 1. Faulty rows and footers are kept, and marked."""
    names = [column for column in (*columns, id_column) if isinstance(column, str)]
    name, separator, records = read_records(path, names, sheet)
    layout, body = find_layout(name, records, separator, names)
    check_extent(name, len(body), len(body) * layout.width)  # short rows will be padded
    asked = [layout.position(column) for column in columns]
    key = layout.position(id_column) if id_column is not None else layout.id_position(body, asked)
    labels = [f"`{layout.header[i]}`" if layout.header and layout.header[i] else f"column {i + 1}" for i in asked]
    return Sheet(name, labels, _rows(layout, body, key, asked))


def _rows(layout: Layout, body: list[Record], key: int, asked: list[int]) -> list[Row]:
    header = [fold(cell) for cell in layout.header]
    titles = {header[i] for i in asked} - {""} if header else set()
    id_title = header[key] if header else ""
    watched = {*titles, id_title} - {""}
    kept: list[tuple[int, list[str], str]] = []
    for line, cells, text in body:
        if not watched.isdisjoint(map(str.casefold, cells)) or (header and fold(cells[0]) == header[0] != ""):
            folded = [fold(cell) for cell in cells]
            if " ".join(folded).split() == " ".join(header).split():
                continue
            if id_title in folded and (id_title or titles <= {*folded}) and not has_value(cells):
                raise Refusal(f"{layout.name}, line {line}: a second header, unlike that on line {layout.line}")
        if fitted := layout.fit(cells, text):
            kept.append((line, fitted, ""))
        else:
            fault = f"{len(cells)} cells where {layout.width} are expected, so values may have shifted"
            split = layout.separator == "," and split_number(cells)
            kept.append((line, cells, fault + (". Decimal commas need `;` between cells" if split else "")))

    end = len(kept)
    while end > 1:
        _, cells, fault = kept[end - 1]
        remark = sum(map(bool, cells)) == 1 or (fault and layout.numeric and not has_value(cells))
        if not remark and not _SUMMARY.fullmatch(cells[0]):
            break
        end -= 1
    faulty = [(line, fault) for line, _, fault in kept[:end] if fault]
    if 2 * len(faulty) > end:
        raise Refusal(f"{layout.name}, line {faulty[0][0]}: {faulty[0][1]}")
    if not kept:
        raise layout.refusal("a header, but no rows below it")
    if (
        layout.separator == ","
        and not header
        and all(split_number(c) and "." not in "".join(c[1:]) for _, c, _ in kept)
    ):
        raise layout.refusal("these commas may be decimal marks. Add a header, or put `;` between cells")

    columns = [_column(layout, kept, i) for i in asked]
    rows = []
    for n, ((line, cells, fault), *values) in enumerate(zip(kept, *columns, strict=True)):
        name = cells[key] if key < len(cells) else ""
        if name or fault or has_number(values):  # else a row of units, or a remark
            rows.append(Row(line, name, tuple(values), fault, n >= end or bool(_SUMMARY.fullmatch(name))))
    return rows


def _column(layout: Layout, kept: list[Record], i: int) -> list[str]:
    cells = ["" if fault else row[i] for _, row, fault in kept]
    context = (cell for _, row, _ in kept[:SAMPLE] for cell in row)
    return plain_numbers(cells, lambda n: f"{layout.name}, line {kept[n][0]}", context, typed=layout.separator == GRID)
