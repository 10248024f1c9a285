"""Our representations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from deltaml.descriptors import coulomb, local, padding
from deltaml.descriptors.types import AtomicDescriptors, GlobalDescriptors
from deltaml.kernels import atomic, manhattan
from deltaml.kernels.representation import Pieces, Representation
from deltaml.levels.calculation import Electronic, electronic_at
from deltaml.levels.kinds import Kind
from deltaml.molecules.graphs import pieces
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten


@dataclass(frozen=True)
class ManhattanVectors(Representation[GlobalDescriptors]):
    """For any descriptor of one non-negative vector a molecule. The one part is the L1 distance, in whole `STEP`s."""

    descriptors_type = GlobalDescriptors

    def compare(self, a: GlobalDescriptors, b: GlobalDescriptors) -> np.ndarray:
        return manhattan.distances(a.vectors, b.vectors)[None]

    def diagonal(self, a: GlobalDescriptors) -> np.ndarray:
        return np.zeros((1, len(a)))


@dataclass(frozen=True)
class CoulombMatrices(ManhattanVectors):
    """Sorted Coulomb matrices. With a `tie_distance` of 0, only atoms of equal row norms tie."""

    tie_distance: float = coulomb.TIE_DISTANCE

    @classmethod
    def fit(cls, molecules: Sequence[Molecule], electronic: Electronic) -> Self:
        padding.check_padding(molecules)
        return cls()

    def describe(self, molecules: Sequence[Molecule], electronic: Electronic) -> GlobalDescriptors:
        return GlobalDescriptors(coulomb.coulomb_matrices(molecules, self.tie_distance))

    def size_objection(self, atoms: int, largest_trained: int) -> str:
        return padding.size_objection(atoms, largest_trained)

    def largest_batch(self, largest_trained: int) -> int:
        return padding.largest_batch(largest_trained)


@dataclass(frozen=True)
class AtomicEnvironments(local.Basis, Representation[AtomicDescriptors]):
    """Each atom's surroundings on a `Basis`. The parts are the kernel of each view, and of the linear terms."""

    descriptors_type = AtomicDescriptors

    @classmethod
    def fit(cls, molecules: Sequence[Molecule], electronic: Electronic) -> Self:
        return cls(**vars(local.basis_of(molecules, electronic)))

    @classmethod
    def fit_for_differences(cls, molecules: Sequence[Molecule], electronic: Electronic, kind: Kind) -> Self:
        return cls(**vars(local.basis_of(molecules, electronic, kind)))

    def describe(self, molecules: Sequence[Molecule], electronic: Electronic) -> AtomicDescriptors:
        return local.describe(molecules, electronic, self)

    def describe_pieces(self, molecules: Sequence[Molecule], electronic: Electronic) -> Pieces | None:
        flat = flatten(molecules)
        piece_of_atom = pieces(flat, self.fchl["cutoff"])
        _, first_atoms = np.unique(piece_of_atom, return_index=True)
        owners = flat.owners[first_atoms]
        in_pieces = np.flatnonzero(np.bincount(owners) > 1).tolist()
        if not in_pieces:
            return None
        chosen, piece_of_atom = np.unique(piece_of_atom[np.isin(flat.owners, in_pieces)], return_inverse=True)
        their_electronic = electronic_at(electronic, in_pieces)
        descriptors = local.describe([molecules[place] for place in in_pieces], their_electronic, self, piece_of_atom)
        return Pieces(owners[chosen], descriptors)

    def compare(self, a: AtomicDescriptors, b: AtomicDescriptors) -> np.ndarray:
        return atomic.compare(a, b)

    def diagonal(self, a: AtomicDescriptors) -> np.ndarray:
        return atomic.diagonal(a)
