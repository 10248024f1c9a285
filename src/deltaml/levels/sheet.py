"""A table file as rows of text cells, each with its line number and id."""

import bz2
import csv
import difflib
import gzip
import io
import lzma
import math
import re
import warnings
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from deltaml.errors import Refusal
from deltaml.text import decode, number

MAX_BYTES = 256 * 2**20  # after unpacking
MAX_LINES = 5_000_000

_SAMPLE = 200  # rows from which the layout is learned
_SPACE, _GRID = " ", ""  # in place of a separator: runs of whitespace; a workbook's cells
_PACKED: dict[bytes, Callable[..., Any]] = {b"\x1f\x8b": gzip.open, b"\xfd7zXZ": lzma.open, b"BZh": bz2.open}
_ID_NAMES = (
    *("id", "mol_id", "mol id", "molid", "molecule_id", "molecule id", "name", "molecule", "filename", "file name"),
    *("file_name", "file", "path", "mol", "compound", "system", "species", "structure", "element"),
)
_BLANKS = {"nan", "na", "n/a", "#n/a", "<na>", "null", "-", "−", "–", "—"}
_SUMMARY = re.compile(r"((grand |sub)?totals?|sum|mean|average|median|count|mae|rmse):?", re.IGNORECASE)
_FAILURE = re.compile(r"fail(ed)?|error|\*+", re.IGNORECASE)
_RULE = re.compile(r"[-=_:+|,;\s]*")
_COMMENT = re.compile(r"#(?!\d+\b)")
_WORD = re.compile(r'"([^"]*)"|(\S+)')
_DECIMAL = r"(?<!\S)([-+−]?\d+[.,]\d+(?:[eEdD][-+]?\d+)?)(?!\S)"
_GAP = re.compile(r"\s{2,}|\t|" + _DECIMAL)
_GROUPED = re.compile(r"[-+−–]?[1-9]\d{0,2}([,. '’])\d{3}(?:\1\d{3})*((?!\1)[.,]\d*)?")
_EITHER = re.compile(r"[-+−–]?[1-9]\d{0,2}[,.]\d{3}")

_Record = tuple[int, list[str], str]  # line number, cells, and the line itself where whitespace separates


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


def read_sheet(
    path: Path, columns: Sequence[str | int], *, id_column: str | int | None = None, sheet: str | None = None
) -> Sheet:
    """The columns asked for by name or by position from 1. Every row is sound, or the file is refused."""
    table = scan_sheet(path, columns, id_column=id_column, sheet=sheet)
    rows = [row for row in table.rows if not row.aside]
    for row in rows:
        if row.fault:
            raise Refusal(f"{table.place(row)}: {row.fault}")
    return Sheet(table.name, table.labels, rows)


def scan_sheet(
    path: Path, columns: Sequence[str | int], *, id_column: str | int | None = None, sheet: str | None = None
) -> Sheet:
    """As `read_sheet`, but faulty rows and footers are kept, and marked."""
    names = [column for column in (*columns, id_column) if isinstance(column, str)]
    data = _load(path)
    if data.startswith(b"PK\x03\x04"):
        (name, records), separator = _worksheet(path.name, data, names, sheet), _GRID
    elif sheet is not None:
        raise Refusal(f"{path.name}: not an xlsx workbook, so it has no sheet `{sheet}`")
    else:
        name, (separator, records) = path.name, _text(path.name, data, names)

    layout, body = _layout(name, records, separator, names)
    asked = [layout.position(column) for column in columns]
    key = layout.position(id_column) if id_column is not None else layout.id_position(body, asked)
    labels = [f"`{layout.header[i]}`" if layout.header and layout.header[i] else f"column {i + 1}" for i in asked]
    return Sheet(name, labels, _rows(layout, body, key, asked))


# From a file to records


