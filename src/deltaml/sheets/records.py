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
from itertools import islice
from pathlib import Path
from typing import Any

from deltaml.errors import Refusal
from deltaml.sheets.cells import find, has_number, has_value, holds, names_ids
from deltaml.sheets.text import decode

MAX_BYTES = 256 * 2**20  # after unpacking
MAX_LINES = 5_000_000
MAX_CELLS = 50_000_000  # empty ones too

SAMPLE = 200  # rows from which the layout is learned
SPACE, GRID = " ", ""  # in place of a separator: runs of whitespace; a workbook's cells
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_TRIM = "Keep only the rows and columns that are needed"
_RULE = re.compile(r"[-=_:+|,;\s]*")
COMMENT = re.compile(r"#(?!\d+\b)")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_DECIMAL = r"(?<!\S)([-+−]?\d+[.,]\d+(?:[eEdD][-+]?\d+)?)(?!\S)"
_GAP = re.compile(r"\s{2,}|\t|" + _DECIMAL)

Record = tuple[int, list[str], str]  # line number, cells, and the line itself where whitespace separates


def read_records(path: Path, names: list[str], sheet: str | None) -> tuple[str, str, list[Record]]:
    """The table's name for messages, its separator and its records. `names` are the columns that it should hold."""
    data = _load(path)
    if data.startswith(b"PK\x03\x04"):
        name, records = _worksheet(path.name, data, names, sheet)
        return name, GRID, records
    if sheet is not None:
        raise Refusal(f"{path.name}: not an xlsx workbook, so it has no sheet `{sheet}`")
    return path.name, *_text(path.name, data, names)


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
    _, cells, text = record
    readings = [cells, aligned_cells(text)] if text else [cells]
    readings = [[row[0].lstrip("# "), *row[1:]] for row in readings if row]
    return [row[1:] if text and not row[0] else row for row in readings]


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


def _worksheet(file: str, data: bytes, names: list[str], wanted: str | None) -> tuple[str, list[Record]]:
    """The wanted sheet, else the first that holds the names, else the first that holds anything."""
    import openpyxl

    def cells(title: str, *, stored: bool) -> list[list[str]]:
        page = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=stored)[title]
        page.reset_dimensions()  # some programs write wrong ones
        grid, count = [], 0
        for row in page.iter_rows():
            grid.append(["" if cell.value is None else _cell_text(cell) for cell in row])
            check_extent(file, len(grid), count := count + len(row))
        return grid

    try:
        check_bytes(file, sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()))
        with warnings.catch_warnings(action="ignore"):
            pages = openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets
            titles = [page.title for page in sorted(pages, key=lambda page: page.sheet_state != "visible")]
            found = []
            for title in titles if wanted is None else [titles[i] for i in find(titles, wanted)]:
                grid = cells(title, stored=False)
                if any(cell.startswith("=") for row in grid for cell in row):
                    pairs = zip(cells(title, stored=True), grid, strict=True)
                    grid = [[value or formula for value, formula in zip(*pair, strict=True)] for pair in pairs]
                records = [(line, row, "") for line, row in enumerate(grid, 1) if any(row)]
                found.append((f"{file}, sheet {title}" if len(titles) > 1 else file, records))
                if any(sum(map(bool, row)) > 1 and holds(row, names) for _, row, _ in records[:SAMPLE]):
                    return found[-1]
    except Refusal:
        raise
    except Exception as error:  # a damaged workbook can raise anything in openpyxl
        raise Refusal(f"{file}: not a readable xlsx workbook: {error}") from error
    if not found:
        raise Refusal(f"{file}: no sheet `{wanted}`; it has {', '.join(titles)}")
    return max(found, key=lambda page: bool(page[1]))


def _cell_text(cell: Any) -> str:
    value = cell.value
    if cell.data_type == "f":
        return value if isinstance(value, str) else "=(array formula)"
    if cell.data_type == "n" and abs(value) < 1e15 and value == int(value):
        return str(int(value)).zfill(0 if cell.number_format.strip("0") else len(cell.number_format))
    return _plain(str(value)).strip()


def _plain(text: str) -> str:
    """Without the invisible characters that come with pasted text."""
    for odd, plain in (("\xa0", " "), ("\u202f", " "), ("\u2009", " "), ("\u200b", ""), ("\ufeff", ""), ("\x1a", "")):
        text = text.replace(odd, plain)
    return text


def _text(file: str, data: bytes, names: list[str]) -> tuple[str, list[Record]]:
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise Refusal(f"{file}, line {line}: binary data or UTF-16, not UTF-8 text. Save it as CSV UTF-8 or xlsx")
    check_extent(file, max(data.count(b"\n"), data.count(b"\r")), max(map(data.count, b",;|\t")))
    lines = io.StringIO(_plain(decode(data)), newline=None).readlines()
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\s]*', lines[0], re.IGNORECASE)):
        separator, lines[0] = declared[1], "\n"
    else:
        separator = _separator(lines, names)
    return separator, list(_split(file, lines, separator))


def _split(file: str, lines: list[str], separator: str) -> Iterator[Record]:
    """The records that hold anything. Comments stay, since a header may be one."""
    if separator == SPACE:
        for line, text in enumerate(lines, 1):
            if not _RULE.fullmatch(text):
                text = text.strip().partition(" # ")[0]
                yield line, [a or b for a, b in _WORD.findall(text)] if '"' in text else text.split(), text
        return

    start = 1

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
                yield start, list(map(str.strip, cells)), ""
            start = reader.line_num + 1
    except csv.Error as error:
        raise Refusal(f"{file}, line {start}: {error}") from error


def _separator(lines: list[str], names: list[str]) -> str:
    """Among those that reveal the names, the first that yields rows of numbers about as well as any."""
    samples: dict[str, list[Record]] = {}
    for separator in "\t;|," + SPACE:
        samples[separator] = []
        try:
            for record in islice(_split("", lines, separator), SAMPLE):
                samples[separator].append(record)
        except Refusal:
            continue  # raised again if this separator is chosen
    heads = {s: [cells for record in sample for cells in as_header(record)] for s, sample in samples.items()}
    named = [s for s in samples if any(holds(cells, names) for cells in heads[s])] or list(samples)
    headed = [s for s in named if s != SPACE and any(len(cells) > 1 and names_ids(cells) for cells in heads[s])]
    tables = {s: [cells for _, cells, _ in samples[s] if not COMMENT.match(cells[0])] for s in headed or named}
    for telling in (has_value, has_number, any):
        share = {s: sum(len(row) > 1 and telling(row) for row in rows) / (len(rows) or 1) for s, rows in tables.items()}
        if (best := max(share.values())) > 0.25:
            return next(s for s in share if share[s] > best / 2)
    return next(iter(tables))
