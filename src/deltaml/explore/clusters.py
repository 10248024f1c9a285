"""Families of molecules: k-means, principal direction divisive partitioning, and dense blocks of a sparse graph."""

import numpy as np
from scipy import sparse
from sklearn.cluster import KMeans

from deltaml.explore.graphs import Graph, neighbour_graph
from deltaml.explore.trace import minimise_trace
from deltaml.explore.vectors import distinct
from deltaml.storage.hdf import Record

_BATCH = 5000


def find_clusters(points: np.ndarray, method: str, count: int, neighbours: int, seed: int) -> Record:
    """The `labels` of `reduced` points, from 0 for the largest cluster. Duplicates count once, and stay together."""
    unique, places = distinct(points)
    count = min(count, len(unique))
    if method == "blocks":
        labels = dense_blocks(neighbour_graph(unique, neighbours))
    elif method == "pddp":
        labels = pddp(unique, count)
    else:
        labels = KMeans(count, n_init=3, random_state=seed % 2**32).fit_predict(unique)
    order = np.argsort(-np.bincount(labels[places]), kind="stable")
    return {"labels": np.argsort(order)[labels[places]]}


def pddp(points: np.ndarray, count: int) -> np.ndarray:
    """Cut the cluster of most scatter through its mean, across its principal direction, until there are `count`."""
    labels, scatters = np.zeros(len(points), dtype=int), np.zeros(count)
    for new in range(1, count):
        old = scatters.argmax()
        members = np.flatnonzero(labels == old)
        centred = points[members] - points[members].mean(axis=0)
        labels[members[centred @ minimise_trace(-centred.T @ centred, 1)[:, 0] > 0]] = new
        for label in (old, new):
            scatters[label] = points[labels == label].var(axis=0).sum() * np.sum(labels == label)
    return labels


def dense_blocks(graph: Graph) -> np.ndarray:
    """Merge blocks, densest link first, while two have more weight between them than chance would give.

    An edge weighs the cosine between the two rows of the adjacency matrix. Chance gives dᵢdⱼ / Σd, with d a block's
    summed weights. Separate pieces of the graph are never merged.
    """
    labels, weights = np.arange(graph.shape[0]), _cosines(graph)
    while True:
        degrees, links = weights.sum(axis=1), sparse.triu(weights, 1, "coo")
        density = links.data * degrees.sum() / (degrees[links.row] * degrees[links.col])
        order = np.argsort(-density, kind="stable")[: np.sum(density > 1)]
        if not len(order):
            return labels
        ends = np.column_stack([links.row[order], links.col[order]])
        densest = np.zeros(ends.size, dtype=bool)
        densest[np.unique(ends, return_index=True)[1]] = True
        pairs, homes = ends[densest.reshape(-1, 2).all(axis=1)], np.arange(len(degrees))
        homes[pairs[:, 1]] = pairs[:, 0]
        homes = np.unique(homes, return_inverse=True)[1]
        merging = Graph((np.ones(len(homes)), (np.arange(len(homes)), homes)))
        labels, weights = homes[labels], merging.T @ weights @ merging


def _cosines(graph: Graph) -> Graph:
    edges = graph.maximum(graph.T)
    rows = edges + sparse.eye_array(graph.shape[0])
    rows = Graph(sparse.diags_array(rows.sum(axis=1) ** -0.5) @ rows)
    spans = (slice(start, start + _BATCH) for start in range(0, graph.shape[0], _BATCH))
    return Graph(sparse.vstack([(rows[span] @ rows.T).multiply(edges[span]) for span in spans]))
