import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from factories import SHAPES, make_adata, make_three_groups, sample_points
from matplotlib.colors import to_hex

import sc_hyperdga as hd
from sc_hyperdga.geometry._models import from_klein

PLOTS = {
    "graph": lambda adata, **keywords: hd.pl.delaunay_graph(adata, "kind", **keywords),
    "heatmap": hd.pl.heatmap,
    "poincare": lambda adata, **keywords: hd.pl.poincare(adata, "kind", **keywords),
}


def render_svg_texts(ax):
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(svg := io.StringIO(), format="svg")
    return [text.text for text in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]


def get_polylines(ax, color):
    paths = [
        path
        for collection in ax.collections
        if to_hex(collection.get_color()[0]) == to_hex(color)
        for path in collection.get_paths()
    ]
    points = np.vstack([path.vertices for path in paths])
    return [line[:-1] for line in np.split(points, np.flatnonzero(np.isnan(points[:, 0])) + 1)[:-1]]


@pytest.mark.parametrize("plot", PLOTS)
def test_labels_are_rendered_verbatim_and_adata_is_unchanged(plot):
    labels = ["a/b c", "$a_$", "_first", "Müller", "β", r"\$5"]
    adata = make_adata(sample_points(np.random.default_rng(0), 140), kind=[*labels, ""] * 20)
    hd.tl.hyperdga(adata, "kind")
    obs, (_, ax) = adata.obs.copy(), plt.subplots()
    assert PLOTS[plot](adata, ax=ax) is ax
    assert set(labels) <= set(render_svg_texts(ax))
    pd.testing.assert_frame_equal(adata.obs, obs)
    assert list(adata.uns) == ["hyperdga_kind"]


def test_the_graph_of_two_groups_matches_the_scored_graph():
    adata = make_three_groups()
    adata.obs["kind"] = adata.obs.kind.cat.set_categories(["unused", "a", "b", "c"])
    adata.uns["kind_colors"] = ["red", "green", "blue", "orange"]
    row = hd.get.pairs(hd.tl.hyperdga(adata, "kind", groups=["b", "c"], out=True)).iloc[0]
    ax = hd.pl.delaunay_graph(adata, "kind", groups=["b", "c"], show=False)
    assert len(get_polylines(ax, "0.08")) == row.n_heterogeneous
    assert len(get_polylines(ax, "blue")) + len(get_polylines(ax, "orange")) == row.n_edges - row.n_heterogeneous
    assert f"HyperDGA {row.hyperdga:.3f}, adjusted {row.adjusted:.3f}" in ax.get_title()


def test_arcs_are_geodesics():
    ax = hd.pl.delaunay_graph(make_three_groups(), "kind", model="poincare", show=False)
    arcs = get_polylines(ax, "0.08")
    assert max(map(len, arcs)) > 3
    for arc in arcs:
        assert hd.geometry.distance(arc[:-1], arc[1:]).sum() == pytest.approx(hd.geometry.distance(arc[0], arc[-1]))


def test_voronoi_edges_are_equidistant_from_their_two_nearest_cells():
    adata = make_three_groups()
    ax = hd.pl.delaunay_graph(adata, "kind", voronoi=True, show_pruned=True, center=False, show=False)
    voronoi_edges = np.array(get_polylines(ax, "0.7"))
    assert f"{len(voronoi_edges)} edges" in ax.get_title()
    for t in 0.01, 0.99:
        edge_points = from_klein(t * voronoi_edges[:, 0] + (1 - t) * voronoi_edges[:, 1])
        distances = np.sort(hd.geometry.distance(edge_points[:, None], adata.obsm["X_poincare"]))
        np.testing.assert_allclose(distances[:, 0], distances[:, 1], rtol=1e-6)


def test_pruned_edges_are_drawn():
    adata = make_adata(np.array([[0.5, 0.6], [0.3, 0.0], [0.5, -0.6]]), kind=[*"aab"])
    ax = hd.pl.delaunay_graph(adata, "kind", show_pruned=True, model="poincare", center=False, show=False)
    (arc,) = get_polylines(ax, "#d62728")
    np.testing.assert_allclose(np.abs(arc[[0, -1]]), [[0.5, 0.6]] * 2)


@pytest.mark.parametrize("shape", SHAPES)
def test_degenerate_graphs_are_drawn(shape):
    adata = make_adata(SHAPES[shape](np.random.default_rng(0), 30), kind=np.arange(30) % 2)
    ax = hd.pl.delaunay_graph(adata, "kind", voronoi=True, model="poincare", show=False)
    assert "0 vs 1" in render_svg_texts(ax)


