"""Label-free maps in two dimensions.

Eigenmaps and LLE minimise Tr(YᵀAY) over the coordinates Y. LPP and ONPP are the same two problems, held to Y = XV.
"""

import numpy as np

from deltaml.explore.graphs import barycentric, joined, laplacian, misfit, neighbour_graph
from deltaml.explore.trace import definite, minimise_trace
from deltaml.explore.vectors import distinct, some
from deltaml.hdf import Record

ANCHORS = 5000
"""The graph holds at most this many points, which bounds the fill of its factors."""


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
    a, b = laplacian(graph) if method in ("eigenmaps", "lpp") else (misfit(graph, anchors), None)
    if method in ("lpp", "onpp"):
        centre = np.average(anchors, axis=0, weights=None if b is None else b.diagonal())
        x = anchors - centre
        found = (unique - centre) @ minimise_trace(x.T @ (a @ x), 2, None if b is None else definite(x.T @ (b @ x)))
    else:
        found = np.zeros((len(unique), 2))
        found[chosen] = minimise_trace(a, 3, b)[:, 1:]
        if len(others := np.setdiff1d(np.arange(len(unique)), chosen)):
            near = neighbour_graph(anchors, neighbours, unique[others])
            found[others] = barycentric(near, unique[others], anchors) @ found[chosen]
    return {"coordinates": plane(found)[places], "pieces": int(pieces)}


def plane(points: np.ndarray) -> np.ndarray:
    """The first two coordinates, with zeros for one that is lacking."""
    return np.pad(points[:, :2], ((0, 0), (0, max(0, 2 - points.shape[1]))))
