"""A column of a table, joined to molecules by id."""

import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from deltaml.errors import Refusal
from deltaml.sheets.sheet import Row, Sheet, scan_sheet
from deltaml.sheets.text import number

_PROTECTED = re.compile(r"^'(?='*\s*[-=+@])")
_EXTENSION = re.compile(r"\.((ext)?xyz|sdf?|mol2?|pdb|log|out|com|gjf|inp|mop|arc|fchk)(\.(gz|xz|bz2))?$", re.I)


class Note(NamedTuple):
    """Why a molecule is dropped, or a row unused."""

    place: str
    id: str
    cause: str


@dataclass(frozen=True)
class Column:
    """`cells`, `places` and `values` have one item for each molecule, in the molecules' order."""

    cells: list[str]  # "" where the row is absent or the cell blank
    places: list[str]  # "" where the row is absent
    values: np.ndarray  # NaN where absent, blank or not a number
    faults: dict[int, Note]  # by molecule: a cell that is not a number, or a row whose cells may have shifted
    unmatched: list[Note]  # rows whose id has no molecule


def join_column(
    path: Path, column: str | int, ids: Sequence[str], *, id_column: str | int | None = None, sheet: str | None = None
) -> Column:
    """The cells of `column`, a header name or a position from 1, for the molecules called `ids`."""
    table = scan_sheet(path, [column], id_column=id_column, sheet=sheet)
    known = set(ids)
    rows = _rows_by_id(table, known)
    matches, ambiguous = _match(rows, known)
    if not matches:
        raise _no_match(table, list(rows), ids)

    cells = [""] * len(ids)
    places = [""] * len(ids)
    values = np.full(len(ids), np.nan)
    faults = {}
    for i, molecule in enumerate(ids):
        if molecule not in matches:
            continue
        row = rows[matches[molecule]]
        cells[i] = row.cells[0]
        places[i] = table.place(row)
        values[i] = number(cells[i])
        if row.fault:
            faults[i] = Note(places[i], molecule, row.fault)
        elif cells[i] and math.isnan(values[i]):
            faults[i] = Note(places[i], molecule, f"{table.labels[0]} is not a number: {cells[i]}")

    used = set(matches.values())
    unmatched = [
        Note(table.place(row), row.id, row.fault or ambiguous.get(row.id, "no molecule with that id"))
        for row in table.rows
        if row.id not in used and not row.aside
    ]
    return Column(cells, places, values, faults, unmatched)


def _rows_by_id(table: Sheet, known: set[str]) -> dict[str, Row]:
    rows: dict[str, Row] = {}
    for row in table.rows:
        may_conflict = not row.aside and (not row.fault or row.id in known)
        if not row.id or (row.id in rows and not may_conflict):
            continue
        first = rows.setdefault(row.id, row)
        if first.cells != row.cells and number(first.cells[0]) != number(row.cells[0]):
            one, other = (each.fault or f"`{each.cells[0]}`" for each in (first, row))
            raise Refusal(
                f"{table.name}, lines {first.line} and {row.line}: `{row.id}` has conflicting values in "
                f"{table.labels[0]}: {one} and {other}. Keep one row"
            )
    return rows


def _spellings(name: str) -> list[str]:
    """What a row's id may stand for, closest first: itself, then ever shorter ends of it as a path."""
    name = _PROTECTED.sub("", name)
    parts = [name] if "=" in name else re.split(r"[/\\]", name)[-20:]  # the slashes of SMILES and InChI are no path
    ends = [name, *("/".join(parts[i:]) for i in range(len(parts)))]
    return [spelling for end in ends for spelling in (end, _EXTENSION.sub("", end))]


def _caseless(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def _match(names: Iterable[str], known: set[str]) -> tuple[dict[str, str], dict[str, str]]:
    """The row id of each molecule that has one, and why other row ids that came close were left out."""
    matches = {name: name for name in names if name in known}
    left = [name for name in names if name not in known]
    ambiguous: dict[str, str] = {}
    folds: tuple[Callable[[str], str], ...] = (str, _caseless)
    for fold in folds:
        if not left:
            break
        molecules = defaultdict(list)  # by folded id
        claims = defaultdict(list)  # the row ids that may mean each molecule
        for molecule in sorted(known):
            molecules[fold(molecule)].append(molecule)
        pending = left
        left = []
        for name in pending:
            found = next((molecules[key] for key in map(fold, _spellings(name)) if key in molecules), [])
            if len(found) > 1:
                ambiguous[name] = f"the id may mean `{found[0]}` or `{found[1]}`"
            elif found:
                claims[found[0]].append(name)
            else:
                left.append(name)
        for molecule, rivals in claims.items():
            if len(rivals) == 1 and molecule not in matches:
                matches[molecule] = rivals[0]
            else:
                ambiguous.update(dict.fromkeys(rivals, f"the id may mean `{molecule}`, but so may another row's"))
    return matches, ambiguous


def _no_match(table: Sheet, names: list[str], ids: Sequence[str]) -> Refusal:
    def some(items: Sequence[str]) -> str:
        return ", ".join(f"`{item[:60]}`" for item in items[:3]) or "none"

    def numerals(items: Sequence[str]) -> set[str]:
        return {item.lstrip("0") for item in items if item.isdigit()}

    remedy = "If the ids are in another column, say which with `id_column`"
    if numerals(names) & numerals(ids):
        remedy = "One side has lost its leading zeros, as spreadsheets do to ids that are not stored as text"
    place = table.place(table.rows[0]) if table.rows else table.name
    return Refusal(f"{place}: no row matches a molecule. Rows have ids {some(names)}; molecules {some(ids)}. {remedy}")
