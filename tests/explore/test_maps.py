import numpy as np
import pytest
from scipy import sparse
from scipy.linalg import eigh, subspace_angles
from scipy.stats import spearmanr
from sklearn import datasets, manifold, metrics

from deltaml.descriptors.nearest import NearestNeighbours, lanczos_basis
from deltaml.explore import maps
from deltaml.explore.clusters import find_clusters, pddp
from deltaml.explore.graphs import joined, laplacian, misfit, neighbour_graph
from deltaml.explore.trace import maximise_ratio, minimise_trace
from deltaml.explore.vectors import distinct, reduced
from deltaml.study.explore import CLUSTERINGS, MAPS

ROLL, ALONG = datasets.make_swiss_roll(1200, random_state=0)
BLOBS, BLOB = datasets.make_blobs([60, 40, 20], 8, cluster_std=0.3, random_state=0)


def test_sparse_and_dense_trace_minima_agree():
    a, b = laplacian(neighbour_graph(ROLL[:300], 8))
    found = minimise_trace(a, 3, b)
    assert found == pytest.approx(minimise_trace(a.toarray(), 3, b.toarray()), abs=1e-6)
    assert found.T @ b @ found == pytest.approx(np.eye(3), abs=1e-8)


def test_the_trace_ratio_is_the_root_of_its_eigenvalue_sum():
    top, bottom = (x.T @ x for x in np.random.default_rng(0).normal(size=(2, 12, 6)))
    axes = maximise_ratio(top, bottom, 2)
    ratio = np.trace(axes.T @ top @ axes) / np.trace(axes.T @ bottom @ axes)
    assert np.linalg.eigvalsh(top - ratio * bottom)[-2:].sum() == pytest.approx(0, abs=1e-7)


def test_eigenmaps_and_lle_agree_with_scikit_learn():
    graph = neighbour_graph(ROLL, 12).toarray()
    peers = {
        "eigenmaps": manifold.spectral_embedding((graph + graph.T) / 2, n_components=2, random_state=0),
        "lle": manifold.LocallyLinearEmbedding(n_neighbors=12, random_state=0).fit_transform(ROLL),
    }
    for method, peer in peers.items():
        assert subspace_angles(maps.draw_map(ROLL, method, 12)["coordinates"], peer).max() < 1e-4


@pytest.mark.parametrize("anchors", [5000, 900])
@pytest.mark.parametrize("method", ["eigenmaps", "lle", "kernel_lpp", "kernel_onpp"])
def test_the_roll_is_unrolled(method, anchors, monkeypatch):
    monkeypatch.setattr(maps, "ANCHORS", anchors)
    assert abs(spearmanr(maps.draw_map(ROLL, method, 8)["coordinates"][:, 0], ALONG)[0]) > 0.98


def test_lpp_and_onpp_follow_their_formulas():
    points = np.random.default_rng(0).normal(size=(80, 5)) * [5, 4, 3, 2, 1]
    graph = neighbour_graph(points, 6)
    weights = (graph + graph.T).toarray()
    degrees = np.diag(weights.sum(axis=1))
    x = points - degrees.diagonal() @ points / degrees.sum()
    lpp = x @ eigh(x.T @ (degrees - weights) @ x, x.T @ degrees @ x)[1][:, :2]
    assert subspace_angles(maps.draw_map(points, "lpp", 6)["coordinates"], lpp).max() < 1e-6
    x = points - points.mean(axis=0)
    onpp = x @ eigh(x.T @ misfit(graph, x).toarray() @ x)[1][:, :2]
    assert subspace_angles(maps.draw_map(points, "onpp", 6)["coordinates"], onpp).max() < 1e-6


def test_separate_pieces_are_linked_at_their_closest_points():
    points = np.array([0.0, 1, 10, 11, 30, 31, 42, 43])[:, None]
    graph, pieces = joined(neighbour_graph(points, 1), points)
    assert pieces == 4
    assert np.column_stack(sparse.triu(graph).nonzero()).tolist() == [[i, i + 1] for i in range(7)]


