"""Subsampled mean distances, and the numerical stability of the Nyström model."""

import numpy as np
import pytest
from factories import make_adata, sample_points
from scipy.spatial.distance import cdist
from scipy.special import softmax

import sc_hyperdga as hd
from sc_hyperdga.inference._distances import compute_mean_distances
from sc_hyperdga.inference._metric_points import MetricPoints


@pytest.mark.parametrize("sizes", [(3000, 2500), (5400, 12, 88)])
def test_subsampled_mean_distances_match_the_dense_means(sizes):
    rng = np.random.default_rng(0)
    set_of_cell = rng.permutation(np.repeat(np.arange(len(sizes)), sizes))
    points = rng.normal(size=(len(set_of_cell), 20)) * np.geomspace(3, 1, 20) + set_of_cell[:, None]
    membership = (set_of_cell[:, None] == np.arange(len(sizes))).astype(float)
    expected = membership.T @ cdist(points, points) @ membership / (np.outer(sizes, sizes) - np.diag(sizes))
    np.testing.assert_allclose(
        compute_mean_distances(MetricPoints.from_coordinates(points, False), set_of_cell, None, False, None),
        expected,
        rtol=5e-4,
    )


@pytest.mark.parametrize("seed", range(4))
def test_near_duplicate_cells_give_the_result_of_exact_duplicates(seed):
    rng = np.random.default_rng(seed)
    probabilities = softmax(15 * rng.normal(size=(400, 5)), axis=1)
    adata = make_adata(sample_points(rng, 400), kind=rng.integers(2, size=400))
    adata.obsm.update(near=probabilities.astype(np.float32), exact=probabilities.round(5))
    near, exact = (
        hd.get.pairs(hd.tl.hyperdga_test(adata, "kind", replicate=None, source=source, out=True)).iloc[0]
        for source in ("near", "exact")
    )
    assert near["effect"] == pytest.approx(exact["effect"], abs=1e-6)
    assert near["pvalue_energy"] == pytest.approx(exact["pvalue_energy"], abs=0.15)
