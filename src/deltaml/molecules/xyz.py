"""XYZ files: plain, extended, and the dialect of raw QM9."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltaml.molecules.checks import (
    MAX_ATOMS,
    MAX_FRAME_CHARACTERS,
    MAX_FRAME_LINES,
    MIN_VACUUM,
    PERIODIC,
    Fault,
    Frame,
    check_size,
    endless,
    quoted,
    vacuum,
)
from deltaml.molecules.declarations import (
    ATOMIC_CHARGES,
    ATOMIC_MOMENTS,
    read_atomic_states,
    read_smiles_charge,
    read_state_keys,
)
from deltaml.sheets.text import number

_ELEMENTS = {symbol.lower(): z for z, symbol in enumerate(chemical_symbols) if z} | {"d": 1, "t": 1}
_LABEL = re.compile(r"([a-z]{1,2})(?:[_-]?\d+[a-z']?|\(\d+\))?|(\d{1,3})(?:\.0*)?")
_COUNT = re.compile(r"\s*([0-9]+)[\s,;]*(?:atoms?\s*|[#!].*)?", re.IGNORECASE)
_FILLER = re.compile(r"\s*+(?:[#!].*|\$?end\s*|[>*=,;\x1a\s-]*+)", re.IGNORECASE)

CLASH = "two values under one key"
"""How a stored value begins if its key came twice, as `E=` and `e=` do. It is then no number."""

# A key holds a letter, and commas only in parentheses, as in `6-31g(d,p)`.
_KEY = r"""(?=[\d_.+-]{0,20}+[^\W\d])\w(?:[^\s=,;|"()]{1,99}+|\([^\s=()]{0,30}+\)){0,9}+"""
_STATE_KEY = r"(?:[a-z]{1,12}_){0,2}(?:charge|chrg|chg|mult|multiplicity|spin|uhf|magmom)"
_COLON_KEY = rf"id|name|energy|gnorm|units?|(?:[a-z]{{1,12}}_)?smiles|{_STATE_KEY}"
# A state in words, as in `charge 1 multiplicity 2`.
_SPACED_STATE = re.compile(rf"(?<![^\s,;(])({_STATE_KEY})\s++([+-]?\d{{1,2}})(?![^\s,;)])", re.IGNORECASE)
# A key (bare, quoted, or a known word before a colon), then a value (quoted, in braces or brackets, or one word).
_PAIR = re.compile(
    rf"""(?<![^\s,;|(#])
    (?: ({_KEY}) \s*+= | "([^"]*+)" \s*+= | ({_COLON_KEY}) \s*+: )
    (?: \s++(?!{_KEY}=) )?
    (?: "((?:[^"\\]|\\.)*+)" | '([^']*+)' | \{{([^{{}}]*+)\}}
      | (\[[^=:]*\](?!\S)|(?:[^\s,;]++|[,;](?!\s|$|{_KEY}=))*+) )
    """,
    re.VERBOSE | re.IGNORECASE,
)
# A SMILES string is a name, though it may hold "=".
_SMILES = re.compile(r"(?:\[[^\s=\[\]]{1,20}+\]|[BCNOPSFIHbcnopslr\d@+%\[\]()#/\\.-]|=(?=[A-Z\[/\\]))++")
_CHARGE_AND_SPIN = re.compile(r"([+-]?[0-9])[\s,]++([1-9])")
# Placeholders, step counters, programs' boilerplate, and lines that hold an energy or only numbers.
_NOT_A_NAME = re.compile(
    r"""^(?: none|null|n/?a|untitled|unnamed|unknown|title|comment|molecule|geometry|structure|xyz|symmetry\ \w+
           | title\ card\ required | [\W_]++ | [+-]\d++ | (?:frame|step|cycle|iteration)[\s:]++\d++ )$
    | \b(?:generated|created|written|produced|exported|converted)\ (?:by|with|from|using)\b
    | \b(?:coordinates|xyz\ file|scf\ done)\b | ^optimi[sz]ed\ (?:geometry|structure)$
    | (?<![^\s:])(?:[-−]\d++\.\d|\d++\.\d{4}) | ^[+\d.e\s-]*\.[+\d.e\s-]*+$(?<=\d)""",
    re.VERBOSE | re.IGNORECASE,
)
_MAX_TITLE = 500
_ESCAPE = re.compile(r'\\([\\"])')  # Other backslashes stay, since ASE writes those of a SMILES or a path as they are.
_UNIT_KEYS = ("unit", "units", "length_unit", "length_units")
_STRUCTURAL_KEYS = ("id", "name", "properties", "lattice", "pbc", *_UNIT_KEYS)
_UNITS = dict.fromkeys(("angstrom", "angstroms", "ångström", "ang", "å"), "angstrom") | dict.fromkeys(
    ("bohr", "bohrs", "a0"), "bohr"
)
_POSITIONS = ("pos", "positions")
_QM9_KEYS = "index a b c mu alpha homo lumo gap r2 zpve u0 u h g cv".split()  # noqa: SIM905


class _Layout(NamedTuple):
    """The columns of an atom line: of the element, of x, and of each array of charges or magnetic moments.

    `vectors` has the name and first column of each other array of three real numbers. `width` counts all columns.
    """

    species: int
    x: int
    states: dict[str, slice]
    vectors: tuple[tuple[str, int], ...] = ()
    width: int = 4


_PLAIN = _Layout(species=0, x=1, states={})


def parse(lines: Iterable[str]) -> Iterator[Frame]:
    """Each frame of a file. A frame runs up to the next count line, so a faulty one costs no other."""
    start, count, comment, length = 0, "", "", 0
    body: list[str] = []
    places: list[int] = []
    for place, line in enumerate(lines, 1):
        if count and place == start + 1:
            comment = line
        elif match := _COUNT.fullmatch(line):
            if count or body:
                yield _frame(start, count, comment, body, places)
            start, count, comment, body, places, length = place, match[1], "", [], [], 0
        elif (length := length + len(line)) > MAX_FRAME_CHARACTERS or place - start > MAX_FRAME_LINES:
            yield endless(start or 1)
            return
        elif len(body) <= MAX_ATOMS + 3 and not _FILLER.fullmatch(line):
            body.append(line)
            places.append(place)
    if count or body:
        yield _frame(start, count, comment, body, places)


def _frame(start: int, count: str, comment: str, body: list[str], places: list[int]) -> Frame:
    if not count:
        return Frame(places[0], fault=(places[0], f"expected the number of atoms, found {quoted(body[0])}"))
    frame = Frame(start)
    size = int(count[:20])
    if not comment.strip() and len(body) > size and not _is_atom(body[0]):  # A blank line came before the comment.
        comment, body, places = body[0], body[1:], places[1:]
    try:
        is_qm9 = read_comment(frame, comment.strip(), start + 1)
        check_size(size, start)
        if len(body) < size:
            hint = "; the comment line seems to be missing" if _is_atom(comment) else ""
            raise Fault(start, f"{size} atoms announced, {len(body)} found{hint}")
        frame.atom_lines = places[:size]
        _read_atoms(frame, body[:size])
        for index, line in enumerate(body[size:]):
            if _is_atom(line):
                raise Fault(places[size + index], f"an atom line beyond the count of {size} on line {start}")
            if not is_qm9 or index > 2:
                raise Fault(places[size + index], f"expected the next number of atoms, found {quoted(line)}")
            if index:  # The lines are frequencies, SMILES and InChI, each identifier before and after relaxation.
                key, words = "inchi" if line.startswith("InChI") else "smiles", line.split()
                frame.info |= {key: words[0], f"{key}_relaxed": words[-1]}
        check_isolated(frame, start + 1)
        read_smiles_charge(frame, comment)
    except Fault as fault:
        frame.fault = fault.args
    return frame


def read_comment(frame: Frame, comment: str, line: int) -> bool:
    """Fill in the title, values and unit. Returns whether this is a frame of raw QM9."""
    info, words = frame.info, comment.split()
    if len(words) == len(_QM9_KEYS) + 1 and words[0].lower() in ("gdb", "gdb9") and words[1].isdecimal():
        info.update(zip(_QM9_KEYS, words[1:], strict=True))
        frame.title = f"dsgdb9nsd_{words[1]:0>6}"
        return True
    if ("=" in comment or ":" in comment) and not _SMILES.fullmatch(comment):
        info |= stored_values(map(_key_and_value, _PAIR.findall(comment)), line)
    if info:
        read_declarations(frame, line)
    elif match := _CHARGE_AND_SPIN.fullmatch(comment):
        info["charge"], info["multiplicity"] = match.groups()
    elif "." in comment and not math.isnan(number(comment)):
        info["energy"] = comment
    elif len(comment) <= _MAX_TITLE and not _NOT_A_NAME.search(comment):
        frame.title = comment
    if spaced := [(key, value) for key, value in _SPACED_STATE.findall(comment) if key.lower() not in info]:
        info |= stored_values(spaced, line)
        read_state_keys(frame, line)
    return False


def _key_and_value(groups: tuple[str, ...]) -> tuple[str, str]:
    in_double_quotes, *other_forms = groups[3:]
    value = _ESCAPE.sub(r"\1", in_double_quotes) if in_double_quotes else "".join(other_forms)
    return "".join(groups[:3]), value.strip()


def stored_values(pairs: Iterable[tuple[str, str]], line: int) -> dict[str, str]:
    """The values under lower-case keys. A key with two values holds neither, which matters only if it is used."""
    values: dict[str, str] = {}
    firsts: dict[str, tuple[str, str]] = {}
    for key, value in pairs:
        name = key.lower()
        first_key, first_value = firsts.setdefault(name, (key, value))
        if value == first_value or number(value) == number(first_value):
            values.setdefault(name, value)
            continue
        values[name] = f"{CLASH}, {first_key}={first_value} and {key}={value}. Keys ignore case: rename one"
        if name in _STRUCTURAL_KEYS:
            raise Fault(line, values[name])
    return values


def stored_vectors(pairs: Iterable[tuple[str, np.ndarray]]) -> dict[str, np.ndarray]:
    """Copies under lower-case names, with NaN for what is not finite. A name with two arrays holds only NaN."""
    vectors: dict[str, np.ndarray] = {}
    for key, array in pairs:
        values = np.where(np.isfinite(array), array, np.nan).astype(float)
        first = vectors.setdefault(key.lower(), values)
        if first is not values and not np.array_equal(first, values, equal_nan=True):
            first[:] = np.nan
    return vectors


def read_declarations(frame: Frame, line: int) -> None:
    """Act on the keys that declare charge, spin, unit and periodicity."""
    read_state_keys(frame, line)
    for key in _UNIT_KEYS:  # A unit that is no length belongs to the energies.
        frame.unit = frame.unit or _UNITS.get(frame.info.get(key, "").lower())
    if re.search("[Tt1]", frame.info.get("pbc", "")):
        raise Fault(line, PERIODIC)


def check_isolated(frame: Frame, line: int) -> None:
    """A `Lattice` without `pbc` is periodic, unless it is a box with ample vacuum around the molecule."""
    lattice = frame.info.get("lattice", "")
    if "pbc" in frame.info or not re.search("[1-9]", lattice):
        return
    cell = np.array([number(word) for word in re.findall(r"[^\s,\[\]]+", lattice)])
    frame.vacuum = vacuum(frame.positions, cell.reshape(3, 3)) if len(cell) == 9 else 0
    if frame.vacuum <= MIN_VACUUM:
        raise Fault(line, PERIODIC)


def _read_atoms(frame: Frame, lines: list[str]) -> None:
    layout = _layout(frame.info["properties"]) if "properties" in frame.info else _PLAIN
    if not layout:
        raise Fault(frame.line + 1, "Properties= must list species:S:1 (or Z:I:1) and pos:R:3")
    species = layout.species
    x = layout.x
    rows = [line.split() for line in lines]
    try:
        numbers = [_element(row[species]) for row in rows]
        words = [word for row in rows for word in row[x : x + 3]]
        coordinates = list(map(float, words))
        plain = all(numbers) and len(words) == 3 * len(rows) and "_" not in "".join(words)
    except ValueError, IndexError:
        plain = False
    if not plain:
        atoms = [read_atom(line, place, species, x) for line, place in zip(lines, frame.atom_lines, strict=True)]
        numbers, coordinates = [z for z, _ in atoms], [value for _, position in atoms for value in position]
    if "properties" not in frame.info and len(rows) > 1 and all(map(_has_code_column, rows, numbers, strict=True)):
        cause = "the second column looks like a nuclear charge or a flag, not x. Name the columns with Properties="
        raise Fault(frame.atom_lines[0], cause)
    frame.numbers, frame.positions = np.array(numbers), np.array(coordinates).reshape(-1, 3)
    arrays = {name: _state_column(frame, rows, name, span) for name, span in layout.states.items()}
    read_atomic_states(frame, arrays, frame.line + 1)
    if layout.vectors:
        frame.vectors = _read_vectors(rows if plain else [_fields(line, layout.width) for line in lines], layout)


def _read_vectors(rows: list[list[str]], layout: _Layout) -> dict[str, np.ndarray]:
    """A short row gives only NaN, since it does not show which of its columns is missing."""
    rows = [row if len(row) >= layout.width else ["nan"] * layout.width for row in rows]
    return stored_vectors(
        (name, _numbers([word for row in rows for word in row[start : start + 3]]).reshape(-1, 3))
        for name, start in layout.vectors
    )


def _numbers(words: list[str]) -> np.ndarray:
    """The numbers in any spelling, of which the plain one is read fastest."""
    if "_" not in "".join(words):
        with suppress(ValueError):
            return np.array(words, float)
    return np.array([_real(word) for word in words])


def _real(word: str) -> float:
    """A number of an atom line, which may have a decimal comma."""
    return number(word.replace(",", "."))


def _fields(line: str, needed: int) -> list[str]:
    """The words of an atom line. Commas part them only if spaces and semicolons give too few."""
    words = [word for word in (word.strip(",") for word in line.replace(";", " ").split()) if word]
    return line.replace(",", " ").split() if len(words) < needed and "." in line else words


def _state_column(frame: Frame, rows: list[list[str]], name: str, span: slice) -> list[list[float]]:
    """The atoms' charges or magnetic moments."""
    for row, place in zip(rows, frame.atom_lines, strict=True):
        if len(row) < span.stop:
            raise Fault(place, f"no value for `{name}`, which Properties= lists")
    return [[number(word) for word in row[span]] for row in rows]


def read_atom(line: str, place: int, species: int, x: int) -> tuple[int, list[float]]:
    """One atom, in any spelling: with commas or semicolons between fields, decimal commas, or other exponents."""
    needed = max(species + 1, x + 3)
    words = _fields(line, needed)
    if len(words) < needed:
        raise Fault(place, f"expected an element and three coordinates, found {quoted(line)}")
    if not (z := _element(words[species])):
        raise Fault(place, f"unknown element {quoted(words[species])}")
    position = [_real(word) for word in words[x : x + 3]]
    for word, value in zip(words[x:], position, strict=False):
        if math.isnan(value):
            raise Fault(place, f"the coordinate {quoted(word)} is not a finite number")
    return z, position


def _is_atom(line: str) -> bool:
    try:
        return bool(read_atom(line, 0, 0, 1))
    except Fault:
        return False


def _has_code_column(row: list[str], z: int) -> bool:
    """Whether a row reads `C 6.0 x y z`, as for GAMESS, or `C 0 x y z`, as for Gaussian."""
    return len(row) == 5 and row[1] in ("0", "-1", str(z), f"{z}.", f"{z}.0") and all("." in word for word in row[2:])


@lru_cache(maxsize=4096)
def _element(label: str) -> int:
    """The atomic number of `Cl`, `CL`, `cl2` or `17`, else 0."""
    if not (match := _LABEL.fullmatch(label.lower())):
        return 0
    z = _ELEMENTS.get(match[1], 0) if match[1] else int(match[2])
    return z if z < len(chemical_symbols) else 0


@lru_cache(maxsize=64)
def _layout(properties: str) -> _Layout | None:
    """The columns, from extended XYZ's list of name:type:width."""
    if not re.fullmatch(r"(?:[^:]++:[a-z]:[0-9]{1,4}(?::|$))++", properties := properties.lower()):
        return None
    fields, columns, column = properties.split(":"), {}, 0
    vectors = []
    for name, kind, width in zip(fields[::3], fields[1::3], map(int, fields[2::3]), strict=False):
        columns[name, width] = column
        if (kind, width) == ("r", 3) and name not in _POSITIONS:
            vectors.append((name, column))
        column += width
    species = [columns[name, 1] for name in ("species", "symbols", "element", "z", "numbers") if (name, 1) in columns]
    x = [columns[name, 3] for name in _POSITIONS if (name, 3) in columns]
    states = {
        name: slice(start, start + width)
        for (name, width), start in columns.items()
        if name in (*ATOMIC_CHARGES, *ATOMIC_MOMENTS)
    }
    return _Layout(species[0], x[0], states, tuple(vectors), column) if species and x else None