def test_a_clustered_heatmap_keeps_values_with_their_labels_and_explains_nan():
    adata = hd.datasets.branching(700)
    hd.tl.hyperdga(adata, "cell_type", mask=(adata.obs.cell_type != "B") | (np.arange(700) < 20))
    ax = hd.pl.heatmap(adata, cluster=True, show=False)
    order, matrix = [label.get_text() for label in ax.get_yticklabels()], hd.get.matrix(adata, "adjusted")
    assert order != list(matrix.index)
    np.testing.assert_array_equal(ax.images[1].get_array().filled(np.nan), matrix.loc[order, order])
    assert "not scored: a group has fewer than 10 cells" in render_svg_texts(ax)


def test_a_heatmap_shows_strata_against_pairs():
    result = hd.tl.hyperdga(make_three_groups(), "kind", within="batch", out=True)
    ax = hd.pl.heatmap(result, "n_edges", show=False)
    assert [label.get_text() for label in ax.get_xticklabels()] == ["a vs b", "a vs c", "b vs c"]
    np.testing.assert_array_equal(ax.images[1].get_array().ravel(), hd.get.pairs(result).n_edges)


def test_the_disk_is_colored_by_genes_and_by_stored_colors():
    adata = hd.datasets.branching(200)
    adata.uns["condition_colors"] = ["red", "blue"]
    is_treated = adata.obs.condition == "treated"
    group_ax, gene_ax = hd.pl.poincare(adata, ["condition", "gene3"], mask=is_treated, show=False)
    assert {to_hex(color) for color in group_ax.collections[0].get_facecolor()} == {to_hex("blue")}
    np.testing.assert_array_equal(np.sort(gene_ax.collections[0].get_array()), np.sort(adata.X[is_treated, 3]))
    with pytest.raises(KeyError, match="Did you mean 'gene3'"):
        hd.pl.poincare(adata, "Gene3")


def find_hatched_pairs(ax):
    """Return the concatenated row and column labels of each hatched tile."""
    rows, columns = ([label.get_text() for label in axis.get_ticklabels()] for axis in (ax.yaxis, ax.xaxis))
    return {
        row + column
        for y, row in enumerate(rows)
        for x, column in enumerate(columns)
        if any(patch.get_hatch() and patch.get_path().contains_point((x, y)) for patch in ax.patches)
    }


@pytest.mark.parametrize("cluster", [False, True])
@pytest.mark.parametrize("value", ["adjusted", "chamfer"])
def test_a_heatmap_hatches_the_pairs_that_were_not_tested(value, cluster):
    adata = make_three_groups()
    hd.tl.hyperdga(adata, "kind")
    hd.tl.hyper_baselines(adata, "kind", metrics="chamfer")
    hd.tl.hyperdga_test(adata, "kind", replicate=None, reference="a")
    ax = hd.pl.heatmap(adata, value, significance=0.05, cluster=cluster, show=False)
    assert find_hatched_pairs(ax) == {"bc", "cb"}
    assert "not tested" in render_svg_texts(ax)

    hd.tl.hyperdga_test(adata, "kind", replicate=None)
    ax = hd.pl.heatmap(adata, value, significance=0.05, cluster=cluster, show=False)
    assert not find_hatched_pairs(ax)
    assert "not tested" not in render_svg_texts(ax)


def test_ellipse_radii_are_two_standard_deviations():
    result = hd.tl.igse(make_three_groups(), "kind", scale="free", out=True)
    ellipses = hd.pl.igse(result, show=False).collections[0]
    ellipse_parameters = np.c_[ellipses.get_offsets(), ellipses.get_widths() / 2, ellipses.get_heights() / 2]
    np.testing.assert_allclose(
        sorted(ellipse_parameters.tolist()), sorted(np.c_[result["means"], 2 * result["stds"]].tolist())
    )


def test_cells_in_a_tilted_plane_keep_their_distances_in_the_projection():
    rng = np.random.default_rng(0)
    disk_points = sample_points(rng, 50)
    plane_basis = np.linalg.qr(rng.normal(size=(4, 2)))[0]
    ax = hd.pl.poincare(make_adata(disk_points @ plane_basis.T, kind=np.zeros(50)), show=False)
    projected = np.asarray(ax.collections[0].get_offsets())
    np.testing.assert_allclose(
        hd.geometry.distance(projected[:, None], projected),
        hd.geometry.distance(disk_points[:, None], disk_points),
        atol=1e-6,
    )
    assert projected[:, 0].var() > projected[:, 1].var()
