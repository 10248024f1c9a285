"""The molecules' pooled descriptors, as points of a few dimensions."""

import numpy as np

from deltaml.descriptors.nearest import DIMENSIONS

_SAME = 1e-4  # of the set's spread: closer vectors differ by the rounding of single precision


def reduced(vectors: np.ndarray) -> np.ndarray:
    """The leading principal components, in units of the set's spread. Those without variance are left out."""
    from sklearn.decomposition import PCA

    if np.ptp(vectors, axis=0).max() <= _SAME * np.abs(vectors).max():
        return np.zeros((len(vectors), 1))
    solver = "covariance_eigh" if vectors.shape[1] <= min(len(vectors), 2000) else "randomized"
    analysis = PCA(min(DIMENSIONS, *vectors.shape), svd_solver=solver, random_state=0, copy=False)
    points = analysis.fit_transform(vectors.astype(float))
    variances = points.var(axis=0)
    return points[:, variances > _SAME**2 * variances[0]] / np.sqrt(variances.sum())


def distinct(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct ones of `reduced` points, in their order, and the place of each point among them."""
    from scipy.spatial import KDTree

    _, first, cells = np.unique(np.round(points / _SAME), axis=0, return_index=True, return_inverse=True)
    # Copies may lie on both sides of a grid cell's wall, so a cell joins the earliest one that is close to it.
    tree = KDTree(points[first])
    representatives = first.copy()
    nearest_other, _ = tree.query(tree.data, [2], distance_upper_bound=_SAME)
    crowded = np.flatnonzero(np.isfinite(nearest_other))
    for cell in crowded[np.argsort(first[crowded])]:
        if representatives[cell] == first[cell]:
            near = tree.query_ball_point(tree.data[cell], _SAME)
            representatives[near] = np.minimum(representatives[near], first[cell])
    kept, places = np.unique(representatives[cells.ravel()], return_inverse=True)
    return points[kept], places


def some(count: int, most: int) -> np.ndarray:
    """The places of all `count` items, or of a fixed random choice of `most`."""
    return np.sort(np.random.default_rng(0).permutation(count)[:most])
