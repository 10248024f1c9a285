"""L1 distances, and the Laplacian kernel on them.

Vectors are rounded to whole steps above their column's minimum. Then ‖a − b‖₁ = Σa + Σb − 2 Σ min(a, b) is exact in
integers, whatever the order of summation or the number of threads. It takes two instructions a term at the width of
single precision, and a row's trailing zeros add nothing to the last sum, so padding is skipped.
"""

from collections.abc import Callable

import numpy as np
from numba import njit
from numpy.typing import ArrayLike

from deltaml.errors import Refusal
from deltaml.runtime.threads import spread

STEP = 2.0**-20
"""The step of stored distances. A Coulomb matrix entry is rounded by less than moving an atom by 10⁻⁶ Å changes it."""

_TILE = 256
_COLUMNS = 8192  # compared at a time, since each thread holds `_TILE` rows of them


def laplacian(a: ArrayLike, b: ArrayLike, sigma: float) -> np.ndarray:
    """K_ij = exp(−‖a_i − b_j‖₁ / σ) for row vectors a of shape (n, d) and b of shape (m, d), within about 10⁻⁸."""
    left = np.ascontiguousarray(a, dtype=float)
    right = left if b is a else np.ascontiguousarray(b, dtype=float)
    if left.ndim != 2 or right.ndim != 2 or left.shape[1] != right.shape[1]:
        raise Refusal(f"expected two arrays of row vectors of one length, not shapes {left.shape} and {right.shape}")
    if not 0 < sigma < np.inf:
        raise Refusal(f"sigma must be a positive number, not {sigma}")
    if not left.size or not right.size:
        return np.ones((len(left), len(right)))
    floor = np.minimum(left.min(axis=0), right.min(axis=0))
    reach = max(left.sum(axis=1).max(), right.sum(axis=1).max()) - floor.sum()
    if not reach / sigma < 1e11:
        raise Refusal("the vectors must be finite, and span less than 10¹¹ times sigma")
    step = max(reach, 1e-9 * sigma) / (2.0**30 if reach < 4 * sigma else 2.0**61)
    whole = _whole(left, floor, step, reach)
    other = whole if right is left else _whole(right, floor, step, reach)
    return _pairs(whole, other, float, lambda counts: np.exp(counts * (-step / sigma)))


def distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """L1 distances between non-negative row vectors, as whole numbers of `STEP`. Shorter rows count as padded."""
    reach = max(a.sum(axis=1).max(), b.sum(axis=1).max())
    width = max(a.shape[1], b.shape[1])
    dtype = _integer_type(reach / STEP, width)

    def within(start: int) -> np.ndarray:
        left = _columns(a, start, dtype)
        right = left if b is a else _columns(b, start, dtype)
        if not left.size or not right.size:  # one side is all padding
            return np.add.outer(left.sum(axis=1, dtype=dtype), right.sum(axis=1, dtype=dtype))
        return _pairs(left, right, dtype, lambda counts: counts)

    total = within(0)
    for start in range(_COLUMNS, width, _COLUMNS):
        total += within(start)
    return total


def _whole(rows: np.ndarray, floor: np.ndarray, step: float, reach: float) -> np.ndarray:
    out: np.ndarray = np.empty(rows.shape, _integer_type(reach / step, rows.shape[1]))
    _round(rows, floor, 1 / step, out)
    return out


def _columns(rows: np.ndarray, start: int, dtype: type) -> np.ndarray:
    """Up to `_COLUMNS` columns from `start`, in whole steps."""
    some = np.ascontiguousarray(rows[:, start : start + _COLUMNS])
    out: np.ndarray = np.empty(some.shape, dtype)
    _round(some, np.zeros(some.shape[1]), 1 / STEP, out)
    return out


def _integer_type(largest_sum: float, width: int) -> type:
    """The narrowest type that holds any distance, which is at most twice the largest sum of a row."""
    return np.uint32 if largest_sum + width < 2**31 - 2**20 else np.uint64


def _pairs(
    a: np.ndarray, b: np.ndarray, dtype: type | np.dtype, finish: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    out = np.empty((len(a), len(b)), dtype)
    sums = a.sum(axis=1, dtype=a.dtype)
    lengths = np.minimum(a.shape[1] - np.argmax(a[:, ::-1] > 0, axis=1), b.shape[1])

    def band(column: int) -> None:
        columns = slice(column, column + _TILE)
        width = len(b[columns])
        panel = np.zeros((b.shape[1], _TILE), a.dtype)
        panel[:, :width] = b[columns].T
        panel_sums = panel.sum(axis=0, dtype=a.dtype)
        tile = np.empty((_TILE, _TILE), a.dtype)
        for row in range(column if b is a else 0, len(a), _TILE):
            rows = slice(row, row + _TILE)
            _tile(a[rows], lengths[rows], sums[rows], panel, panel_sums, tile)
            out[rows, columns] = block = finish(tile[: len(a[rows]), :width])
            if b is a and row != column:
                out[columns, rows] = block.T

    spread(band, range(0, len(b), _TILE))
    return out


@njit(cache=True, nogil=True)
def _round(rows: np.ndarray, floor: np.ndarray, scale: float, out: np.ndarray) -> None:
    for i in range(rows.shape[0]):
        for k in range(rows.shape[1]):
            out[i, k] = (rows[i, k] - floor[k]) * scale + 0.5


@njit(cache=True, nogil=True)
def _tile(
    a: np.ndarray, lengths: np.ndarray, sums: np.ndarray, panel: np.ndarray, panel_sums: np.ndarray, out: np.ndarray
) -> None:
    """The inner loop runs along a row of `out`, eight terms at a time, so it vectorises with no reduction."""
    for i in range(len(a)):
        row, total = a[i], out[i]
        for j in range(_TILE):
            total[j] = 0
        unrolled = lengths[i] // 8 * 8
        for k in range(0, unrolled, 8):
            terms = (row[k], row[k + 1], row[k + 2], row[k + 3], row[k + 4], row[k + 5], row[k + 6], row[k + 7])
            block = panel[k : k + 8]
            for j in range(_TILE):
                shared = total[j]
                for term in range(8):
                    shared += min(terms[term], block[term, j])
                total[j] = shared
        for k in range(unrolled, lengths[i]):
            last = row[k]
            for j in range(_TILE):
                total[j] += min(last, panel[k, j])
        for j in range(_TILE):
            total[j] = sums[i] + panel_sums[j] - total[j] - total[j]
