"""Plots with scanpy's settings and keywords, and with data that other tools store in an AnnData."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata import AnnData
from factories import make_adata, make_three_groups, sample_points
from matplotlib.collections import LineCollection
from matplotlib.colors import to_hex
from mudata import MuData
from scipy import sparse

import sc_hyperdga as hd

PLOTS = {
    "delaunay_graph": lambda adata, **keywords: hd.pl.delaunay_graph(adata, "kind", **keywords),
    "hyperdga_heatmap": hd.pl.heatmap,
    "igse": hd.pl.igse,
    "poincare": lambda adata, **keywords: hd.pl.poincare(adata, "kind", **keywords),
}


def add_results(adata):
    hd.tl.hyperdga(adata, "kind")
    hd.tl.igse(adata, "kind")
    return adata


@pytest.fixture(scope="module")
def scored_adata():
    return add_results(make_three_groups())


@pytest.fixture
def figdir(tmp_path):
    """Set a temporary figure directory, and restore scanpy's settings afterwards."""
    names = "figdir", "autoshow", "autosave", "file_format_figs", "plot_suffix"
    original_settings = {name: getattr(sc.settings, name) for name in names}
    sc.settings.figdir = tmp_path / "figures"
    sc.settings.autoshow = False
    yield tmp_path / "figures"
    for name, value in original_settings.items():
        setattr(sc.settings, name, value)


def render_pixels(plot, adata):
    canvas = PLOTS[plot](adata, show=False).figure.canvas
    canvas.draw()
    return np.array(canvas.buffer_rgba())


def find_cell_indices(adata, points):
    matches = (np.asarray(points)[:, None] == adata.obsm["X_poincare"]).all(axis=2)
    assert matches.any(axis=1).all()
    return matches.argmax(axis=1)


def get_marker_colors(adata, ax):
    scatter = ax.collections[0]
    kinds = adata.obs.kind.to_numpy()[find_cell_indices(adata, scatter.get_offsets())]
    return set(zip(kinds, map(to_hex, scatter.get_facecolor()), strict=True))


@pytest.mark.parametrize("plot", PLOTS)
def test_autosave_writes_the_final_figure_once(plot, scored_adata, figdir):
    sc.settings.autosave = True
    sc.settings.file_format_figs = "png"
    PLOTS[plot](scored_adata, save=False).figure.savefig(expected := io.BytesIO(), format="png", bbox_inches="tight")
    assert not figdir.exists()
    PLOTS[plot](scored_adata)
    assert [path.name for path in figdir.iterdir()] == [f"{plot}.png"]
    expected.seek(0)
    np.testing.assert_array_equal(plt.imread(figdir / f"{plot}.png"), plt.imread(expected))
    assert len(plt.get_fignums()) == 1


@pytest.mark.parametrize(
    ("save", "name"), [(True, "_s.pdf"), ("_v1.2", "_v1.2_s.pdf"), ("_a.svg", "_a_s.svg"), ("png", "png_s.pdf")]
)
def test_files_are_named_as_in_scanpy(save, name, scored_adata, figdir):
    sc.settings.plot_suffix = "_s"
    hd.pl.poincare(scored_adata, save=save)
    assert [path.name for path in figdir.iterdir()] == [f"poincare{name}"]


@pytest.mark.parametrize("plot", ["delaunay_graph", "poincare"])
def test_markers_are_rasterized_only_if_vector_friendly(plot, scored_adata):
    for vector_friendly in True, False:
        with plt.rc_context():
            sc.set_figure_params(scanpy=False, vector_friendly=vector_friendly)
        PLOTS[plot](scored_adata, show=False).figure.savefig(svg := io.StringIO(), format="svg")
        assert ("<image" in svg.getvalue()) == vector_friendly


@pytest.mark.parametrize("plot", PLOTS)
def test_the_scanpy_2_preview_preset_renders_identical_pixels(plot, scored_adata):
    expected = render_pixels(plot, scored_adata)
    with sc.settings.override(preset=sc.Preset.ScanpyV2Preview):
        np.testing.assert_array_equal(render_pixels(plot, scored_adata), expected)


