import numpy as np
import pytest
import reference
from factories import SHAPES, load_reference_dataset, sample_points
from scipy.sparse.csgraph import connected_components
from scipy.stats import ortho_group

import sc_hyperdga as hd
from sc_hyperdga.delaunay import GraphTooLargeError, PreparedSites, build_delaunay_graph
from sc_hyperdga.delaunay.high_dimensional._candidates import find_edges_by_all_pairs


def list_cell_edges(points, **options):
    """Return the sorted edges of `points`, with each site represented by the index of its first cell."""
    graph = build_delaunay_graph(points, **options)
    first_cells = np.unique(graph.site_of_cell, return_index=True)[1]
    return sorted(map(tuple, np.sort(first_cells[graph.edges]).tolist()))


def sample_clustered_points(n, d, seed=0):
    rng = np.random.default_rng(seed)
    return hd.geometry.move_to_origin(
        sample_points(rng, n, d), sample_points(rng, 4, d, spread=2)[rng.integers(4, size=n)]
    )


@pytest.mark.parametrize(("d", "n"), [(3, 2), (3, 4), (3, 90), (5, 70), (10, 70), (50, 60)])
def test_edges_equal_the_reference(d, n):
    assert list_cell_edges(sample_clustered_points(n, d)) == reference.find_edges_any_dimension(
        sample_clustered_points(n, d)
    )


@pytest.mark.parametrize("d", [3, 5])
def test_insertion_equals_all_pairs_testing_for_any_thread_count(d):
    graph = build_delaunay_graph(sample_clustered_points(1500 * (d - 2), d), 3)
    expected_edges = find_edges_by_all_pairs(
        PreparedSites.from_sites(graph.sites), np.arange(len(graph.sites)), None, None
    )
    assert sorted(graph.edges.tolist()) == sorted(expected_edges.tolist())
    np.testing.assert_array_equal(build_delaunay_graph(graph.sites[::-1].copy(), 1).edges, graph.edges)


def assert_matches_all_pairs(graph):
    expected_edges = find_edges_by_all_pairs(
        PreparedSites.from_sites(graph.sites), np.arange(len(graph.sites)), None, None
    )
    assert connected_components(graph.adjacency)[0] == 1
    assert sorted(graph.edges.tolist()) == sorted(expected_edges.tolist())


CENTER_SAMPLERS = {
    "line": lambda rng, n: np.c_[rng.uniform(-0.5, 0.5, n), np.full((n, 2), 0.3)],
    "plane": lambda rng, n: np.c_[rng.uniform(-0.5, 0.5, (n, 2)), np.zeros(n)],
    "cube": lambda rng, n: rng.uniform(-0.5, 0.5, (n, 3)),
    "lattice": lambda rng, n: rng.integers(5, size=(n, 3)) / 16 + 0.26,
}


@pytest.mark.parametrize("cluster_size", [6, 30])
@pytest.mark.parametrize("shape", CENTER_SAMPLERS)
def test_insertion_connects_clusters_of_sites_that_differ_only_by_rounding(shape, cluster_size):
    rng = np.random.default_rng(0)
    centers = CENTER_SAMPLERS[shape](rng, 900 // cluster_size).repeat(cluster_size, axis=0)
    graph = build_delaunay_graph(centers + rng.integers(-2, 3, centers.shape) * np.spacing(centers) * (centers != 0))
    assert_matches_all_pairs(graph)


@pytest.mark.parametrize("cluster_size", [6, 30])
@pytest.mark.parametrize("offset", [0, 0.3])
def test_insertion_traverses_the_thin_voronoi_cells_of_collinear_near_duplicates(offset, cluster_size):
    rng = np.random.default_rng(0)
    x = np.linspace(-0.5, 0.5, 900 // cluster_size).repeat(cluster_size)  # spaced so that no angle is close to `MARGIN`
    y = offset + rng.integers(-20, 21, 900) * np.spacing(0.3)
    assert_matches_all_pairs(build_delaunay_graph(np.c_[x, y, np.full(900, offset)]))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["scattered", "two clusters"])
def test_edges_near_the_boundary_equal_the_high_precision_reference(kind, seed):
    rng = np.random.default_rng(seed)
    directions = rng.normal(size=(8, 3))
    if kind == "two clusters":
        directions = directions[np.arange(8) % 2] + 1e-12 * rng.normal(size=(8, 3))
    points = directions / np.linalg.norm(directions, axis=1, keepdims=True) * (1 - 10 ** rng.uniform(-13, -11, (8, 1)))
    assert list_cell_edges(points) == reference.find_edges_in_high_precision(points)


@pytest.mark.parametrize("d", [3, 10])
def test_edges_are_invariant_under_an_isometry_toward_the_boundary(d):
    points = sample_clustered_points(120, d)
    assert list_cell_edges(hd.geometry.move_to_origin(points, np.full(d, (1 - 1e-8) / np.sqrt(d)))) == list_cell_edges(
        points
    )


@pytest.mark.parametrize("n", [60, 600])
@pytest.mark.parametrize(
    "shape",
    [
        "random",
        "clusters",
        "grid",
        "cocircular",
        "collinear",
        "duplicated",
        "one point",
        "clustered at the boundary",
        "tiny",
    ],
)
def test_coplanar_points_in_3d_have_the_planar_graph(shape, n):
    points = SHAPES[shape](np.random.default_rng(0), n)
    assert list_cell_edges(np.insert(points, 1, 0, axis=1)) == list_cell_edges(points)


def test_real_data_in_a_rotated_plane_has_the_planar_counts(reference_data):
    adata = load_reference_dataset(reference_data, "paul")
    adata = adata[adata.obs.cell_type.isin(["13Baso", "14Mo", "7MEP", "11DC"])].copy()
    adata.obsm["rotated"] = adata.obsm["X_poincare"].astype(float) @ ortho_group.rvs(5, random_state=0)[:2]
    planar_scores, rotated_scores = (
        hd.get.pairs(hd.tl.hyperdga(adata, "cell_type", use=use, out=True)) for use in ("poincare", "rotated")
    )
    assert planar_scores.equals(rotated_scores)


@pytest.mark.parametrize(("d", "side_length"), [(3, 5), (3, 10), (5, 3), (5, 4)])
@pytest.mark.parametrize("is_rotated", [False, True])
def test_lattice_has_only_nearest_neighbor_edges(d, side_length, is_rotated):
    lattice = (np.indices((side_length,) * d).reshape(d, -1).T - 2) * 0.05
    edges = list_cell_edges(lattice @ ortho_group.rvs(d, random_state=0) if is_rotated else lattice.copy(order="C"))
    assert len(edges) == d * (side_length - 1) * side_length ** (d - 1)
    np.testing.assert_allclose(np.linalg.norm(np.diff(lattice[edges], axis=1), axis=-1), 0.05)


def test_graph_above_the_cost_limit_raises():
    with pytest.raises(GraphTooLargeError, match="method='sampled'"):
        build_delaunay_graph(sample_clustered_points(100_000, 10))
