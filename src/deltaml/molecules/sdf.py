"""SDF and MOL files, V2000 and V3000."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from ase.data import chemical_symbols

from deltaml.molecules.checks import (
    MAX_FRAME_CHARACTERS,
    MAX_FRAME_LINES,
    ORDINARY_BONDS,
    Fault,
    Frame,
    bond_stretches,
    check_size,
    endless,
    quoted,
)
from deltaml.molecules.declarations import alternatives, read_smiles_charge
from deltaml.molecules.xyz import check_isolated, read_atom, read_comment, read_declarations
from deltaml.sheets.text import number

_VERSION = re.compile(r"[\d\s]{6,40}V([23])000\s*", re.IGNORECASE)
_COORDINATES = re.compile(r"([ \d-]{5}\.\d{4})" * 3 + "( .*)")
_FIELD = re.compile(r">[^<]*+<(.+)>|>.*?\b(DT\d+)")
_ATOM_BLOCK_CHARGES = {1: 3, 2: 2, 3: 1, 5: -1, 6: -2, 7: -3}
_ATOM_BLOCK_DOUBLET = 4
_RADICALS = {0: (0, 0), 1: (2, 0), 2: (1, 1), 3: (2, 2)}  # RAD: the bonds that it replaces, its unpaired electrons
_AROMATIC = 4
_BOND_ORDERS = {1: 1, 2: 2, 3: 3, _AROMATIC: 1, 9: 0, 10: 0}  # The last two are dative and hydrogen bonds.
_PI_BONDS = ((0.82, 2), (0.88, 1), (0.96, 0.5))  # By length over the sum of radii: triple, double, delocalised
# The elements that take implicit hydrogens, with their valence electrons.
_VALENCE_ELECTRONS = {
    5: 3,
    6: 4,
    7: 5,
    8: 6,
    9: 7,
    14: 4,
    15: 5,
    16: 6,
    17: 7,
    32: 4,
    33: 5,
    34: 6,
    35: 7,
    52: 6,
    53: 7,
}

Line = tuple[int, str]


@dataclass(slots=True)
class _Atom:
    """An atom at `line`. `stated` holds what the file says of it: CHG, RAD and VAL, where 0 says nothing."""

    line: int
    z: int
    position: list[float]
    stated: dict[str, int]
    bonds: list[int] = field(default_factory=list)


def parse(lines: Iterable[str]) -> Iterator[Frame]:
    """Each record of a file. A record runs up to `$$$$`, so a faulty one costs no other."""
    record: list[Line] = []
    length = 0
    for place, line in enumerate(lines, 1):
        if line.lstrip().startswith("$$$$"):
            yield from _frames(record)
            title = line.strip().lstrip("$")  # Files without a final newline, once joined, have the next title here.
            record, length = [(place, title)] if title else [], 0
        elif (length := length + len(line)) <= MAX_FRAME_CHARACTERS and len(record) < MAX_FRAME_LINES:
            record.append((place, line))
        else:
            yield endless(place - len(record))
            return
    yield from _frames(record)


def _frames(record: list[Line]) -> Iterator[Frame]:
    """The record's frame, unless the record is blank."""
    if any(text.strip(" \t\x1a") for _, text in record):
        frame = Frame(record[0][0])
        try:
            _read_record(frame, record)
        except Fault as fault:
            frame.fault = fault.args
        yield frame


