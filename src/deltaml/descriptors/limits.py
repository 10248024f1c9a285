"""The largest molecules and sets that the model `surface` takes. Its cost grows with the square of either count."""

from collections.abc import Sequence

from deltaml.errors import Refusal
from deltaml.molecules.molecule import Molecule

MOST_ATOMS = 300
MOST_ELEMENTS = 10


def size_objection(atoms: int) -> str:
    """Why a molecule is too large, or nothing."""
    return f"{atoms} atoms, and the model `surface` takes at most {MOST_ATOMS}" if atoms > MOST_ATOMS else ""


def check_surface(molecules: Sequence[Molecule]) -> None:
    """Refuse a set past either limit."""
    largest = max(molecules, key=lambda molecule: len(molecule.numbers))
    if objection := size_objection(len(largest.numbers)):
        raise Refusal(f"`{largest.id}` has {objection}")
    elements = {number for molecule in molecules for number in molecule.numbers.tolist()}
    if len(elements) > MOST_ELEMENTS:
        raise Refusal(f"the molecules hold {len(elements)} elements, and `surface` takes at most {MOST_ELEMENTS}")
