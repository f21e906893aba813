import math

import numpy as np
import pytest
import reference
from factories import make_adata, sample_points

import sc_hyperdga as hd
from sc_hyperdga.delaunay.high_dimensional._sampling import Sampler


def make_two_groups(n, m, shift=0, d=5, digits=16):
    rng = np.random.default_rng(0)
    points = np.vstack([sample_points(rng, n, d), sample_points(rng, m, d, shift=shift)]).round(digits)
    return make_adata(points, kind=np.repeat(["a", "b"], [n, m]))


def compute_scores(adata, **kwargs):
    return hd.get.pairs(hd.tl.hyperdga(adata, "kind", out=True, **kwargs)).iloc[0]


@pytest.mark.parametrize("case", [(100, 100), (100, 100, 6), (12, 250), (150, 150, 0.3, 3, 1)], ids=str)
def test_two_standard_errors_cover_the_exact_score(case):
    adata = make_two_groups(*case)
    exact, estimates = compute_scores(adata), [compute_scores(adata, method="sampled", rng=seed) for seed in range(200)]
    assert exact.standard_error == 0
    assert all(0 < row.standard_error <= 0.01 for row in estimates)
    assert np.mean([abs(row.hyperdga - exact.hyperdga) <= 2 * row.standard_error for row in estimates]) >= 0.9
    assert np.sqrt(np.mean([(row.adjusted - exact.adjusted) ** 2 for row in estimates])) < 0.04


def test_score_with_coincident_cells_equals_the_reference():
    points = sample_points(np.random.default_rng(0), 30, 3)[np.random.default_rng(0).integers(30, size=80)]
    n_heterogeneous, n_edges = reference.count_edges(points[:30], points[30:], reference.find_edges_any_dimension)
    assert hd.metrics.hyperdga(points[:30], points[30:]) == pytest.approx(1 - n_heterogeneous / n_edges)


def test_estimate_depends_only_on_the_seed():
    adata = make_two_groups(200, 100)
    baseline = compute_scores(adata, method="sampled", n_jobs=1)
    assert baseline.equals(compute_scores(adata[::-1], method="sampled", n_jobs=3))
    assert baseline.hyperdga == compute_scores(adata, method="sampled", groups=["b", "a"]).hyperdga
    assert baseline.hyperdga == compute_scores(adata, method="sampled", reference="rest").hyperdga
    assert baseline.hyperdga != compute_scores(adata, method="sampled", rng=1).hyperdga


def test_auto_method_samples_a_large_graph_and_the_heatmap_labels_the_estimate(caplog):
    result = hd.tl.hyperdga(make_two_groups(6000, 6000, d=10), "kind", out=True)
    assert 0 < result["standard_error"][0, 1] <= 0.01
    assert abs(result["adjusted"][0, 1]) < 0.06
    assert "are estimates" in caplog.text
    assert "estimated" in hd.pl.heatmap(result, show=False).get_legend().get_texts()[0].get_text()


def test_adjusted_score_is_nan_for_a_nearly_complete_graph(caplog):
    assert np.isnan(compute_scores(make_two_groups(30, 30, d=50)).adjusted)
    assert "hd.tl.hyper_baselines" in caplog.text


def test_plot_titles_indicate_the_projection():
    adata = make_two_groups(40, 40)
    title = hd.pl.delaunay_graph(adata, "kind", show=False).get_title()
    assert f"HyperDGA {compute_scores(adata).hyperdga:.3f}" in title
    assert "projection of 5" in title
    assert "projection of 5" in hd.pl.poincare(adata, "kind", show=False).get_title()
    with pytest.raises(ValueError, match="need 2 dimensions"):
        hd.pl.delaunay_graph(adata, "kind", voronoi=True)


def test_adjusted_score_is_nan_above_90_percent_edge_density():
    rows = [compute_scores(make_two_groups(n, n, d=10)) for n in (30, 45, 60, 75, 90)]
    density = np.array([row.n_edges / math.comb(row.n_a + row.n_b, 2) for row in rows])
    assert np.histogram(density, [0.8, 0.9, 0.97])[0].all()
    np.testing.assert_array_equal(np.isnan([row.adjusted for row in rows]), density > 0.9)


def test_estimate_has_named_fields_that_approximate_the_reference_counts():
    rng = np.random.default_rng(0)
    points = sample_points(rng, 30, 3)[rng.integers(30, size=80)]
    n_heterogeneous, n_edges = reference.count_edges(points[:30], points[30:], reference.find_edges_any_dimension)
    estimate = Sampler(points, 1).estimate_counts(np.arange(80) < 30, rng)
    assert estimate._fields == ("n_edges", "n_heterogeneous", "standard_error")
    assert estimate.n_edges == pytest.approx(n_edges, rel=0.06)
    assert estimate.n_heterogeneous == pytest.approx(n_heterogeneous, rel=0.06)
    assert 0 < estimate.standard_error <= 0.01