def _load(path: Path) -> bytes:
    too_large = Refusal(f"{path.name}: larger than the limit of {MAX_BYTES // 2**20} MiB for a table")
    try:
        if not path.is_file():
            raise Refusal(f"{path}: {'not a file but a folder or device' if path.exists() else 'no such file'}")
        if path.stat().st_size > MAX_BYTES:
            raise too_large
        data = path.read_bytes()
        for magic, unpack in _PACKED.items():
            if data.startswith(magic):
                with unpack(io.BytesIO(data)) as stream:
                    data = stream.read(MAX_BYTES + 1)
    except (OSError, EOFError, lzma.LZMAError, zlib.error) as error:
        raise Refusal(f"{path.name}: cannot be read: {error}") from error
    if len(data) > MAX_BYTES:
        raise too_large
    return data


def _worksheet(file: str, data: bytes, names: list[str], wanted: str | None) -> tuple[str, list[_Record]]:
    """The wanted sheet, else the first that holds the names, else the first that holds anything."""
    import openpyxl

    def cells(title: str, *, stored: bool) -> list[list[str]]:
        page = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=stored)[title]
        page.reset_dimensions()  # some programs write wrong ones
        return [[_cell_text(cell) for cell in row] for row in islice(page.iter_rows(), MAX_LINES)]

    try:
        if sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_BYTES:
            raise ValueError(f"unpacked, it is larger than the limit of {MAX_BYTES // 2**20} MiB")
        with warnings.catch_warnings(action="ignore"):
            pages = openpyxl.load_workbook(io.BytesIO(data), read_only=True).worksheets
            titles = [page.title for page in sorted(pages, key=lambda page: page.sheet_state != "visible")]
            found = []
            for title in titles if wanted is None else [titles[i] for i in _find(titles, wanted)]:
                grid = cells(title, stored=False)
                if any(cell.startswith("=") for row in grid for cell in row):
                    pairs = zip(cells(title, stored=True), grid, strict=True)
                    grid = [[value or formula for value, formula in zip(*pair, strict=True)] for pair in pairs]
                records = [(line, row, "") for line, row in enumerate(grid, 1) if any(row)]
                found.append((f"{file}, sheet {title}" if len(titles) > 1 else file, records))
                if any(sum(map(bool, row)) > 1 and _holds(row, names) for _, row, _ in records[:_SAMPLE]):
                    return found[-1]
    except Exception as error:  # a damaged workbook can raise anything in openpyxl
        raise Refusal(f"{file}: not a readable xlsx workbook: {error}") from error
    if not found:
        raise Refusal(f"{file}: no sheet `{wanted}`; it has {', '.join(titles)}")
    return max(found, key=lambda page: bool(page[1]))


def _cell_text(cell: Any) -> str:
    value = cell.value
    if value is None:
        return ""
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


def _text(file: str, data: bytes, names: list[str]) -> tuple[str, list[_Record]]:
    if b"\0" in data:
        line = data.count(b"\n", 0, data.index(b"\0")) + 1
        raise Refusal(f"{file}, line {line}: binary data or UTF-16, not UTF-8 text. Save it as CSV UTF-8 or xlsx")
    if max(data.count(b"\n"), data.count(b"\r")) > MAX_LINES:
        raise Refusal(f"{file}: longer than the limit of {MAX_LINES:,} lines for a table")
    lines = io.StringIO(_plain(decode(data)), newline=None).readlines()
    if lines and (declared := re.fullmatch(r'"?sep=([^"\n])"?[,;\s]*', lines[0], re.IGNORECASE)):
        separator, lines[0] = declared[1], "\n"
    else:
        separator = _separator(lines, names)
    return separator, list(_split(file, lines, separator))


