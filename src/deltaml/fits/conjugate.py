"""Preconditioned conjugate gradients, for the solvers of large fits."""

import logging
from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, cho_solve

from deltaml.errors import Refusal
from deltaml.fits.cholesky import cholesky

log = logging.getLogger(__name__)

_MOST_STEPS = 3000

Product = Callable[[np.ndarray], np.ndarray]


class Woodbury:
    """Multiplies by (U Uᵀ + I)⁻¹, for a tall `factor` U."""

    def __init__(self, factor: np.ndarray) -> None:
        self._factor = factor
        self._capacitance = cholesky((factor.T @ factor).T, 1.0)

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        return vector - self._factor @ cho_solve((self._capacitance, True), vector @ self._factor, check_finite=False)


def conjugate_gradients(matrix: Product, preconditioner: Product, values: np.ndarray, tolerance: float) -> np.ndarray:
    """Solve until the residual's norm is within the `tolerance`. An indefinite matrix raises LinAlgError.

    The iterates' residuals swing by orders of magnitude, and predictions swing with them. So the result is their
    running combination of least residual (Zhou and Walker, SIAM J. Sci. Comput. 15, 297).
    """
    solution = np.zeros(len(values))
    residual = values
    smoothed, smoothed_residual = solution, residual
    direction = np.zeros(len(values))
    last_alignment = 1.0
    for step in range(_MOST_STEPS):
        if np.linalg.norm(smoothed_residual) <= max(tolerance, 1e-13 * np.linalg.norm(values)):
            log.info("solved for %d labels in %d steps", len(values), step)
            return smoothed
        preconditioned = preconditioner(residual)
        alignment = residual @ preconditioned
        direction = preconditioned + alignment / last_alignment * direction
        last_alignment = alignment
        product = matrix(direction)
        curvature = direction @ product
        if not curvature > 0:
            raise LinAlgError("not positive definite")
        solution = solution + alignment / curvature * direction
        residual = residual - alignment / curvature * product

        change = residual - smoothed_residual
        weight = -(smoothed_residual @ change) / (change @ change)
        smoothed = smoothed + weight * (solution - smoothed)
        smoothed_residual = smoothed_residual + weight * change
    raise Refusal(f"the iterative solver did not converge on {len(values):,} labels. Raise `memory`")
