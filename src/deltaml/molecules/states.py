"""Charge and spin: from what was declared, checked against the electron count."""

import math
from pathlib import Path

from ase.data import ground_state_magnetic_moments

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.reading import Ids, Unit, read_frames
from deltaml.text import number


def read_molecules(path: str | Path, *, unit: Unit | None = None, ids: Ids = "auto") -> list[Molecule]:
    """Read and check the molecules of a file, folder, glob or archive. Positions come back in ångström."""
    molecules = read_frames(path, unit=unit, ids=ids)
    for molecule in molecules:
        settle(molecule)
    return molecules


def atom_multiplicity(atomic_number: int) -> int:
    """The multiplicity of a neutral atom's ground state."""
    unpaired = ground_state_magnetic_moments[atomic_number]
    return int(unpaired) + 1 if math.isfinite(unpaired) else atomic_number % 2 + 1


def settle(molecule: Molecule) -> None:
    """Set charge and multiplicity from `info`. Undeclared, they are 0 and the lowest spin, or an atom's own."""
    charge = _declared(molecule, "charge") or 0
    electrons = int(molecule.numbers.sum()) - charge
    multiplicity = _declared(molecule, "multiplicity")
    if multiplicity is None:
        free_atom = len(molecule.numbers) == 1 and 0 < electrons < len(ground_state_magnetic_moments)
        multiplicity = atom_multiplicity(electrons) if free_atom else electrons % 2 + 1
    if not 1 <= multiplicity <= electrons + 1 or (electrons + multiplicity) % 2 == 0 or abs(charge) > 100:
        raise Refusal(
            f"{molecule.origin}: `{molecule.id}` ({molecule.formula}) has {electrons} electrons at charge {charge}, "
            f"which cannot give multiplicity {multiplicity}. Correct its charge or multiplicity"
        )
    molecule.charge, molecule.multiplicity = charge, multiplicity


def _declared(molecule: Molecule, name: str) -> int | None:
    text = molecule.info.get(name)
    if not text:
        return None
    value = number(text)
    if not value.is_integer():
        raise Refusal(f"{molecule.origin}: the {name} of `{molecule.id}` is `{text}`, not a whole number")
    return int(value)
