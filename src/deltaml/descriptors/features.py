"""Every feature of each atom, in named groups that share a length scale."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np

from deltaml.descriptors.electronic import electronic_features
from deltaml.descriptors.fchl import Settings, fchl19
from deltaml.descriptors.neighbours import FAMILIES, Neighbours
from deltaml.descriptors.shape import shape_features
from deltaml.levels.calculation import Electronic
from deltaml.molecules.packing import Flat

_PAIR_SHELLS = (4, 6, 8, 11)  # the grid points at which a new group begins
_TRIPLE_SHELLS = (5, 7)
_NOT_LOCAL = ("xtb.ext_qm_A", "xtb.ext_qm_e")  # they grow with the square of the distance to a far molecule


class FeatureSet(NamedTuple):
    """Which features to compute. A trained model stores its own, so that later additions leave it as it is."""

    fchl: Settings = Settings(16, 16, 5.0, 0.27, 5.6, 2.78, 2.1, 60.1)
    families: Sequence[str] = FAMILIES
    names: Sequence[str] | None = None  # of the features besides FCHL19, in order; by default all local ones


class AtomFeatures(NamedTuple):
    """`values` of shape (atoms, columns), the group of each column, and the `names` of the `FeatureSet`."""

    values: np.ndarray
    groups: list[str]
    names: list[str]


def atom_features(flat: Flat, electronic: Electronic, chosen: FeatureSet) -> AtomFeatures:
    """FCHL19, the named features, and as the groups `near.<name>` their sums over bonded neighbours."""
    around = Neighbours(flat, chosen.families)
    available = {f"shape.{name}": values for name, values in shape_features(around).items()}
    for prefix, results in sorted(electronic.items()):
        available |= {f"{prefix}.{name}": values for name, values in electronic_features(around, results).items()}
    names = list(chosen.names or (name for name in available if name not in _NOT_LOCAL))
    own = np.column_stack([available[name] for name in names])
    environments = fchl19(flat, around.family, len(chosen.families), chosen.fchl)
    values = np.concatenate([environments, own, around.adjacency @ own], axis=1, dtype=np.float32)

    own_groups = [name for name in names for _ in range(available[name][0].size)]
    near_groups = [f"near.{name}" for name in own_groups]
    return AtomFeatures(values, [*_fchl_groups(chosen), *own_groups, *near_groups], names)


def _fchl_groups(chosen: FeatureSet) -> list[str]:
    """Grid points are grouped into shells, and neighbours by whether they are of hydrogen's family."""
    kinds = ["H"] + ["X"] * (len(chosen.families) - 1)
    pair_shells = np.digitize(range(chosen.fchl.pair_points), _PAIR_SHELLS).tolist()
    triple_shells = np.digitize(range(chosen.fchl.triple_points), _TRIPLE_SHELLS).tolist()
    pairs = [f"fchl.{kind}.{shell}" for kind in kinds for shell in pair_shells]
    triples = [
        f"fchl.{one}{other}.{part}.{shell}"
        for one, other in combinations_with_replacement(kinds, 2)
        for part in ("cos", "sin")
        for shell in triple_shells
    ]
    return pairs + triples
