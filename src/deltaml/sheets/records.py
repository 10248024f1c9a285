"""From a table file, text or workbook, to its records."""

import bz2
import csv
import gzip
import io
import lzma
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from deltaml.errors import Refusal
from deltaml.sheets.cells import count_filled, find, has_number, has_value, holds, names_ids
from deltaml.sheets.text import decode

MAX_BYTES = 256 * 2**20  # after unpacking
MAX_LINES = 5_000_000
MAX_CELLS = 50_000_000  # empty ones too

SAMPLE = 200  # rows from which the layout is learned
SPACE = " "  # in place of a separator: runs of whitespace
GRID = ""  # in place of a separator: a workbook's cells
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_TRIM = "Keep only the rows and columns that are needed"
_RULE = re.compile(r"[-=_:+|,;\s]*")
COMMENT = re.compile(r"#(?!\d+\b)")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_DECIMAL = r"(?<!\S)([-+−]?\d+[.,]\d+(?:[eEdD][-+]?\d+)?)(?!\S)"
_GAP = re.compile(r"\s{2,}|\t|" + _DECIMAL)


class Record(NamedTuple):
    """One row of a table file, before its cells are assigned to columns."""

    line: int
    cells: list[str]
    text: str = ""  # the line itself, where whitespace separates


class RawTable(NamedTuple):
    """A table file's records, with its titles, header and comments still among them."""

    name: str  # for messages
    separator: str
    records: list[Record]


def read_records(path: Path, names: list[str], sheet: str | None) -> RawTable:
    """Read a text table or one sheet of a workbook. `names` are the columns that it should hold."""
    data = _load(path)
    if data.startswith(b"PK\x03\x04"):
        return _read_workbook(path.name, data, names, sheet)
    if sheet is not None:
        raise Refusal(f"{path.name}: not an xlsx workbook, so it has no sheet `{sheet}`")
    return _read_text(path.name, data, names)


def check_bytes(name: str, size: int) -> None:
    """Refuse a table of more bytes than the limit."""
    if size > MAX_BYTES:
        raise Refusal(f"{name}: larger than the limit of {MAX_BYTES >> 20} MiB for an unpacked table. {_TRIM}")


def check_extent(name: str, lines: int, cells: int) -> None:
    """Refuse a table of more lines or cells than the limits."""
    if lines > MAX_LINES or cells > MAX_CELLS:
        raise Refusal(f"{name}: past the limit of {MAX_LINES:,} lines or {MAX_CELLS:,} cells for a table. {_TRIM}")


def aligned_cells(text: str) -> list[str]:
    """Cells parted by wide gaps and by decimal numbers, so that a name keeps its single spaces."""
    return [cell.strip() for cell in _GAP.split(text) if cell and cell.strip()]


def as_header(record: Record) -> list[list[str]]:
    """The ways to read a record as a header, which may be commented out or hold names with spaces."""
    readings = [record.cells]
    if record.text:
        readings.append(aligned_cells(record.text))
    uncommented = [[row[0].lstrip("# "), *row[1:]] for row in readings if row]
    # Where whitespace separates, a `#` that stood alone was no column.
    return [row[1:] if record.text and not row[0] else row for row in uncommented]


def _load(path: Path) -> bytes:
    try:
        if not path.is_file():
            raise Refusal(f"{path}: {'not a file but a folder or device' if path.exists() else 'no such file'}")
        check_bytes(path.name, path.stat().st_size)
        data = path.read_bytes()
        for magic, unpack in _PACKED.items():
            if data.startswith(magic):
                with unpack(io.BytesIO(data)) as stream:
                    data = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise Refusal(f"{path.name}: cannot be read: {error}") from error
    check_bytes(path.name, len(data))
    return data


def _read_workbook(file: str, data: bytes, names: list[str], wanted: str | None) -> RawTable:
    """The wanted sheet, else the first that holds the names, else the first that holds anything."""
    import openpyxl

    tables = []
    try:
        members = zipfile.ZipFile(io.BytesIO(data)).infolist()
        check_bytes(file, sum(member.file_size for member in members))
        with warnings.catch_warnings(action="ignore"):
            sheets = openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets
            visible_first = sorted(sheets, key=lambda sheet: sheet.sheet_state != "visible")
            titles = [sheet.title for sheet in visible_first]
            candidates = titles if wanted is None else [titles[i] for i in find(titles, wanted)]
            for title in candidates:
                name = f"{file}, sheet {title}" if len(titles) > 1 else file
                table = RawTable(name, GRID, _sheet_records(file, data, title))
                rows = (record.cells for record in table.records[:SAMPLE])
                if any(count_filled(row) > 1 and holds(row, names) for row in rows):
                    return table
                tables.append(table)
    except Refusal:
        raise
    except Exception as error:  # a damaged workbook can raise anything in openpyxl
        raise Refusal(f"{file}: not a readable xlsx workbook: {error}") from error
    if not tables:
        raise Refusal(f"{file}: no sheet `{wanted}`; it has {', '.join(titles)}")
    return next((table for table in tables if table.records), tables[0])


def _sheet_records(file: str, data: bytes, title: str) -> list[Record]:
    """A sheet's rows that hold anything. A formula gives way to its stored value, if it has one."""
    grid = _sheet_grid(file, data, title, stored_values=False)
    if any(cell.startswith("=") for row in grid for cell in row):
        stored = _sheet_grid(file, data, title, stored_values=True)
        grid = [
            [value or formula for value, formula in zip(values, formulas, strict=True)]
            for values, formulas in zip(stored, grid, strict=True)
        ]
    return [Record(line, row) for line, row in enumerate(grid, 1) if any(row)]


