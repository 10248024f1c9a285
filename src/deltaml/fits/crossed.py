"""Cross-validated errors of Laplacian kernel ridge regression, for many σ and λ on one training set.

One inverse A of the whole K + λI gives the exact errors of every fold f, as A_ff⁻¹ (A y)_f. It also gives the inverse
of every fold's training matrix, A − A_·f A_ff⁻¹ A_f·, which preconditions conjugate gradients at nearby settings. A
step then costs a few passes over single-precision matrices. Where that does not converge, K + λI is inverted anew.

For a large σ, K is nearly constant, and single precision would lose the rest. So K and A are each held as a
single-precision matrix plus a term of rank one in double precision.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
from numba import njit

from deltaml.fits.exact import cholesky, inverse_of
from deltaml.runtime.simd import LANES, expm1, load, store, total
from deltaml.runtime.threads import serial_blas, spread

_TOLERANCE = 2e-5  # times √N: of the training residuals, against the held-out errors
_MOST_STEPS = 30
_BAND = 1024


class Crossed:
    """`distances` are whole numbers of `step`. Fold f is the molecules from `edges[f]` up to `edges[f + 1]`.

    `values` has a row for each fold: what is to be learned, with that fold's own shift taken off.
    """

    def __init__(self, distances: np.ndarray, step: float, edges: np.ndarray, values: np.ndarray) -> None:
        self._distances, self._step, self._values = distances, step, values
        self._folds = [slice(*span) for span in pairwise(edges)]
        self._kept = np.ones(values.shape)
        for row, fold in zip(self._kept, self._folds, strict=True):
            row[fold] = 0
        side = -(-len(distances) // LANES) * LANES
        self._apart, self._kernel, self._inverse = np.zeros((3, side, side), np.float32)
        self._apart[: len(distances), : len(distances)] = distances
        self._solved: list[tuple[np.ndarray, np.ndarray]] = []
        self._tries = 0

    def errors(self, sigma: float, ridge: float) -> np.ndarray:
        """Each molecule's value less its prediction from the other folds. Raises LinAlgError if there is none."""
        if self._solved and self._tries > -3:
            with serial_blas():
                found = self._iterated(sigma, ridge)
            self._tries += 1 if found is not None else -2
            if found is not None:
                return found
        return self._exact(sigma, ridge)

    def _exact(self, sigma: float, ridge: float) -> np.ndarray:
        kernel = self._distances * (-self._step / sigma)
        inverse = inverse_of(cholesky(np.exp(kernel, out=kernel).T, ridge))
        self._blocks = [inverse_of(cholesky(inverse[fold, fold].copy("F"), 0)) for fold in self._folds]
        weights, errors = self._values @ inverse, np.empty(len(inverse))
        for row, fold, block in zip(weights, self._folds, self._blocks, strict=True):
            errors[fold] = block @ row[fold]
            row -= errors[fold] @ inverse[fold]
        self._level = inverse.sum(axis=1)
        self._level /= np.sqrt(max(self._level.sum(), 1e-300))
        _less_outer(inverse, self._level, self._inverse)
        self._solved.append((np.array([sigma, ridge]), weights * self._kept))
        return errors

    def _iterated(self, sigma: float, ridge: float) -> np.ndarray | None:
        self._in_bands(lambda rows: _less_one(self._apart[rows], -self._step / sigma, self._kernel[rows]))

        def times(vectors: np.ndarray) -> np.ndarray:
            return self._product(self._kernel, vectors) + vectors.sum(axis=1, keepdims=True) + ridge * vectors

        def ratio(above: np.ndarray, below: np.ndarray) -> np.ndarray:
            return (above / np.where(below > 0, below, np.inf))[:, None]

        direction, tolerance = self._guess(sigma, ridge), _TOLERANCE * np.sqrt(self._values.shape[1])
        weights, left, before = np.zeros_like(direction), self._values.copy(), np.zeros(len(direction))
        for step in range(_MOST_STEPS):
            moved = times(direction)
            length = ratio(np.vecdot(direction, left), np.vecdot(direction, moved))
            weights += length * direction
            left -= length * moved
            residuals = left * self._kept
            errors = (left - residuals).sum(axis=0)
            if np.abs(residuals).mean() <= tolerance * np.abs(errors).mean():
                true = (self._values - times(weights)) * self._kept
                if np.abs(true).mean() > 3 * tolerance * np.abs(errors).mean():
                    return None
                self._solved.append((np.array([sigma, ridge]), weights))
                return errors
            eased = self._eased(residuals)
            now = np.vecdot(eased, residuals)
            direction, before = eased + (ratio(now, before) * direction if step else 0), now
        return None

    def _eased(self, residuals: np.ndarray) -> np.ndarray:
        """Each fold's residuals times the inverse of its training matrix at the last exact settings."""
        means, fill = residuals.mean(axis=1, keepdims=True), np.zeros_like(residuals)
        first = self._product(self._inverse, residuals - means)
        first += np.outer(residuals @ self._level, self._level) - first.mean(axis=1, keepdims=True)
        for place, (fold, block) in enumerate(zip(self._folds, self._blocks, strict=True)):
            fill[place, fold] = block @ first[place, fold]
        second = self._product(self._inverse, fill)
        second += np.outer(fill @ self._level, self._level) - second.mean(axis=1, keepdims=True)
        return (first - second) * self._kept

    def _product(self, matrix: np.ndarray, vectors: np.ndarray) -> np.ndarray:
        """Rows times a symmetric matrix."""
        padded = np.zeros((-(-len(vectors) // 5) * 5, len(matrix)), np.float32)
        padded[: len(vectors), : vectors.shape[1]] = vectors
        out = np.empty(padded.shape)
        self._in_bands(lambda rows: _times(matrix[rows], padded, out, rows.start))
        return out[: len(vectors), : vectors.shape[1]]

    def _guess(self, sigma: float, ridge: float) -> np.ndarray:
        """Earlier solutions, combined as their settings combine to these. Nearer ones count for more."""
        slight = 0.01 * self._step * float(self._apart[0].max()) + 1e-300  # σλ matters from about here
        widths, ridges = np.array([(sigma, ridge), *(settings for settings, _ in self._solved)]).T
        points = np.log([widths, widths * ridges + slight]).T
        steps = points[1:] - points[0]
        trust = 1 / (np.sum(steps**2, axis=1) + 1e-6) ** 2
        terms = np.column_stack([np.ones(len(steps)), steps])
        normal = (terms.T * trust) @ terms + np.diag([0, 1, 1]) * 0.03 * trust.max() ** 0.5
        shares = trust * (terms @ np.linalg.solve(normal, [1, 0, 0])) / widths[1:]
        return np.tensordot(shares, [weights for _, weights in self._solved], 1)

    def _in_bands(self, work: Callable[[slice], None]) -> None:
        spread(work, [slice(start, start + _BAND) for start in range(0, len(self._apart), _BAND)])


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
