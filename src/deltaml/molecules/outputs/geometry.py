"""Tables of coordinates.

cclib is given only the table: on a whole file, version 1.8 raises at a job that was cut short and at ORCA 6. The tables
of Molpro, NWChem and xtb are read here, because cclib takes a nuclear charge that a pseudopotential has lowered for the
atomic number, and drops xtb's elements of two letters.
"""

import io
import logging
import re
from typing import NamedTuple

import numpy as np
from ase.data import atomic_numbers

from deltaml.molecules.checks import Fault

COORDINATES = r" +(?P<x>-?\d+\.\d+) +(?P<y>-?\d+\.\d+) +(?P<z>-?\d+\.\d+)"
_UNREADABLE = "the table of coordinates cannot be read"


class Geometry(NamedTuple):
    """Atomic numbers, which are 0 for ghost atoms, and positions in ångström. `line` is that of the table's start."""

    numbers: np.ndarray
    positions: np.ndarray
    line: int
    first_atom_line: int


def through_cclib(parser_name: str, table: re.Match[str] | None, heading: str = "") -> Geometry | None:
    """Read a match whose group `atoms` has one line an atom. `heading` is what cclib must see before the table."""
    if not table:
        return None
    try:
        from cclib import parser
    except ImportError:
        raise Fault(1, "reading this output needs cclib. Install it with `pip install cclib`") from None
    try:
        stream = io.StringIO(f"{heading}{table[0]}\n\n\n")
        data = getattr(parser, parser_name)(stream, loglevel=logging.CRITICAL).parse()
        numbers, positions = data.atomnos, data.atomcoords[-1]
    except Exception:  # A damaged table can raise anything in cclib.
        raise Fault(_line(table), _UNREADABLE) from None
    return _geometry(table, np.array(numbers), np.array(positions, float))


def from_rows(table: re.Match[str], row: str, scale: float = 1.0) -> Geometry:
    """Read a match whose group `atoms` has one line an atom.

    The pattern `row` has the groups `label`, `x`, `y`, `z` and perhaps `charge`. `scale` converts to ångström.
    """
    numbers, positions = [], []
    for line in table["atoms"].splitlines():
        atom = re.match(row, line)
        if not atom:
            raise Fault(_line(table), _UNREADABLE)
        charge = atom.groupdict().get("charge")
        numbers.append(_atomic_number(atom["label"], float(charge) if charge else None))
        positions.append([float(atom[axis]) for axis in "xyz"])
    return _geometry(table, np.array(numbers), scale * np.array(positions))


def _atomic_number(label: str, nuclear_charge: float | None) -> int:
    """The element that a label such as `Cl2` or `Ha` starts with. The charge is lower under a pseudopotential."""
    symbols = (label[:2].capitalize(), label[:1].upper())
    candidates = [atomic_numbers[symbol] for symbol in symbols if symbol in atomic_numbers]
    if nuclear_charge == 0 or label.lower().startswith("bq") or not candidates:
        return 0
    return next((number for number in candidates if number == nuclear_charge), candidates[0])


def _geometry(table: re.Match[str], numbers: np.ndarray, positions: np.ndarray) -> Geometry:
    count = table["atoms"].count("\n")
    if numbers.shape != (count,) or positions.shape != (count, 3):
        raise Fault(_line(table), _UNREADABLE)
    return Geometry(numbers, positions, _line(table), _line(table, "atoms"))


def _line(table: re.Match[str], group: int | str = 0) -> int:
    return table.string.count("\n", 0, table.start(group)) + 1
