"""The `surface` model's kernel between the energies and gradients of molecules.

K(A, B) = Σ_{a ∈ A, b ∈ B, Z_a = Z_b} w_Z k(q), with k = 1 / (1 + q), q = ‖d‖² / 2 and d = x_a − x_b. With J the
Jacobian of an atom's vector, a pair adds k′ J_aᵀd to the derivative by A, and −k′ J_aᵀJ_b − k″ (J_aᵀd)(J_bᵀd)ᵀ to
the mixed one.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numba.extending import register_jitable

from deltaml.descriptors.smooth import SmoothDescriptors
from deltaml.runtime.threads import spread

_PANEL = 4  # columns. BLAS is a fifth slower on a width that is no multiple of its own
_VARIANCES = (0.5, 1.1, 1.9)  # w of hydrogen, of carbon, and of any other element


class Frames(NamedTuple):
    """Molecules with their Jacobians, end to end. Molecule i has the rows from `starts[i]` in a kernel matrix.

    Those are its energy, and then a derivative for each column of its Jacobian, which may have none. Zero columns
    fill it up to a multiple of `_PANEL`.
    """

    offsets: np.ndarray
    numbers: np.ndarray
    vectors: np.ndarray
    jacobians: np.ndarray
    jacobian_starts: np.ndarray
    starts: np.ndarray

    @classmethod
    def of(cls, descriptors: SmoothDescriptors, jacobians: list[np.ndarray | None] | None = None) -> Frames:
        """By default, with their energies alone."""
        given = [np.empty((0, 0, 0)) if each is None else each for each in jacobians or [None] * len(descriptors)]
        widths = [math.ceil(jacobian.shape[2] / _PANEL) * _PANEL for jacobian in given]
        rows = np.diff(descriptors.offsets) * descriptors.vectors.shape[1]
        jacobian_starts = np.cumsum([0, *(rows * widths)])
        joined = np.zeros(jacobian_starts[-1])

        def copy(molecule: int) -> None:
            jacobian = given[molecule]
            own = joined[jacobian_starts[molecule] : jacobian_starts[molecule + 1]]
            own.reshape(*jacobian.shape[:2], -1)[:, :, : jacobian.shape[2]] = jacobian

        spread(copy, np.flatnonzero(widths).tolist())
        return cls(
            np.array(descriptors.offsets),
            np.array(descriptors.numbers),
            np.array(descriptors.vectors),
            joined,
            jacobian_starts,
            np.cumsum([0, *(1 + jacobian.shape[2] for jacobian in given)]),
        )


@njit(cache=True, nogil=True)
def variance_of(number: int) -> float:
    """w, for an atomic number."""
    return _VARIANCES[0] if number == 1 else _VARIANCES[1] if number == 6 else _VARIANCES[2]


@register_jitable(inline="always", fastmath=True, error_model="numpy")
def profile(half_square: Any) -> tuple[Any, Any, Any]:
    """k, k′ and k″, of a number or an array."""
    value = 1 / (1 + half_square)
    return value, -value * value, 2 * value * value * value


def compare(a: Frames, b: Frames) -> np.ndarray:
    """The kernel matrix. If `b is a`, one triangle is computed and mirrored."""
    import scipy.linalg  # noqa: F401 (the compiled loops call its BLAS, whose threads `spread` must know of)

    matrix = np.zeros((a.starts[-1], b.starts[-1]))

    def fill(molecule: int) -> None:
        first = molecule if b is a else 0
        _fill_rows(a, molecule, b, first, matrix)
        if b is a:
            start, stop = a.starts[molecule : molecule + 2]
            matrix[stop:, start:stop] = matrix[start:stop, stop:].T

    spread(fill, range(len(a.starts) - 1))
    return matrix


@njit(cache=True, nogil=True)
def _fill_rows(a: Frames, molecule: int, b: Frames, first: int, matrix: np.ndarray) -> None:
    a_numbers, a_vectors, a_jacobian = _molecule(a, molecule)
    rows = matrix[a.starts[molecule] : a.starts[molecule + 1]]
    room = np.empty(len(a_numbers) * b.vectors.shape[1] * (np.diff(b.starts).max() + _PANEL))
    for other in range(first, len(b.starts) - 1):
        b_numbers, b_vectors, b_jacobian = _molecule(b, other)
        block = rows[:, b.starts[other] : b.starts[other + 1]]
        start = 0
        while start < len(a_numbers):
            number = a_numbers[start]
            stop = np.searchsorted(a_numbers, number, side="right")
            b_start = np.searchsorted(b_numbers, number)
            b_stop = np.searchsorted(b_numbers, number, side="right")
            if b_stop > b_start:
                ours = a_vectors[start:stop], a_jacobian[start:stop]
                theirs = b_vectors[b_start:b_stop], b_jacobian[b_start:b_stop]
                _add_element(*ours, *theirs, variance_of(number), block, room)
            start = stop


@njit(cache=True, nogil=True)
def _molecule(frames: Frames, molecule: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    start, stop = frames.offsets[molecule], frames.offsets[molecule + 1]
    jacobian = frames.jacobians[frames.jacobian_starts[molecule] : frames.jacobian_starts[molecule + 1]]
    axes = frames.vectors.shape[1]
    shape = (stop - start, axes, len(jacobian) // axes // (stop - start))
    return frames.numbers[start:stop], frames.vectors[start:stop], jacobian.reshape(shape)


@njit(cache=True, nogil=True, fastmath=True)
def _add_element(
    a: np.ndarray,
    a_jacobian: np.ndarray,
    b: np.ndarray,
    b_jacobian: np.ndarray,
    variance: float,
    block: np.ndarray,
    room: np.ndarray,
) -> None:
    """Add the terms of one element's atoms to the block of two molecules. `room` is for work."""
    a_count, axes, a_width = a_jacobian.shape
    b_count, _, b_width = b_jacobian.shape
    differences = np.empty((a_count, b_count, axes))
    slopes = np.empty((a_count, b_count))
    curvatures = np.empty((a_count, b_count))
    for i in range(a_count):
        for j in range(b_count):
            square = 0.0
            for axis in range(axes):
                difference = a[i, axis] - b[j, axis]
                differences[i, j, axis] = difference
                square += difference * difference
            value, slope, curvature = profile(square / 2)
            block[0, 0] += variance * value
            slopes[i, j] = variance * slope
            curvatures[i, j] = variance * curvature

    a_projections = np.empty((a_count, b_count, a_width))  # J_aᵀd
    if a_width:
        for i in range(a_count):
            np.dot(differences[i], a_jacobian[i], a_projections[i])
            for j in range(b_count):
                for row in range(len(block) - 1):
                    block[1 + row, 0] += slopes[i, j] * a_projections[i, j, row]
    b_projections = np.empty((a_count, b_count, b_width))  # k″ J_bᵀd
    if b_width:
        for j in range(b_count):
            projections = np.dot(np.ascontiguousarray(differences[:, j]), b_jacobian[j])
            for i in range(a_count):
                for column in range(block.shape[1] - 1):
                    block[0, 1 + column] -= slopes[i, j] * projections[i, column]
                for column in range(b_width):
                    b_projections[i, j, column] = curvatures[i, j] * projections[i, column]
    if a_width and b_width:
        mixed_jacobian = room[: a_count * axes * b_width].reshape(a_count, -1)
        np.dot(slopes, b_jacobian.reshape(b_count, -1), mixed_jacobian)
        first = np.dot(a_jacobian.reshape(-1, a_width).T, mixed_jacobian.reshape(-1, b_width))
        second = np.dot(a_projections.reshape(-1, a_width).T, b_projections.reshape(-1, b_width))
        for row in range(len(block) - 1):
            for column in range(block.shape[1] - 1):
                block[1 + row, 1 + column] -= first[row, column] + second[row, column]
