"""What a semi-empirical run says about each atom, free with its energy."""

from collections.abc import Mapping, Sequence

import numpy as np

from deltaml.descriptors.neighbours import Features, Neighbours
from deltaml.levels.calculators.xtbml import ATOMIC

Arrays = Mapping[str, np.ndarray]

_MATRICES = ("bond_orders", "band_energies", "overlaps", "polarisabilities")
_ORBITAL_ENERGIES = ("gap", "chem_pot", "HOAO", "LUAO")
_ENERGY_LIMIT = 50  # eV; tblite gives 10¹⁵ for an atom with no occupied or no empty orbital, such as a bare ion


def electronic_features(around: Neighbours, results: Sequence[Arrays]) -> Features:
    """Features from whichever arrays a calculator gave, for each molecule."""

    def joined(name: str, *row: int) -> np.ndarray:
        return np.concatenate([result[name].reshape(-1, *row) for result in results], dtype=float)

    features = _charge_features(around, joined("charges"))
    for name in _MATRICES:
        if name in results[0]:
            features |= _matrix_features(around, name, joined(name))
    if "gradient" in results[0]:
        features |= _gradient_features(around, joined("gradient", 3))
    if "atomic" in results[0]:
        features |= _atomic_features(joined("atomic", len(ATOMIC)))
    return features


def _charge_features(around: Neighbours, charges: np.ndarray) -> Features:
    potential = charges[around.second] / around.apart
    return {
        "charge": charges,
        "potential": around.total(potential),
        "attraction": charges * around.total(potential * around.loose),
    }


def _matrix_features(around: Neighbours, name: str, matrix: np.ndarray) -> Features:
    """Sums over an atom's row of a matrix, which has a value for each pair."""
    bonds = matrix[around.bonds]
    contacts = matrix * around.loose
    return {
        f"{name}.own": matrix[around.diagonal],
        f"{name}.bonds": around.bonded(bonds),
        f"{name}.squares": around.bonded(bonds**2),
        f"{name}.families": around.by_family(bonds),
        f"{name}.contacts": around.total(contacts),
        f"{name}.far": around.total(contacts * np.minimum(around.apart - 2, 2)),
    }


def _gradient_features(around: Neighbours, gradient: np.ndarray) -> Features:
    along_bonds = np.sum((gradient[around.head] - gradient[around.tail]) * around.direction, axis=1)
    return {"pull": around.bonded(along_bonds), "force": np.sqrt(np.sum(gradient**2, axis=1) + 25)}


def _atomic_features(table: np.ndarray) -> Features:
    """The columns of `ATOMIC`, with the orbital energies bounded."""
    features = dict(zip(ATOMIC, table.T, strict=True))
    for energy in _ORBITAL_ENERGIES:
        for name in (energy, f"ext_{energy}"):
            features[name] = features[name].clip(-_ENERGY_LIMIT, _ENERGY_LIMIT)
    return features
