"""Structures from Python, put through the checks that those from files get."""

from collections.abc import Iterable

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols

from deltaml.errors import Refusal
from deltaml.molecules.checks import MAX_ATOMS, Fault, Frame, checked
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Unreadable
from deltaml.molecules.xyz import read_declarations


def as_molecules(structures: Iterable[Atoms | Molecule]) -> list[Molecule | Unreadable]:
    """Copies, with their charge and spin settled. One without an id is named by its place."""
    if isinstance(structures, Atoms | Molecule):
        raise Refusal("X is a sequence of structures: put a single one in a list")
    items: list[Molecule | Unreadable] = []
    for frame in checked((_frame(*each) for each in enumerate(structures)), None):
        origin = f"X[{frame.line}]"
        if frame.fault:
            items.append(Unreadable(frame.title, f"{origin}: {frame.fault[1].replace('that on line', 'atom')}"))
        else:
            molecule = Molecule(frame.title, frame.numbers, frame.positions, info=frame.info, origin=origin)
            items.append(molecule)
    return items


def _frame(index: int, structure: Atoms | Molecule) -> Frame:
    if not isinstance(structure, Atoms | Molecule):
        raise Refusal(f"X[{index}] is a {type(structure).__name__}, not an ase.Atoms or a deltaml.Molecule")
    info = {str(key).lower(): str(value) for key, value in structure.info.items()}
    if isinstance(structure, Molecule):
        info |= {"id": structure.id, "charge": str(structure.charge), "multiplicity": str(structure.multiplicity)}
    numbers, positions = np.array(structure.numbers, int), np.array(structure.positions, float)
    frame = Frame(index, info.get("id", str(index)), info, None, numbers, positions, range(len(numbers)))
    try:
        if isinstance(structure, Atoms):
            read_declarations(frame, index)
    except Fault as fault:
        frame.fault = fault.args
    frame.unit = "angstrom"
    if isinstance(structure, Atoms) and structure.pbc.any():
        frame.fault = index, "a periodic structure. If it is a molecule in a box, set `atoms.pbc = False`"
    elif not 0 < len(numbers) <= MAX_ATOMS or positions.shape != (len(numbers), 3):
        frame.fault = index, f"a molecule needs 1 to {MAX_ATOMS:,} atoms, each with three coordinates"
    elif numbers.min() < 1 or numbers.max() >= len(chemical_symbols):
        frame.fault = index, "an atom is of no element"
    return frame
