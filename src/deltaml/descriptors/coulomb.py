"""Sorted Coulomb matrices: M_ii = Z_i^2.4 / 2 and M_ij = Z_i Z_j / r_ij, with r in bohr."""

from collections.abc import Sequence

import numpy as np
from numba import njit

from deltaml.hdf import Record
from deltaml.molecules.molecule import Molecule
from deltaml.molecules.packing import flatten
from deltaml.threads import spread
from deltaml.units import BOHR

_EQUAL_NORMS = 2e-6  # what rounding coordinates to six decimals can do
_EQUAL_ENTRIES = 1e-5
_MOST_ORDERS = 20_000
_BATCH = 1024


def coulomb_matrices(molecules: Sequence[Molecule]) -> np.ndarray:
    """One row a molecule: its lower triangle, row by row, with the off-diagonal doubled and zeros at the end.

    The 1-norm between two rows is that between the full matrices. Atoms are in order of falling row norm. Where
    norms agree within 2 parts in 10⁶, the order is the one whose triangle is lexicographically largest.
    """
    offsets, numbers, positions = flatten(molecules)
    largest = int(np.diff(offsets).max())
    out = np.zeros((len(molecules), largest * (largest + 1) // 2))
    spread(
        lambda start: _fill(offsets[start : start + _BATCH + 1], numbers, positions, out[start:]),
        range(0, len(molecules), _BATCH),
    )
    return out


def basis_of(molecules: Sequence[Molecule], electronic: object) -> Record:
    """A Coulomb matrix owes nothing to the other molecules."""
    return {}


def describe(molecules: Sequence[Molecule], electronic: object, basis: Record) -> Record:
    """The `paper` model's descriptors."""
    return {"vectors": coulomb_matrices(molecules)}


def take(descriptors: Record, chosen: np.ndarray) -> Record:
    """The descriptors of some of the molecules."""
    return {"vectors": descriptors["vectors"][chosen]}


def join(chunks: Sequence[Record]) -> Record:
    """The descriptors of several runs of molecules, as one."""
    rows = [chunk["vectors"] for chunk in chunks]
    width = max(some.shape[1] for some in rows)
    return {"vectors": np.vstack([np.pad(some, ((0, 0), (0, width - some.shape[1]))) for some in rows])}


@njit(cache=True, nogil=True, error_model="numpy")
def _fill(offsets: np.ndarray, numbers: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    diagonal = 0.5 * np.arange(119.0) ** 2.4
    for index in range(len(offsets) - 1):
        first = offsets[index]
        size = offsets[index + 1] - first
        matrix = np.empty((size, size))
        for i in range(size):
            matrix[i, i] = diagonal[numbers[first + i]]
            for j in range(i):
                squared = 0.0
                for axis in range(3):
                    squared += (positions[first + i, axis] - positions[first + j, axis]) ** 2
                matrix[i, j] = matrix[j, i] = BOHR * numbers[first + i] * numbers[first + j] / np.sqrt(squared)
        order = _order(matrix)
        place = 0
        for i in range(size):
            for j in range(i + 1):
                out[index, place] = matrix[order[i], order[j]] * (1.0 if i == j else 2.0)
                place += 1


@njit(cache=True, nogil=True)
def _order(matrix: np.ndarray) -> np.ndarray:
    """Place atoms one by one, keeping every partial order that is tied for the best so far."""
    size = len(matrix)
    norms = np.empty(size)
    start = np.empty(size, np.int64)
    for atom in range(size):
        squared = 0.0
        for other in range(size):
            squared += matrix[atom, other] ** 2
        norm, place = np.sqrt(squared), atom
        while place and norms[place - 1] < norm:
            norms[place], start[place] = norms[place - 1], start[place - 1]
            place -= 1
        norms[place], start[place] = norm, atom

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
                candidate = order.copy()
                candidate[place], candidate[choice] = order[choice], order[place]
                lead = _lead(matrix, candidate, best[0], place) if best else 1
                if lead > 0:
                    best.clear()
                if lead >= 0 and len(best) < _MOST_ORDERS:
                    best.append(candidate)
        orders = best
    return orders[0]


@njit(cache=True, nogil=True)
def _lead(matrix: np.ndarray, one: np.ndarray, other: np.ndarray, row: int) -> int:
    for column in range(row + 1):
        a, b = matrix[one[row], one[column]], matrix[other[row], other[column]]
        if abs(a - b) > _EQUAL_ENTRIES * a:
            return 1 if a > b else -1
    return 0
