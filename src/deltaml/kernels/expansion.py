"""A weighted sum of the `surface` kernel's columns, as a function of new atoms' vectors.

Each known atom b has a weight α_b, that of its molecule's energy, and a direction v_b = J_b α from those of its
molecule's gradient. A new atom a gets Σ_b α_b k − k′ v_b·(x_a − x_b), which takes no Jacobian of either.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numba import njit

from deltaml.descriptors.smooth import SmoothDescriptors
from deltaml.kernels.derivatives import profile, variance_of
from deltaml.runtime.threads import spread

_ROWS = 384  # new atoms in one task
_COLUMNS = 256  # known atoms at a time, so that their products stay in the processor's cache


class AtomicValues(NamedTuple):
    """A function at n atoms, and its derivatives by their vectors."""

    values: np.ndarray  # (n,)
    by_vector: np.ndarray  # (n, axes)


@dataclass(frozen=True)
class Expansion:
    """The known atoms, in order of atomic number."""

    numbers: np.ndarray  # (atoms,)
    weights: np.ndarray  # (atoms,) α
    points: np.ndarray  # (atoms, 2, axes) x, and then v

    @classmethod
    def of(cls, descriptors: SmoothDescriptors, weights: np.ndarray, directions: np.ndarray) -> Self:
        """From each molecule's weight, and each atom's direction."""
        order = descriptors.numbers.argsort(kind="stable")
        numbers = descriptors.numbers[order]
        elements, element_of = np.unique(numbers, return_inverse=True)
        variances = np.array([variance_of(number) for number in elements])[element_of]
        points = np.stack([descriptors.vectors[order], variances[:, None] * directions[order]], axis=1)
        return cls(numbers, variances * weights[descriptors.owners[order]], points)

    def at(self, descriptors: SmoothDescriptors) -> AtomicValues:
        """At the atoms of any molecules."""
        found = AtomicValues(np.zeros(len(descriptors.numbers)), np.zeros(descriptors.vectors.shape))

        def fill(atoms: np.ndarray) -> None:
            found.values[atoms], found.by_vector[atoms] = self._at(
                descriptors.numbers[atoms[0]], descriptors.vectors[atoms]
            )

        by_element = [np.flatnonzero(descriptors.numbers == number) for number in np.unique(descriptors.numbers)]
        tasks = [atoms[start : start + _ROWS] for atoms in by_element for start in range(0, len(atoms), _ROWS)]
        if len(descriptors.numbers) > _ROWS:
            spread(fill, tasks)
        else:  # threads would cost a single step more than they save
            for atoms in tasks:
                fill(atoms)
        return found

    def _at(self, number: int, vectors: np.ndarray) -> AtomicValues:
        values = np.zeros(len(vectors))
        own_factors = np.zeros(len(vectors))
        by_vector = np.zeros(vectors.shape)
        half_squares = np.vecdot(vectors, vectors) / 2
        first, last = np.searchsorted(self.numbers, (number, number + 1))
        for start in range(first, last, _COLUMNS):
            run = slice(start, min(start + _COLUMNS, last))
            points = self.points[run]
            own_products = np.vecdot(points, points[:, :1]).T.copy()
            stacked = points.transpose(1, 0, 2).reshape(-1, vectors.shape[1])
            products = vectors @ stacked.T
            _into_factors(products, half_squares, own_products, self.weights[run].copy(), values, own_factors)
            by_vector -= products @ stacked
        return AtomicValues(values, by_vector + own_factors[:, None] * vectors)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _into_factors(
    products: np.ndarray,
    half_squares: np.ndarray,
    own_products: np.ndarray,
    weights: np.ndarray,
    values: np.ndarray,
    own_factors: np.ndarray,
) -> None:
    """Add to the `values`, and turn each new atom's products with x and v into their factors in its derivative."""
    count = len(weights)
    for a in range(len(products)):
        with_vectors = products[a, :count]
        with_directions = products[a, count:]
        total = 0.0
        total_factor = 0.0
        for b in range(count):
            value, slope, curvature = profile(half_squares[a] + own_products[0, b] / 2 - with_vectors[b])
            along = own_products[1, b] - with_directions[b]
            factor = weights[b] * slope + curvature * along
            total += weights[b] * value + slope * along
            total_factor += factor
            with_vectors[b] = factor
            with_directions[b] = slope
        values[a] += total
        own_factors[a] += total_factor
