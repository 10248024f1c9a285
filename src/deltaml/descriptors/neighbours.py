"""Pairs of atoms within molecules, with a smooth measure of bonding, and sums over them."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
from ase.data import atomic_numbers, chemical_symbols
from scipy.sparse import csr_array

from deltaml.molecules.graphs import BONDED, RADII
from deltaml.molecules.packing import Flat

FAMILIES = ("H", "B C Al Si Ga Ge In Sn Tl Pb", "N P As Sb Bi", "O S Se Te Po", "F Cl Br I At He Ne Ar Kr Xe Rn")
"""How each element counts as a neighbour: by its periodic group, with the other metals as H.

So a descriptor's size is the same for any elements. Relatives still differ, in their distances and electrons.
"""

_SOFTNESS = 0.04
_NEGLIGIBLE = 1e-4

Features = dict[str, np.ndarray]
"""Named values, with a row for each atom."""


def family_of(numbers: np.ndarray, families: Sequence[str]) -> np.ndarray:
    """The place of each atom's family. An element that no family names belongs to the first."""
    by_number = np.zeros(len(chemical_symbols), int)
    for place, family in enumerate(families):
        by_number[[atomic_numbers[symbol] for symbol in family.split()]] = place
    return by_number[numbers]


class Neighbours:
    """Every ordered pair of atoms, in the order of the molecules' flattened n × n matrices, diagonals included."""

    def __init__(self, flat: Flat, families: Sequence[str]) -> None:
        self.flat = flat
        self.family = family_of(flat.numbers, families)
        self.family_count = len(families)
        owners = flat.owners
        lengths = np.diff(flat.offsets)[owners]
        self.starts = np.cumsum(lengths) - lengths
        self.first = np.repeat(np.arange(len(owners)), lengths)
        self.second = np.arange(len(self.first)) - np.repeat(self.starts - flat.offsets[owners], lengths)
        self.diagonal = np.flatnonzero(self.first == self.second)
        steps = flat.positions.take(self.second, axis=0) - flat.positions.take(self.first, axis=0)
        self.apart = np.sqrt(np.einsum("pk,pk->p", steps, steps))
        self.apart[self.diagonal] = np.inf
        radii = RADII[flat.numbers]
        stretch = self.apart / (radii[self.first] + radii[self.second])

        self.bonds = np.flatnonzero(stretch < BONDED - _SOFTNESS * np.log(_NEGLIGIBLE))
        """The pairs that are bonded at all. The attributes below have an item for each."""
        self.stretch = stretch[self.bonds]
        self.strength = (1 / (1 + np.exp((self.stretch - BONDED) / _SOFTNESS)) - _NEGLIGIBLE).clip(0)
        self.direction = steps[self.bonds] / self.apart[self.bonds, None]
        self.tail = self.first[self.bonds]
        self.head = self.second[self.bonds]
        count = len(self.bonds)
        self.incidence = csr_array((self.strength, (self.tail, np.arange(count))), (len(owners), count))
        self.adjacency = csr_array((self.strength, (self.tail, self.head)), (len(owners), len(owners)))

    def total(self, by_pair: np.ndarray) -> np.ndarray:
        """Sum over each atom's pairs."""
        return np.add.reduceat(by_pair, self.starts)

    def bonded(self, by_bond: np.ndarray) -> np.ndarray:
        """Sum over each atom's bonds, weighted by their strength."""
        return self.incidence @ by_bond

    def by_family(self, by_bond: np.ndarray) -> np.ndarray:
        """`bonded`, with a column for each family of neighbour."""
        one_hot = np.eye(self.family_count)[self.family[self.head]]
        return self.bonded(by_bond[:, None] * one_hot)

    @cached_property
    def loose(self) -> np.ndarray:
        """For each pair, how far it is from being a bond or one atom: from 0 to 1."""
        weights = np.ones(len(self.first))
        weights[self.diagonal] = 0
        weights[self.bonds] -= self.strength
        return weights