def _read_record(frame: Frame, record: list[Line]) -> None:
    # The counts are on line 4, but editors add and strip blank lines before it. Old files name no version.
    end = next((index for index, (_, text) in enumerate(record) if text.split() == ["M", "END"]), len(record))
    start = next((index for index, (_, text) in enumerate(record[:end]) if _VERSION.fullmatch(text)), 3)
    header = [text for _, text in record[:start]]
    if any(text.strip() for text in header[:-3]) and sum(bool(text.strip()) for text in header) > 3:
        raise Fault(frame.line, f"expected a header of three lines before the counts on line {record[start][0]}")
    title = next((text.strip() for text in header[:-2] if text.strip()), "")
    read_comment(frame, title, frame.line)
    if not start < end < len(record):
        raise Fault(record[-1][0], "the record ends without a counts line and `M  END`: cut short, or not a MOL file")
    _read_fields(frame, record[end + 1 :])
    table = [line for line in record[start:end] if line[1].strip()] or [record[start]]
    indexed, bonds = (_v3000 if "V3000" in table[0][1].upper() else _v2000)(table)
    atoms, rank = list(indexed.values()), {index: rank for rank, index in enumerate(indexed)}
    frame.numbers, frame.positions = np.array([a.z for a in atoms]), np.array([a.position for a in atoms])
    frame.atom_lines = [atom.line for atom in atoms]
    pairs = [(rank[first], rank[second]) for first, second in bonds]
    _check_not_drawing(frame, atoms, pairs, " ".join(header[-2:-1]))
    check_isolated(frame, frame.line)
    if not any(atom.stated["CHG"] for atom in atoms):
        read_smiles_charge(frame, title)
    _read_state(frame, atoms, pairs)


def _read_fields(frame: Frame, lines: list[Line]) -> None:
    """Store each `> <name>` with the lines below it."""
    fields: list[tuple[int, str, list[str]]] = []
    for place, text in lines:
        if match := _FIELD.match(text.lstrip()):
            fields.append((place, (match[1] or match[2]).strip().lower(), []))
        elif text.split() == ["M", "END"]:
            raise Fault(place, "a second molecule in one record. End each with a line of $$$$")
        elif fields and text.strip():
            fields[-1][2].append(text.strip())
    values: dict[str, str] = {}
    for place, name, texts in fields:
        if values.setdefault(name, value := "\n".join(texts)) != value:
            raise Fault(place, f"the field {quoted(name)} is given twice, with different values")
    frame.info |= values
    read_declarations(frame, fields[0][0] if fields else frame.line)


def _integers(words: Iterable[str], line: Line, expected: str) -> list[int]:
    """Whole numbers, where a blank is 0."""
    try:
        return [int(word.strip()[:9] or 0) for word in words]
    except ValueError:
        raise Fault(line[0], f"expected {expected}, found {quoted(line[1])}") from None


def _columns(line: Line, count: int, expected: str) -> list[int]:
    """The first numbers of a line. They are three characters wide and may touch, unless spacing was lost."""
    text = line[1]
    aligned = re.match(rf"(?:  \d| \d\d|\d\d\d){{{count}}}", text)
    words = re.findall("...", aligned[0]) if aligned else [*text.split(), *"?" * count][:count]
    return _integers(words, line, expected)


def _v2000(table: list[Line]) -> tuple[dict[int, _Atom], list[tuple[int, int]]]:
    size, bond_count = _columns(table[0], 2, "the numbers of atoms and bonds")
    check_size(size, table[0][0])
    end = 1 + size + bond_count
    if bond_count < 0 or len(table) < end:
        raise Fault(table[0][0], f"{size} atoms and {bond_count} bonds announced, {len(table) - 1} lines found")
    atoms = {index: _v2000_atom(line) for index, line in enumerate(table[1 : 1 + size], 1)}
    bonds = [_bond(atoms, line, *_columns(line, 3, "a bond")) for line in table[1 + size : end]]
    if table[end:] and re.fullmatch(r"[\d\s.-]+(?:[A-Za-z]{1,2}[\d\s-]*)?", table[end][1]):
        raise Fault(table[end][0], f"a line beyond the {size} atoms and {bond_count} bonds of line {table[0][0]}")
    properties = [line for line in table[end:] if line[1].split()[:2] in (["M", "CHG"], ["M", "RAD"])]
    if properties:  # They replace all charges and radicals of the atom block.
        for atom in atoms.values():
            atom.stated |= {"CHG": 0, "RAD": 0}
    for line in properties:
        _, key, *words = line[1].split()
        count, *pairs = _integers(words, line, "whole numbers") or [-1]
        if len(pairs) != 2 * count or not atoms.keys() >= set(pairs[::2]):
            raise Fault(line[0], f"expected a count, then pairs of an atom and its value, found {quoted(line[1])}")
        for index, value in zip(pairs[::2], pairs[1::2], strict=True):
            atoms[index].stated[key] = value
    return atoms, bonds


