"""A table file as rows of text cells, each with its line number and id."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from deltaml.errors import Refusal
from deltaml.sheets.cells import count_filled, find, fold, has_number, has_value, plain_numbers, split_number
from deltaml.sheets.layout import Layout, find_layout
from deltaml.sheets.records import GRID, SAMPLE, Record, as_header, check_extent, read_records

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


class _Fitted(NamedTuple):
    """A record with one cell for each column; or with its cells as they were read, and a `fault`."""

    line: int
    cells: list[str]
    fault: str = ""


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
    """`key` is the position of the ids, and `asked` are those of the values."""
    records = [_fitted(layout, record) for record in _without_repeated_headers(layout, body, key, asked)]
    footer_start = _footer_start(layout, records)
    _check_readable(layout, records, footer_start)
    columns = [_column(layout, records, position) for position in asked]
    rows = []
    for n, (record, *values) in enumerate(zip(records, *columns, strict=True)):
        name = record.cells[key] if key < len(record.cells) else ""
        if name or record.fault or has_number(values):  # else a row of units, or a remark
            aside = n >= footer_start or bool(_SUMMARY.fullmatch(name))
            rows.append(Row(record.line, name, tuple(values), record.fault, aside))
    return rows


def _without_repeated_headers(layout: Layout, body: list[Record], key: int, asked: list[int]) -> list[Record]:
    """Leave out copies of the header, and refuse a second header that differs."""
    if not layout.header:
        return body
    header = [fold(cell) for cell in layout.header]
    titles = {header[i] for i in asked} - {""}
    id_title = header[key]
    watched = {*titles, id_title} - {""}
    kept = []
    for record in body:
        has_title = not watched.isdisjoint(map(str.casefold, record.cells))
        if has_title or (header[0] and fold(record.cells[0]) == header[0]):
            folded = [fold(cell) for cell in record.cells]
            if " ".join(folded).split() == " ".join(header).split():
                continue
            like_header = id_title in folded and (id_title or titles <= set(folded))
            if like_header and not has_value(record.cells):
                raise Refusal(f"{layout.name}, line {record.line}: a second header, unlike that on line {layout.line}")
        kept.append(record)
    return kept


def _fitted(layout: Layout, record: Record) -> _Fitted:
    if cells := layout.fit(record.cells, record.text):
        return _Fitted(record.line, cells)
    fault = f"{len(record.cells)} cells where {layout.width} are expected, so values may have shifted"
    if layout.separator == "," and split_number(record.cells):
        fault += ". Decimal commas need `;` between cells"
    return _Fitted(record.line, record.cells, fault)


def _footer_start(layout: Layout, records: list[_Fitted]) -> int:
    """The index from which only remarks and totals follow. The first record is never one of them."""
    start = len(records)
    while start > 1:
        record = records[start - 1]
        is_prose = record.fault and layout.numeric and not has_value(record.cells)
        is_remark = count_filled(record.cells) == 1 or is_prose
        if not is_remark and not _SUMMARY.fullmatch(record.cells[0]):
            break
        start -= 1
    return start


def _check_readable(layout: Layout, records: list[_Fitted], footer_start: int) -> None:
    """Refuse a table that is mostly faulty, has no rows, or may have been split at its decimal commas."""
    faulty = [record for record in records[:footer_start] if record.fault]
    if 2 * len(faulty) > footer_start:
        raise Refusal(f"{layout.name}, line {faulty[0].line}: {faulty[0].fault}")
    if not records:
        raise layout.refusal("a header, but no rows below it")
    if layout.separator == "," and not layout.header:
        rows = (record.cells for record in records)
        if all(split_number(row) and "." not in "".join(row[1:]) for row in rows):
            raise layout.refusal("these commas may be decimal marks. Add a header, or put `;` between cells")


def _column(layout: Layout, records: list[_Fitted], position: int) -> list[str]:
    def place(index: int) -> str:
        return f"{layout.name}, line {records[index].line}"

    cells = ["" if record.fault else record.cells[position] for record in records]
    context = (cell for record in records[:SAMPLE] for cell in record.cells)
    return plain_numbers(cells, place, context, typed=layout.separator == GRID)


def text_column(path: Path, column: str) -> Sheet:
    """A column of text, without footers. A row without an id is kept, and called by its text."""
    table = scan_sheet(path, [column])
    named_by_text = scan_sheet(path, [column], id_column=column)
    by_line = {row.line: row for row in (*named_by_text.rows, *table.rows)}
    rows = [row for row in sorted(by_line.values()) if row.cells[0] or not row.aside]
    return Sheet(table.name, table.labels, rows)


def has_column(path: Path, name: str, sheet: str | None = None) -> bool:
    """Whether a table's head holds this name."""
    records = read_records(path, [name], sheet).records
    return any(find(cells, name) for record in records[:SAMPLE] for cells in as_header(record))
