"""Sums of a Matérn 5/2 kernel over pairs of atoms of one element.

K(A, B) = Σ_{a ∈ A, b ∈ B, Z_a = Z_b} (1 + r + r²/3) exp(−r), with r = √5 ‖x_a − x_b‖.

The product that gives the distances, the function and the sum over atoms are one pass in registers, in single
precision. What is summed is the kernel less one, which is small, and the ones are added in double precision.
An atom's own terms are rounded alike on both sides. Otherwise the error is shared by a whole row of one triangle, which
gives a large kernel negative eigenvalues that grow with N.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import njit

from deltaml.descriptors.types import AtomicDescriptors
from deltaml.runtime.simd import LANES, add_to, exp, load, maximum, spread_item, sqrt
from deltaml.runtime.threads import spread

_WIDTH = 3 * LANES
_BAND = 64  # molecules in one task
_ROWS = 256  # atoms that stay in the processor's cache while the panels pass


class _ElementAtoms(NamedTuple):
    """The atoms of one element, and the molecule of each."""

    atoms: np.ndarray
    owners: np.ndarray


def compare(a: AtomicDescriptors, b: AtomicDescriptors) -> np.ndarray:
    """Of shape (3, molecules of a, molecules of b): the kernel of each view, and the product of the linear terms."""
    views = len(a.vectors)
    parts = np.zeros((views + 1, len(a), len(b)))
    for view in range(views):
        add_pair_sums(a, b, view, parts[view])
    np.matmul(a.linear_sums, b.linear_sums.T, out=parts[views])
    return parts


def diagonal(a: AtomicDescriptors) -> np.ndarray:
    """Of shape (3, molecules): each molecule compared with itself."""
    by_view = [_own_sums(a.offsets, a.numbers, vectors) for vectors in a.vectors]
    return np.array([*by_view, np.sum(a.linear_sums**2, axis=1)])


def add_pair_sums(a: AtomicDescriptors, b: AtomicDescriptors, view: int, out: np.ndarray) -> None:
    """Fill `out`, which holds zeros, with one view's kernel. If `b is a`, one triangle is computed and mirrored."""
    a_vectors = a.vectors[view]
    b_vectors = b.vectors[view]
    b_vectors.flags.writeable = False  # as in a mapped file, so that the loops are compiled for one type
    b_norms = _half_norms(b_vectors)
    a_elements = _by_element(a)
    b_elements = _by_element(b)

    def band(start: int) -> None:
        stop = start + _BAND
        for number, ours in a_elements.items():
            within = slice(*np.searchsorted(ours.owners, (start, stop)))
            if number in b_elements and within.stop > within.start:
                theirs = b_elements[number]
                first = np.searchsorted(theirs.owners, start) if b is a else 0
                columns = a_vectors[ours.atoms[within]]
                _band(
                    columns, ours.owners[within], b_vectors, b_norms, theirs.atoms[first:], theirs.owners[first:], out
                )
        if b is a:
            out[stop:, start:stop] = out[start:stop, stop:].T
            corner = out[start:stop, start:stop]
            corner[:] = (corner + corner.T) / 2

    spread(band, range(0, len(out), _BAND))


def _by_element(descriptors: AtomicDescriptors) -> dict[int, _ElementAtoms]:
    owners = descriptors.owners
    by_element = {}
    for number in np.flatnonzero(np.bincount(descriptors.numbers)).tolist():
        atoms = np.flatnonzero(descriptors.numbers == number)
        by_element[number] = _ElementAtoms(atoms, owners[atoms])
    return by_element


@njit(cache=True, nogil=True, fastmath=True)
def _half_norms(vectors: np.ndarray) -> np.ndarray:
    out = np.empty(len(vectors), np.float32)
    for atom in range(len(vectors)):
        square = 0.0
        for k in range(vectors.shape[1]):
            square += np.float64(vectors[atom, k]) ** 2
        out[atom] = square / 2
    return out


@njit(forceinline=True)
def _less_one(halves: Any) -> Any:
    squares = maximum(halves, 0.0) * 10.0
    r = sqrt(squares)
    return (1.0 + r + squares * (1 / 3)) * exp(0.0 - r) - 1.0


