"""The trace optimisation behind every map: min Tr(VᵀAV) subject to VᵀBV = I."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.sparse.linalg import LinearOperator, eigsh, splu

_MOST_DENSE = 200


def minimise_trace(a: Any, count: int, b: Any = None) -> np.ndarray:
    """V of shape (n, count): the lowest eigenvectors of A v = λ B v. B is positive definite, or the identity if absent.

    A sparse A must be positive semidefinite, and goes with a sparse B. Each column's largest entry is positive.
    """
    size = a.shape[0]
    if sparse.issparse(a) and size > _MOST_DENSE:
        vectors = _lowest_by_shift_invert(a, count, b)
    else:
        dense = (matrix.toarray() if sparse.issparse(matrix) else matrix for matrix in (a, b))
        _, vectors = eigh(*dense, subset_by_index=(0, min(count, size) - 1))
    largest_entries = vectors[np.abs(vectors).argmax(axis=0), np.arange(vectors.shape[1])]
    return vectors * np.sign(largest_entries)


def _lowest_by_shift_invert(a: Any, count: int, b: Any) -> np.ndarray:
    """The lowest eigenvectors of a sparse A, by Lanczos on (A + shift B)⁻¹. The shift makes a singular A definite."""
    size = a.shape[0]
    metric = sparse.eye_array(size) if b is None else b
    shift = 1e-11 * a.trace() / metric.trace()
    shifted = sparse.csc_array(a + shift * metric)
    factor = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    inverse = LinearOperator(a.shape, factor.solve)
    start = np.random.default_rng(0).normal(size=size)
    values, vectors = eigsh(a, count, b, sigma=-shift, OPinv=inverse, v0=start, tol=1e-8)
    return vectors[:, np.argsort(values)]


def maximise_ratio(top: np.ndarray, bottom: np.ndarray, count: int) -> np.ndarray:
    """The orthonormal V that maximises ρ = Tr(Vᵀ top V) / Tr(Vᵀ bottom V), by Newton steps on ρ."""
    ratio = 0.0
    for _ in range(100):
        axes = minimise_trace(ratio * bottom - top, count)
        previous = ratio
        ratio = np.trace(axes.T @ top @ axes) / np.trace(axes.T @ bottom @ axes)
        if ratio - previous <= 1e-10 * ratio:
            break
    return axes


def definite(scatter: np.ndarray) -> np.ndarray:
    """A scatter matrix with a small ridge added, so that it can serve as B."""
    ridge = 1e-9 * np.trace(scatter) / len(scatter) + 1e-12
    return scatter + ridge * np.eye(len(scatter))
