import numpy as np
import pytest
import reference
from factories import SHAPES, sample_points
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from sc_hyperdga.delaunay import build_delaunay_graph
from sc_hyperdga.delaunay.planar import _merge


def list_sorted_edges(graph):
    return sorted(map(tuple, graph.edges.tolist()))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("n", [1, 2, 3, 7, 45])
def test_graph_equals_the_rational_reference(shape, n):
    for seed in range(3):
        graph = build_delaunay_graph(SHAPES[shape](np.random.default_rng([n, seed]), n))
        assert list_sorted_edges(graph) == reference.find_edges_by_definition(graph.sites)


def test_cocircular_diagonals_of_a_grid_are_excluded():
    assert len(build_delaunay_graph(np.mgrid[:9, :9].reshape(2, -1).T.copy() / 16).edges) == 144


def test_longest_edge_of_a_triangle_on_a_horocycle_is_pruned():
    on_horocycle = np.array([[0.5, 0.5], [0.0, 0.0], [0.5, -0.5]])
    assert len(build_delaunay_graph(on_horocycle).edges) == 2
    assert len(build_delaunay_graph(on_horocycle - [[0, 0], [1e-300, 0], [0, 0]]).edges) == 3


@pytest.mark.parametrize("shape", SHAPES)
def test_tiled_graph_equals_the_untiled_graph_and_is_connected(shape, monkeypatch):
    points = SHAPES[shape](np.random.default_rng(0), 1500)
    untiled = build_delaunay_graph(points)
    monkeypatch.setattr(_merge, "CHUNK_SIZE", 64)
    assert list_sorted_edges(build_delaunay_graph(points)) == list_sorted_edges(untiled)
    adjacency = coo_array((np.ones(len(untiled.edges)), untiled.edges.T), shape=(len(untiled.sites),) * 2)
    assert connected_components(adjacency, directed=False)[0] == 1


def test_large_graph_is_independent_of_thread_count_and_cell_order():
    rng = np.random.default_rng(0)
    points = sample_points(rng, 70_000).round(3)
    serial, parallel = build_delaunay_graph(points, 1), build_delaunay_graph(rng.permutation(points), 3)
    np.testing.assert_array_equal(serial.sites, parallel.sites)
    np.testing.assert_array_equal(serial.edges, parallel.edges)