@pytest.mark.parametrize(
    ("plot", "name", "value"),
    [
        *[(plot, name, value) for plot in PLOTS for name, value in [("ax", [1]), ("show", "no"), ("save", 3)]],
        ("delaunay_graph", "center", "no"),
        ("hyperdga_heatmap", "cluster", "no"),
        ("hyperdga_heatmap", "cmap", "virdis"),
        ("hyperdga_heatmap", "vmin", 2),
        ("hyperdga_heatmap", "vmax", "p99"),
        ("hyperdga_heatmap", "significance", 5),
        ("poincare", "arrows", True),
        ("poincare", "projection", "3d"),
        ("poincare", "legend_lok", "on data"),
        ("poincare", "edges", True),
        ("poincare", "size", [1, 2]),
        ("poincare", "size", pd.Series(np.ones(120), range(120, 0, -1))),
        ("poincare", "alpha", np.ones(120)),
        ("poincare", "mask_obs", [True]),
        ("poincare", "palette", {"a": "red"}),
        ("poincare", "palette", ["red", "no colour", "blue"]),
    ],
)
def test_an_invalid_argument_raises_before_a_figure_is_created(plot, name, value, scored_adata):
    with pytest.raises((TypeError, ValueError, KeyError), match=name):
        PLOTS[plot](scored_adata, **{name: value})
    assert not plt.get_fignums()


@pytest.mark.parametrize("mask", [None, np.arange(120) % 3 > 0])
def test_per_cell_keywords_stay_aligned_with_their_cells(mask):
    adata = make_three_groups()
    adata.obs["depth"] = np.random.default_rng(0).random(120)
    values = np.linspace(0.1, 1, 120)
    for ax in hd.pl.poincare(adata, ["depth", "kind", "depth"], mask=mask, s=values, show=False):
        scatter = ax.collections[0]
        np.testing.assert_array_equal(scatter.get_sizes(), values[find_cell_indices(adata, scatter.get_offsets())])

    keywords = {"size": values, "alpha": values, "linewidths": values, "sort_order": False}
    for ax in hd.pl.poincare(adata, ["kind", "batch"], mask=mask, show=False, **keywords):
        scatter = ax.collections[0]
        for actual in scatter.get_sizes(), scatter.get_alpha(), scatter.get_linewidth():
            np.testing.assert_array_equal(actual, values[find_cell_indices(adata, scatter.get_offsets())])
    with pytest.raises(ValueError, match=r"alpha.*sort_order=False"):
        hd.pl.poincare(adata, ["depth", "kind"], mask=mask, alpha=values)

    adata.obs["is_b"] = adata.obs.kind == "b"
    ax = hd.pl.poincare(adata, "kind", mask=mask, mask_obs="is_b", na_color="black", show=False)
    assert get_marker_colors(adata, ax) == {("a", "#000000"), ("b", to_hex("C1")), ("c", "#000000")}


def test_edges_connect_the_drawn_neighbors():
    adata = make_three_groups()
    adata.obsp["chain"] = sparse.eye(120, k=1, format="csr") + sparse.eye(120, format="csr")
    adata.uns["mine"] = {"connectivities_key": "chain"}
    keywords = {"edges": True, "neighbors_key": "mine", "show": False}
    ax = hd.pl.poincare(adata, mask=np.arange(120) % 3 > 0, **keywords)
    (edges,) = [collection for collection in ax.collections if isinstance(collection, LineCollection)]
    assert {tuple(find_cell_indices(adata, endpoints)) for endpoints in edges.get_segments()} == {
        (k, k + 1) for k in range(1, 120, 3)
    }
    assert len(hd.pl.poincare(adata, mask=np.arange(120) % 2 > 0, **keywords).collections) == 1


def test_return_fig_returns_the_final_figure(scored_adata):
    figure = hd.pl.poincare(scored_adata, ["kind", "batch"], title="first", return_fig=True)
    assert [ax.get_title() for ax in figure.axes] == ["first", "batch"]
    assert [text.get_text() for text in figure.axes[0].get_legend().get_texts()] == [*"abc"]


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        (np.array(["red", "gold2", "firebrick3"]), ["#eec900", "#cd2626"]),
        ({"c": "blue", "b": "gold2", "a": "red"}, ["#eec900", "blue"]),
        ({"c": "C0"}, ["C1", "C0"]),
        (["red", "nan", "blue"], ["C1", "C2"]),
        (["red"], ["C1", "C2"]),
    ],
)
def test_stored_colors_stay_aligned_with_their_groups(stored, expected, scored_adata):
    adata = scored_adata.copy()
    adata.uns["kind_colors"] = stored
    expected = [to_hex(color) for color in expected]
    mask = adata.obs.kind != "a"
    assert get_marker_colors(adata, PLOTS["poincare"](adata, mask=mask, show=False)) == set(
        zip("bc", expected, strict=True)
    )
    legend = PLOTS["delaunay_graph"](adata, mask=mask, show=False).get_legend()
    assert [to_hex(line.get_color()) for line in legend.get_lines()[:2]] == expected


def test_a_palette_list_includes_the_masked_groups(scored_adata):
    ax = PLOTS["poincare"](scored_adata, mask=scored_adata.obs.kind == "c", palette=np.array([*"rgb"]), show=False)
    assert get_marker_colors(scored_adata, ax) == {("c", "#0000ff")}