@njit(forceinline=True)
def _three(array: np.ndarray, place: int) -> Any:
    return load(array, place), load(array, place + LANES), load(array, place + 2 * LANES)


@njit(forceinline=True)
def _step(sums: Any, factor: Any, terms: Any) -> Any:
    return sums[0] + factor * terms[0], sums[1] + factor * terms[1], sums[2] + factor * terms[2]


@njit(forceinline=True)
def _finish(sums: Any, norm: float, totals: np.ndarray, slot: int) -> None:
    add_to(totals, slot * _WIDTH, _less_one(sums[0] + norm))
    add_to(totals, slot * _WIDTH + LANES, _less_one(sums[1] + norm))
    add_to(totals, slot * _WIDTH + 2 * LANES, _less_one(sums[2] + norm))


@njit(cache=True, nogil=True)
def _band(
    columns: np.ndarray,
    column_owners: np.ndarray,
    vectors: np.ndarray,
    norms: np.ndarray,
    rows: np.ndarray,
    owners: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add the kernel of each of `columns` with each of `vectors[rows]` to `out`, at the places of their owners."""
    depth = vectors.shape[1]
    panels = np.zeros(((len(columns) + _WIDTH - 1) // _WIDTH, depth + 1, _WIDTH), np.float32)
    for column, norm in enumerate(_half_norms(columns)):
        for k in range(depth):
            panels[column // _WIDTH, k, column % _WIDTH] = -columns[column, k]
        panels[column // _WIDTH, depth, column % _WIDTH] = norm
    stop = 0
    while stop < len(rows):
        start, stop = stop, min(stop + _ROWS, len(rows))
        while stop < len(rows) and owners[stop] == owners[stop - 1]:
            stop += 1
        padded = (stop - start + 3) // 4 * 4
        atoms, slots = np.full(padded, rows[start]), np.full(padded, padded)
        homes, counts, used = np.empty(padded, np.uintp), np.zeros(padded), 0
        for row in range(start, stop):
            used += row == start or owners[row] != owners[row - 1]
            atoms[row - start], slots[row - start], homes[used - 1] = rows[row], used - 1, owners[row]
            counts[used - 1] += 1
        totals = np.zeros((padded + 1, _WIDTH), np.float32)
        for panel in range(len(panels)):
            totals[:used] = 0
            place = panel * (depth + 1) * _WIDTH
            for row in range(0, padded, 4):
                p, q, r, s = atoms[row], atoms[row + 1], atoms[row + 2], atoms[row + 3]
                at_p = at_q = at_r = at_s = _three(panels, place + depth * _WIDTH)
                for k in range(depth):
                    terms = _three(panels, place + k * _WIDTH)
                    at_p = _step(at_p, spread_item(vectors, p * depth + k), terms)
                    at_q = _step(at_q, spread_item(vectors, q * depth + k), terms)
                    at_r = _step(at_r, spread_item(vectors, r * depth + k), terms)
                    at_s = _step(at_s, spread_item(vectors, s * depth + k), terms)
                _finish(at_p, norms[p], totals, slots[row])
                _finish(at_q, norms[q], totals, slots[row + 1])
                _finish(at_r, norms[r], totals, slots[row + 2])
                _finish(at_s, norms[s], totals, slots[row + 3])
            for lane in range(min(_WIDTH, len(columns) - panel * _WIDTH)):
                line = np.uintp(column_owners[panel * _WIDTH + lane])
                for slot in range(used):
                    out[line, homes[slot]] += counts[slot] + totals[slot, lane]


@njit(cache=True, nogil=True, fastmath=True)
def _own_sums(offsets: np.ndarray, numbers: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    out = np.diff(offsets).astype(np.float64)
    for molecule in range(len(out)):
        for i in range(offsets[molecule], offsets[molecule + 1]):
            for j in range(offsets[molecule], i):
                if numbers[i] == numbers[j]:
                    square = np.float32(0)
                    for k in range(vectors.shape[1]):
                        square += (vectors[i, k] - vectors[j, k]) ** 2
                    r = np.sqrt(5.0 * square)
                    out[molecule] += 2 * (1 + r + r * r / 3) * np.exp(-r)
    return out
