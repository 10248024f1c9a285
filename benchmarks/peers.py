"""The peers, each called as its own documentation shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltaml.molecules.molecule import Molecule

_MOST_ELEMENTS = 6


class Padded(NamedTuple):
    """kernelforge's arrays: representations, atomic numbers and atom counts."""

    vectors: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray


def fchl_inputs(molecules: Sequence[Molecule], elements: Sequence[int] = ()) -> Padded:
    """FCHL19 with its published settings."""
    from kernelforge.fchl19_repr import generate_fchl_acsf

    elements = list(elements) or np.unique(np.concatenate([molecule.numbers for molecule in molecules])).tolist()
    sizes = np.array([len(molecule.numbers) for molecule in molecules], np.int32)
    rows = [generate_fchl_acsf(m.positions, m.numbers.astype(np.int32), elements) for m in molecules]
    numbers = np.zeros((len(sizes), sizes.max()), np.int32)
    filled = np.arange(sizes.max()) < sizes[:, None]
    numbers[filled] = np.concatenate([molecule.numbers for molecule in molecules])
    if len(elements) > _MOST_ELEMENTS:
        rows = np.split(_without_zeros(np.concatenate(rows), numbers[filled]), np.cumsum(sizes)[:-1])
    vectors = np.zeros((*numbers.shape, rows[0].shape[1]))
    for place, row in enumerate(rows):
        vectors[place, : len(row)] = row
    return Padded(vectors, numbers, sizes)


def _without_zeros(rows: np.ndarray, numbers: np.ndarray) -> np.ndarray:
    """With many elements most columns are zero. Dropping those of each central element changes no distance."""
    live = {number: np.flatnonzero(rows[numbers == number].any(axis=0)) for number in np.unique(numbers)}
    out = np.zeros((len(rows), max(map(len, live.values()))))
    for number, columns in live.items():
        out[numbers == number, : len(columns)] = rows[np.ix_(numbers == number, columns)]
    return out


def fchl_kernel(inputs: Padded, sigma: float) -> np.ndarray:
    """The local Gaussian kernel of a set with itself."""
    from kernelforge.local_kernels import kernel_gaussian_symm

    return kernel_gaussian_symm(*inputs, sigma)