def _split(file: str, lines: list[str], separator: str) -> Iterator[_Record]:
    """The records that hold anything. Comments stay, since a header may be one."""
    if separator == _SPACE:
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

    boxed = separator == "|" and all(text.startswith("|") for text in lines[:_SAMPLE] if "|" in text)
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
    samples: dict[str, list[_Record]] = {}
    for separator in "\t;|," + _SPACE:
        samples[separator] = []
        try:
            for record in islice(_split("", lines, separator), _SAMPLE):
                samples[separator].append(record)
        except Refusal:
            continue  # raised again if this separator is chosen
    heads = {s: [cells for record in sample for cells in _as_header(record)] for s, sample in samples.items()}
    named = [s for s in samples if any(_holds(cells, names) for cells in heads[s])] or list(samples)
    headed = [s for s in named if s != _SPACE and any(len(cells) > 1 and _names_ids(cells) for cells in heads[s])]
    tables = {s: [cells for _, cells, _ in samples[s] if not _COMMENT.match(cells[0])] for s in headed or named}
    for telling in (_has_value, _has_number, any):
        share = {s: sum(len(row) > 1 and telling(row) for row in rows) / (len(rows) or 1) for s, rows in tables.items()}
        if (best := max(share.values())) > 0.25:
            return next(s for s in share if share[s] > best / 2)
    return next(iter(tables))


# From records to columns


def _fold(name: str) -> str:
    return " ".join(name.split()).casefold()


def _find(cells: list[str], name: str) -> list[int]:
    exact = [i for i, cell in enumerate(cells) if cell == name]
    return exact or [i for i, cell in enumerate(cells) if _fold(cell) == _fold(name)]


def _holds(cells: list[str], names: Sequence[str]) -> bool:
    return all(_find(cells, name) for name in names)


def _names_ids(cells: list[str]) -> bool:
    return any(_fold(cell) in _ID_NAMES for cell in cells)


def _is_number(cell: str) -> bool:
    return cell[-1:] != "," and (not math.isnan(number(cell.replace(",", "."))) or bool(_GROUPED.fullmatch(cell)))


def _has_number(cells: list[str]) -> bool:
    return any(map(_is_number, cells))


def _has_value(cells: list[str]) -> bool:
    """Titles and footers hold years and counts, but seldom a number with a sign or a fraction."""
    return any(_is_number(cell) and not cell.isdigit() for cell in cells)


def _aligned(text: str) -> list[str]:
    """Cells parted by wide gaps and by decimal numbers, so that a name keeps its single spaces."""
    return [cell.strip() for cell in _GAP.split(text) if cell and cell.strip()]


def _as_header(record: _Record) -> list[list[str]]:
    """The ways to read a record as a header, which may be commented out or hold names with spaces."""
    _, cells, text = record
    readings = [cells, _aligned(text)] if text else [cells]
    readings = [[row[0].lstrip("# "), *row[1:]] for row in readings if row]
    return [row[1:] if text and not row[0] else row for row in readings]


@dataclass(frozen=True)
class _Layout:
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
        found = _find(self.header, column)
        if len(found) > 1:
            raise self.refusal(f"columns {found[0] + 1} and {found[1] + 1} are both named `{column}`")
        if found:
            return found[0]
        if not any(self.header):
            raise self.refusal(f"no header, so no column `{column}`. Give its position, counted from 1")
        known = {_fold(cell)[:80]: cell[:80] for cell in self.header if cell}
        nearest = difflib.get_close_matches(_fold(column), known, n=1, cutoff=0)[0]
        raise self.refusal(f"no column `{column}`; the nearest is `{known[nearest]}`")

    def id_position(self, body: list[_Record], asked: list[int]) -> int:
        for name in _ID_NAMES:
            if (found := _find(self.header, name)) and (name == "id" or found[0] not in asked):
                return self.position(name)
        for i in range(self.width):
            cells = [row[i] for _, row, _ in body[:_SAMPLE] if i < len(row) and row[i]]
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
        if self.separator == _SPACE:
            if len(cells) == width and not (self.spaced and "  " in text):
                return cells
            aligned = _aligned(text)
            return aligned if len(aligned) == width else None
        if len(cells) == width:
            return cells
        padded = (cells + [""] * width)[:width]
        if self.separator == _GRID or not any(cells[1:]):
            return padded
        filled = [cell for cell in cells if cell]
        if self.separator == "\t" and self.header and len(filled) == sum(map(bool, self.header)):
            rest = iter(filled)  # aligned with runs of tabs
            return [next(rest) if name else "" for name in self.header]
        if _has_number(cells[width:]):
            return None
        if len(cells) > width and len(cells) != self.usual and self.separator == "," and _split_number(cells):
            return None
        if len(cells) > width and not any(cells[width:]):
            return padded
        # Only remarks are missing or extra, provided that every column of numbers has its own.
        return padded if self.numeric and all(_is_number(padded[i]) for i in self.numeric) else None


