"""Label-free maps in two dimensions.

Eigenmaps and LLE minimise Tr(YᵀAY) over the coordinates Y. LPP and ONPP are the same two problems, held to Y = XV.
In their kernel forms, X holds nonlinear features of the points.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import euclidean_distances

from deltaml.explore.graphs import barycentric, joined, laplacian, misfit, neighbour_graph, opened
from deltaml.explore.trace import definite, minimise_trace
from deltaml.explore.vectors import distinct, some
from deltaml.storage.hdf import Record

ANCHORS = 5000
"""The graph holds at most this many points, which bounds the fill of its factors."""

_LANDMARKS = 300
_WIDTH = 0.3  # of the usual squared distance to the fourth nearest landmark


def draw_map(points: np.ndarray, method: str, neighbours: int) -> Record:
    """The `coordinates`, of shape (n, 2), of `reduced` points, and the number of `pieces` of their graph.

    Duplicates share a place. Points beyond the anchors are projected, or rebuilt from their nearest anchors.
    """
    unique, places = distinct(points)
    if method == "pca" or len(unique) < 4:
        return {"coordinates": plane(unique)[places], "pieces": 1}
    chosen = some(len(unique), ANCHORS)
    anchors = unique[chosen]
    graph, pieces = joined(neighbour_graph(anchors, neighbours), anchors)
    a, b = laplacian(graph) if method.endswith(("eigenmaps", "lpp")) else (misfit(opened(graph), anchors), None)
    if method.endswith(("lpp", "onpp")):
        features = _landmark_features(anchors) if method.startswith("kernel") else np.asarray
        described = features(anchors)
        centre = np.average(described, axis=0, weights=None if b is None else b.diagonal())
        x = described - centre
        axes = minimise_trace(x.T @ (a @ x), 2, None if b is None else definite(x.T @ (b @ x)))
        batches = np.array_split(unique, 1 + len(unique) // ANCHORS)
        found = np.vstack([(features(batch) - centre) @ axes for batch in batches])
    else:
        found = np.zeros((len(unique), 2))
        found[chosen] = minimise_trace(a, 3, b)[:, 1:]
        if len(others := np.setdiff1d(np.arange(len(unique)), chosen)):
            near = neighbour_graph(anchors, neighbours, unique[others])
            found[others] = barycentric(near, unique[others], anchors) @ found[chosen]
    return {"coordinates": plane(found)[places], "pieces": int(pieces)}


def _landmark_features(anchors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A point's Gaussian weights on well-spread landmarks, summing to one, then whitened over the anchors.

    Without the whitening, ONPP would choose the features that vary least.
    """
    landmarks = kmeans_plusplus(anchors, min(_LANDMARKS, len(anchors)), random_state=0)[0]
    width = _WIDTH * np.median(np.sort(euclidean_distances(anchors, landmarks, squared=True))[:, 3])

    def weights(points: np.ndarray) -> np.ndarray:
        return softmax(-euclidean_distances(points, landmarks, squared=True) / width, axis=1)

    variances, axes = np.linalg.eigh(np.cov(weights(anchors).T))
    varied = variances > 1e-9 * variances[-1]
    return lambda points: weights(points) @ (axes[:, varied] / np.sqrt(variances[varied]))


def plane(points: np.ndarray) -> np.ndarray:
    """The first two coordinates, with zeros for one that is lacking."""
    return np.pad(points[:, :2], ((0, 0), (0, max(0, 2 - points.shape[1]))))
