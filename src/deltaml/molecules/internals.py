"""Internal coordinates of a bond graph: what two structures of one molecule differ in."""

from functools import cached_property

import numpy as np

from deltaml.molecules.graphs import BONDED, stretch
from deltaml.molecules.molecule import Molecule

_LEAST_BEND = np.sin(np.radians(25))  # nearer to a straight line, an angle defines no torsion

_THERMAL_SCATTER = 0.021  # Å, among like bonds to hydrogen. It is about 0.028 at 300 K, and under 0.01 in a minimum


class Internals:
    """The bonds, angles and torsions of a molecule as given, to be measured at any positions of its atoms."""

    def __init__(self, molecule: Molecule) -> None:
        self.molecule = molecule
        self.bonded = stretch(molecule.numbers, molecule.positions) < BONDED
        np.fill_diagonal(self.bonded, False)
        self.bonds = np.argwhere(np.triu(self.bonded))
        self._neighbours = [np.flatnonzero(row).tolist() for row in self.bonded]

    @cached_property
    def angles(self) -> np.ndarray:
        """The atoms of each angle, of shape (angles, 3), with the apex in the middle."""
        found = [
            (first, apex, last)
            for apex, around in enumerate(self._neighbours)
            for first in around
            for last in around
            if first < last
        ]
        return np.array(found, int).reshape(-1, 3)

    @cached_property
    def torsions(self) -> np.ndarray:
        """The atoms of each torsion, of shape (torsions, 4)."""
        found = [
            (first, second, third, last)
            for second, third in self.bonds.tolist()
            for first in self._neighbours[second]
            for last in self._neighbours[third]
            if len({first, second, third, last}) == 4
        ]
        return np.array(found, int).reshape(-1, 4)

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        """Of each bond, in ångström."""
        first, second = self.bonds.T
        return np.linalg.norm(positions[first] - positions[second], axis=1)

    @cached_property
    def vibrates(self) -> bool:
        """Whether hydrogens on like atoms are at unlike distances from them, as only heat makes them."""
        molecule = self.molecule
        degrees = self.bonded.sum(axis=1)
        terminal = (molecule.numbers == 1) & (degrees == 1)
        chosen = terminal[self.bonds].any(axis=1)
        atom_types = 100 * molecule.numbers + degrees
        _, kinds = np.unique(atom_types[self.bonds[chosen]].sum(axis=1), return_inverse=True)
        lengths = self.lengths(molecule.positions)[chosen]
        means = np.bincount(kinds, lengths) / np.bincount(kinds)
        freedom = len(lengths) - len(means)
        return freedom > 1 and bool(np.sum((lengths - means[kinds]) ** 2) > freedom * _THERMAL_SCATTER**2)

    def bends(self, positions: np.ndarray) -> np.ndarray:
        """Of each angle, in degrees."""
        first, apex, last = self.angles.T
        cosines = np.vecdot(_direction(positions, apex, first), _direction(positions, apex, last))
        return np.degrees(np.arccos(cosines.clip(-1, 1)))

    def largest_twist(self, before: np.ndarray, after: np.ndarray) -> float:
        """The largest rotation about one bond between two structures, in degrees: the mean over its torsions."""
        turns = self._phases(after) * self._phases(before).conj()
        _, second, third, _ = self.torsions.T
        _, axes = np.unique(second * len(before) + third, return_inverse=True)
        sums = np.bincount(axes, turns.real) + 1j * np.bincount(axes, turns.imag)
        return float(np.degrees(np.abs(np.angle(sums))).max(initial=0))

    def with_frame_of(self, model: np.ndarray) -> np.ndarray:
        """The given positions, moved as little as possible to have the bond lengths and angles of `model`."""
        first, second = np.concatenate([self.bonds, self.angles[:, ::2]]).T
        wanted = np.linalg.norm(model[first] - model[second], axis=1)
        positions, rows = self.molecule.positions.copy(), np.arange(len(wanted))
        for _ in range(6):  # damped Gauss-Newton steps
            steps = positions[first] - positions[second]
            lengths = np.linalg.norm(steps, axis=1)
            slopes = np.zeros((len(wanted), len(positions), 3))
            slopes[rows, first] = steps / lengths[:, None]
            slopes[rows, second] = -slopes[rows, first]
            jacobian = slopes.reshape(len(wanted), positions.size)
            normal = jacobian.T @ jacobian + 0.05 * np.eye(positions.size)
            positions += np.linalg.solve(normal, jacobian.T @ (wanted - lengths)).reshape(-1, 3)
        return positions

    def _phases(self, positions: np.ndarray) -> np.ndarray:
        """exp(iφ) for each torsion angle φ, or 0 where it is not defined."""
        first, second, third, last = self.torsions.T
        axis = _direction(positions, second, third)
        near = np.cross(_direction(positions, first, second), axis)
        far = np.cross(axis, _direction(positions, third, last))
        defined = np.minimum(np.linalg.norm(near, axis=1), np.linalg.norm(far, axis=1)) > _LEAST_BEND
        angles = np.arctan2(np.vecdot(np.cross(near, far), axis), np.vecdot(near, far))
        return defined * np.exp(1j * angles)


def _direction(positions: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    steps = positions[end] - positions[start]
    return steps / np.linalg.norm(steps, axis=1, keepdims=True)
