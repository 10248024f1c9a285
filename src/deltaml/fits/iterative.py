"""α = (K + λI)⁻¹ y for training sets whose kernel does not fit in memory, by preconditioned conjugate gradients.

K = U Uᵀ + S C S. U is the Nyström factor from a few inducing molecules, held in memory. What it leaves has the
standard deviations S and the correlations C, which are computed once and kept on disk as 16-bit integers.
U Uᵀ + S² + λI preconditions the whole, so the inducing molecules mainly decide the number of steps. To cover the
rounding, each molecule's noise is raised by 6·10⁻⁵ √N S², which is 2% of S² at 100,000 molecules.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numba import njit
from scipy.linalg import LinAlgError, cho_solve, eigh
from scipy.sparse.linalg import LinearOperator, cg

from deltaml.errors import Refusal
from deltaml.fits.exact import cholesky, covariance, definite, own_variances, spans
from deltaml.fits.task import Prior, Rows, Task
from deltaml.kernels.blocks import Blocks
from deltaml.runtime.threads import granted, spread
from deltaml.storage import hdf
from deltaml.storage.hdf import Record

_WHOLE = 32767
_ROUNDING = 2 / _WHOLE  # times √N, thrice the norm of C's rounding errors: added to its diagonal, it keeps C positive
_TOLERANCE = 3e-3  # of the residual, against what the inducing molecules leave of the labels
_MOST_STEPS = 3000


def sketch_of(prior: Prior, blocks: Blocks, rows: Rows, inducing: int) -> Record:
    """The `deviations` S and the `factor` S⁻¹U, from about `inducing` molecules."""
    centres, count = rows.take(_inducing(rows, inducing)), len(rows.places)
    values, axes = eigh(covariance(prior, blocks, centres, centres))
    kept = values > max(prior.noise, 1e-12 * values[-1])
    whitening, factor = axes[:, kept] / np.sqrt(values[kept]), np.empty((count, kept.sum()))
    for span in spans(count):
        factor[span] = covariance(prior, blocks, rows.take(span), centres) @ whitening
    left = own_variances(prior, blocks, rows) - np.einsum("ij,ij->i", factor, factor)
    deviations = np.sqrt(left.clip(0) + prior.noise)
    factor /= deviations[:, None]
    return {"factor": factor, "deviations": deviations}


def correlations(prior: Prior, blocks: Blocks, rows: Rows, sketch: Record, tiles: Sequence[tuple[int, int]]) -> Record:
    """These tiles of C, each named by its first row and column."""
    parts, factor, deviations, out = spans(len(rows.places)), sketch["factor"], sketch["deviations"], {}
    for i, j in tiles:
        a, b = parts[i], parts[j]
        some = rows.take(a)
        whole = covariance(prior, blocks, some, some if i == j else rows.take(b))
        share = _WHOLE / 2 if i == j else _WHOLE  # each tile also acts as its own transpose
        out[f"{a.start} {b.start}"] = _quantised(whole, factor[a] @ factor[b].T, deviations[a], deviations[b], share)
    return out


def solve(prior: Prior, task: Task, sketch: Record, pieces: Sequence[Record]) -> tuple[Prior, np.ndarray]:
    """The prior as used, and α. The `pieces` hold every tile of C, and only one is in memory at a time."""
    count, deviations = len(task.labels), sketch["deviations"]
    scaled = (task.labels - prior.mean(task.train)) / deviations

    def add(tiles: list[tuple[str, np.ndarray]], vector: np.ndarray, first: int) -> np.ndarray:
        out = np.zeros(count)
        for name, tile in tiles[first :: granted()]:
            row, column = map(int, name.split())
            _both_ways(tile, vector[row:], vector[column:], out[row:], out[column:])
        return out

    def rest(noise: float, vector: np.ndarray) -> np.ndarray:
        out = (noise / deviations**2 + _ROUNDING * np.sqrt(count)) * vector
        single = vector.astype(np.float32)
        for piece in pieces:
            out += sum(spread(partial(add, list(piece.items()), single), range(granted()))) / _WHOLE
            hdf.release(piece)
        return out

    return definite(prior, lambda noise: _converged(sketch["factor"], partial(rest, noise), scaled) / deviations)


def _inducing(rows: Rows, count: int) -> np.ndarray:
    """The first molecules, and a few with each element and state, whose large prior variance C could not resolve."""
    states = np.unique(rows.states, axis=0, return_inverse=True)[1]
    kinds = [*(rows.counts > 0).T, *(states == state for state in range(states.max() + 1))]
    return np.unique(np.concatenate([np.arange(count), *(np.flatnonzero(kind)[:3] for kind in kinds)]))


def _converged(factor: np.ndarray, rest: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> np.ndarray:
    """Solve (U Uᵀ + rest) x = values, where `rest` has about ones on its diagonal, or raise LinAlgError."""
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
def _quantised(whole: np.ndarray, known: np.ndarray, rows: np.ndarray, columns: np.ndarray, most: float) -> np.ndarray:
    out, scales = np.empty(whole.shape, np.int16), 1 / columns
    for i in range(len(rows)):
        for j in range(len(columns)):
            out[i, j] = np.rint(most * min(max(whole[i, j] * scales[j] / rows[i] - known[i, j], -1), 1))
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
