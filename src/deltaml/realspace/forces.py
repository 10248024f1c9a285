"""The energy's derivatives by the atoms' positions.

The grid stays in place, so by the Hellmann-Feynman theorem only the ions and their pseudopotentials contribute.
"""

import numpy as np

from deltaml.realspace.grid import RUN, Grid
from deltaml.realspace.hamiltonian import Projector
from deltaml.realspace.pseudo import HARMONICS, projectors, radial, sampled, slope
from deltaml.realspace.scf import Ground
from deltaml.realspace.system import Atom, System


def energy_gradient(system: System, ground: Ground) -> np.ndarray:
    """A row for each atom."""
    grid, gradient = system.grid, _between_ions(system)
    density = grid.boxed(ground.densities.sum(axis=0))
    hartree = system.hartree(density)
    for row, atom in zip(gradient, system.atoms, strict=True):
        row += _local(grid, atom, density, hartree)
        row += system.occupation * _nonlocal(grid, atom, ground.orbitals)
    return gradient


def _between_ions(system: System) -> np.ndarray:
    positions = np.array([atom.position for atom in system.atoms])
    apart = positions[:, None] - positions
    distances = np.linalg.norm(apart, axis=2)
    np.fill_diagonal(distances, np.inf)
    return -np.einsum("ij,ijk->ik", np.outer(system.charges, system.charges) / distances**3, apart)


def _local(grid: Grid, atom: Atom, density: np.ndarray, hartree: np.ndarray) -> np.ndarray:
    """The core's Gaussian charge moves in the electrons' potential, and the short-range terms in their density."""
    charge, radius, terms, _ = atom.potential
    core = -charge * HARMONICS[0][0] / (2 * np.pi * radius**2) ** 1.5
    gradient = np.zeros(3)
    for polynomial, field in ((core, hartree), (radial(terms), density)):
        for axis in range(3):
            spans, values = sampled(grid, atom.position, radius, slope(polynomial, radius, axis))
            gradient[axis] += grid.volume * np.vdot(values, field[spans])
    return gradient


def _nonlocal(grid: Grid, atom: Atom, orbitals: list[np.ndarray]) -> np.ndarray:
    """Of Σ s ⟨p|ψ⟩² over the atom's projectors and the orbitals of each spin."""
    weights = [2 * part.strength * _overlaps(grid, part, orbitals) for part in projectors(grid, *atom)]
    slopes = ([_overlaps(grid, part, orbitals) for part in projectors(grid, *atom, axis)] for axis in range(3))
    return np.array([np.vdot(weights, along) for along in slopes])


def _overlaps(grid: Grid, projector: Projector, orbitals: list[np.ndarray]) -> np.ndarray:
    points = np.searchsorted(grid.runs, projector.runs)[:, None] * RUN + np.arange(RUN)
    return np.concatenate([block[:, points.ravel()] @ projector.values.ravel() for block in orbitals])