def _v2000_atom(line: Line) -> _Atom:
    place, text = line
    text = " ".join(match.groups()) if (match := _COORDINATES.match(text)) else text  # Wide coordinates touch.
    z, position = read_atom(text, place, 3, 0)
    _, code, _, _, _, valence = _integers([*text.split()[4:], *"000000"][:6], line, "whole numbers after the element")
    stated = {"CHG": _ATOM_BLOCK_CHARGES.get(code, 0), "RAD": 2 * (code == _ATOM_BLOCK_DOUBLET)}
    return _Atom(place, z, position, stated | {"VAL": -1 if valence == 15 else valence})


def _v3000(table: list[Line]) -> tuple[dict[int, _Atom], list[tuple[int, int]]]:
    blocks = _v3000_blocks(table[1:])
    counts = next((line for line in blocks.get("CTAB", []) if line[1].startswith("COUNTS")), table[0])
    size, bond_count = _integers([*counts[1].split(), "?", "?"][1:3], counts, "the numbers of atoms and bonds")
    check_size(size, counts[0])
    atoms, bonds = {}, []
    for line in blocks.get("ATOM", []):
        z, position = read_atom(line[1], line[0], 1, 2)
        stated = {"CHG": "", "RAD": "", "VAL": ""} | dict(re.findall(r"\s(CHG|RAD|VAL)=(\S*)", line[1].upper()))
        index, *values = _integers([line[1].split()[0], *stated.values()], line, "a whole index, CHG, RAD and VAL")
        atoms[index] = _Atom(line[0], z, position, dict(zip(stated, values, strict=True)))
    if (found := (len(atoms), len(blocks.get("BOND", [])))) != (size, bond_count):
        raise Fault(counts[0], f"{size} atoms and {bond_count} bonds announced, {found[0]} and {found[1]} found")
    for line in blocks.get("BOND", []):
        kind, first, second = _integers([*line[1].split(), *"???"][1:4], line, "a bond")
        bonds.append(_bond(atoms, line, first, second, kind))
    return atoms, bonds


def _v3000_blocks(lines: list[Line]) -> dict[str, list[Line]]:
    """The lines after each BEGIN, without `M  V30`, and joined where one ends in a hyphen."""
    blocks: dict[str, list[Line]] = {}
    block: list[Line] = []
    held: list[str] = []
    for place, text in lines:
        text = re.sub(r"^\s*M\s+V30\s?", "", text).rstrip()
        held.append(text.removesuffix("-"))
        if not text.endswith("-"):
            text, place, held = "".join(held).strip(), place + 1 - len(held), []
            if text.startswith(("BEGIN", "END")):
                block = blocks.setdefault(text.removeprefix("BEGIN").strip(), [])
            elif text:
                block.append((place, text))
    return blocks


def _bond(atoms: dict[int, _Atom], line: Line, first: int, second: int, kind: int) -> tuple[int, int]:
    """Add a bond to its two atoms."""
    if first == second or not atoms.keys() >= {first, second}:
        raise Fault(line[0], f"a bond between atoms {first} and {second}, which are not two atoms of this record")
    atoms[first].bonds.append(kind)
    atoms[second].bonds.append(kind)
    return first, second


def _check_not_drawing(frame: Frame, atoms: list[_Atom], bonds: list[tuple[int, int]], program: str) -> None:
    """With every z zero, the header tells a drawing from a planar molecule. If it is silent, the geometry does."""
    if len(atoms) == 1 or frame.positions[:, 2].any():
        return
    label = re.findall("[23]D", program[20:22].upper()) or re.findall(r"[\d\s]([23]D)\b", program.upper())
    flat_carbon = any(atom.z == 6 and len(atom.bonds) > 3 for atom in atoms)
    to_scale = all(ORDINARY_BONDS[0] <= stretch <= ORDINARY_BONDS[1] for stretch in bond_stretches(frame, bonds))
    if "2D" in label or (not label and (flat_carbon or not to_scale)):
        remedy = "Generate 3D coordinates or, if it is a planar molecule, write 3D in columns 21-22 of header line 2"
        raise Fault(frame.line, f"a 2D drawing, not a geometry. {remedy}")


