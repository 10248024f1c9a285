"""Sorted Coulomb matrices: M_ii = Z_i^2.4 / 2 and M_ij = Z_i Z_j / r_ij, with r in bohr."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.runtime.threads import spread
from deltaml.units import BOHR

TIE_DISTANCE = 0.004
"""In Å. Rounding coordinates to three decimals can part two equal distances by 2√3 × 0.001 Å.

It serves every finer precision too. It is not taken from a molecule's own decimals, as a rotation or a change of unit
alters those, and would then alter the order.
"""

_EQUAL_NORMS = 2e-6  # what rounding coordinates to six decimals can do
_EQUAL_ENTRIES = 1e-5
_MOST_ORDERS = 20_000
_BATCH = 1024


def coulomb_matrices(molecules: Sequence[Molecule], tie_distance: float = TIE_DISTANCE) -> np.ndarray:
    """One row a molecule: its lower triangle, row by row, with the off-diagonal doubled and zeros at the end.

    The 1-norm between two rows is that between the full matrices. Atoms are in order of falling row norm. Atoms
    tie if their norms agree within 2 parts in 10⁶, or their distances to the others within `tie_distance`. Their order
    is the one whose triangle is lexicographically largest.
    """
    offsets, numbers, positions = flatten(molecules)
    largest = int(np.diff(offsets).max())
    out = np.zeros((len(molecules), largest * (largest + 1) // 2))
    spread(
        lambda start: _fill(offsets[start : start + _BATCH + 1], numbers, positions, tie_distance, out[start:]),
        range(0, len(molecules), _BATCH),
    )
    return out


@njit(cache=True, nogil=True, error_model="numpy")
def _fill(
    offsets: np.ndarray, numbers: np.ndarray, positions: np.ndarray, tie_distance: float, out: np.ndarray
) -> None:
    diagonal = 0.5 * np.arange(119.0) ** 2.4
    for index in range(len(offsets) - 1):
        first = offsets[index]
        size = offsets[index + 1] - first
        charges = numbers[first : first + size]
        matrix = np.empty((size, size))
        distances = np.empty((size, size))
        for i in range(size):
            matrix[i, i] = diagonal[charges[i]]
            distances[i, i] = 0.0
            for j in range(i):
                squared = 0.0
                for axis in range(3):
                    squared += (positions[first + i, axis] - positions[first + j, axis]) ** 2
                distance = np.sqrt(squared)
                distances[i, j] = distances[j, i] = distance
                matrix[i, j] = matrix[j, i] = BOHR * charges[i] * charges[j] / distance
        order = _order(matrix, distances, charges, tie_distance)
        place = 0
        for i in range(size):
            for j in range(i + 1):
                out[index, place] = matrix[order[i], order[j]] * (1.0 if i == j else 2.0)
                place += 1


@njit(cache=True, nogil=True)
def _order(matrix: np.ndarray, distances: np.ndarray, charges: np.ndarray, tie_distance: float) -> np.ndarray:
    """Place atoms one by one, keeping every partial order that is tied for the best so far."""
    size = len(matrix)
    start, norms = _by_falling_norm(matrix)
    if tie_distance:
        _tie_equivalent_atoms(start, norms, distances, charges, tie_distance)

    orders = [start]
    for place in range(size):
        end = place + 1
        while end < size and norms[end - 1] - norms[end] <= _EQUAL_NORMS * norms[end]:
            end += 1
        if end == place + 1 and len(orders) == 1:
            continue
        best = orders[:0]
        for order in orders:
            for choice in range(place, end):
                lead = _lead(matrix, distances, tie_distance, order, order[choice], best[0], place) if best else 1
                if lead > 0:
                    best.clear()
                if lead >= 0 and len(best) < _MOST_ORDERS:
                    candidate = order.copy()
                    candidate[place], candidate[choice] = order[choice], order[place]
                    best.append(candidate)
        orders = best
    return _largest(matrix, distances, orders) if tie_distance else orders[0]


@njit(cache=True, nogil=True)
def _by_falling_norm(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The atoms in order of falling row norm, and their norms in that order."""
    size = len(matrix)
    norms = np.empty(size)
    atoms = np.empty(size, np.int64)
    for atom in range(size):
        squared = 0.0
        for other in range(size):
            squared += matrix[atom, other] ** 2
        _insert(atoms, norms, atom, atom, np.sqrt(squared))
    return atoms, norms


@njit(cache=True, nogil=True, inline="always")
def _insert(atoms: np.ndarray, norms: np.ndarray, place: int, atom: int, norm: float) -> None:
    """One step of an insertion sort: the entries before `place` are in order already."""
    while place and norms[place - 1] < norm:
        norms[place] = norms[place - 1]
        atoms[place] = atoms[place - 1]
        place -= 1
    norms[place] = norm
    atoms[place] = atom


@njit(cache=True, nogil=True)
def _tie_equivalent_atoms(
    atoms: np.ndarray, norms: np.ndarray, distances: np.ndarray, charges: np.ndarray, tie_distance: float
) -> None:
    """Give each atom the norm of an equivalent one before it, and keep `atoms` and `norms` sorted."""
    for place in range(1, len(atoms)):
        atom = atoms[place]
        for earlier in range(place - 1, -1, -1):
            if norms[earlier] - norms[place] > tie_distance * norms[place]:  # beyond what bonds of 1 Å allow
                break
            other = atoms[earlier]
            if _matches(distances, charges, tie_distance, atom, other) and _matches(
                distances, charges, tie_distance, other, atom
            ):
                _insert(atoms, norms, place, atom, norms[earlier])
                break


@njit(cache=True, nogil=True, inline="always")
def _matches(distances: np.ndarray, charges: np.ndarray, tie_distance: float, atom: int, other: int) -> bool:
    """Whether each neighbour of `atom` has a counterpart: one of its element, as far from `other`."""
    for neighbour in range(len(charges)):
        found = False
        for counterpart in range(len(charges)):
            difference = abs(distances[atom, neighbour] - distances[other, counterpart])
            if difference <= tie_distance and charges[neighbour] == charges[counterpart]:
                found = True
                break
        if not found:
            return False
    return True


@njit(cache=True, nogil=True)
def _largest(matrix: np.ndarray, distances: np.ndarray, orders: list[np.ndarray]) -> np.ndarray:
    """Of orders that tie within the tie distance, the lexicographically largest without it."""
    best = orders[0]
    for index in range(1, len(orders)):
        order = orders[index]
        for row in range(len(order)):
            lead = _lead(matrix, distances, 0.0, order, order[row], best, row)
            if lead > 0:
                best = order
            if lead:
                break
    return best


@njit(cache=True, nogil=True, inline="always")
def _lead(
    matrix: np.ndarray,
    distances: np.ndarray,
    tie_distance: float,
    order: np.ndarray,
    atom: int,
    rival: np.ndarray,
    row: int,
) -> int:
    """1, 0 or −1, as `order` with `atom` in this `row` of the triangle beats, ties with or loses to `rival`."""
    for column in range(row + 1):
        partner = order[column] if column < row else atom
        ours = matrix[atom, partner]
        theirs = matrix[rival[row], rival[column]]
        tolerance = _EQUAL_ENTRIES
        if column < row:
            tolerance += tie_distance / distances[rival[row], rival[column]]
        if abs(ours - theirs) > tolerance * ours:
            return 1 if ours > theirs else -1
    return 0
