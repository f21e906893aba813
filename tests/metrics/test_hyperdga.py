from itertools import combinations

import numpy as np
import pytest
import reference
from factories import SHAPES, make_adata, sample_points

import sc_hyperdga as hd
from sc_hyperdga.delaunay.planar import _merge


def compute_edge_counts(adata, **kwargs):
    table = hd.get.pairs(hd.tl.hyperdga(adata, "kind", out=True, **kwargs))
    return table[["n_heterogeneous", "n_edges"]].to_numpy()


@pytest.mark.parametrize("shape", SHAPES)
def test_counts_equal_the_rational_reference(shape):
    points, kind = SHAPES[shape](np.random.default_rng(0), 48), np.repeat(range(4), [1, 2, 20, 25])
    adata = make_adata(points, kind=kind)
    expected = [reference.count_edges(points[kind == a], points[kind == b]) for a, b in combinations(range(4), 2)]
    np.testing.assert_allclose(compute_edge_counts(adata), expected, rtol=1e-13)
    expected = [reference.count_edges(points[kind == a], points[kind != a]) for a in range(4)]
    np.testing.assert_allclose(compute_edge_counts(adata, reference="rest"), expected, rtol=1e-13)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("chunk_size", [64, 2**15])
def test_merged_counts_equal_direct_triangulation(shape, chunk_size, monkeypatch):
    rng = np.random.default_rng(1)
    points = SHAPES[shape](rng, 900)
    kind = np.argsort(np.argsort(points @ [1, 0.3])) // 300  # 3 strips with outliers, and a fourth group throughout
    kind[rng.integers(900, size=10)], kind[rng.integers(900, size=150)] = 0, 3
    adata = make_adata(points, kind=kind)
    expected = np.vstack([compute_edge_counts(adata, groups=pair) for pair in combinations(range(4), 2)])
    monkeypatch.setattr(_merge, "CHUNK_SIZE", chunk_size)
    np.testing.assert_allclose(compute_edge_counts(adata), expected, rtol=1e-13)


def test_square_without_its_center_is_not_a_tie():
    grid = np.mgrid[-6:7, -6:7].reshape(2, -1).T
    points = np.vstack([grid[grid.sum(axis=1) % 2 == 0], [[7, 0], [7, 7]]]) / 16
    kind = np.r_[np.zeros(len(points) - 2), 1, 2]
    expected = [reference.count_edges(points[kind == a], points[kind == b]) for a, b in combinations(range(3), 2)]
    np.testing.assert_array_equal(compute_edge_counts(make_adata(points, kind=kind)), expected)


def test_score_is_symmetric_and_invariant_under_an_isometry():
    rng = np.random.default_rng(0)
    a, b = sample_points(rng, 300, spread=2), sample_points(rng, 200, shift=1)
    transformed = [hd.geometry.move_to_origin(points, [0.9, -0.4]) for points in (b, a)]
    assert hd.metrics.hyperdga(a, b) == hd.metrics.hyperdga(*transformed)


def test_identical_groups_score_about_a_half():
    points = sample_points(np.random.default_rng(0), 30)
    n_heterogeneous, n_edges = reference.count_edges(points, points)
    assert hd.metrics.hyperdga(points, points) == pytest.approx(1 - n_heterogeneous / n_edges)
    assert n_heterogeneous == 30 + (n_edges - 30) / 2


def test_one_dimensional_graph_is_a_path():
    assert hd.metrics.hyperdga([[-0.5], [0.1], [0.2]], [[0.0], [0.7]]) == 1 - 3 / 4


@pytest.mark.parametrize(
    ("a", "message"),
    [
        ([[1, 0]], "not in the Poincaré ball"),
        ([0, 0], "a row for each point"),
        (np.empty((0, 2)), "a row"),
        ([[0]], "same space"),
    ],
)
def test_invalid_arrays_raise_value_error(a, message):
    with pytest.raises(ValueError, match=message):
        hd.metrics.hyperdga(a, [[0, 0]])


def test_merge_detects_a_point_exactly_on_a_circumcircle():
    """On a lattice, points lie on circumcircles exactly where the circles touch their bounding boxes."""
    rng = np.random.default_rng(0)
    lattice = np.mgrid[-10:11, -10:11].reshape(2, -1).T
    is_even = lattice.sum(axis=1) % 2 == 0
    for _ in range(60):
        is_selected = is_even & (rng.random(len(lattice)) < 0.9)
        other_points = rng.permutation(lattice[~is_selected])[:6]
        kind = np.repeat([0, 1, 2, 3], [is_selected.sum(), 2, 2, 2])
        points = np.vstack([lattice[is_selected], other_points]) / 16
        adata = make_adata(points, kind=kind)
        expected = np.vstack([compute_edge_counts(adata, groups=[0, k]) for k in (1, 2, 3)])
        np.testing.assert_array_equal(compute_edge_counts(adata)[:3], expected)


@pytest.mark.parametrize(("d", "method"), [(2, "auto"), (4, "sampled")])
def test_edge_counts_match_tl_hyperdga_and_an_estimate_is_logged(d, method, caplog):
    points, kind = sample_points(np.random.default_rng(0), 200, d), np.arange(200) >= 80
    row = hd.get.pairs(hd.tl.hyperdga(make_adata(points, kind=kind), "kind", method=method, out=True)).iloc[0]
    counts = hd.metrics.edge_counts(points[:80], points[80:], method=method)
    assert counts._asdict() == row.drop(["group_a", "group_b"]).to_dict()
    caplog.clear()
    assert hd.metrics.hyperdga(points[:80], points[80:], method=method) == counts.hyperdga
    assert ("is an estimate" in caplog.text) == (method == "sampled")
