"""Sparse neighbour graphs, and the matrices that maps take from them."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

type Graph = sparse.csr_array

_BATCH = 1000
_RIDGE = 1e-3


def neighbour_graph(anchors: np.ndarray, count: int, points: np.ndarray | None = None) -> Graph:
    """A one for each of a point's `count` nearest anchors. Without `points`, for each anchor's nearest others."""
    available = len(anchors) - 1 if points is None else len(anchors)
    count = min(count, available)
    if not count:
        return sparse.csr_array((1, 1))
    return sparse.csr_array(NearestNeighbors(n_neighbors=count).fit(anchors).kneighbors_graph(points))


def joined(graph: Graph, points: np.ndarray) -> tuple[Graph, int]:
    """The graph with each piece linked to its nearest until one is left, and the number of pieces that it had."""
    pieces, labels = connected_components(graph, directed=False)
    while labels.max():
        links = sparse.lil_array(graph.shape)
        for piece in range(labels.max() + 1):
            one, other = _shortest_link(points, labels == piece)
            links[one, other] = links[other, one] = 1
        graph = sparse.csr_array(graph.maximum(links))
        _, labels = connected_components(graph, directed=False)
    return graph, pieces


def _shortest_link(points: np.ndarray, in_piece: np.ndarray) -> tuple[int, int]:
    """The closest two points of which the first is in the piece, and the second is not."""
    inside = np.flatnonzero(in_piece)
    outside = np.flatnonzero(~in_piece)
    batches = np.array_split(inside, 1 + len(inside) // _BATCH)
    gaps = np.concatenate([cdist(points[batch], points[outside]).min(axis=1) for batch in batches])
    one = inside[gaps.argmin()]
    other = outside[cdist(points[[one]], points[outside]).argmin()]
    return one, other


def opened(graph: Graph) -> Graph:
    """A connected graph, with every edge made mutual if several groups have all their neighbours among themselves.

    Each such group would give `misfit` a null vector, and so shrink to one point of a map.
    """
    count, labels = connected_components(graph, connection="strong")
    starts, ends = (labels[side] for side in graph.nonzero())
    groups_with_exit = np.unique(starts[starts != ends])
    closed_count = count - len(groups_with_exit)
    if closed_count == 1:
        return graph
    return sparse.csr_array(graph.maximum(graph.T))


def laplacian(graph: Graph) -> tuple[Graph, Graph]:
    """L = D − W and D, where W is the mean of the graph and its transpose."""
    weights = (graph + graph.T) / 2
    degrees = sparse.csr_array(sparse.diags_array(weights.sum(axis=1)))
    return degrees - weights, degrees


def barycentric(graph: Graph, points: np.ndarray, anchors: np.ndarray) -> Graph:
    """The weights, summing to one, with which each point's neighbours among the anchors best rebuild it."""
    weights = graph.astype(float)
    sizes = np.diff(graph.indptr)
    for size in np.unique(sizes[sizes > 0]):
        alike = np.flatnonzero(sizes == size)
        for rows in np.array_split(alike, 1 + len(alike) // _BATCH):
            entries = weights.indptr[rows, None] + np.arange(size)
            steps = anchors[weights.indices[entries]] - points[rows, None]
            gram = steps @ steps.transpose(0, 2, 1)
            traces = np.trace(gram, axis1=1, axis2=2)
            gram += _RIDGE * np.where(traces > 0, traces, 1)[:, None, None] * np.eye(size)
            solved = np.linalg.solve(gram, np.ones(size))
            weights.data[entries] = solved / solved.sum(axis=1, keepdims=True)
    return weights


def misfit(graph: Graph, points: np.ndarray) -> Graph:
    """M = (I − W)ᵀ(I − W) for the `barycentric` W, so that Tr(YᵀMY) is the error of rebuilding Y from neighbours."""
    residual = sparse.eye_array(len(points)) - barycentric(graph, points, points)
    return sparse.csr_array(residual.T @ residual)
