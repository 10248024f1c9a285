"""Nearest neighbours in a Lanczos subspace, which stands in for the leading singular vectors."""

import numpy as np

DIMENSIONS = 50
_ENTRIES = 2**22  # of a block of distances


def lanczos_basis(x: np.ndarray, count: int) -> np.ndarray:
    """Orthonormal rows that span the Krylov space of XᵀX: `count` of them, or fewer if that space is smaller.

    Each takes two products with X. No eigenvector is computed, as distances need only the space.
    """
    basis = np.zeros((min(count, *x.shape), x.shape[1]), x.dtype)
    vector = np.random.default_rng(0).normal(size=len(x)).astype(x.dtype) @ x
    for step in range(len(basis)):
        before = np.linalg.norm(vector)
        for _ in range(2):  # one pass of Gram-Schmidt leaves rounding errors
            vector -= (basis[:step] @ vector) @ basis[:step]
        if np.linalg.norm(vector) <= 100 * np.finfo(x.dtype).eps * before:
            return basis[:step]
        basis[step] = vector / np.linalg.norm(vector)
        vector = (x @ basis[step]) @ x
    return basis


class NearestNeighbours:
    """Finds the nearest of some `known` vectors, of shape (n, features)."""

    def __init__(self, known: np.ndarray, dimensions: int = DIMENSIONS) -> None:
        self.centre = known.mean(axis=0)
        self.basis = lanczos_basis(known - self.centre, dimensions)
        self.points = self.project(known)

    def project(self, vectors: np.ndarray) -> np.ndarray:
        """Coordinates in the subspace. Vectors of another length are taken to end in zeros, as Coulomb matrices do."""
        width = len(self.centre)
        lacking = max(0, width - vectors.shape[1])
        vectors = np.pad(vectors[:, :width], ((0, 0), (0, lacking)))
        return ((vectors - self.centre) @ self.basis.T).astype(float)

    def nearest(self, vectors: np.ndarray, count: int) -> np.ndarray:
        """For each vector, the places of the `count` nearest known ones, nearest first."""
        found = np.zeros((len(vectors), min(count, len(self.points))), dtype=int)
        half_squares = np.sum(self.points**2, axis=1) / 2
        batch_size = 1 + _ENTRIES // len(self.points)
        for start in range(0, len(vectors), batch_size):
            batch = slice(start, start + batch_size)
            # |p|²/2 − q·p puts the known points p in the same order as their distance from q.
            scores = half_squares - self.project(vectors[batch]) @ self.points.T
            for rank in range(found.shape[1]):
                places = scores.argmin(axis=1)
                found[batch, rank] = places
                scores[np.arange(len(scores)), places] = np.inf
        return found