def _sheet_grid(file: str, data: bytes, title: str, *, stored_values: bool) -> list[list[str]]:
    import openpyxl

    sheet = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=stored_values)[title]
    sheet.reset_dimensions()  # some programs write wrong ones
    grid = []
    cell_count = 0
    for row in sheet.iter_rows():
        grid.append(["" if cell.value is None else _cell_text(cell) for cell in row])
        cell_count += len(row)
        check_extent(file, len(grid), cell_count)
    return grid


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "f":
        return value if isinstance(value, str) else "=(array formula)"
    if cell.data_type == "n" and abs(value) < 1e15 and value == int(value):
        zero_padded = not cell.number_format.strip("0")  # a format such as 000000
        width = len(cell.number_format) if zero_padded else 0
        return str(int(value)).zfill(width)
    return _plain(str(value)).strip()


def _plain(text: str) -> str:
    """Without the invisible characters that come with pasted text."""
    for odd, plain in (("\xa0", " "), ("\u202f", " "), ("\u2009", " "), ("\u200b", ""), ("\ufeff", ""), ("\x1a", "")):
        text = text.replace(odd, plain)
    return text


def _read_text(file: str, data: bytes, names: list[str]) -> RawTable:
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise Refusal(f"{file}, line {line}: binary data or UTF-16, not UTF-8 text. Save it as CSV UTF-8 or xlsx")
    line_count = max(data.count(b"\n"), data.count(b"\r"))
    cell_count = max(data.count(separator) for separator in b",;|\t")
    check_extent(file, line_count, cell_count)
    lines = io.StringIO(_plain(decode(data)), newline=None).readlines()
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\s]*', lines[0], re.IGNORECASE)):
        separator = declared[1]
        lines[0] = "\n"
    else:
        separator = _guess_separator(lines, names)
    return RawTable(file, separator, list(_split(file, lines, separator)))


def _split(file: str, lines: list[str], separator: str) -> Iterator[Record]:
    """The records that hold anything. Comments stay, since a header may be one."""
    if separator == SPACE:
        return _split_at_whitespace(lines)
    return _split_as_csv(file, lines, separator)


def _split_at_whitespace(lines: list[str]) -> Iterator[Record]:
    for line, text in enumerate(lines, 1):
        if _RULE.fullmatch(text):
            continue
        text = text.strip().partition(" # ")[0]
        cells = [quoted or bare for quoted, bare in _WORD.findall(text)] if '"' in text else text.split()
        yield Record(line, cells, text)


def _split_as_csv(file: str, lines: list[str], separator: str) -> Iterator[Record]:
    start = 1  # the line on which the current record begins

    def feed() -> Iterator[str]:
        for line, text in enumerate(lines, 1):
            if line == start and text.startswith("#") and text.count('"') % 2:
                text = text.replace('"', "")
            yield text.removeprefix("|") if boxed else text
        if start <= len(lines):
            raise csv.Error("a quote opens here and never closes")

    boxed = separator == "|" and all(text.startswith("|") for text in lines[:SAMPLE] if "|" in text)
    reader = csv.reader(feed(), delimiter=separator, skipinitialspace=True)
    try:
        for cells in reader:
            if not _RULE.fullmatch("".join(cells)):
                yield Record(start, list(map(str.strip, cells)))
            start = reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{file}, line {start}: {error}") from error


def _guess_separator(lines: list[str], names: list[str]) -> str:
    """Among those that reveal the names, the first that yields rows of numbers about as well as any."""
    samples = {separator: _sample(lines, separator) for separator in "\t;|," + SPACE}
    tables = {
        separator: [record.cells for record in samples[separator] if not COMMENT.match(record.cells[0])]
        for separator in _revealing_header(samples, names)
    }
    for is_data in (has_value, has_number, any):
        shares = {separator: _share_of_data(rows, is_data) for separator, rows in tables.items()}
        best = max(shares.values())
        if best > 0.25:
            return next(separator for separator, share in shares.items() if share > best / 2)
    return next(iter(tables))


def _sample(lines: list[str], separator: str) -> list[Record]:
    """The first records under this separator, as far as they can be read."""
    records = []
    with suppress(Refusal):  # raised again if this separator is chosen
        for record in islice(_split("", lines, separator), SAMPLE):
            records.append(record)
    return records


def _revealing_header(samples: dict[str, list[Record]], names: list[str]) -> list[str]:
    """The separators that reveal the names and a column of ids; else those that reveal the names; else all."""
    with_names = []
    with_ids = []
    headers = {
        separator: [cells for record in sample for cells in as_header(record)] for separator, sample in samples.items()
    }
    for separator in samples:
        if any(holds(cells, names) for cells in headers[separator]):
            with_names.append(separator)
    candidates = with_names or list(samples)
    for separator in candidates:
        if separator != SPACE and any(len(cells) > 1 and names_ids(cells) for cells in headers[separator]):
            with_ids.append(separator)
    return with_ids or candidates


def _share_of_data(rows: list[list[str]], is_data: Callable[[list[str]], bool]) -> float:
    """The share of rows that have several cells and pass the test."""
    if not rows:
        return 0.0
    return sum(len(row) > 1 and is_data(row) for row in rows) / len(rows)
