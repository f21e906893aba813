import numpy as np
import pytest
import reference
from factories import make_adata, sample_points
from scipy.stats import gmean

import sc_hyperdga as hd


def compute_connectivities(points):
    adata = make_adata(points, kind=np.zeros(len(points)))
    return hd.pp.delaunay_neighbors(adata, out=True)["connectivities"].toarray()


def test_connectivity_decays_with_length_relative_to_the_mean_lengths_at_both_endpoints():
    rng = np.random.default_rng(0)
    points = np.vstack([sample_points(rng, 25, spread=0.1), sample_points(rng, 15, spread=2)])
    is_edge = np.zeros((40, 40), bool)
    for u, v in reference.find_edges_by_definition(points):
        is_edge[u, v] = is_edge[v, u] = True
    lengths = hd.geometry.distance(points[:, None], points)
    geometric_means = np.array([gmean(lengths[u, is_edge[u]]) for u in range(40)])
    expected = is_edge * np.exp(-lengths / np.sqrt(np.outer(geometric_means, geometric_means)))
    np.testing.assert_allclose(compute_connectivities(points), expected, rtol=1e-10, atol=2e-9)


def test_a_very_long_edge_has_the_minimum_connectivity():
    points = np.array([[-0.5], [-0.5 + 1e-9], [0.5], [0.5 + 1e-9]])
    assert compute_connectivities(points)[1, 2] == pytest.approx(2e-9, rel=0.1)


def test_coincident_cells_are_fully_connected_to_the_first():
    points = sample_points(np.random.default_rng(0), 10)[[*range(10), 4]]
    np.testing.assert_array_equal(compute_connectivities(points)[10], np.arange(11) == 4)
