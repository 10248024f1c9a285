"""Goedecker-Teter-Hutter pseudopotentials on the grid, with PySCF's parameters.

Each part is a polynomial times a Gaussian, and so a sum of products along x, y and z. Each factor passes a low-pass
filter before it is sampled. What the grid cannot hold would otherwise fold back, and make the energy depend on where
an atom lies in its cell.
"""

from collections.abc import Iterator
from math import gamma
from typing import NamedTuple

import numpy as np
from pyscf.lib.exceptions import BasisNotFoundError
from pyscf.pbc.gto import pseudo
from scipy.signal import convolve

from deltaml.realspace.grid import RUN, Grid
from deltaml.realspace.hamiltonian import Projector

_WINDOW = 2.5  # the deviation of the filter's Gaussian window, in grid steps
_NEGLIGIBLE = 1e-5  # of a projector, against its peak


def _polynomial(*terms: tuple) -> np.ndarray:
    """The array whose entry (a, b, c) multiplies xᵃ yᵇ zᶜ."""
    out = np.zeros(np.max([powers for _, *powers in terms], axis=0) + 1)
    for factor, *powers in terms:
        out[tuple(powers)] = factor
    return out


_SQUARE = _polynomial((1, 2, 0, 0), (1, 0, 2, 0), (1, 0, 0, 2))
HARMONICS = (
    [_polynomial((1, 0, 0, 0))],
    [_polynomial((3**0.5, *powers)) for powers in np.eye(3, dtype=int)],
    [
        *(_polynomial((15**0.5, *powers)) for powers in 1 - np.eye(3, dtype=int)),
        _polynomial((15**0.5 / 2, 2, 0, 0), (-(15**0.5) / 2, 0, 2, 0)),
        _polynomial((5**0.5, 0, 0, 2), (-(5**0.5) / 2, 2, 0, 0), (-(5**0.5) / 2, 0, 2, 0)),
    ],
)
"""√(4π) rˡ Yₗₘ for l up to 2."""


class Pseudopotential(NamedTuple):
    """V = −charge · erf(r / √2 radius) / r + exp(−ρ²/2) Σ termsᵢ ρ²ⁱ with ρ = r / radius, and a channel for each l."""

    charge: int
    radius: float
    terms: list[float]
    channels: list[tuple[float, np.ndarray]]  # the projectors' radius, and the matrix that couples them


def pseudopotential(symbol: str, table: str) -> Pseudopotential:
    """An element's entry in a table such as gth-pbe."""
    try:
        shells, radius, _, terms, _, *channels = pseudo.load(table, symbol)
    except BasisNotFoundError:
        raise ValueError(f"there is no pseudopotential for {symbol}") from None
    if len(channels) > len(HARMONICS):
        raise ValueError(f"the pseudopotential of {symbol} has f projectors, which are not supported")
    return Pseudopotential(sum(shells), radius, terms, [(width, np.array(matrix)) for width, _, matrix in channels])


def radial(terms: list[float] | np.ndarray, angular: np.ndarray = HARMONICS[0][0]) -> np.ndarray:
    """The polynomial `angular` · Σ termsᵢ r²ⁱ."""
    out = np.zeros(np.array(angular.shape) + 2 * len(terms))
    for term in terms:
        out[tuple(map(slice, angular.shape))] += term * angular
        angular = convolve(angular, _SQUARE, method="direct")
    return out


def sampled(grid: Grid, centre: np.ndarray, width: float, polynomial: np.ndarray) -> tuple[tuple, np.ndarray]:
    """Where in the box polynomial(u) · exp(−u²/2) matters, with u = (r − centre) / width, and its values there."""
    fine, step = np.linspace(-7, 7, 141 + 20 * int(width / grid.spacing), retstep=True)
    spans, values = [], polynomial
    for axis, middle, powers in zip(grid.axes, centre, polynomial.shape, strict=True):
        reach = 6 * np.hypot(width, _WINDOW * grid.spacing)
        spans.append(slice(*np.searchsorted(axis, (middle - reach, middle + reach))))
        apart = (axis[spans[-1], None] - middle - width * fine) / grid.spacing
        passed = np.sinc(apart) * np.exp(-((apart / _WINDOW) ** 2) / 2)
        moments = np.vander(fine, powers, increasing=True) * np.exp(-(fine[:, None] ** 2) / 2)
        values = np.tensordot(values, passed @ moments * (step * width / grid.spacing), (0, 1))
    return tuple(spans), values


def slope(polynomial: np.ndarray, width: float, axis: int) -> np.ndarray:
    """The polynomial that `sampled` turns into the derivative of this one's function by its centre, along an axis."""
    lower = np.polynomial.polynomial.polyder(polynomial, axis=axis)
    out = np.insert(polynomial, 0, 0, axis)
    out[tuple(map(slice, lower.shape))] -= lower
    return out / width


def add_gaussian(box: np.ndarray, grid: Grid, centre: np.ndarray, width: float, charge: float) -> None:
    """Add a Gaussian cloud with exactly this charge."""
    spans, values = sampled(grid, centre, width, HARMONICS[0][0])
    box[spans] += values * (charge / values.sum() / grid.volume)


def projectors(
    grid: Grid, centre: np.ndarray, potential: Pseudopotential, axis: int | None = None
) -> Iterator[Projector]:
    """An atom's nonlocal part, with each channel's matrix made diagonal.

    With an `axis`, each projector's values are their derivatives by the centre along it.
    """
    for momentum, (width, matrix) in enumerate(potential.channels):
        if not matrix.size:
            continue
        norms = [(2 * np.pi * width**3 * gamma(momentum + 2 * i + 1.5)) ** -0.5 for i in range(len(matrix))]
        strengths, mixtures = np.linalg.eigh(matrix)
        for strength, mixture in zip(strengths, mixtures.T, strict=True):
            for harmonic in HARMONICS[momentum]:
                polynomial = radial(mixture * norms, harmonic)
                if axis is not None:
                    polynomial = slope(polynomial, width, axis)
                spans, values = sampled(grid, centre, width, polynomial)
                yield Projector(strength * grid.volume, *_runs_of(grid, spans, values))


def _runs_of(grid: Grid, spans: tuple, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The kept runs on which a function matters, and its values on them."""
    x, y, z = spans
    values = np.pad(values, ((0, 0), (0, 0), (z.start % RUN, -z.stop % RUN))).reshape(-1, RUN)
    ranges = np.r_[x], np.r_[y], np.arange(z.start // RUN, -(-z.stop // RUN))
    runs = np.ravel_multi_index(np.ix_(*ranges), (*grid.shape[:2], grid.shape[2] // RUN)).ravel()
    sizes = np.abs(values).max(axis=1)
    wanted = (sizes > _NEGLIGIBLE * sizes.max()) & np.isin(runs, grid.runs, kind="table")
    return runs[wanted], values[wanted]
