"""Label-free maps in two dimensions.

Eigenmaps and LLE minimise Tr(YᵀAY) over the coordinates Y. LPP and ONPP are the same two problems, held to Y = XV.
In their kernel forms, X holds nonlinear features of the points.
"""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax
from sklearn.cluster import kmeans_plusplus
from sklearn.metrics import euclidean_distances

from deltaml.explore.graphs import Graph, barycentric, joined, laplacian, misfit, neighbour_graph, opened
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
    cost: Graph
    degrees: Graph | None = None
    if method.endswith(("eigenmaps", "lpp")):
        cost, degrees = laplacian(graph)
    else:
        cost = misfit(opened(graph), anchors)
    if method.endswith(("lpp", "onpp")):
        features = _landmark_features(anchors) if method.startswith("kernel") else np.asarray
        coordinates = _project(unique, anchors, features, cost, degrees)
    else:
        coordinates = _embed(unique, chosen, neighbours, cost, degrees)
    return {"coordinates": plane(coordinates)[places], "pieces": int(pieces)}


def _project(
    points: np.ndarray,
    anchors: np.ndarray,
    features: Callable[[np.ndarray], np.ndarray],
    cost: Graph,
    degrees: Graph | None,
) -> np.ndarray:
    """LPP if there are `degrees`, else ONPP: find two axes from the anchors' features, and project all points."""
    anchor_features = features(anchors)
    weights = None if degrees is None else degrees.diagonal()
    centre = np.average(anchor_features, axis=0, weights=weights)
    x = anchor_features - centre
    constraint = None if degrees is None else definite(x.T @ (degrees @ x))
    axes = minimise_trace(x.T @ (cost @ x), 2, constraint)
    batches = np.array_split(points, 1 + len(points) // ANCHORS)
    return np.vstack([(features(batch) - centre) @ axes for batch in batches])


def _embed(points: np.ndarray, chosen: np.ndarray, neighbours: int, cost: Graph, degrees: Graph | None) -> np.ndarray:
    """Eigenmaps if there are `degrees`, else LLE: place the `chosen` anchors, and rebuild other points from them."""
    coordinates = np.zeros((len(points), 2))
    coordinates[chosen] = minimise_trace(cost, 3, degrees)[:, 1:]  # the lowest eigenvector is constant
    others = np.setdiff1d(np.arange(len(points)), chosen)
    if len(others):
        anchors = points[chosen]
        nearest = neighbour_graph(anchors, neighbours, points[others])
        coordinates[others] = barycentric(nearest, points[others], anchors) @ coordinates[chosen]
    return coordinates


def _landmark_features(anchors: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """A point's Gaussian weights on well-spread landmarks, summing to one, then whitened over the anchors.

    Without the whitening, ONPP would choose the features that vary least.
    """
    landmarks, _ = kmeans_plusplus(anchors, min(_LANDMARKS, len(anchors)), random_state=0)
    squared_distances = np.sort(euclidean_distances(anchors, landmarks, squared=True))
    width = _WIDTH * np.median(squared_distances[:, 3])

    def weights(points: np.ndarray) -> np.ndarray:
        return softmax(-euclidean_distances(points, landmarks, squared=True) / width, axis=1)

    variances, axes = np.linalg.eigh(np.cov(weights(anchors).T))
    varied = variances > 1e-9 * variances[-1]
    whitening = axes[:, varied] / np.sqrt(variances[varied])
    return lambda points: weights(points) @ whitening


def plane(points: np.ndarray) -> np.ndarray:
    """The first two coordinates, with zeros for one that is lacking."""
    lacking = max(0, 2 - points.shape[1])
    return np.pad(points[:, :2], ((0, 0), (0, lacking)))
