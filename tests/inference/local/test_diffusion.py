import numpy as np
import pytest
from factories import sample_points
from scipy import sparse

from sc_hyperdga.delaunay import build_delaunay_graph
from sc_hyperdga.inference.local._diffusion import Diffusion


def make_cycle_diffusion(n):
    directed = sparse.eye_array(n, k=1, dtype=bool) + sparse.eye_array(n, k=1 - n, dtype=bool)
    return Diffusion.from_adjacency((directed + directed.T).tocsr(), np.arange(n))


@pytest.mark.parametrize("hops", [40, 41, 42, 333, 1000])
def test_diffusion_on_a_cycle_equals_repeated_convolution(hops):
    expected = np.ones(1)
    for _ in range(hops):
        expected = np.convolve(expected, np.ones(3) / 3)
    weights = np.arange(2 * hops + 1) == hops
    diffused = make_cycle_diffusion(2 * hops + 1).diffuse_weights(np.zeros(len(weights), int), weights, hops, 1)[:, 0]
    np.testing.assert_allclose(diffused, expected, atol=2e-6)
    assert diffused.min() >= 0


@pytest.mark.parametrize("n_cells", [30, 300, 1200])
def test_hop_count_gives_the_requested_neighborhood_size(n_cells):
    points = sample_points(np.random.default_rng(0), 20_000)
    diffusion = Diffusion.from_neighbors(lambda: build_delaunay_graph(points), None)
    hops = diffusion.count_hops(points, n_cells)
    rows = np.eye(diffusion.transition_matrix.shape[0], 100, dtype=np.float32)[diffusion.node_of_cell]
    for _ in range(hops):
        rows = diffusion.transition_matrix.T @ rows
    effective_sizes = rows.sum(axis=0) ** 2 / np.square(rows).sum(axis=0)
    assert np.median(effective_sizes) == pytest.approx(n_cells, rel=0.2)
