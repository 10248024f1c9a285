"""A molecule on its grid: the fixed parts of the Kohn-Sham equations, and the potential that a density makes."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from deltaml.realspace.grid import Grid
from deltaml.realspace.hartree import Hartree
from deltaml.realspace.pseudo import HARMONICS, Pseudopotential, add_gaussian, projectors, radial, sampled
from deltaml.realspace.xc import exchange_correlation

DIFFUSE = 4
"""The vectors that join the search for empty levels."""


class Atom(NamedTuple):
    """A pseudopotential at a `position`."""

    position: np.ndarray
    potential: Pseudopotential

    @property
    def width(self) -> float:
        """Of a Gaussian that resembles the valence density."""
        return max(3.3 * self.potential.radius, 0.8)

    def reach(self, margin: float) -> float:
        """How far the grid extends around the atom: further for a large one, whose orbitals decay more slowly."""
        return margin * max(1, self.width / 1.05)


class System:
    """`atoms` with so many electrons `filled` in each spin. With one count, each orbital holds two."""

    def __init__(self, atoms: list[Atom], filled: tuple[int, ...], code: str, spacing: float, margin: float) -> None:
        self.atoms, self.filled, self.code = atoms, filled, code
        positions, self.charges = np.array([a.position for a in atoms]), np.array([a.potential.charge for a in atoms])
        self.grid = grid = Grid.around(positions, spacing, np.array([atom.reach(margin) for atom in atoms]))
        self.hartree = Hartree(grid, margin)
        cores, short = np.zeros((2, *grid.shape))
        for position, potential in atoms:
            add_gaussian(cores, grid, position, potential.radius, -potential.charge)
            spans, values = sampled(grid, position, potential.radius, radial(potential.terms))
            short[spans] += values
        self.external = grid.kept(self.hartree(cores) + short)
        self.projectors = [part for atom in atoms for part in projectors(grid, atom.position, atom.potential)]
        self.repulsion = np.sum(np.outer(self.charges, self.charges)[np.triu_indices(len(atoms), 1)] / pdist(positions))

    @property
    def occupation(self) -> int:
        """The electrons in an orbital."""
        return 2 // len(self.filled)

    def screening(self, densities: np.ndarray) -> tuple[float, np.ndarray]:
        """The Hartree and exchange-correlation energy of each spin's density, and each spin's potential."""
        total = densities.sum(axis=0)
        hartree = self.grid.kept(self.hartree(self.grid.boxed(total)))
        energy, potentials = exchange_correlation(self.grid, self.code, densities)
        return energy + self.grid.volume * (total @ hartree) / 2, potentials + hartree

    def first_densities(self) -> np.ndarray:
        """Two Gaussian clouds on each atom."""
        box = np.zeros(self.grid.shape)
        for atom in self.atoms:
            for scale in (0.7, 1.1):
                add_gaussian(box, self.grid, atom.position, scale * atom.width, atom.potential.charge / 2)
        shares = np.array(self.filled) * self.occupation / self.charges.sum()
        return np.outer(shares, self.grid.kept(box).clip(0))

    def first_tilt(self) -> np.ndarray:
        """A potential that turns degenerate orbitals along the axes, where the grid leaves them at rest."""
        x, y, z = np.ix_(*(axis - middle for axis, middle in zip(self.grid.axes, self.atoms[0].position, strict=True)))
        return self.grid.kept(0.2 * (x**2 - y**2) / (1 + x**2 + y**2 + z**2))

    def first_vectors(self, least: int) -> np.ndarray:
        """Gaussian orbitals on the atoms, and more on random centres if they are fewer than `least`."""
        orbitals = [
            (atom.position, 1.1 * atom.width, harmonic)
            for atom in self.atoms
            for shell in HARMONICS[: 1 + (atom.potential.charge > 2) + (atom.potential.charge > 8)]
            for harmonic in shell
        ]
        random = np.random.default_rng(0)
        for extra in range(least - len(orbitals)):
            centre = self.atoms[extra % len(self.atoms)].position + random.normal(size=3)
            width = 2.0 * min(1, 16 / (extra + 1)) ** 0.5  # many wide ones would be linearly dependent
            orbitals.append((centre, width, HARMONICS[0][0]))
        return self._gaussians(orbitals)

    def diffuse_vectors(self) -> np.ndarray:
        """Wide clouds of no symmetry. A low empty level often lies outside the atoms, unlike their orbitals."""
        random, vectors = np.random.default_rng(1), np.zeros((DIFFUSE, self.grid.size), np.float32)
        for vector in vectors:
            for atom in self.atoms:
                cloud = atom.position + random.normal(size=3), 3.0, HARMONICS[0][0]
                vector += random.normal(1) * self._gaussians([cloud])[0]
        return vectors

    def _gaussians(self, orbitals: list[tuple[np.ndarray, float, np.ndarray]]) -> np.ndarray:
        vectors, box = np.empty((len(orbitals), self.grid.size), np.float32), np.zeros(self.grid.shape, np.float32)
        for vector, orbital in zip(vectors, orbitals, strict=True):
            spans, box[spans] = sampled(self.grid, *orbital)
            vector[:], box[spans] = self.grid.kept(box), 0
        return vectors
