"""Preconditioned conjugate gradients, for the solvers of large fits."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import LinAlgError, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from deltaml.errors import Refusal
from deltaml.fits.cholesky import cholesky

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
    """Solve until the residual's norm is within the `tolerance`. An indefinite matrix raises LinAlgError."""

    def checked(vector: np.ndarray) -> np.ndarray:
        product = matrix(vector)
        if product @ vector < 0:
            raise LinAlgError("not positive definite")
        return product

    shape = (len(values), len(values))
    solution, failed = cg(
        LinearOperator(shape, checked, dtype=float),
        values,
        rtol=1e-13,
        atol=tolerance,
        maxiter=_MOST_STEPS,
        M=LinearOperator(shape, preconditioner, dtype=float),
    )
    if failed or not np.isfinite(solution).all():
        raise Refusal(f"the iterative solver did not converge on {len(values):,} labels. Raise `memory`")
    return solution
