"""Every feature of each atom, in named groups that share a length scale."""

from itertools import combinations_with_replacement

import numpy as np

from deltaml.descriptors.electronic import electronic_features
from deltaml.descriptors.fchl import Settings, fchl19
from deltaml.descriptors.neighbours import FAMILIES, FAMILY, Neighbours
from deltaml.descriptors.shape import shape_features
from deltaml.levels.calculators import Electronic
from deltaml.molecules.packing import Flat

_FCHL = Settings(16, 16, 5.0, 0.27, 5.6, 2.78, 2.1, 60.1)


def _fchl_groups() -> list[str]:
    """Grid points are grouped into shells, and neighbours by whether they are hydrogen."""
    kinds = ["H", *"X" * (len(FAMILIES) - 1)]
    pairs = [f"fchl.{kind}.{shell}" for kind in kinds for shell in np.digitize(range(16), (4, 6, 8, 11))]
    triples = [
        f"fchl.{one}{other}.{part}.{shell}"
        for one, other in combinations_with_replacement(kinds, 2)
        for part in ("cos", "sin")
        for shell in np.digitize(range(16), (5, 7))
    ]
    return pairs + triples


_FCHL_GROUPS = _fchl_groups()


def atom_features(flat: Flat, electronic: Electronic) -> tuple[np.ndarray, list[str]]:
    """A row for each atom, and the group of each column. A group `near.x` is x summed over bonded neighbours."""
    around = Neighbours(flat)
    named = {f"shape.{name}": values for name, values in shape_features(around).items()}
    for program, results in sorted(electronic.items()):
        named |= {f"{program}.{name}": values for name, values in electronic_features(around, results).items()}
    own = np.column_stack(list(named.values()))
    groups = [name for name, values in named.items() for _ in range(values[0].size)]
    environments = fchl19(flat, FAMILY[flat.numbers], len(FAMILIES), _FCHL)
    values = np.concatenate([environments, own, around.adjacency @ own], axis=1, dtype=np.float32)
    return values, [*_FCHL_GROUPS, *groups, *(f"near.{name}" for name in groups)]
