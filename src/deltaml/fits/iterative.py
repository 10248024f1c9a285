"""α = (K + λI)⁻¹ y for training sets whose kernel does not fit in memory, by preconditioned conjugate gradients.

K = U Uᵀ + S C S. U is the Nyström factor from a few inducing molecules, held in memory. What it leaves has the
standard deviations S and the correlations C, which are computed once and kept in a scratch file as 16-bit integers.
U Uᵀ + S² + λI preconditions the whole, so the inducing molecules mainly decide the number of steps. To cover the
rounding, each molecule's noise is raised by 6·10⁻⁵ √N S², which is 2% of S² at 100,000 molecules.
"""

import os
from collections.abc import Callable
from itertools import combinations_with_replacement
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
from numba import njit
from scipy.linalg import LinAlgError, cho_solve, eigh
from scipy.sparse.linalg import LinearOperator, cg

from deltaml.errors import Refusal
from deltaml.fits.exact import cholesky, covariance, definite, spans
from deltaml.fits.task import Prior, Rows, Task
from deltaml.kernels.blocks import Blocks
from deltaml.threads import granted, spread

_WHOLE = 32767
_ROUNDING = 2 / _WHOLE  # times √N, thrice the norm of C's rounding errors: added to its diagonal, it keeps C positive
_TOLERANCE = 3e-3  # of the residual, against what the inducing molecules leave of the labels
_MOST_STEPS = 3000
_STRIP = 128  # rows of a tile that are read at a time


def solve(prior: Prior, blocks: Blocks, task: Task, inducing: int, scratch: Path) -> tuple[Prior, np.ndarray]:
    """The prior as used and α, with about `inducing` such molecules. It writes N² bytes in the folder `scratch`."""
    count, parts = len(task.labels), spans(len(task.labels))
    rows = [task.train.take(span) for span in parts]
    centres = task.train.take(_inducing(task.train, inducing))
    values, axes = eigh(covariance(prior, blocks, centres, centres))
    kept = values > max(prior.noise, 1e-12 * values[-1])
    whitening = axes[:, kept] / np.sqrt(values[kept])
    factor, deviations = np.empty((count, kept.sum())), np.empty(count)
    for span, some in zip(parts, rows, strict=True):
        factor[span] = covariance(prior, blocks, some, centres) @ whitening

    scratch.mkdir(parents=True, exist_ok=True)
    with TemporaryFile(dir=scratch) as file:
        strips = []
        for i, j in sorted(combinations_with_replacement(range(len(parts)), 2), key=lambda pair: pair[1] - pair[0]):
            left = covariance(prior, blocks, rows[i], rows[j])
            left -= factor[parts[i]] @ factor[parts[j]].T
            if i == j:
                deviations[parts[i]] = np.sqrt(left.diagonal().clip(0) + prior.noise)
                left /= 2  # each tile also acts as its own transpose
            whole = _quantised(left, deviations[parts[i]], deviations[parts[j]])
            for start in range(0, len(whole), _STRIP):
                strips.append(
                    (file.tell(), parts[i].start + start, parts[j].start, whole[start : start + _STRIP].shape)
                )
                file.write(whole[start : start + _STRIP].data)
        file.flush()

        def correlated(vector: np.ndarray) -> np.ndarray:
            single = vector.astype(np.float32)

            def share(first: int) -> np.ndarray:
                out = np.zeros(count)
                for place, row, column, shape in strips[first :: granted()]:
                    strip = np.empty(shape, np.int16)
                    os.preadv(file.fileno(), [strip.data], place)
                    _both_ways(strip, single[row:], single[column:], out[row:], out[column:])
                return out

            return np.sum(spread(share, range(granted())), axis=0) / _WHOLE

        factor /= deviations[:, None]
        scaled = (task.labels - prior.mean(task.train)) / deviations

        def weights(noise: float) -> np.ndarray:
            diagonal = noise / deviations**2 + _ROUNDING * np.sqrt(count)
            return _converged(factor, lambda vector: correlated(vector) + diagonal * vector, scaled) / deviations

        return definite(prior, weights)


def _inducing(rows: Rows, count: int) -> np.ndarray:
    """The first molecules, and a few with each element and state, whose large prior variance C could not resolve."""
    states = np.unique(rows.states, axis=0, return_inverse=True)[1]
    kinds = [*(rows.counts > 0).T, *(states == state for state in range(states.max() + 1))]
    return np.unique(np.concatenate([np.arange(count), *(np.flatnonzero(kind)[:3] for kind in kinds)]))


def _converged(factor: np.ndarray, rest: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Solve (U Uᵀ + rest) x = values, where `rest` has about ones on its diagonal. Indefinite, it raises LinAlgError."""
    small = cholesky((factor.T @ factor).T, 1.0)

    def eased(vector: np.ndarray) -> np.ndarray:
        return vector - factor @ cho_solve((small, True), vector @ factor, check_finite=False)

    def product(vector: np.ndarray) -> np.ndarray:
        out = factor @ (vector @ factor) + rest(vector)
        if out @ vector < 0:
            raise LinAlgError("not positive definite")
        return out

    shape = (len(values), len(values))
    matrix = LinearOperator(shape, product, dtype=float)
    enough = _TOLERANCE * np.linalg.norm(eased(values))
    easing = LinearOperator(shape, eased, dtype=float)
    weights, failed = cg(matrix, values, rtol=1e-13, atol=enough, maxiter=_MOST_STEPS, M=easing)
    if failed or not np.isfinite(weights).all():
        raise Refusal(f"the iterative solver did not converge on {len(values):,} molecules. Raise `memory`")
    return weights


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _quantised(matrix: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    out, scales = np.empty(matrix.shape, np.int16), _WHOLE / columns
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = np.rint(min(max(matrix[i, j] * scales[j] / rows[i], -_WHOLE), _WHOLE))
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _both_ways(strip: np.ndarray, down: np.ndarray, across: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """rows += strip · across, and columns += down · strip."""
    sums = np.zeros(strip.shape[1], np.float32)
    for i in range(len(strip)):
        total, weight = np.float32(0), down[i]
        for j in range(strip.shape[1]):
            entry = np.float32(strip[i, j])
            total += entry * across[j]
            sums[j] += entry * weight
        rows[i] += total
    columns[: len(sums)] += sums
