"""Our CSV text, in which the user's text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

_FORMULA = re.compile(r"(?!'*-\d+(\.\d+)?\Z)'*(\s*[-=+@]|[\t\r])")  # also behind apostrophes, so that it can be undone
_SEPARATOR = re.compile(r'[",;\t\r\n]')  # spreadsheets split at more than `csv.writer` quotes


def as_csv(rows: Iterable[Sequence[Any]]) -> str:
    """NaN and None are blank, and text that a spreadsheet would run as a formula gets a leading apostrophe."""
    lines = [",".join(map(_cell, row)) or '""' for row in rows]
    return "".join(line + "\n" for line in lines)


def original_text(cell: str) -> str:
    """A cell without the apostrophe that `as_csv` may have given it."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def _cell(value: Any) -> str:
    if isinstance(value, float):
        return "" if value != value else f"{value:.13g}"
    if not isinstance(value, str):
        return "" if value is None else str(value)
    text = f"'{value}" if _FORMULA.match(value) else value
    return '"' + text.replace('"', '""') + '"' if _SEPARATOR.search(text) else text
