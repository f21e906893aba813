import numpy as np
import pytest
from factories import make_adata, make_three_groups, sample_points

import sc_hyperdga as hd


def get_marker_positions(ax):
    return np.asarray(ax.collections[0].get_offsets())


@pytest.mark.parametrize("kind", ["index", "name", "point", "group"])
def test_the_center_moves_to_the_origin_by_an_isometry(kind):
    adata = make_three_groups()
    adata.obs["is_center"] = np.arange(120) == 100
    points = adata.obsm["X_poincare"]
    center = {"index": 100, "name": "cell100", "point": points[100].tolist(), "group": ("is_center", True)}[kind]
    drawn_points = get_marker_positions(hd.pl.poincare(adata, center=center, mask=np.arange(120) < 50, show=False))
    np.testing.assert_allclose(
        hd.geometry.distance(drawn_points, [0, 0]), hd.geometry.distance(points[:50], points[100])
    )


@pytest.mark.parametrize(
    ("center", "message"), [([2, 0], "not in the Poincaré ball"), ([0.1], "2 coord"), ("x", "No cell")]
)
def test_an_invalid_center_is_rejected(center, message):
    with pytest.raises((ValueError, KeyError), match=message):
        hd.pl.poincare(make_three_groups(), center=center)


@pytest.mark.parametrize(("spread", "min_width", "max_width"), [(1e-14, 0, 0.1), (0.2, 0.2, 0.7), (5, 2, 2.1)])
def test_the_view_fits_the_cells(spread, min_width, max_width):
    points = hd.geometry.move_to_origin(sample_points(np.random.default_rng(0), 500, spread=spread), [0.3, 0])
    ax = hd.pl.poincare(make_adata(points, cell=range(500)), show=False)
    ax.figure.canvas.draw()
    assert min_width < np.ptp(ax.get_xlim()) < max_width
    assert all(ax.viewLim.contains(*point) for point in points)


def test_rings_lie_at_their_labeled_distances():
    ax = hd.pl.poincare(make_adata(sample_points(np.random.default_rng(0), 500, spread=3), cell=range(500)), show=False)
    assert [text.get_text() for text in ax.texts] == ["1", "2", "3", "4"]
    for ring, text in zip(ax.lines, ax.texts, strict=True):
        ring_points = [*ring.get_xydata(), text.get_position()]
        np.testing.assert_allclose(hd.geometry.distance(ring_points, [0, 0]), float(text.get_text()))
    assert not hd.pl.poincare(make_three_groups(), rings=False, show=False).lines


def test_fold_changes_are_centered_and_masked_where_not_significant():
    adata = hd.datasets.branching()
    hd.tl.local_alignment(adata, "condition", replicate="donor")
    score_ax, fold_change_ax = hd.pl.poincare(
        adata, ["local_alignment_condition", "local_alignment_condition_log2fc"], show=False
    )
    scatter = fold_change_ax.collections[0]
    assert scatter.get_array().count() == (adata.obs["local_alignment_condition_pvalue_adj"] <= 0.1).sum() > 0
    assert scatter.norm(0) == 0.5
    assert scatter.get_cmap().name == "RdBu_r" != score_ax.collections[0].get_cmap().name
    assert scatter.colorbar.ax.get_ylabel().startswith("log₂ treated / control")
