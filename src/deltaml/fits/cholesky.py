"""Cholesky factors and inverses, in the place of their matrix wherever LAPACK allows."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import numpy as np
from scipy.linalg import LinAlgError, blas, lapack

from deltaml.errors import Refusal
from deltaml.fits.budget import spans
from deltaml.fits.task import Prior

_MOST_WHOLE = 12_000  # from about 16,000, OpenBLAS's own Cholesky crashes on two threads with AVX-512
_MIRRORED_ROWS = 64
_MOST_ATTEMPTS = 20


def cholesky(matrix: np.ndarray, noise: float | np.ndarray = 0.0) -> np.ndarray:
    """The lower factor of a Fortran-ordered `matrix` + diag(noise), in its place. A failure raises LinAlgError."""
    matrix[np.diag_indices(len(matrix))] += noise
    if len(matrix) > _MOST_WHOLE:
        return _by_panels(matrix)
    factor, failed = lapack.dpotrf(matrix, lower=True, overwrite_a=True)
    if failed or not np.isfinite(factor.diagonal()).all():
        raise LinAlgError("not positive definite")
    return factor


def _by_panels(matrix: np.ndarray) -> np.ndarray:
    for panel in spans(len(matrix)):
        start = panel.start
        below = slice(panel.stop, None)
        matrix[start:, panel] -= (matrix[panel, :start] @ matrix[start:, :start].T).T
        matrix[:start, panel] = 0
        corner = cholesky(np.asfortranarray(matrix[panel, panel]))
        matrix[panel, panel] = corner
        matrix[below, panel] = blas.dtrsm(1.0, corner, matrix[below, panel], side=1, lower=True, trans_a=True)
    return matrix


def inverse_of(factor: np.ndarray) -> np.ndarray:
    """The whole inverse of the matrix that has this lower Cholesky factor."""
    lower, _ = lapack.dpotri(factor, lower=True)
    inverse = lower.T
    for start in range(0, len(inverse), _MIRRORED_ROWS):
        stop = start + _MIRRORED_ROWS
        rows = slice(start, stop)
        inverse[rows, rows] += np.triu(inverse[rows, rows], 1).T
        inverse[stop:, rows] = inverse[rows, stop:].T
    return inverse


class InverseCholesky:
    """L⁻¹. A fit that needs no variances never pays for it: it takes the place of L on first use."""

    def __init__(self, factor: np.ndarray) -> None:
        self._matrix = factor
        self._inverted = False

    @classmethod
    def stored(cls, matrix: np.ndarray) -> Self:
        """From L⁻¹ itself."""
        inverse = cls(matrix)
        inverse._inverted = True
        return inverse

    def __len__(self) -> int:
        return len(self._matrix)

    def release(self) -> None:
        """Free the memory. It then covers no label."""
        self._matrix = np.empty((0, 0))

    @property
    def matrix(self) -> np.ndarray:
        """Lower triangular, and in Fortran order."""
        if not self._inverted:
            self._matrix, _ = lapack.dtrtri(self._matrix, lower=True, overwrite_c=True)
            self._inverted = True
        return self._matrix


def with_enough_noise(prior: Prior, attempt: Callable[[Prior], np.ndarray]) -> tuple[Prior, np.ndarray]:
    """The prior as used, and its `attempt`. While rounding leaves K + λI indefinite, λ is raised fourfold."""
    for _ in range(_MOST_ATTEMPTS):
        try:
            return prior, attempt(prior)
        except LinAlgError:
            prior = replace(prior, noise=4 * prior.noise)
    raise Refusal("the kernel matrix could not be factorised. Look for extreme values among the labels and baselines")
