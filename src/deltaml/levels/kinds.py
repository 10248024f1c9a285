"""The kinds of level, and the way from one to another."""

from collections.abc import Callable, Mapping
from typing import Literal

import numpy as np
from ase.data import atomic_numbers, chemical_symbols

from deltaml.molecules.ground_states import atom_multiplicity
from deltaml.molecules.packing import Flat, Packed

Kind = Literal["atomization", "total", "formation", "extensive", "intensive", "reaction", "interaction", "relative"]
ENERGIES = ("atomization", "total", "formation")
"""The kinds whose values are a whole molecule's energy, on some zero."""

DIFFERENCES = ("reaction", "interaction", "relative")
"""The kinds whose values are differences between such energies."""

# fmt: off
ATOM_HEATS = np.full(len(chemical_symbols), np.nan)
"""Free atoms' heats of formation at 298 K in kcal/mol, by atomic number, as MOPAC's methods are fitted to them."""
ATOM_HEATS[1:84] = [
    52.102, 0.0,
    38.41, 76.96, 135.7, 170.89, 113.0, 59.559, 18.89, 0.0,
    25.65, 35.0, 79.49, 108.39, 75.57, 66.4, 28.99, 0.0,
    21.42, 42.6, 90.3, 112.3, 122.9, 95.0, 67.7, 99.3, 102.4, 102.8, 80.7, 31.17, 65.4, 89.5, 72.3, 54.3, 26.74, 0.0,
    19.6, 39.1, 101.5, 145.5, 172.4, 157.3, 162.0, 155.5, 133.0, 90.0, 68.1, 26.72, 58.0, 72.2, 63.2, 47.0, 25.517, 0.0,
    18.7, 42.5, 103.011, 101.004, 84.99, 78.298, 83.174, 49.402, 41.898, 95.007, 92.902, 69.407, 71.893, 75.791, 55.5,
    36.358, 102.199, 148.0, 186.9, 203.1, 185.0, 188.0, 160.0, 135.2, 88.0, 14.69, 43.55, 46.62, 50.1,
]
# fmt: on


def by_number(by_symbol: Mapping[str, float]) -> np.ndarray:
    """Values indexed by atomic number, NaN where none is given."""
    values = np.full(len(chemical_symbols), np.nan)
    values[[atomic_numbers[symbol] for symbol in by_symbol]] = list(by_symbol.values())
    return values


def reachable(kind: Kind, wanted: Kind, *, has_atoms: bool) -> Kind:
    """`wanted` if free atoms can turn values of `kind` into it, else `kind`."""
    bridged = {"atomization", "formation", "total"} if has_atoms else {"atomization", "formation"}
    return wanted if kind in bridged and wanted in ("atomization", "formation") else kind


def convert(values: np.ndarray, kind: Kind, wanted: Kind, flat: Flat, atoms: Callable[[], np.ndarray]) -> np.ndarray:
    """Turn values into a `reachable` kind. `atoms()` gives the level's free atoms, by atomic number."""
    if kind == wanted:
        return values
    if kind != "atomization":
        values = values - flat.totals((atoms() if kind == "total" else ATOM_HEATS)[flat.numbers])
    return values + flat.totals(ATOM_HEATS[flat.numbers]) if wanted == "formation" else values


def exactly_zero(kind: Kind, packed: Packed) -> np.ndarray:
    """Where a value is zero by definition: for the atomization energy of a neutral atom in its ground state."""
    zero = np.zeros(len(packed.ids), bool)
    if kind == "atomization":
        flat = packed.flat
        for place in np.flatnonzero(np.diff(flat.offsets) == 1).tolist():
            number = int(flat.numbers[flat.offsets[place]])
            zero[place] = packed.states[place].tolist() == [0, atom_multiplicity(number)]
    return zero
