"""Molecules as flat arrays, for compiled loops, hashes and HDF5."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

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


def pack(molecules: Sequence[Molecule]) -> Record:
    """All but `info` and `origin`, with a `digest` of what calculators and descriptors see."""
    flat = flatten(molecules)
    states = np.array([(molecule.charge, molecule.multiplicity) for molecule in molecules])
    ids = [molecule.id for molecule in molecules]
    return {**flat._asdict(), "states": states, "ids": ids, "digest": digest(*flat, states)}


def unpack(record: Record) -> list[Molecule]:
    """The molecules that `pack` stored."""
    spans = pairwise(record["offsets"].tolist())
    return [
        Molecule(name, record["numbers"][start:stop], record["positions"][start:stop], *state)
        for name, (start, stop), state in zip(record["ids"], spans, record["states"].tolist(), strict=True)
    ]