def _read_state(frame: Frame, atoms: list[_Atom], bonds: list[tuple[int, int]]) -> None:
    """Store the charge and multiplicity that the atoms state, and check that no hydrogens are left implicit."""
    info = frame.info
    for atom in atoms:
        if atom.stated["RAD"] not in _RADICALS:
            raise Fault(atom.line, f"this atom's RAD is {atom.stated['RAD']}, not 1, 2 or 3")
    charge = sum(atom.stated["CHG"] for atom in atoms)
    unpaired = sum(_RADICALS[atom.stated["RAD"]][1] for atom in atoms)

    # Fields may declare an ion or a radical that no atom is marked as. Without bonds, valences say nothing.
    multiplicity = max(alternatives(info.get("multiplicity", "")))
    excused = float(np.nansum([abs(number(info.get("charge", "")) - charge), multiplicity - 1]))
    excused = max(excused - unpaired * bool(info.get("multiplicity")), 0)
    lacking = _lacking(frame, atoms, bonds)
    only_coordinates = 1 in frame.numbers and not any(atom.bonds for atom in atoms)
    if (total := sum(count for _, count in lacking)) > excused and not only_coordinates:
        atom, count = lacking[0]
        raise Fault(
            atom.line,
            f"hydrogens are left implicit: this {chemical_symbols[atom.z]} lacks {count}, of {total} in all. "
            "Add them with coordinates or, for a radical, declare `M  RAD` or a multiplicity field",
        )

    if any(atom.stated["CHG"] for atom in atoms):
        info["charge"] = info.get("charge") or str(charge)
    # RAD cannot spell three or more free electrons, as on a nitrogen atom, and writers then put a lower one.
    if any(atom.stated["RAD"] for atom in atoms) and not any(_free_valences(atom) > 2 for atom in atoms):
        info["multiplicity"] = info.get("multiplicity") or str(unpaired + 1)


def _lacking(frame: Frame, atoms: list[_Atom], bonds: list[tuple[int, int]]) -> list[tuple[_Atom, int]]:
    """The atoms that lack hydrogens, and how many. Where all bonds are written as single, lengths give the orders."""
    counts = np.array([_implicit_hydrogens(atom) for atom in atoms])
    if counts.any() and all(kind == 1 for atom in atoms for kind in atom.bonds):
        orders = np.zeros(len(atoms))
        for pair, stretch in zip(map(list, bonds), bond_stretches(frame, bonds), strict=True):
            if counts[pair].all():
                orders[pair] += next((order for longest, order in _PI_BONDS if stretch < longest), 0)
        counts = counts - np.maximum(orders.astype(int), orders > 0)
    return [(atom, count) for atom, count in zip(atoms, counts.tolist(), strict=True) if count > 0]


def _bond_sum(atom: _Atom) -> int:
    return sum(_BOND_ORDERS.get(kind, 1) for kind in atom.bonds) + (_AROMATIC in atom.bonds)


def _free_valences(atom: _Atom, radical: int = 0) -> int:
    """How many more bonds would bring an atom to an ordinary valence."""
    if atom.z not in _VALENCE_ELECTRONS:
        return 0
    electrons = _VALENCE_ELECTRONS[atom.z] - atom.stated["CHG"]
    spare = min(electrons, 8 - electrons) - _bond_sum(atom) - radical
    hypervalent = atom.z > 10 and _AROMATIC not in atom.bonds and _bond_sum(atom) + radical < electrons
    return spare % 2 if spare < 0 and hypervalent else max(spare, 0)


def _implicit_hydrogens(atom: _Atom) -> int:
    if valence := atom.stated["VAL"]:  # It counts implicit hydrogens, and -1 stands for none.
        return max(valence - _bond_sum(atom), 0) if 9 not in atom.bonds else 0
    return _free_valences(atom, _RADICALS[atom.stated["RAD"]][0])
