"""A molecule's flat sketch, for the page's scripts."""

from typing import NamedTuple

import numpy as np
from ase.data import chemical_symbols

from deltaml.molecules.graphs import bonds
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten


class Drawing(NamedTuple):
    """It is a list in JSON."""

    symbols: str  # separated by spaces
    coordinates: list[int]  # x and y of each atom, in tenths of an ångström
    bond_ends: list[int]  # the two atoms of each bond


def drawing(molecule: Molecule) -> Drawing:
    """In the plane of most spread. Hydrogens on carbon are left out, unless hardly anything would remain."""
    numbers = molecule.numbers
    first, second = bonds(flatten([molecule]))
    shown = np.ones(len(numbers), dtype=bool)
    if np.sum(numbers > 1) > 2:
        shown[first[(numbers[first] == 1) & (numbers[second] == 6)]] = False
    centred = molecule.positions[shown] - molecule.positions[shown].mean(axis=0)
    _, axes = np.linalg.eigh(centred.T @ centred)
    coordinates = np.round(10 * centred @ axes[:, [2, 1]]).astype(int)
    shown_bonds = np.column_stack([first, second])[(first < second) & shown[first] & shown[second]]
    place_among_shown = np.cumsum(shown) - 1
    symbols = " ".join(chemical_symbols[number] for number in numbers[shown])
    return Drawing(symbols, coordinates.ravel().tolist(), place_among_shown[shown_bonds].ravel().tolist())
