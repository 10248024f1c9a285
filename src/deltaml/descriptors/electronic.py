"""What a semi-empirical run says about each atom, free with its energy."""

from collections.abc import Mapping, Sequence

import numpy as np

from deltaml.descriptors.neighbours import Features, Neighbours
from deltaml.levels.calculators.xtbml import ATOMIC

Arrays = Mapping[str, np.ndarray]

_MATRICES = ("bond_orders", "band_energies", "overlaps", "polarisabilities")
_LEVELS = ("gap", "chem_pot", "HOAO", "LUAO")
_HIGHEST_LEVEL = 50  # eV; tblite gives 10¹⁵ for an atom with no occupied or no empty orbital, such as a bare ion


def electronic_features(around: Neighbours, results: Sequence[Arrays]) -> Features:
    """Features from whichever arrays a calculator gave, for each molecule."""

    def joined(name: str, *row: int) -> np.ndarray:
        return np.concatenate([result[name].reshape(-1, *row) for result in results], dtype=float)

    charges = joined("charges")
    potential = charges[around.second] / around.apart
    features = {"charge": charges, "potential": around.total(potential)}
    features["attraction"] = charges * around.total(potential * around.loose)
    for name in _MATRICES:
        if name in results[0]:
            matrix = joined(name)
            bonds, contacts = matrix[around.bonds], matrix * around.loose
            features |= {
                f"{name}.own": matrix[around.diagonal],
                f"{name}.bonds": around.bonded(bonds),
                f"{name}.squares": around.bonded(bonds**2),
                f"{name}.families": around.by_family(bonds),
                f"{name}.contacts": around.total(contacts),
                f"{name}.far": around.total(contacts * np.minimum(around.apart - 2, 2)),
            }
    if "gradient" in results[0]:
        gradient = joined("gradient", 3)
        along = np.sum((gradient[around.head] - gradient[around.tail]) * around.direction, axis=1)
        features["pull"] = around.bonded(along)
        features["force"] = np.sqrt(np.sum(gradient**2, axis=1) + 25)
    if "atomic" in results[0]:
        features |= dict(zip(ATOMIC, joined("atomic", len(ATOMIC)).T, strict=True))
        for name in (*_LEVELS, *(f"ext_{name}" for name in _LEVELS)):
            features[name] = features[name].clip(-_HIGHEST_LEVEL, _HIGHEST_LEVEL)
    return features
