"""α = (K + λI)⁻¹ y for training sets whose kernel does not fit in memory, by preconditioned conjugate gradients.

K = U Uᵀ + S C S. U is the Nyström factor from a few inducing labels, held in memory. What it leaves has the
standard deviations S and the correlations C, which are computed once and kept on disk as 16-bit integers.
U Uᵀ + S² + λI preconditions the whole, so the inducing labels mainly decide the number of steps. To cover the
rounding, each label's noise is raised by 6·10⁻⁵ √N S², which is 2% of S² at 100,000 labels.
"""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
from numba import njit
from scipy.linalg import eigh

from deltaml.fits.budget import spans
from deltaml.fits.cholesky import with_enough_noise
from deltaml.fits.conjugate import Woodbury, conjugate_gradients
from deltaml.fits.covariance import covariance, own_variances
from deltaml.fits.observations import Observations
from deltaml.fits.task import Prior
from deltaml.kernels.blocks import Blocks
from deltaml.runtime.threads import granted, spread
from deltaml.storage import hdf
from deltaml.storage.hdf import Record

_INT16_MAX = 32767
_ROUNDING = 2 / _INT16_MAX  # times √N, thrice the norm of C's rounding errors: on its diagonal, it keeps C positive
_TOLERANCE = 3e-3  # of the residual, against what the inducing labels leave unexplained
_INDUCING_PER_KIND = 3


def sketch_of(prior: Prior, blocks: Blocks, labels: Observations, inducing_count: int) -> Record:
    """The `deviations` S and the `factor` S⁻¹U, from about so many inducing labels."""
    inducing = labels.take(_inducing(labels, inducing_count))
    eigenvalues, eigenvectors = eigh(covariance(prior, blocks, inducing, inducing))
    significant = eigenvalues > max(prior.noise, 1e-12 * eigenvalues[-1])
    whitening = eigenvectors[:, significant] / np.sqrt(eigenvalues[significant])
    factor = np.empty((len(labels), significant.sum()))
    for span in spans(len(labels)):
        factor[span] = covariance(prior, blocks, labels.take(span), inducing) @ whitening
    unexplained = own_variances(prior, blocks, labels) - np.einsum("ij,ij->i", factor, factor)
    deviations = np.sqrt(unexplained.clip(0) + prior.noise_of(labels))
    factor /= deviations[:, None]
    return {"factor": factor, "deviations": deviations}


def correlations(
    prior: Prior, blocks: Blocks, labels: Observations, sketch: Record, tiles: Sequence[tuple[int, int]]
) -> Record:
    """These tiles of C, each named by its first row and column."""
    runs = spans(len(labels))
    factor = sketch["factor"]
    deviations = sketch["deviations"]
    piece = {}
    for i, j in tiles:
        rows = runs[i]
        columns = runs[j]
        a = labels.take(rows)
        b = a if i == j else labels.take(columns)
        whole = covariance(prior, blocks, a, b)
        sketched = factor[rows] @ factor[columns].T
        unit = _INT16_MAX / 2 if i == j else _INT16_MAX  # each tile also acts as its own transpose
        piece[f"{rows.start} {columns.start}"] = _quantised(
            whole, sketched, deviations[rows], deviations[columns], unit
        )
    return piece


def solve(prior: Prior, labels: Observations, sketch: Record, pieces: Sequence[Record]) -> tuple[Prior, np.ndarray]:
    """The prior as used, and α. The `pieces` hold every tile of C, and only one is in memory at a time."""
    deviations = sketch["deviations"]
    scaled_values = (labels.values - prior.mean(labels)) / deviations

    def attempt(prior: Prior) -> np.ndarray:
        diagonal = prior.noise_of(labels) / deviations**2 + _ROUNDING * np.sqrt(len(labels))
        remainder = partial(_times_remainder, pieces, diagonal)
        return _conjugate_gradients(sketch["factor"], remainder, scaled_values) / deviations

    return with_enough_noise(prior, attempt)


def _inducing(labels: Observations, count: int) -> np.ndarray:
    """The first labels, and a few with each element and state, whose large prior variance C could not resolve."""
    _, states = np.unique(labels.sites.states, axis=0, return_inverse=True)
    kinds = np.column_stack([labels.sites.counts > 0, states.reshape(-1, 1) == np.unique(states)])
    holds_kind = kinds if labels.operator is None else abs(labels.operator) @ kinds > 0
    examples = [np.flatnonzero(holders)[:_INDUCING_PER_KIND] for holders in holds_kind.T]
    return np.unique(np.concatenate([np.arange(count), *examples]))


def _times_remainder(pieces: Sequence[Record], diagonal: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """(C + diag(diagonal)) vector."""
    product = diagonal * vector
    single_precision = vector.astype(np.float32)
    threads = granted()
    for piece in pieces:
        tiles = list(piece.items())
        shares = [tiles[thread::threads] for thread in range(threads)]
        product += sum(spread(partial(_times_tiles, single_precision), shares)) / _INT16_MAX
        hdf.release(piece)
    return product


def _times_tiles(vector: np.ndarray, tiles: list[tuple[str, np.ndarray]]) -> np.ndarray:
    product = np.zeros(len(vector))
    for name, tile in tiles:
        row, column = map(int, name.split())
        _both_ways(tile, vector[row:], vector[column:], product[row:], product[column:])
    return product


def _conjugate_gradients(
    factor: np.ndarray, remainder: Callable[[np.ndarray], np.ndarray], values: np.ndarray
) -> np.ndarray:
    """Solve (U Uᵀ + remainder) x = values, where `remainder` has about ones on its diagonal, or raise LinAlgError."""
    preconditioner = Woodbury(factor)
    tolerance = _TOLERANCE * float(np.linalg.norm(preconditioner(values)))

    def times_matrix(vector: np.ndarray) -> np.ndarray:
        return factor @ (vector @ factor) + remainder(vector)

    return conjugate_gradients(times_matrix, preconditioner, values, tolerance)


@njit(cache=True, nogil=True, fastmath=True, error_model="numpy")
def _quantised(
    whole: np.ndarray, sketched: np.ndarray, row_deviations: np.ndarray, column_deviations: np.ndarray, unit: float
) -> np.ndarray:
    out = np.empty(whole.shape, np.int16)
    column_scales = 1 / column_deviations
    for i in range(len(row_deviations)):
        for j in range(len(column_deviations)):
            correlation = whole[i, j] * column_scales[j] / row_deviations[i] - sketched[i, j]
            out[i, j] = np.rint(unit * min(max(correlation, -1), 1))
    return out


@njit(cache=True, nogil=True, fastmath=True)
def _both_ways(tile: np.ndarray, down: np.ndarray, across: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> None:
    """rows += tile · across, and columns += down · tile."""
    column_sums = np.zeros(tile.shape[1], np.float32)
    for i in range(len(tile)):
        row_sum = np.float32(0)
        weight = down[i]
        for j in range(tile.shape[1]):
            entry = np.float32(tile[i, j])
            row_sum += entry * across[j]
            column_sums[j] += entry * weight
        rows[i] += row_sum
    columns[: len(column_sums)] += column_sums
