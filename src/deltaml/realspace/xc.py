"""Exchange and correlation, from libxc."""

from typing import NamedTuple

import numpy as np
from pyscf.dft import libxc
from scipy.ndimage import correlate1d

from deltaml.realspace.grid import Grid, differences


class Functional(NamedTuple):
    """Its name in libxc, and PySCF's table of the pseudopotentials that were made for it."""

    code: str
    table: str


FUNCTIONALS = {
    "lda": Functional("lda_x,lda_c_pw", "gth-pade"),
    "pbe": Functional("gga_x_pbe,gga_c_pbe", "gth-pbe"),
}


def exchange_correlation(grid: Grid, code: str, densities: np.ndarray) -> tuple[float, np.ndarray]:
    """The energy and its exact derivative on the grid, from one row of density, or one for each spin."""
    weights = np.concatenate([-differences(1)[::-1], [0], differences(1)]) / grid.spacing

    def slope(field: np.ndarray, axis: int) -> np.ndarray:
        return grid.kept(correlate1d(grid.boxed(field), weights, axis, mode="constant"))

    axes = range(3 * libxc.is_gga(code))
    inputs = np.array([[density, *(slope(density, axis) for axis in axes)] for density in densities])
    polarised = len(densities) - 1
    energies, derivatives = libxc.eval_xc(code, inputs if polarised else inputs[0], polarised)[:2]
    potentials, by_square = derivatives[0].T.reshape(densities.shape), derivatives[bool(axes)].T
    for axis in axes:
        slopes = inputs[:, 1 + axis]
        flows = 2 * by_square[::2] * slopes + by_square[1] * slopes[::-1] if polarised else 2 * by_square * slopes
        potentials -= [slope(flow, axis) for flow in flows]
    return grid.volume * (densities.sum(axis=0) @ energies), potentials