def _split_number(cells: list[str]) -> bool:
    """Could two neighbouring cells be the halves of a number with a decimal comma?"""
    return bool(re.search(r",[-+−]?\d+,\d+(,|$)", ",".join(cells)))


def _layout(name: str, records: list[_Record], separator: str, names: list[str]) -> tuple[_Layout, list[_Record]]:
    """The table's shape, and its records below the titles and the header."""
    live = [i for i, (_, cells, _) in enumerate(records) if not _COMMENT.match(cells[0])]
    if not live:
        raise Refusal(f"{name}, line 1: the table is empty")
    sample = {i: records[i][1] for i in live[:_SAMPLE]}
    data = (
        [i for i, cells in sample.items() if _has_value(cells)]
        or [i for i, cells in sample.items() if _has_number(cells)]
        or list(sample)
    )
    aligned = Counter(len(_aligned(records[i][2])) for i in data if separator == _SPACE).most_common(1)
    usual, count = Counter(len(sample[i]) for i in reversed(data)).most_common(1)[0]
    if aligned and aligned[0][1] > count and aligned[0][0] > 1:
        usual = aligned[0][0]
    widths = {usual, *(width for width, _ in aligned if width > 1)}
    first = next((i for i in data if len(sample[i]) == usual and sum(map(bool, sample[i])) > 1), data[0])

    def rank(i: int, cells: list[str]) -> tuple[bool, ...] | None:
        """How much a record is like the header; None if it cannot be."""
        has_id = _names_ids(cells)
        filled = [cell for cell in cells if cell]
        fits = len(cells) in widths if separator == _SPACE else len(filled) > 1
        named = bool(names) and _holds(cells, names)
        wordy = not _has_number(filled) and not any(map(_FAILURE.fullmatch, filled))
        headed = has_id and i <= first and not _has_value(cells)
        if named or (fits and (headed or (wordy and i in sample and (i < data[0] or bool(names))))):
            return named, fits, has_id, i in sample, len(filled) >= usual - 1
        return None

    heads = [(i, cells) for i, record in enumerate(records[: max(sample) + 1]) for cells in _as_header(record)]
    ranked = [(score, -i, cells) for i, cells in heads if any(cells) and (score := rank(i, cells))]
    if ranked:
        _, back, header = max(ranked, key=lambda head: head[:2])
        while not header[-1]:
            header.pop()
        start, line, width = 1 - back, records[-back][0], len(header)
    else:
        full = (i for i, row in sample.items() if len(row) == usual and sum(map(bool, row)) > 1)
        start = min(next(full, data[0]), data[0] if _has_value(sample[data[0]]) else len(records))
        header, line, width = [], records[start][0], usual
    body = [records[i] for i in live if i >= start]
    if not body:
        raise Refusal(f"{name}, line {line}: a header, but no rows below it")

    below = [cells for _, cells, _ in body[:_SAMPLE]]
    filled = Counter(i for cells in below for i, cell in enumerate(cells[:width]) if cell)
    numbers = Counter(i for cells in below for i, cell in enumerate(cells[:width]) if _is_number(cell))
    numeric = [i for i, count in numbers.items() if 2 * count >= filled[i]]
    spaced = any(len(cells) > width == len(_aligned(text)) for _, cells, text in body if text)
    return _Layout(name, line, separator, header, width, usual, numeric, spaced), body