@pytest.mark.parametrize("method", MAPS)
def test_duplicates_share_a_place_in_a_graph_of_pieces(method):
    found = maps.draw_map(reduced(np.tile(BLOBS, (15, 1))), method, 5)
    assert found["pieces"] == (1 if method == "pca" else 3)
    assert (found["coordinates"].reshape(15, -1, 2) == found["coordinates"][:120]).all()
    if method != "onpp":
        assert metrics.silhouette_score(found["coordinates"][:120], BLOB) > 0.7


def test_copies_that_differ_by_rounding_count_once_and_a_fine_scan_stays_a_scan():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(200, 50)) / 7
    unique, places = distinct(np.tile(points, (3, 1)) + rng.normal(size=(600, 50)) * 1e-6)
    assert places.tolist() == list(range(200)) * 3
    scan = np.linspace(0, 0.1, 2001)[:, None]
    unique, places = distinct(scan)
    assert np.abs(unique[places] - scan).max() < 3e-4


def test_lle_does_not_shrink_groups_that_only_others_point_to():
    rng = np.random.default_rng(0)
    corners = np.array([(0, 0), (10, 0), (5, 9)])
    points = np.vstack([*(corner + rng.normal(size=(20, 2)) for corner in corners), (5, 0), (2.5, 4.5), (7.5, 4.5)])
    found = maps.draw_map(points, "lle", 6)
    assert found["pieces"] == 1
    assert subspace_angles(found["coordinates"], points - points.mean(axis=0)).max() < 0.1


@pytest.mark.parametrize("count", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("copies", [1, 3])
def test_tiny_sets_get_maps_and_clusters(count, copies):
    points = reduced(np.tile(BLOBS[:count], (copies, 1)))
    for method in MAPS:
        assert np.isfinite(maps.draw_map(points, method, 12)["coordinates"]).sum() == 2 * count * copies
    for method in CLUSTERINGS:
        assert find_clusters(points, method, 10, 12, 0)["labels"].max() < count


@pytest.mark.parametrize("method", CLUSTERINGS)
def test_blobs_are_found_largest_first(method):
    assert find_clusters(reduced(BLOBS), method, 3, 19, 0)["labels"].tolist() == BLOB.tolist()


def test_pddp_cuts_across_the_first_singular_vector():
    side = np.linalg.svd(ROLL - ROLL.mean(axis=0), full_matrices=False)[0][:, 0] > 0
    assert metrics.adjusted_rand_score(pddp(ROLL, 2), side) == 1


def test_dense_blocks_find_the_digits_without_a_count():
    images, digits = datasets.load_digits(return_X_y=True)
    assert metrics.adjusted_rand_score(find_clusters(reduced(images), "blocks", 1, 12, 0)["labels"], digits) > 0.75


def test_lanczos_recognises_digits_within_a_point_of_the_svd():
    images, digits = datasets.load_digits(return_X_y=True)
    known, asked = images[::2], images[1::2]
    axes = np.linalg.svd(known - known.mean(axis=0), full_matrices=False)[2][:50].T
    found = (
        NearestNeighbours(known).nearest(asked, 1)[:, 0],
        metrics.pairwise_distances_argmin(asked @ axes, known @ axes),
    )
    ours, theirs = (np.mean(digits[::2][places] == digits[1::2]) for places in found)
    assert ours > theirs - 0.01


def test_a_small_krylov_space_gives_exact_neighbours():
    rng = np.random.default_rng(0)
    known, asked = rng.normal(size=(2, 30, 4)) @ rng.normal(size=(4, 20))
    basis = lanczos_basis(known, 10)
    assert basis @ basis.T == pytest.approx(np.eye(len(basis)))
    exact = metrics.pairwise_distances(asked, known).argsort(axis=1)[:, :3]
    assert (NearestNeighbours(known).nearest(np.pad(asked, ((0, 0), (0, 2)), constant_values=9), 3) == exact).all()
    assert NearestNeighbours(np.ones((2, 5))).nearest(asked[:1, :3], 3).tolist() == [[0, 1]]
