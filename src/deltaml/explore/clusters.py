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
    labels = labels[places]
    largest_first = np.argsort(-np.bincount(labels), kind="stable")
    ranks = np.argsort(largest_first)
    return {"labels": ranks[labels]}


def pddp(points: np.ndarray, count: int) -> np.ndarray:
    """Cut the cluster of most scatter through its mean, across its principal direction, until there are `count`."""
    labels = np.zeros(len(points), dtype=int)
    scatters = np.zeros(count)
    for new in range(1, count):
        old = scatters.argmax()
        members = np.flatnonzero(labels == old)
        centred = points[members] - points[members].mean(axis=0)
        direction = minimise_trace(-centred.T @ centred, 1)[:, 0]
        labels[members[centred @ direction > 0]] = new
        for label in (old, new):
            scatters[label] = points[labels == label].var(axis=0).sum() * np.sum(labels == label)
    return labels


def dense_blocks(graph: Graph) -> np.ndarray:
    """Merge blocks, densest link first, while two have more weight between them than chance would give.

    An edge weighs the cosine between the two rows of the adjacency matrix. Chance gives dᵢdⱼ / Σd, with d a block's
    summed weights. Separate pieces of the graph are never merged.
    """
    labels = np.arange(graph.shape[0])
    weights = _cosines(graph)
    while True:
        links = _dense_links(weights)
        if not len(links):
            return labels
        pairs = _densest_at_both_ends(links)
        blocks = np.arange(weights.shape[0])
        merged = blocks.copy()
        merged[pairs[:, 1]] = pairs[:, 0]
        _, merged = np.unique(merged, return_inverse=True)  # numbered from 0 again
        membership = sparse.csr_array((np.ones(len(blocks)), (blocks, merged)))
        labels = merged[labels]
        weights = membership.T @ weights @ membership


def _dense_links(weights: Graph) -> np.ndarray:
    """The pairs of blocks with more weight between them than chance gives, of shape (links, 2), densest first."""
    degrees = weights.sum(axis=1)
    links = sparse.triu(weights, 1, "coo")
    density = links.data * degrees.sum() / (degrees[links.row] * degrees[links.col])
    order = np.argsort(-density, kind="stable")[: np.sum(density > 1)]
    return np.column_stack([links.row[order], links.col[order]])


def _densest_at_both_ends(links: np.ndarray) -> np.ndarray:
    """Those of the sorted links that come first for both of their blocks. No two of them share a block."""
    _, first_mentions = np.unique(links, return_index=True)
    is_first = np.zeros(links.size, dtype=bool)
    is_first[first_mentions] = True
    return links[is_first.reshape(-1, 2).all(axis=1)]


def _cosines(graph: Graph) -> Graph:
    edges = graph.maximum(graph.T)
    rows = edges + sparse.eye_array(graph.shape[0])
    rows = sparse.csr_array(sparse.diags_array(rows.sum(axis=1) ** -0.5) @ rows)
    spans = (slice(start, start + _BATCH) for start in range(0, graph.shape[0], _BATCH))
    return sparse.csr_array(sparse.vstack([(rows[span] @ rows.T).multiply(edges[span]) for span in spans]))
