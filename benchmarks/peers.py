"""The peers, each called as its own documentation shows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from deltaml.molecules.molecule import Molecule
from deltaml.units import BOHR

_BATCH = 50  # molecules, with their Jacobians
_MOST_ELEMENTS = 6
_SETTINGS = {"nRs2": 23, "nRs3": 22, "eta2": 0.27, "eta3": 5.6, "rcut": 6.0, "acut": 6.0}
_SETTINGS |= {"two_body_decay": 2.78, "three_body_decay": 2.1, "three_body_weight": 60.1}


class Padded(NamedTuple):
    """kernelforge's arrays: representations, atomic numbers and atom counts."""

    vectors: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray


class PaddedWithJacobians(NamedTuple):
    """The same for forces."""

    vectors: np.ndarray
    jacobians: np.ndarray
    numbers: np.ndarray
    sizes: np.ndarray


class FoldResult(NamedTuple):
    """One outer fold's signed test errors, and the inner MAE at the settings that it chose."""

    errors: np.ndarray
    inner_mae: float


def fchl_inputs(molecules: Sequence[Molecule], elements: Sequence[int] = ()) -> Padded:
    """FCHL19 with the settings that suit energies, which give lower errors than the library's defaults."""
    from kernelforge.fchl19_repr import generate_fchl_acsf

    elements = list(elements) or np.unique(np.concatenate([molecule.numbers for molecule in molecules])).tolist()
    sizes = np.array([len(molecule.numbers) for molecule in molecules], np.int32)
    rows = [generate_fchl_acsf(m.positions, m.numbers.astype(np.int32), elements, **_SETTINGS) for m in molecules]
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


def fchl_force_inputs(molecules: Sequence[Molecule], elements: Sequence[int], width: int) -> PaddedWithJacobians:
    """FCHL19 with the library's defaults, which suit forces, padded to `width` atoms."""
    from kernelforge.fchl19_repr import generate_fchl_acsf_and_gradients

    features = 24 * len(elements) + 20 * len(elements) * (len(elements) + 1)
    count = len(molecules)
    padded = PaddedWithJacobians(
        np.zeros((count, width, features)),
        np.zeros((count, width, features, 3 * width)),
        np.zeros((count, width), np.int32),
        np.array([len(molecule.numbers) for molecule in molecules], np.int32),
    )
    for place, (molecule, size) in enumerate(zip(molecules, padded.sizes, strict=True)):
        numbers = molecule.numbers.astype(np.int32)
        vectors, jacobian = generate_fchl_acsf_and_gradients(molecule.positions, numbers, elements)
        padded.vectors[place, :size] = vectors
        padded.jacobians[place, :size, :, : 3 * size] = jacobian.reshape(size, features, -1)
        padded.numbers[place, :size] = numbers
    return padded


def fchl_force_predictions(
    known: PaddedWithJacobians,
    weights: np.ndarray,
    sigma: float,
    molecules: Sequence[Molecule],
    elements: Sequence[int],
) -> tuple[np.ndarray, np.ndarray]:
    """Energies and gradients by the library's matrix-free product. The `weights` of all energies come first."""
    from kernelforge.local_kernels import kernel_gaussian_local_compute_alpha_desc, kernel_gaussian_local_full_matvec

    of_energies, of_gradients = np.split(weights, [len(known.sizes)])
    directions = kernel_gaussian_local_compute_alpha_desc(known.jacobians, known.numbers, known.sizes, of_gradients)
    energies, gradients = [], []
    for start in range(0, len(molecules), _BATCH):
        new = fchl_force_inputs(molecules[start : start + _BATCH], elements, known.numbers.shape[1])
        arrays = (new.vectors, new.jacobians, known.vectors, directions, of_energies, new.numbers, known.numbers)
        some_energies, some_gradients = kernel_gaussian_local_full_matvec(*arrays, new.sizes, known.sizes, sigma)
        energies.append(some_energies)
        gradients.append(some_gradients)
    return np.concatenate(energies), np.concatenate(gradients)


def qmllib_coulomb(molecules: Sequence[Molecule]) -> np.ndarray:
    """Sorted Coulomb triangles in bohr, with the off-diagonal doubled so that the 1-norm is the full matrix's."""
    from qmllib.representations import generate_coulomb_matrix

    size = max(len(molecule.numbers) for molecule in molecules)
    rows = np.array([generate_coulomb_matrix(m.numbers, m.positions / BOHR, size) for m in molecules])
    return rows * (2 - np.eye(size))[np.tril_indices(size)]


def scripted_fold(
    vectors: np.ndarray, delta: np.ndarray, train: np.ndarray, inner: np.ndarray, test: np.ndarray
) -> FoldResult:
    """One outer fold as a chemist would script it, with our starting point and stopping rule."""
    from qmllib.kernels import laplacian_kernel, laplacian_kernel_symmetric
    from scipy.linalg import cho_factor, cho_solve
    from scipy.optimize import minimize
    from scipy.spatial.distance import pdist

    x, y = vectors[train], delta[train]

    def weights(kernel: np.ndarray, ridge: float, values: np.ndarray) -> np.ndarray:
        kernel[np.diag_indices(len(values))] += ridge
        factor = cho_factor(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        return cho_solve(factor, values - values.mean(), check_finite=False)

    def error(point: np.ndarray) -> float:
        kernel = np.ascontiguousarray(laplacian_kernel_symmetric(x, np.exp(point[0])).T)
        total = 0.0
        for fold in np.unique(inner):
            a, b = np.flatnonzero(inner != fold), np.flatnonzero(inner == fold)
            alpha = weights(kernel[np.ix_(a, a)], np.exp(point[1]), y[a])
            total += np.abs(kernel[np.ix_(b, a)] @ alpha + y[a].mean() - y[b]).sum()
        return np.log(total / len(y))

    start = np.log([4 * pdist(x[:300], "cityblock").mean(), 1e-3]) + np.array([(0, 0), (1.2, 0), (0, -3)])
    best = minimize(
        error, start[0], method="Nelder-Mead", options={"initial_simplex": start, "xatol": 1, "fatol": 5e-5}
    )
    sigma, ridge = np.exp(best.x)
    alpha = weights(laplacian_kernel_symmetric(x, sigma), ridge, y)
    predicted = laplacian_kernel(vectors[test], x, sigma) @ alpha + y.mean()
    return FoldResult(predicted - delta[test], float(np.exp(best.fun)))
