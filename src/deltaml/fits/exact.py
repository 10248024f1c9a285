"""The exact solve, α = (K + λI)⁻¹ (labels − mean), and the errors that it gives in closed form."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import LinAlgError, cho_solve, lapack

from deltaml.errors import Refusal
from deltaml.fits.budget import SIDE
from deltaml.fits.task import Prior, Rows, Task
from deltaml.kernels.blocks import Blocks


class Solution(NamedTuple):
    """The prior as it was used, its `weights` α, and the lower Cholesky `factor` of K + λI."""

    prior: Prior
    weights: np.ndarray
    factor: np.ndarray


def spans(count: int) -> list[slice]:
    """Consecutive blocks that cover `count` molecules."""
    return [slice(start, start + SIDE) for start in range(0, count, SIDE)]


def lower_covariance(prior: Prior, blocks: Blocks, rows: Rows) -> np.ndarray:
    """K in Fortran order. Only its lower triangle is meant."""
    out = np.zeros((len(rows.places), len(rows.places)))
    parts = [(span, rows.take(span)) for span in spans(len(out))]
    for place, (left, a) in enumerate(parts):
        for right, b in parts[place:]:
            out[left, right] = prior.covariance(blocks(a.places, b.places), a, b)
    return out.T


def cholesky(matrix: np.ndarray, noise: float) -> np.ndarray:
    """The lower factor of a Fortran-ordered `matrix` + noise·I, in its place. A failure raises LinAlgError."""
    matrix[np.diag_indices(len(matrix))] += noise
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise LinAlgError("not positive definite")
    return factor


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
    """If rounding leaves K + λI indefinite, λ is raised tenfold until it is not."""
    for _ in range(12):
        try:
            factor = cholesky(lower_covariance(prior, blocks, task.train), prior.noise)
        except LinAlgError:
            prior = replace(prior, noise=10 * prior.noise)
        else:
            residuals = task.labels - prior.mean(task.train)
            return Solution(prior, cho_solve((factor, True), residuals, check_finite=False), factor)
    raise Refusal("the kernel matrix could not be factorised. Look for extreme values among the labels and baselines")


def predict(prior: Prior, blocks: Blocks, centres: Rows, weights: np.ndarray, test: Rows) -> np.ndarray:
    """mean + Σ αᵢ k(·, centreᵢ)."""
    out = prior.mean(test)
    for left in spans(len(out)):
        for right in spans(len(weights)):
            a, b = test.take(left), centres.take(right)
            out[left] += prior.covariance(blocks(a.places, b.places), a, b) @ weights[right]
    return out


def left_out(root: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each label less its prediction without its group, and that difference's variance, from L⁻¹ and α.

    If all molecules are one group, each is left out alone.
    """
    variances = 1 / np.einsum("ij,ij->j", root, root)
    misses = weights * variances
    names, sizes = np.unique(groups, return_counts=True)
    for name in names[(sizes > 1) & (sizes < len(groups))]:
        members = np.flatnonzero(groups == name)
        covariance = np.linalg.inv(root[:, members].T @ root[:, members])
        misses[members], variances[members] = covariance @ weights[members], covariance.diagonal()
    return misses, variances
