"""Cross-validated errors of Laplacian kernel ridge regression, for many σ and λ on one training set.

One inverse A of the whole K + λI gives the exact errors of every fold f, as A_ff⁻¹ (A y)_f. It also gives the inverse
of every fold's training matrix, A − A_·f A_ff⁻¹ A_f·, which preconditions conjugate gradients at nearby settings. A
step then costs a few passes over single-precision matrices. Where that does not converge, K + λI is inverted anew.

For a large σ, K is nearly constant, and single precision would lose the rest. So K and A are each held as a
single-precision matrix plus a term of rank one in double precision.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numba import njit

from deltaml.fits.cholesky import cholesky, inverse_of
from deltaml.runtime.simd import LANES, expm1, load, store, total
from deltaml.runtime.threads import serial_blas, spread

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_TOLERANCE = 2e-5  # times √N: of the training residuals, against the held-out errors
_MOST_STEPS = 30
_BAND = 1024  # rows in one task
_VECTORS = 5  # that `_times` multiplies at once
_LEAST_CREDIT = -3  # iterating earns 1 when it converges and loses 2 when it does not; at this sum it is given up


class _Solution(NamedTuple):
    sigma: float
    ridge: float
    weights: np.ndarray  # a row for each fold


class Crossed:
    """`distances` between sites are whole numbers of `step`. Fold f is the labels from `edges[f]` up to `edges[f + 1]`.

    `values` has a row for each fold: what is to be learned, with that fold's own shift taken off. Labels that have an
    `operator` are always solved exactly.
    """

    def __init__(
        self,
        distances: np.ndarray,
        step: float,
        edges: np.ndarray,
        values: np.ndarray,
        operator: csr_array | None = None,
    ) -> None:
        self._distances = distances
        self._step = step
        self._values = values
        self._operator = operator
        self._folds = [slice(start, stop) for start, stop in pairwise(edges)]
        self._training_mask = np.ones(values.shape)
        for mask, fold in zip(self._training_mask, self._folds, strict=True):
            mask[fold] = 0
        side = math.ceil(len(distances) / LANES) * LANES
        self._padded_distances, self._kernel_less_one, self._inverse_remainder = np.zeros((3, side, side), np.float32)
        self._padded_distances[: len(distances), : len(distances)] = distances
        self._solutions: list[_Solution] = []
        self._credit = 0

    def errors(self, sigma: float, ridge: float) -> np.ndarray:
        """Each label less its prediction from the other folds. Raises LinAlgError if there is none."""
        if self._solutions and self._credit > _LEAST_CREDIT:
            with serial_blas():
                errors = self._iterated(sigma, ridge)
            if errors is not None:
                self._credit += 1
                return errors
            self._credit -= 2
        return self._exact(sigma, ridge)

    def _exact(self, sigma: float, ridge: float) -> np.ndarray:
        kernel = self._distances * (-self._step / sigma)
        np.exp(kernel, out=kernel)
        noise = ridge
        if self._operator is not None:
            kernel = self._operator @ (self._operator @ kernel).T
            noise = ridge * self._operator.power(2).sum(axis=1)
        inverse = inverse_of(cholesky(kernel.T, noise))
        self._fold_covariances = [inverse_of(cholesky(inverse[fold, fold].copy("F"))) for fold in self._folds]
        weights = self._values @ inverse
        errors = np.empty(len(inverse))
        for row, fold, covariance in zip(weights, self._folds, self._fold_covariances, strict=True):
            errors[fold] = covariance @ row[fold]
            row -= errors[fold] @ inverse[fold]
        if self._operator is None:
            self._rank_one = inverse.sum(axis=1)
            self._rank_one /= np.sqrt(max(self._rank_one.sum(), 1e-300))
            _less_outer(inverse, self._rank_one, self._inverse_remainder)
            self._solutions.append(_Solution(sigma, ridge, weights * self._training_mask))
        return errors

    def _iterated(self, sigma: float, ridge: float) -> np.ndarray | None:
        """Preconditioned conjugate gradients for all folds at once, or None if they do not converge."""
        exponent = -self._step / sigma
        self._in_bands(lambda rows: _less_one(self._padded_distances[rows], exponent, self._kernel_less_one[rows]))

        def times_matrix(vectors: np.ndarray) -> np.ndarray:
            return self._product(self._kernel_less_one, vectors) + vectors.sum(axis=1, keepdims=True) + ridge * vectors

        tolerance = _TOLERANCE * np.sqrt(self._values.shape[1])
        direction = self._first_direction(sigma, ridge)
        weights = np.zeros_like(direction)
        unexplained = self._values.copy()  # on a fold's training set the residuals, and on its test set the errors
        previous_norms = np.zeros(len(direction))
        for step in range(_MOST_STEPS):
            image = times_matrix(direction)
            step_length = _ratios(np.vecdot(direction, unexplained), np.vecdot(direction, image))
            weights += step_length * direction
            unexplained -= step_length * image
            residuals = unexplained * self._training_mask
            errors = (unexplained - residuals).sum(axis=0)
            if np.abs(residuals).mean() <= tolerance * np.abs(errors).mean():
                true_residuals = (self._values - times_matrix(weights)) * self._training_mask
                if np.abs(true_residuals).mean() > 3 * tolerance * np.abs(errors).mean():
                    return None
                self._solutions.append(_Solution(sigma, ridge, weights))
                return errors
            preconditioned = self._preconditioned(residuals)
            norms = np.vecdot(preconditioned, residuals)
            direction = preconditioned + _ratios(norms, previous_norms) * direction if step else preconditioned
            previous_norms = norms
        return None

    def _preconditioned(self, residuals: np.ndarray) -> np.ndarray:
        """Each fold's residuals times the inverse of its training matrix at the last exact settings."""
        solved = self._product(self._inverse_remainder, residuals - residuals.mean(axis=1, keepdims=True))
        solved += np.outer(residuals @ self._rank_one, self._rank_one) - solved.mean(axis=1, keepdims=True)
        held_out = np.zeros_like(residuals)
        for row, (fold, covariance) in enumerate(zip(self._folds, self._fold_covariances, strict=True)):
            held_out[row, fold] = covariance @ solved[row, fold]
        correction = self._product(self._inverse_remainder, held_out)
        correction += np.outer(held_out @ self._rank_one, self._rank_one) - correction.mean(axis=1, keepdims=True)
        return (solved - correction) * self._training_mask

    def _product(self, matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Rows times a symmetric matrix."""
        count, length = vectors.shape
        padded = np.zeros((math.ceil(count / _VECTORS) * _VECTORS, len(matrix)), np.float32)
        padded[:count, :length] = vectors
        out = np.empty(padded.shape)
        self._in_bands(lambda rows: _times(matrix[rows], padded, out, rows.start))
        return out[:count, :length]

    def _first_direction(self, sigma: float, ridge: float) -> np.ndarray:
        """Earlier solutions, combined as their settings combine to these: a local linear regression."""
        floor = 0.01 * self._step * float(self._padded_distances[0].max()) + 1e-300  # σλ matters from about here
        sigmas = np.array([sigma, *(solution.sigma for solution in self._solutions)])
        ridges = np.array([ridge, *(solution.ridge for solution in self._solutions)])
        points = np.log([sigmas, sigmas * ridges + floor]).T
        displacements = points[1:] - points[0]
        closeness = 1 / (np.sum(displacements**2, axis=1) + 1e-6) ** 2
        design = np.column_stack([np.ones(len(displacements)), displacements])
        normal_matrix = (design.T * closeness) @ design + np.diag([0, 1, 1]) * 0.03 * closeness.max() ** 0.5
        shares = closeness * (design @ np.linalg.solve(normal_matrix, [1, 0, 0])) / sigmas[1:]
        return np.tensordot(shares, [solution.weights for solution in self._solutions], 1)

    def _in_bands(self, work: Callable[[slice], None]) -> None:
        spread(work, [slice(start, start + _BAND) for start in range(0, len(self._padded_distances), _BAND)])


def _ratios(numerators: np.ndarray, denominators: np.ndarray) -> np.ndarray:
    """As a column, with zero where a denominator is not positive."""
    return (numerators / np.where(denominators > 0, denominators, np.inf))[:, None]


@njit(cache=True, nogil=True)
def _less_one(distances: np.ndarray, factor: float, out: np.ndarray) -> None:
    for place in range(0, distances.size, LANES):
        store(out, place, expm1(load(distances, place) * factor))


@njit(cache=True, nogil=True)
def _less_outer(matrix: np.ndarray, vector: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(vector)):
        for j in range(len(vector)):
            out[i, j] = matrix[i, j] - vector[i] * vector[j]


@njit(forceinline=True)
def _step(sums: Any, x: Any, terms: Any) -> Any:
    a, b, c, d, e = sums
    return a + x * terms[0], b + x * terms[1], c + x * terms[2], d + x * terms[3], e + x * terms[4]


@njit(cache=True, nogil=True)
def _times(matrix: np.ndarray, vectors: np.ndarray, out: np.ndarray, first: int) -> None:
    """Two rows meet five vectors at a time, so that the matrix passes through memory once."""
    side, zero = matrix.shape[1], load(vectors, 0) * 0.0
    for row in range(0, len(matrix), 2):
        for which in range(0, len(vectors), 5):
            upper = lower = (zero, zero, zero, zero, zero)
            for k in range(0, side, LANES):
                at, v = which * side + k, vectors
                terms = (
                    load(v, at),
                    load(v, at + side),
                    load(v, at + 2 * side),
                    load(v, at + 3 * side),
                    load(v, at + 4 * side),
                )
                upper = _step(upper, load(matrix, row * side + k), terms)
                lower = _step(lower, load(matrix, row * side + side + k), terms)
            for offset in range(5):
                out[which + offset, first + row] = total(upper[offset])
                out[which + offset, first + row + 1] = total(lower[offset])