def test_ellipses_keep_their_colors_in_a_subset_that_lacks_a_group(scored_adata):
    adata = scored_adata.copy()
    adata.uns["kind_colors"] = ["red", "C0", "blue"]
    ellipses = hd.pl.igse(adata[adata.obs.kind != "a"].copy(), show=False).collections[0]
    color_by_center = dict(zip(map(tuple, ellipses.get_offsets()), map(to_hex, ellipses.get_edgecolor()), strict=True))
    a, b, c = (color_by_center[tuple(mean)] for mean in adata.uns["igse_kind"]["means"])
    assert (b, c) == (to_hex("C0"), to_hex("blue"))
    assert a not in (b, c)


@pytest.mark.parametrize("plot", PLOTS)
def test_a_mudata_renders_like_an_anndata_with_the_same_annotations(plot, scored_adata):
    adata = scored_adata.copy()
    adata.uns["kind_colors"] = ["red", "lime", "blue"]
    mdata = MuData({"rna": AnnData(np.ones((120, 2)), obs=adata.obs[[]])})
    mdata.obs["kind"] = adata.obs.kind
    mdata.obsm["X_poincare"] = adata.obsm["X_poincare"]
    mdata.uns.update(adata.uns)
    np.testing.assert_array_equal(render_pixels(plot, mdata), render_pixels(plot, adata))


def test_gene_lookup_errors_name_the_location_of_the_gene():
    adata = hd.datasets.branching(100)
    without_x = AnnData(obs=adata.obs, var=adata.var, obsm=dict(adata.obsm), layers={"counts": adata.X})
    with pytest.raises(ValueError, match=r"no matrix adata\.X.*'counts'"):
        hd.pl.poincare(without_x, "gene3")
    with pytest.raises(KeyError, match="Did you mean 'counts'"):
        hd.pl.poincare(without_x, "gene3", layer="count")
    with pytest.raises(KeyError, match="gene_symbols='symbol'"):
        hd.pl.poincare(adata, "gene3", gene_symbols="symbol")
    adata.raw = adata[:, :2].copy()
    with pytest.raises(KeyError, match="use_raw=False"):
        hd.pl.poincare(adata, "gene3")
    scatter = hd.pl.poincare(adata, "gene3", use_raw=False, sort_order=False, show=False).collections[0]
    np.testing.assert_array_equal(scatter.get_array(), adata.X[:, 3])


@pytest.mark.parametrize("spread", [1e-8, 1e-12, 1e-16])
def test_the_boundary_is_removed_from_a_view_far_inside_the_disk(spread):
    adata = make_adata(0.3 + spread * np.array([[0, 0], [1, 0], [0, 1], [1, 2]]), kind=[*"aabb"])
    ax = hd.pl.delaunay_graph(adata, "kind", voronoi=True, show_pruned=True, show=False)
    assert not ax.patches
    ax.figure.canvas.draw()
    assert len(hd.pl.delaunay_graph(adata, "kind", center=False, show=False).patches) == 1


@pytest.mark.parametrize("plot", PLOTS)
def test_a_very_long_label_is_truncated_and_the_figure_size_is_bounded(plot):
    labels = [f"start{'x' * 1500}{k}{'x' * 1500}end" for k in range(2)]
    adata = add_results(make_adata(sample_points(np.random.default_rng(0), 60), kind=labels * 30))
    figure = PLOTS[plot](adata, show=False).figure
    texts = [text.get_text() for text in figure.findobj(plt.Text)]
    assert max(map(len, texts)) < 200
    assert sum(text.startswith("startx") and text.endswith("xend") for text in texts) >= 2
    assert max(figure.get_tightbbox().size) < 15


@pytest.mark.parametrize("dtype", ["string", "category", object])
def test_gene_symbols_may_be_missing_or_duplicated(dtype):
    adata = hd.datasets.branching(60, n_genes=4)
    adata.var["feature_name"] = pd.array(["CD4", None, "Y_RNA", "Y_RNA"], dtype)
    adata.var_names = [f"ENSG{index}" for index in range(4)]
    ax = hd.pl.poincare(adata, "CD4", gene_symbols="feature_name", sort_order=False, show=False)
    np.testing.assert_array_equal(ax.collections[0].get_array(), adata.X[:, 0])
    for plot in hd.pl.poincare, hd.pl.explore:
        with pytest.raises(KeyError, match="gene_symbols='feature_name'"):
            plot(adata, "CD4")
        with pytest.raises(ValueError, match=r"Choose one of \['ENSG2', 'ENSG3'\]"):
            plot(adata, "Y_RNA", gene_symbols="feature_name")
