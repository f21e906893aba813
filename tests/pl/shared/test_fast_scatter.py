import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.backends.backend_agg import RendererAgg
from scipy.ndimage import uniform_filter

import sc_hyperdga as hd
from sc_hyperdga.pl import _delaunay_graph
from sc_hyperdga.pl._shared import fast_scatter
from tests.factories import make_adata, sample_points


@pytest.fixture
def adata():
    rng = np.random.default_rng(0)
    values = np.where(rng.random(600) < 0.2, np.nan, rng.random(600))
    return make_adata(sample_points(rng, 600), group=rng.choice(list("abc"), 600), number=values)


def render_blurred_pixels(ax):
    """Render the figure of `ax`, and blur it by more than the snapping of batched markers to pixels."""
    ax.figure.set_dpi(200)
    ax.figure.canvas.draw()
    pixels = np.asarray(ax.figure.canvas.buffer_rgba()) / 255
    plt.close(ax.figure)
    return uniform_filter(pixels, (9, 9, 1))


@pytest.mark.parametrize(
    "options",
    [
        {"color": "group"},
        {"color": "group", "groups": "b", "alpha": 0.5},
        {"color": "group", "size": np.arange(600)},
        {"color": "group", "add_outline": True},
        {"color": "number"},
        {"color": "number", "add_outline": True},
        {"color": "number", "sort_order": False, "marker": "^", "cmap": "magma"},
    ],
)
def test_batched_scatter_renders_like_an_unbatched_scatter(adata, monkeypatch, options):
    def render_scatter():
        ax = hd.pl.poincare(adata, show=False, **{"size": 30} | options)
        ax.collections[-1].set_clim(0, 0.5)
        ax.set_xlim(-0.5, 0.5)
        return render_blurred_pixels(ax)

    expected = render_scatter()
    monkeypatch.setattr(fast_scatter, "_MIN_BATCHED_POINTS", 500)
    monkeypatch.setattr(fast_scatter, "_LAYER_COUNT", 600)
    assert np.abs(render_scatter() - expected).max() < 0.2


def test_batched_scatter_keeps_its_data_style_and_colorbar(adata, monkeypatch):
    def draw_points():
        return hd.pl.poincare(adata, "number", size=9, alpha=0.5, vmax=0.7, show=False).collections[0]

    expected = draw_points()
    monkeypatch.setattr(fast_scatter, "_MIN_BATCHED_POINTS", 500)
    batched = draw_points()
    assert type(batched) is not type(expected)
    for name in "array", "offsets", "sizes", "alpha", "clim", "zorder", "rasterized":
        np.testing.assert_array_equal(getattr(batched, f"get_{name}")(), getattr(expected, f"get_{name}")())
    batched.set(clim=(-3, 3), cmap="magma")
    assert batched.colorbar.mappable is batched
    assert (batched.colorbar.ax.get_ylim(), batched.colorbar.cmap.name) == ((-3, 3), "magma")


def test_subpixel_batched_markers_keep_their_color(adata, monkeypatch):
    monkeypatch.setattr(fast_scatter, "_MIN_BATCHED_POINTS", 500)
    ax = hd.pl.poincare(adata, "group", palette=["red"] * 3, size=0.1, rings=False, legend_loc=None, show=False)
    ax.set(title="", xlim=(-0.3, 0.3), ylim=(-0.3, 0.3))
    pixels = render_blurred_pixels(ax)
    assert pixels[..., 0].min() > 0.9999 > pixels[..., 1].min()


def test_batched_scatter_interleaves_colors_in_layers(adata, monkeypatch):
    monkeypatch.setattr(fast_scatter, "_MIN_BATCHED_POINTS", 500)
    scatter = hd.pl.poincare(adata, "group", show=False).collections[0]
    batches = []
    renderer = RendererAgg(100, 100, 100)
    renderer.draw_markers = lambda gc, marker, marker_transform, path, *args: batches.append(path.vertices[:, 0])
    scatter.draw(renderer)
    input_order, draw_order = scatter.get_offsets()[:, 0].argsort(), np.concatenate(batches).argsort()
    assert len(batches) <= 3 * fast_scatter._LAYER_COUNT
    assert np.abs(input_order - draw_order).max() < 600 / fast_scatter._LAYER_COUNT


def test_edges_are_culled_only_while_their_markers_occlude_them(adata, monkeypatch):
    def draw_graph():
        return hd.pl.delaunay_graph(adata, "group", voronoi=True, show=False)

    def count_lines(ax):
        return sum(np.isnan(path.vertices[:, 0]).sum() for lines in ax.collections for path in lines.get_paths())

    reference_ax = draw_graph()
    monkeypatch.setattr(_delaunay_graph, "MAX_VECTOR_CELLS", 500)
    ax = draw_graph()
    assert count_lines(ax) < count_lines(reference_ax) - 20
    assert np.abs(render_blurred_pixels(ax) - render_blurred_pixels(reference_ax)).max() < 0.03
    ax.set(xlim=(0, 1e-4), ylim=(0, 1e-4))
    assert count_lines(ax) == count_lines(reference_ax)


def test_coincident_cells_of_a_group_have_one_marker(adata):
    duplicated = make_adata(np.tile(adata.obsm["X_poincare"], (5, 1)), group=np.tile(adata.obs["group"], 5))
    ax = hd.pl.delaunay_graph(duplicated, "group", show=False)
    assert sum(len(layer.get_xdata()) for layer in ax.lines) == 600
