"""Families of similar bond graphs, for leave-cluster-out folds. They owe nothing to labels, models or calculations."""

import numpy as np

from deltaml.molecules.graphs import environments, graph_labels
from deltaml.molecules.packing import Flat

_BINS = 256


def family_labels(flat: Flat, count: int, seed: int) -> np.ndarray:
    """One integer a molecule: k-means on the distinct bond graphs, by their atoms' surroundings within two bonds."""
    from sklearn.cluster import KMeans
    from threadpoolctl import threadpool_limits

    counts, owners = np.zeros((len(flat.offsets) - 1, _BINS), np.float32), flat.owners
    for colours in environments(flat, 2):
        np.add.at(counts, (owners, (colours % _BINS).astype(int)), 1)
    _, first, graphs = np.unique(graph_labels(flat), return_index=True, return_inverse=True)
    prints, kinds = np.unique(np.sqrt(counts / counts.sum(axis=1, keepdims=True))[first], axis=0, return_inverse=True)
    with threadpool_limits(1):  # the order of threads' sums must not change the folds
        return KMeans(min(count, len(prints)), random_state=seed % 2**32).fit_predict(prints)[kinds.ravel()][graphs]
