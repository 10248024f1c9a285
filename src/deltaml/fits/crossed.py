"""Cross-validated errors of Laplacian kernel ridge regression, for many σ and λ on one training set.

One inverse A of the whole K + λI gives the exact errors of every fold f, as A_ff⁻¹ (A y)_f. It also gives the inverse
of every fold's training matrix, A − A_·f A_ff⁻¹ A_f·, which preconditions conjugate gradients at nearby settings. A
step then costs a few passes over single-precision matrices. Where that does not converge, K + λI is inverted anew.

For a large σ, K is nearly constant, and single precision would lose the rest. So K and A are each held as a
single-precision matrix plus a term of rank one in double precision.
"""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numba import njit

from deltaml.fits.exact import cholesky, inverse_of
from deltaml.simd import LANES, expm1, load, store, total
from deltaml.threads import spread

_TOLERANCE = 3e-4  # of the training residuals, against the held-out errors; leaves the MAE within about 10⁻⁵
_MOST_STEPS = 30
_BAND = 1024


class Crossed:
    """`distances` are whole numbers of `step`. Fold f is the molecules from `edges[f]` up to `edges[f + 1]`.

    `values` has a row for each fold: what is to be learned, with that fold's own shift taken off.
    """

    def __init__(self, distances: np.ndarray, step: float, edges: np.ndarray, values: np.ndarray) -> None:
        self._distances, self._step, self._edges, self._values = distances, step, edges, values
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

        def unlike(earlier: tuple[np.ndarray, np.ndarray]) -> float:
            (width, noise), slight = earlier[0], 0.01 * self._step * float(self._apart[0].max()) + 1e-300
            return abs(np.log(width / sigma)) + abs(np.log((width * noise + slight) / (sigma * ridge + slight)))

        direction = min(self._solved, key=unlike)[1]
        weights, left, before = np.zeros_like(direction), self._values.copy(), np.zeros(len(direction))
        for step in range(_MOST_STEPS):
            moved = times(direction)
            length = ratio(np.vecdot(direction, left), np.vecdot(direction, moved))
            weights += length * direction
            left -= length * moved
            residuals = left * self._kept
            errors = (left - residuals).sum(axis=0)
            if np.abs(residuals).mean() <= _TOLERANCE * np.abs(errors).mean():
                true = (self._values - times(weights)) * self._kept
                if np.abs(true).mean() > 3 * _TOLERANCE * np.abs(errors).mean():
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
        second = self._product(self._inverse, fill, self._edges)
        second += np.outer(fill @ self._level, self._level) - second.mean(axis=1, keepdims=True)
        return (first - second) * self._kept

    def _product(self, matrix: np.ndarray, vectors: np.ndarray, edges: np.ndarray | None = None) -> np.ndarray:
        """Rows times a symmetric matrix. With `edges`, each row is zero outside its fold."""
        padded, out = np.zeros((len(vectors), len(matrix)), np.float32), np.empty((len(vectors), len(matrix)))
        padded[:, : vectors.shape[1]] = vectors
        reach = np.array([(0, len(matrix))] * len(vectors) if edges is None else list(pairwise(edges)))
        self._in_bands(lambda rows: _times(matrix[rows], padded, reach, out, rows.start))
        return out[:, : vectors.shape[1]]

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


@njit(cache=True, nogil=True)
def _times(matrix: np.ndarray, vectors: np.ndarray, reach: np.ndarray, out: np.ndarray, first: int) -> None:
    side = matrix.shape[1]
    for row in range(0, len(matrix), 4):
        for which in range(len(vectors)):
            p = q = r = s = load(vectors, 0) * 0.0
            for k in range(reach[which, 0] // LANES * LANES, reach[which, 1], LANES):
                x, place = load(vectors, which * side + k), row * side + k
                p, q = p + x * load(matrix, place), q + x * load(matrix, place + side)
                r, s = r + x * load(matrix, place + 2 * side), s + x * load(matrix, place + 3 * side)
            for offset, value in enumerate((total(p), total(q), total(r), total(s))):
                out[which, first + row + offset] = value
