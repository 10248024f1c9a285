"""Limits on padded Coulomb matrices. Every row is as long as the largest molecule's: 4 MB for 1,000 atoms."""

from collections.abc import Sequence

import numpy as np

from deltaml.errors import Refusal
from deltaml.molecules.checks import MAX_ATOMS
from deltaml.molecules.molecule import Molecule

_SMALL_ATOMS = 200  # a molecule up to this size is never refused
_SMALL_BYTES = 100e6  # nor is a set whose padded rows take less than this
_MOST_PADDING = 20  # the bytes of the padded rows, as a multiple of the unpadded ones


def check_padding(molecules: Sequence[Molecule]) -> None:
    """Refuse a set in which a few large molecules would take the memory of all the others out of proportion."""
    sizes = np.array([len(molecule.numbers) for molecule in molecules])
    largest = int(sizes.max())
    padded = len(sizes) * _row_bytes(largest)
    unpadded = sum(map(_row_bytes, sizes.tolist()))
    if largest <= _SMALL_ATOMS or padded <= max(_SMALL_BYTES, _MOST_PADDING * unpadded):
        return
    raise Refusal(
        f"models: `paper` pads every Coulomb matrix to the {largest} atoms of `{molecules[int(sizes.argmax())].id}`, "
        f"which takes {padded / 1e9:.2g} GB for {len(sizes):,} molecules with a median of {np.median(sizes):.0f} "
        f"atoms. Use the model `local`, or remove the molecules of more than {_SMALL_ATOMS} atoms "
        f"({np.sum(sizes > _SMALL_ATOMS):,} in this set)"
    )


def size_objection(atoms: int, largest_trained: int) -> str:
    """Why a model whose largest training molecule has so many atoms cannot take one of `atoms`, or nothing."""
    if atoms <= _most_atoms(largest_trained):
        return ""
    return (
        f"{atoms} atoms are too many for a `paper` model whose largest training molecule has {largest_trained}. "
        "Train on molecules of this size, or use the model `local`"
    )


def largest_batch(largest_trained: int) -> int:
    """How many molecules such a model may describe at a time."""
    return int(_SMALL_BYTES / _row_bytes(_most_atoms(largest_trained)))


def _most_atoms(largest_trained: int) -> int:
    return min(MAX_ATOMS, max(_SMALL_ATOMS, 2 * largest_trained))


def _row_bytes(atoms: int) -> int:
    return 8 * atoms * (atoms + 1) // 2
