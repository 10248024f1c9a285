"""Chebyshev-filtered subspace iteration: Lanczos bounds, filter, orthogonalise, Ritz step."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, eigh, eigh_tridiagonal, solve_triangular

from deltaml.realspace.hamiltonian import Hamiltonian
from deltaml.realspace.team import share_out, shares

_DAMPING = 1.4  # the degree, times √(1 hartree / the spectrum's width)


class States(NamedTuple):
    """Ritz values, and their orthonormal vectors in rows."""

    energies: np.ndarray
    vectors: np.ndarray


def lanczos_bounds(hamiltonian: Hamiltonian, steps: int = 12) -> tuple[float, float]:
    """The extreme Ritz values, moved outwards by the last residual, which is a safe bound in practice.

    After many steps, they move only by Kuczyński and Woźniakowski's bound on the error from a random start.
    """
    vector = np.random.default_rng(0).standard_normal(hamiltonian.grid.size, hamiltonian.dtype)
    vector /= np.linalg.norm(vector)
    previous, diagonal, beside = 0 * vector, [], [0.0]
    for _ in range(steps):
        following = hamiltonian.apply(vector[None])[0] - beside[-1] * previous
        diagonal.append(float(following @ vector))
        following -= diagonal[-1] * vector
        beside.append(float(np.linalg.norm(following)))
        previous, vector = vector, following / beside[-1]
    values = eigh_tridiagonal(diagonal, beside[1:-1], eigvals_only=True)
    error = min(beside[-1], np.ptp(values) * (12 / steps) ** 2)
    return values[0] - error, values[-1] + error


def filtered(hamiltonian: Hamiltonian, states: States, highest: float, damping: float = _DAMPING) -> np.ndarray:
    """The vectors times a Chebyshev polynomial that is small from their last Ritz value up to `highest`.

    The polynomial is 1 at the first Ritz value, so nothing overflows.
    """
    lowest, edge = states.energies.min(), states.energies.max()
    middle, half = (highest + edge) / 2, (highest - edge) / 2
    first = ratio = half / (lowest - middle)
    steps = [(first / half, 0.0)]
    for _ in range(int(damping * np.sqrt(2 * half))):
        before, ratio = ratio, 1 / (2 / first - ratio)
        steps.append((2 * ratio / half, -ratio * before))
    return hamiltonian.recur(states.vectors, middle, np.array(steps))


def ritz(hamiltonian: Hamiltonian, block: np.ndarray, favoured: int = 0, favour: float = 0.0) -> States:
    """The best eigenpairs in the span of `block`. The span of its first `favoured` rows counts as lower by `favour`.

    The Cholesky factor of the overlaps orthogonalises, and is applied with the Ritz rotation in one product.
    """
    applied, parts = hamiltonian.apply(block), shares(block.shape[1])
    products = share_out(lambda part: (block[:, part] @ block[:, part].T, block[:, part] @ applied[:, part].T), parts)
    overlaps, projected = np.sum(products, axis=0, dtype=float)
    straighten = solve_triangular(cholesky(overlaps, lower=True), np.eye(len(block)), lower=True)
    projected = straighten @ ((projected + projected.T) / 2) @ straighten.T
    rotation = eigh(projected - favour * np.diag(np.arange(len(block)) < favoured))[1]
    energies = np.einsum("ij,ij->j", rotation, projected @ rotation)
    turn, vectors = (rotation.T @ straighten).astype(block.dtype), applied
    share_out(lambda part: np.matmul(turn, block[:, part], out=vectors[:, part]), parts)
    return States(energies, vectors)
