"""The exact solve, α = (K + λI)⁻¹ (labels − mean), and the errors that it gives in closed form."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, blas, cho_solve, lapack, orth

from deltaml.errors import Refusal
from deltaml.fits.budget import SIDE
from deltaml.fits.task import Prior, Rows, Task
from deltaml.kernels.blocks import Blocks

_MOST_WHOLE = 12_000  # from about 16,000, OpenBLAS's own Cholesky crashes on two threads with AVX-512


class Solution(NamedTuple):
    """The prior as it was used, its `weights` α, and the lower Cholesky `factor` of K + λI."""

    prior: Prior
    weights: np.ndarray
    factor: np.ndarray


def spans(count: int) -> list[slice]:
    """Consecutive blocks that cover `count` molecules."""
    return [slice(start, start + SIDE) for start in range(0, count, SIDE)]


def covariance(prior: Prior, blocks: Blocks, a: Rows, b: Rows) -> np.ndarray:
    """K between two sets of molecules."""
    return prior.covariance(blocks(a.places, b.places), a, b)


def own_variances(prior: Prior, blocks: Blocks, rows: Rows) -> np.ndarray:
    """The diagonal of K."""
    runs = [rows.take(slice(start, start + 128)) for start in range(0, len(rows.places), 128)]
    return np.concatenate([[], *(covariance(prior, blocks, some, some).diagonal() for some in runs)])


def lower_covariance(prior: Prior, blocks: Blocks, rows: Rows) -> np.ndarray:
    """K in Fortran order. Only its lower triangle is meant."""
    out = np.zeros((len(rows.places), len(rows.places)))
    parts = [(span, rows.take(span)) for span in spans(len(out))]
    for place, (left, a) in enumerate(parts):
        for right, b in parts[place:]:
            out[left, right] = covariance(prior, blocks, a, b)
    return out.T


def cholesky(matrix: np.ndarray, noise: float) -> np.ndarray:
    """The lower factor of a Fortran-ordered `matrix` + noise·I, in its place. A failure raises LinAlgError."""
    matrix[np.diag_indices(len(matrix))] += noise
    if len(matrix) > _MOST_WHOLE:
        return _by_panels(matrix)
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise LinAlgError("not positive definite")
    return factor


def _by_panels(matrix: np.ndarray) -> np.ndarray:
    for own in spans(len(matrix)):
        start, below = own.start, slice(own.stop, None)
        matrix[start:, own] -= (matrix[own, :start] @ matrix[start:, :start].T).T
        matrix[:start, own] = 0
        matrix[own, own] = cholesky(np.asfortranarray(matrix[own, own]), 0.0)
        matrix[below, own] = blas.dtrsm(1.0, matrix[own, own], matrix[below, own], side=1, lower=True, trans_a=True)
    return matrix


def inverse_of(factor: np.ndarray) -> np.ndarray:
    """The whole inverse of the matrix that has this lower Cholesky factor."""
    inverse = lapack.dpotri(factor, lower=True)[0].T
    for start in range(0, len(inverse), 64):
        rows = slice(start, start + 64)
        inverse[rows, rows] += np.triu(inverse[rows, rows], 1).T
        inverse[start + 64 :, rows] = inverse[rows, start + 64 :].T
    return inverse


def root_of(factor: np.ndarray) -> np.ndarray:
    """L⁻¹, in the place of the lower Cholesky factor L."""
    return lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]


def solve(prior: Prior, blocks: Blocks, task: Task) -> Solution:
    """By one Cholesky factorisation."""
    prior, factor = definite(prior, lambda noise: cholesky(lower_covariance(prior, blocks, task.train), noise))
    return Solution(prior, cho_solve((factor, True), task.labels - prior.mean(task.train), check_finite=False), factor)


def definite(prior: Prior, attempt: Callable[[float], np.ndarray]) -> tuple[Prior, np.ndarray]:
    """The prior as used, and `attempt(λ)`. While rounding leaves K + λI indefinite, λ is raised fourfold."""
    for _ in range(20):
        try:
            return prior, attempt(prior.noise)
        except LinAlgError:
            prior = replace(prior, noise=4 * prior.noise)
    raise Refusal("the kernel matrix could not be factorised. Look for extreme values among the labels and baselines")


def predict(prior: Prior, blocks: Blocks, centres: Rows, weights: np.ndarray, test: Rows) -> np.ndarray:
    """mean + Σ αᵢ k(·, centreᵢ)."""
    out = prior.mean(test)
    for left in spans(len(out)):
        for right in spans(len(weights)):
            out[left] += covariance(prior, blocks, test.take(left), centres.take(right)) @ weights[right]
    return out


def left_out(root: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label less its prediction without its group, and that difference's variance, from L⁻¹ and α.

    If all molecules are one group, each is left out alone.
    """
    variances = 1 / np.einsum("ij,ij->j", root, root)
    misses = weights * variances
    for members in _shared(groups):
        covariance = np.linalg.inv(root[:, members].T @ root[:, members])
        misses[members], variances[members] = covariance @ weights[members], covariance.diagonal()
    return misses, variances


def validated(prior: Prior, root: np.ndarray, weights: np.ndarray, task: Task) -> tuple[np.ndarray, np.ndarray]:
    """`left_out`, with the shift or the elements' offsets also fitted without the group.

    Leaving group g out of the least squares on an orthonormal basis Q adds Q Q_gᵀ (I − Q_g Q_gᵀ)⁻¹ r_g to the
    residuals r. A group whose offsets the others do not determine is omitted.
    """
    basis = orth(task.train.counts if task.elementwise else np.ones((len(weights), 1)), 1e-10)
    residuals, pulled = task.labels - prior.mean(task.train), root.T @ (root @ basis)
    residuals -= basis @ (residuals @ basis)
    free = 1 - np.sum(basis**2, axis=1)
    moved = np.sum(pulled * basis, axis=1) * residuals / np.where(free > 1e-9, free, np.nan)
    for members in _shared(task.groups):
        rest = np.eye(len(basis.T)) - basis[members].T @ basis[members]
        moved[members] = np.nan
        if np.linalg.eigvalsh(rest)[0] > 1e-9:
            moved[members] = pulled[members] @ np.linalg.solve(rest, residuals[members] @ basis[members])
    misses, variances = left_out(root, weights + moved, task.groups)
    return misses[np.isfinite(misses)], variances[np.isfinite(misses)]


def _shared(groups: np.ndarray) -> list[np.ndarray]:
    """The members of each group of several molecules, unless it holds them all."""
    names, sizes = np.unique(groups, return_counts=True)
    return [np.flatnonzero(groups == name) for name in names[(sizes > 1) & (sizes < len(groups))]]
