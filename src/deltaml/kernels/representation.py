"""What every representation is: a way to describe molecules, and a way to compare the descriptions."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from deltaml.descriptors.types import AtomicDescriptors, Descriptors
from deltaml.levels.calculation import Electronic
from deltaml.levels.kinds import Kind
from deltaml.molecules.molecule import Molecule


class Pieces(NamedTuple):
    """The pieces of those molecules that have several: the molecule of each, and its descriptors."""

    owners: np.ndarray
    descriptors: AtomicDescriptors


class Representation[DescriptorsT: Descriptors](ABC):
    """A descriptor with its kernel. Neither sees a label.

    A subclass is a frozen dataclass. Its fields, which are arrays or what JSON can hold, are all that defines it:
    they go into the cache and into a model's file.
    """

    descriptors_type: ClassVar[type[Descriptors]]

    @classmethod
    def fit(cls, molecules: Sequence[Molecule], electronic: Electronic) -> Self:
        """The representation for a set of molecules, from which it may learn, as principal axes are learned."""
        return cls()

    @classmethod
    def fit_for_differences(cls, molecules: Sequence[Molecule], electronic: Electronic, kind: Kind) -> Self:
        """`fit`, where the labels are differences of this kind."""
        return cls.fit(molecules, electronic)

    @abstractmethod
    def describe(self, molecules: Sequence[Molecule], electronic: Electronic) -> DescriptorsT:
        """The descriptors of any molecules."""

    @abstractmethod
    def compare(self, a: DescriptorsT, b: DescriptorsT) -> np.ndarray:
        """The parts of the kernel, of shape (parts, n, m). A prior combines them. `b is a` may save work."""

    @abstractmethod
    def diagonal(self, a: DescriptorsT) -> np.ndarray:
        """Each molecule compared with itself, of shape (parts, n)."""

    def describe_pieces(self, molecules: Sequence[Molecule], electronic: Electronic) -> Pieces | None:
        """For a sum over atoms: the parts of molecules that lie out of each other's sight, if any do."""
        return None

    def size_objection(self, atoms: int, largest_trained: int) -> str:
        """Why a molecule of so many atoms cannot be compared with a training set's, or nothing."""
        return ""

    def largest_batch(self, largest_trained: int) -> int | None:
        """How many new molecules may be described at a time, if there is a limit."""
        return None