def _rows(layout: _Layout, body: list[_Record], key: int, asked: list[int]) -> list[Row]:
    header = [_fold(cell) for cell in layout.header]
    titles = {header[i] for i in asked} - {""} if header else set()
    id_title = header[key] if header else ""
    watched = {*titles, id_title} - {""}
    kept: list[tuple[int, list[str], str]] = []
    for line, cells, text in body:
        if not watched.isdisjoint(map(str.casefold, cells)) or (header and _fold(cells[0]) == header[0] != ""):
            folded = [_fold(cell) for cell in cells]
            if " ".join(folded).split() == " ".join(header).split():
                continue
            if id_title in folded and (id_title or titles <= {*folded}) and not _has_value(cells):
                raise Refusal(f"{layout.name}, line {line}: a second header, unlike that on line {layout.line}")
        if fitted := layout.fit(cells, text):
            kept.append((line, fitted, ""))
        else:
            fault = f"{len(cells)} cells where {layout.width} are expected, so values may have shifted"
            split = layout.separator == "," and _split_number(cells)
            kept.append((line, cells, fault + (". Decimal commas need `;` between cells" if split else "")))

    end = len(kept)
    while end > 1:
        _, cells, fault = kept[end - 1]
        remark = sum(map(bool, cells)) == 1 or (fault and layout.numeric and not _has_value(cells))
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
        and all(_split_number(c) and "." not in "".join(c[1:]) for _, c, _ in kept)
    ):
        raise layout.refusal("these commas may be decimal marks. Add a header, or put `;` between cells")

    columns = [_column(layout, kept, i) for i in asked]
    rows = []
    for n, ((line, cells, fault), *values) in enumerate(zip(kept, *columns, strict=True)):
        name = cells[key] if key < len(cells) else ""
        if name or fault or _has_number(values):  # else a row of units, or a remark
            rows.append(Row(line, name, tuple(values), fault, n >= end or bool(_SUMMARY.fullmatch(name))))
    return rows


# Decimal marks


def _reading(cell: str) -> tuple[str, str]:
    """A cell as a plain number if it is one, and the decimal mark that it proves: "." or "," or "" for neither."""
    if _EITHER.fullmatch(cell):
        return cell, ""
    if grouped := _GROUPED.fullmatch(cell):
        mark = grouped[2][0] if grouped[2] else {",": ".", ".": ","}.get(grouped[1], "")
        return cell.replace(grouped[1], "").replace(",", "."), mark
    if not _is_number(cell):
        return cell, ""
    return cell.replace(",", "."), "," if "," in cell else "." if "." in cell else ""


def _column(layout: _Layout, kept: list[tuple[int, list[str], str]], i: int) -> list[str]:
    """One column, with blanks emptied, thousands separators removed and decimal commas made points."""
    cells = ["" if fault or (row[i].lower() in _BLANKS and row[i] != "Na") else row[i] for _, row, fault in kept]
    if not re.search(r"[, '’]|\.\d{3}\.", "\n".join(cells)):
        return cells
    readings = [_reading(cell) for cell in cells]
    marks = {mark for _, mark in readings if mark}
    if not marks:
        marks = {_reading(cell)[1] for _, row, _ in kept[:_SAMPLE] for cell in row if "," in cell} - {""}
    cells = [text for text, _ in readings]
    open_cells = [n for n, (text, mark) in enumerate(readings) if not mark and _EITHER.fullmatch(text)]
    settled = (abs(number(text)) for text, mark in readings if mark or not _EITHER.fullmatch(text))
    largest = max((value for value in settled if not math.isnan(value)), default=math.inf)
    for n in open_cells:
        cell = cells[n]
        sign, whole = cell[-4], cell[:-4] + cell[-3:]
        if marks == {sign} or (sign == "." and ("," not in marks or layout.separator == _GRID)):
            cells[n] = cell.replace(",", ".")
        elif len(marks) == 1 and abs(number(whole)) < 30 * largest:  # else more likely a slip of the pen
            cells[n] = whole
        else:
            raise Refusal(
                f"{layout.name}, line {kept[n][0]}: `{cell}` may be {cell.replace(',', '.')} or {whole}. "
                "Write the column with one decimal mark, a point, and no thousands separator"
            )
    return cells
