"""Sparse neighbour graphs, and the matrices that maps take from them."""

from typing import TypeAlias

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from sklearn.neighbors import NearestNeighbors

Graph: TypeAlias = sparse.csr_array

_BATCH = 1000
_RIDGE = 1e-3


def neighbour_graph(anchors: np.ndarray, count: int, points: np.ndarray | None = None) -> Graph:
    """A one for each of a point's `count` nearest anchors. Without `points`, for each anchor's nearest others."""
    count = min(count, len(anchors) - (points is None))
    if not count:
        return Graph((1, 1))
    return Graph(NearestNeighbors(n_neighbors=count).fit(anchors).kneighbors_graph(points))


def joined(graph: Graph, points: np.ndarray) -> tuple[Graph, int]:
    """The graph with each piece linked to its nearest until one is left, and the number of pieces that it had."""
    pieces, labels = connected_components(graph, directed=False)
    while labels.max():
        links = sparse.lil_array(graph.shape)
        for piece in range(labels.max() + 1):
            inside, outside = np.flatnonzero(labels == piece), np.flatnonzero(labels != piece)
            batches = np.array_split(inside, 1 + len(inside) // _BATCH)
            gaps = np.concatenate([cdist(points[batch], points[outside]).min(axis=1) for batch in batches])
            one = inside[gaps.argmin()]
            other = outside[cdist(points[[one]], points[outside]).argmin()]
            links[one, other] = links[other, one] = 1
        graph = Graph(graph.maximum(links))
        labels = connected_components(graph, directed=False)[1]
    return graph, pieces


def opened(graph: Graph) -> Graph:
    """A connected graph, with every edge made mutual if several groups have all their neighbours among themselves.

    Each such group would give `misfit` a null vector, and so shrink to one point of a map.
    """
    count, labels = connected_components(graph, connection="strong")
    starts, ends = (labels[side] for side in graph.nonzero())
    return graph if count - len(np.unique(starts[starts != ends])) == 1 else Graph(graph.maximum(graph.T))


def laplacian(graph: Graph) -> tuple[Graph, Graph]:
    """L = D − W and D, where W is the mean of the graph and its transpose."""
    weights = (graph + graph.T) / 2
    degrees = Graph(sparse.diags_array(weights.sum(axis=1)))
    return degrees - weights, degrees


def barycentric(graph: Graph, points: np.ndarray, anchors: np.ndarray) -> Graph:
    """The weights, summing to one, with which each point's neighbours among the anchors best rebuild it."""
    weights, sizes = graph.astype(float), np.diff(graph.indptr)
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
    left = sparse.eye_array(len(points)) - barycentric(graph, points, points)
    return Graph(left.T @ left)
