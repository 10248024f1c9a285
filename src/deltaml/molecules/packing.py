"""Molecules as flat arrays, for compiled loops, hashes and HDF5."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np

from deltaml.molecules.molecule import Molecule
from deltaml.storage.cache import digest
from deltaml.storage.hdf import Record


class Flat(NamedTuple):
    """Molecule i owns the atoms from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    numbers: np.ndarray
    positions: np.ndarray

    @property
    def owners(self) -> np.ndarray:
        """The molecule of each atom."""
        return np.repeat(np.arange(len(self.offsets) - 1), np.diff(self.offsets))

    def totals(self, per_atom: np.ndarray) -> np.ndarray:
        """Sum rows over each molecule's atoms."""
        return np.add.reduceat(per_atom, self.offsets[:-1])

    def counts(self, elements: np.ndarray) -> np.ndarray:
        """The number of atoms of each of `elements`, of shape (molecules, elements)."""
        return self.totals((self.numbers[:, None] == elements).astype(float))


def flatten(molecules: Sequence[Molecule]) -> Flat:
    """Join the atoms of one or more molecules."""
    numbers = [molecule.numbers for molecule in molecules]
    return Flat(
        np.cumsum([0, *map(len, numbers)]),
        np.concatenate(numbers, dtype=np.int64),
        np.concatenate([molecule.positions for molecule in molecules], dtype=float),
    )


@dataclass(frozen=True)
class Packed:
    """Molecules without their `info`, `origin` and `vectors`."""

    flat: Flat
    states: np.ndarray  # (molecules, 2) charge and multiplicity
    ids: list[str]
    digest: str  # of all that calculators and descriptors see

    @classmethod
    def of(cls, molecules: Sequence[Molecule]) -> Self:
        flat = flatten(molecules)
        states = np.array([(molecule.charge, molecule.multiplicity) for molecule in molecules])
        return cls(flat, states, [molecule.id for molecule in molecules], digest(*flat, states))

    def molecules(self) -> list[Molecule]:
        numbers = self.flat.numbers
        positions = self.flat.positions
        spans = pairwise(self.flat.offsets.tolist())
        return [
            Molecule(name, numbers[start:stop], positions[start:stop], charge, multiplicity)
            for name, (start, stop), (charge, multiplicity) in zip(self.ids, spans, self.states.tolist(), strict=True)
        ]

    def to_record(self) -> Record:
        """Under the names that the cache and a model's file use."""
        return {
            "offsets": self.flat.offsets,
            "numbers": self.flat.numbers,
            "positions": self.flat.positions,
            "states": self.states,
            "ids": self.ids,
            "digest": self.digest,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        flat = Flat(record["offsets"], record["numbers"], record["positions"])
        return cls(flat, record["states"], record["ids"], record["digest"])
