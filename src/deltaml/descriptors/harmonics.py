"""Real spherical harmonics as polynomials of a unit vector, with their gradients.

They are normalised so that Σₘ Yₗₘ(u) Yₗₘ(v) is the Legendre polynomial Pₗ(u·v). Degree l has the columns from l² up
to (l + 1)².
"""

from functools import cache
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy.special import sph_harm_y

_SAMPLES = 200  # directions at which the polynomials are matched, exactly


class Polynomials(NamedTuple):
    """Coefficients of monomials of a unit vector: those of Yₗₘ, and of the gradient of rˡ Yₗₘ at r = 1."""

    degrees: np.ndarray  # (harmonics,)
    exponents: np.ndarray  # (monomials, 3)
    values: np.ndarray  # (monomials, harmonics)
    gradients: np.ndarray  # (monomials, 3 × harmonics)


@cache
def polynomials(highest: int) -> Polynomials:
    """Of the harmonics up to this degree."""
    listed = [powers for powers in product(range(highest + 1), repeat=3) if sum(powers) <= highest]
    exponents = np.array(listed)
    directions = np.random.default_rng(0).normal(size=(_SAMPLES, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    monomials = np.prod(directions[:, None] ** exponents, axis=2)

    values = np.zeros((len(exponents), (highest + 1) ** 2))
    for degree in range(highest + 1):
        homogeneous = exponents.sum(axis=1) == degree
        coefficients, *_ = np.linalg.lstsq(monomials[:, homogeneous], _tabulated(directions, degree))
        values[homogeneous, degree**2 : (degree + 1) ** 2] = coefficients

    gradients = np.zeros((len(exponents), 3, values.shape[1]))
    for monomial, axis in np.argwhere(exponents):
        lowered = exponents[monomial] - np.eye(3, dtype=int)[axis]
        gradients[listed.index(tuple(lowered)), axis] = exponents[monomial, axis] * values[monomial]
    each = np.arange(highest + 1)
    return Polynomials(np.repeat(each, 2 * each + 1), exponents, values, gradients.reshape(len(exponents), -1))


def _tabulated(directions: np.ndarray, degree: int) -> np.ndarray:
    x, y, z = directions.T
    orders = np.arange(degree + 1)[:, None]
    complex_values = sph_harm_y(degree, orders, np.arccos(z), np.arctan2(y, x))
    complex_values[1:] *= np.sqrt(2)
    real_values = np.vstack([complex_values.real, complex_values[1:].imag])
    return real_values.T * np.sqrt(4 * np.pi / (2 * degree + 1))
