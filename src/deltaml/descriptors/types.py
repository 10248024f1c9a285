"""The descriptors of a set of molecules: one vector for each molecule, or for each atom."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np


class Descriptors(ABC):
    """A dataclass of arrays that describe some molecules."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of molecules."""

    @abstractmethod
    def take(self, chosen: np.ndarray) -> Self:
        """The descriptors of the molecules at these places."""

    @classmethod
    @abstractmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        """The descriptors of several runs of molecules, as one."""

    @abstractmethod
    def pooled(self, elements: np.ndarray) -> np.ndarray:
        """One vector a molecule, for maps and nearest neighbours. `elements` are those of the whole set."""


@dataclass(frozen=True)
class GlobalDescriptors(Descriptors):
    """`vectors` of shape (molecules, features). Those of another set may be shorter, and count as ending in zeros."""

    vectors: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    def take(self, chosen: np.ndarray) -> Self:
        return type(self)(self.vectors[chosen])

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        width = max(chunk.vectors.shape[1] for chunk in chunks)
        padded = [np.pad(chunk.vectors, ((0, 0), (0, width - chunk.vectors.shape[1]))) for chunk in chunks]
        return cls(np.concatenate(padded))

    def pooled(self, elements: np.ndarray) -> np.ndarray:
        return self.vectors


def chosen_atoms(offsets: np.ndarray, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The offsets that the `chosen` molecules have by themselves, and the indices of their atoms among all."""
    sizes = np.diff(offsets)[chosen]
    own_offsets = np.concatenate([[0], np.cumsum(sizes)])
    return own_offsets, np.arange(own_offsets[-1]) + np.repeat(offsets[chosen] - own_offsets[:-1], sizes)


@dataclass(frozen=True)
class AtomicDescriptors(Descriptors):
    """Molecule i owns the atoms from `offsets[i]` up to `offsets[i + 1]`."""

    offsets: np.ndarray
    numbers: np.ndarray  # (atoms,) atomic numbers
    vectors: np.ndarray  # (views, atoms, axes + 1)
    linear_sums: np.ndarray  # (molecules, features): the terms that enter linearly, summed over atoms

    def __len__(self) -> int:
        return len(self.linear_sums)

    @property
    def owners(self) -> np.ndarray:
        """The molecule of each atom."""
        return np.repeat(np.arange(len(self)), np.diff(self.offsets))

    def counts(self, elements: np.ndarray) -> np.ndarray:
        """The atoms of each element, of shape (molecules, elements)."""
        return np.add.reduceat(self.numbers[:, None] == elements, self.offsets[:-1], dtype=float)

    def take(self, chosen: np.ndarray) -> Self:
        offsets, atoms = chosen_atoms(self.offsets, chosen)
        return type(self)(offsets, self.numbers[atoms], self.vectors.take(atoms, axis=1), self.linear_sums[chosen])

    @classmethod
    def join(cls, chunks: Sequence[Self]) -> Self:
        sizes = np.concatenate([np.diff(chunk.offsets) for chunk in chunks])
        return cls(
            offsets=np.concatenate([[0], np.cumsum(sizes)]),
            numbers=np.concatenate([chunk.numbers for chunk in chunks]),
            vectors=np.concatenate([chunk.vectors for chunk in chunks], axis=1),
            linear_sums=np.concatenate([chunk.linear_sums for chunk in chunks]),
        )

    def pooled(self, elements: np.ndarray) -> np.ndarray:
        """Each element's count, and the sum of its atoms' narrow views. In the wide one, counts would dominate."""
        from scipy.sparse import csr_array

        narrow_view = self.vectors[-1]
        owners = self.owners
        columns = []
        for number in elements:
            atoms = np.flatnonzero(self.numbers == number)
            ones = np.ones(len(atoms), narrow_view.dtype)
            summation = csr_array((ones, (owners[atoms], atoms)), (len(self), len(self.numbers)))
            columns += [summation.sum(axis=1), summation @ narrow_view]
        return np.column_stack(columns)
