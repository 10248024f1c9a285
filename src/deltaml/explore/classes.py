"""What separates classes: supervised projections and classifiers, judged on molecules that they never saw."""

from collections.abc import Callable

import numpy as np
from scipy import sparse
from scipy.linalg import orthogonal_procrustes
from sklearn.linear_model import RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

from deltaml.errors import Refusal
from deltaml.explore.graphs import Graph, laplacian, misfit, neighbour_graph
from deltaml.explore.maps import ANCHORS, plane
from deltaml.explore.trace import definite, maximise_ratio, minimise_trace
from deltaml.explore.vectors import some
from deltaml.storage.hdf import Record

_REPULSION = 2.0
_VOTERS = 5


class Projections:
    """Supervised axes, of shape (features, count), for centred points `x` with `labels` from 0."""

    def __init__(self, x: np.ndarray, labels: np.ndarray, neighbours: int, repulsion: float = _REPULSION) -> None:
        members = [np.flatnonzero(labels == label) for label in np.unique(labels)]
        self.total = x.T @ x
        means = np.array([len(own) ** 0.5 * x[own].mean(axis=0) for own in members])
        self.between = means.T @ means
        self.within = self.total - self.between
        self.reconstruction = _reconstruction_scatter(x, members, neighbours)
        rival_laplacian, _ = laplacian(_rival_graph(x, labels, neighbours))
        self.repulsion = repulsion * x.T @ (rival_laplacian @ x)

    def lda(self, count: int) -> np.ndarray:
        """S_B v = λ S_W v. Axes beyond the rank of S_B follow the variance that is left."""
        tie_break = 1e-8 * self.total @ self.total / (np.trace(self.total) or 1)
        return minimise_trace(-self.between - tie_break, count, definite(self.within))

    def trace_ratio(self, count: int) -> np.ndarray:
        """The orthonormal axes with the largest ratio of the traces of S_B and S_W."""
        return maximise_ratio(self.between, definite(self.within), count)

    def class_lpp(self, count: int) -> np.ndarray:
        """LPP on a clique for each class. With weights 1 / its size, XᵀLX is S_W, so no clique is ever formed."""
        return minimise_trace(self.within - self.repulsion, count, definite(self.total))

    def class_onpp(self, count: int) -> np.ndarray:
        """ONPP, rebuilding each point from neighbours of its own class."""
        return minimise_trace(self.reconstruction - self.repulsion, count)


def _reconstruction_scatter(x: np.ndarray, members: list[np.ndarray], neighbours: int) -> np.ndarray:
    """XᵀMX, summed over the classes: the scatter of the errors in rebuilding points from neighbours of their class."""
    scatter = np.zeros((x.shape[1], x.shape[1]), x.dtype)
    for places in members:
        if len(places) > 1:
            points = x[places]
            scatter += points.T @ (misfit(neighbour_graph(points, neighbours), points) @ points)
    return scatter


def _rival_graph(x: np.ndarray, labels: np.ndarray, neighbours: int) -> Graph:
    """The neighbour graph, with weight only on the edges between different classes."""
    edges = sparse.coo_array(neighbour_graph(x, neighbours))
    weights = (labels[edges.row] != labels[edges.col]) / neighbours
    return sparse.csr_array((weights, (edges.row, edges.col)), edges.shape)


PROJECTIONS = ("lda", "trace_ratio", "class_lpp", "class_onpp")
CLASSIFIERS: dict[str, Callable] = {"linear": lambda: RidgeClassifier(1e-3), "kernel": lambda: SVC(C=10)}


def cross_validate(
    points: np.ndarray, labels: np.ndarray, folds: np.ndarray, neighbours: int, repulsion: float = _REPULSION
) -> Record:
    """Each method's class for each point, and as `<method>_map` each projection's coordinates, from the other folds.

    A point of fold −1 only trains: its class is −1, and its coordinates NaN. A projection's class is the vote of the
    nearest training points, in one dimension fewer than there are classes, and at least two. Folds' maps are turned
    onto the first one's, which changes no distance within a fold.
    """
    out: Record = {name: np.full(len(points), -1) for name in (*PROJECTIONS, *CLASSIFIERS)}
    out |= {f"{name}_map": np.full((len(points), 2), np.nan) for name in PROJECTIONS}
    first_maps: dict[str, np.ndarray] = {}
    for fold in np.unique(folds[folds >= 0]):
        test = np.flatnonzero(folds == fold)
        train = np.flatnonzero(folds != fold)
        train = train[some(len(train), ANCHORS)]
        class_count = len(np.unique(labels[train]))
        if class_count < 2:
            raise Refusal(f"fold {fold} has only one class to learn from. Add molecules, or change `validation`")
        x = points - points[train].mean(axis=0)
        projections = Projections(x[train], labels[train], neighbours, repulsion)
        for name in PROJECTIONS:
            axes = getattr(projections, name)
            projected = x @ axes(max(2, class_count - 1))
            voters = KNeighborsClassifier(min(_VOTERS, len(train)), weights="distance")
            out[name][test] = voters.fit(projected[train], labels[train]).predict(projected[test])

            coordinates = plane(x @ axes(2))
            coordinates /= coordinates[train].std() or 1
            first_map = first_maps.setdefault(name, coordinates)
            rotation, _ = orthogonal_procrustes(coordinates[train], first_map[train])
            out[f"{name}_map"][test] = coordinates[test] @ rotation
        for name, classifier in CLASSIFIERS.items():
            out[name][test] = classifier().fit(x[train], labels[train]).predict(x[test])
    return out
