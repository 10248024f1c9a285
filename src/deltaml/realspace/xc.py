"""Exchange and correlation, from libxc."""

from functools import partial
from typing import NamedTuple

import numpy as np
from pyscf.dft import libxc
from scipy.interpolate import BarycentricInterpolator
from scipy.ndimage import correlate1d

from deltaml.realspace.grid import REACH, Grid, differences
from deltaml.realspace.team import share_out, shares


class Functional(NamedTuple):
    """Its name in libxc, and PySCF's table of the pseudopotentials that were made for it."""

    code: str
    table: str


FUNCTIONALS = {
    "lda": Functional("lda_x,lda_c_pw", "gth-pade"),
    "pbe": Functional("gga_x_pbe,gga_c_pbe", "gth-pbe"),
}


def exchange_correlation(grid: Grid, code: str, densities: np.ndarray) -> tuple[float, np.ndarray]:
    """The energy and its exact derivative on the grid, from one row of density, or one for each spin.

    A gradient functional varies within a cell around a nucleus, where the valence density has a hole. So it is
    averaged over the grid's points and its cells' centres.
    """
    energy, potentials = _on_points(grid, code, densities)
    if not libxc.is_gga(code):
        return energy, potentials
    other, pulls = _on_points(grid, code, _half_step(grid, densities, 0))
    return (energy + other) / 2, (potentials + _half_step(grid, pulls, -1)) / 2


def _half_step(grid: Grid, fields: np.ndarray, origin: int) -> np.ndarray:
    """The fields half a step back along each axis, or with `origin` −1 half a step on, which is the transpose."""
    weights = BarycentricInterpolator(np.arange(-REACH, REACH) + 0.5, np.eye(2 * REACH))(0.0)
    boxes = np.array([grid.boxed(field) for field in fields])
    for axis in (1, 2, 3):
        boxes = correlate1d(boxes, weights, axis, mode="constant", origin=origin)
    return np.array([grid.kept(box) for box in boxes])


def _on_points(grid: Grid, code: str, densities: np.ndarray) -> tuple[float, np.ndarray]:
    weights = np.concatenate([-differences(1)[::-1], [0], differences(1)]) / grid.spacing

    def slope(field: np.ndarray, axis: int) -> np.ndarray:
        return grid.kept(correlate1d(grid.boxed(field), weights, axis, mode="constant"))

    axes = range(3 * libxc.is_gga(code))
    inputs = np.array([[density, *(slope(density, axis) for axis in axes)] for density in densities])
    polarised = len(densities) - 1

    def evaluated(part: slice) -> np.ndarray:
        some = inputs[..., part] if polarised else inputs[0, :, part]
        energies, derivatives = libxc.eval_xc(code, some, polarised)[:2]
        return np.column_stack([energies, *derivatives[: 1 + bool(axes)]]).T

    found = np.hstack(share_out(evaluated, shares(grid.size)))
    energies, potentials, by_square = found[0], found[1 : 2 + polarised], found[2 + polarised :]
    for axis in axes:
        slopes = inputs[:, 1 + axis]
        flows = 2 * by_square[::2] * slopes + by_square[1] * slopes[::-1] if polarised else 2 * by_square * slopes
        potentials -= share_out(partial(slope, axis=axis), flows)
    return grid.volume * (densities.sum(axis=0) @ energies), potentials
