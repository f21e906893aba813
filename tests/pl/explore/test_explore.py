"""End-to-end tests of `pl.explore`: they send input events to Chromium, and check the rendered pixels and text."""

import io
import json
import os
import shutil
from importlib.util import find_spec

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from matplotlib.colors import to_rgb

import sc_hyperdga as hd
from sc_hyperdga.geometry import move_to_origin, to_klein

COLORS = ["#ff0000", "#00ff00", "#0000ff", "#ff00ff"]
POINTS = np.array([[0.5, 0.2], [-0.3, 0.6], [0.1, -0.7], [-0.2, -0.1]])
PIXEL_SIZE = 1 / 280
CHROMIUM_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def make_adata(points=POINTS, categories="abcd"):
    obs = pd.DataFrame(
        {"kind": pd.Categorical(list(categories), list(categories))}, index=[f"cell{k}" for k in range(4)]
    )
    adata = AnnData(np.array([[0.0], [1.25], [5], [np.nan]]), obs=obs, var=pd.DataFrame(index=["gene"]))
    adata.obsm["X_poincare"] = points
    adata.uns["kind_colors"] = COLORS
    return adata


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium")
    if not (executable and find_spec("playwright")):
        fail_or_skip = pytest.fail if os.environ.get("HYPERDGA_REQUIRE_BROWSER") else pytest.skip
        fail_or_skip("needs chromium on PATH, and the browser extra")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=CHROMIUM_FLAGS)
        yield browser
        browser.close()


class ExplorerPage:
    def __init__(self, page, frame):
        self.page = page
        self.find_elements = frame.locator
        self.wait_until_idle()
        self.boundary_box = self.find_elements("#boundary").bounding_box()
        self.radius = self.find_elements("svg").bounding_box()["width"] / 2
        self.center_pixel = np.array(
            [
                self.boundary_box["x"] + self.boundary_box["width"] / 2,
                self.boundary_box["y"] + self.boundary_box["height"] / 2,
            ]
        )

    def wait_until_idle(self):
        self.find_elements("body[aria-busy=false]").wait_for()

    def to_pixel(self, position):
        return (self.center_pixel + self.radius * np.array(position) * [1, -1]).tolist()

    def locate_colors(self, colors=COLORS):
        """Return the centroid of the pixels of each of `colors` in disk coordinates, or NaN if it is not drawn."""
        self.page.mouse.move(0, 0)
        self.wait_until_idle()
        image = plt.imread(io.BytesIO(self.page.screenshot()))[:, : int(self.center_pixel[0] + self.radius + 5), :3]
        positions = np.full((len(colors), 2), np.nan)
        for k, color in enumerate(colors):
            rows, columns = np.nonzero(np.abs(image - to_rgb(color)).max(axis=2) < 0.02)
            if len(rows):
                positions[k] = ([columns.mean() + 0.5, rows.mean() + 0.5] - self.center_pixel) * [1, -1] / self.radius
        return positions

    def assert_positions(self, expected, colors=COLORS):
        np.testing.assert_allclose(self.locate_colors(colors), expected, atol=PIXEL_SIZE)

    def read_center(self):
        self.wait_until_idle()
        return json.loads(self.find_elements("#center").inner_text().removeprefix("center="))

    def drag_mouse(self, start, end):
        self.page.mouse.move(*self.to_pixel(start))
        self.page.mouse.down()
        self.page.mouse.move(*self.to_pixel(end), steps=3)
        self.page.mouse.up()

    def read_tooltip(self, position):
        self.page.mouse.move(*self.to_pixel(position))
        return self.find_elements("#tooltip:visible > div").all_text_contents()


@pytest.fixture
def open_explorer(browser, tmp_path):
    context = browser.new_context(viewport={"width": 900, "height": 620}, has_touch=True, offline=True)
    page = context.new_page()
    path = tmp_path / "embedding.html"
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda message: message.type == "error" and errors.append(message.text))
    page.on("request", lambda request: request.url != path.as_uri() and errors.append(request.url))

    def open_explorer(explorer, in_notebook=False):
        if in_notebook:
            path.write_text(f"<meta charset=utf-8><body style='margin: 0'>{explorer._repr_html_()}", encoding="utf-8")
        else:
            explorer.save(path)
        page.goto(path.as_uri())
        return ExplorerPage(page, page.frame_locator("iframe") if in_notebook else page)

    yield open_explorer
    context.close()
    assert errors == []


@pytest.mark.parametrize(("model", "to_model"), [("poincare", np.asarray), ("klein", to_klein)])
def test_dragged_positions_match_move_to_origin(open_explorer, model, to_model):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    view.find_elements("#model").select_option(model)
    view.assert_positions(to_model(POINTS))
    for cell, target in [(0, [-0.1, 0.45]), (2, [0.4, -0.3])]:
        view.drag_mouse(to_model(move_to_origin(POINTS, view.read_center()))[cell], target)
        expected = to_model(move_to_origin(POINTS, view.read_center()))
        np.testing.assert_allclose(expected[cell], target, atol=PIXEL_SIZE)
        view.assert_positions(expected)
    assert view.read_tooltip(expected[1]) == ["cell1", "kind: b"]


def test_displayed_center_reproduces_the_view_in_the_static_plot(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    view.drag_mouse([0.3, 0.3], [-0.2, 0.1])
    static_axes = hd.pl.poincare(make_adata(), center=view.read_center(), show=False)
    view.assert_positions(static_axes.collections[0].get_offsets())


def test_double_click_centers_a_cell_and_reset_restores_the_initial_view(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind", center="cell3"))
    initial_positions = move_to_origin(POINTS, POINTS[3])
    view.assert_positions(initial_positions)
    view.page.mouse.dblclick(*view.to_pixel(initial_positions[1] + 5 * PIXEL_SIZE))
    view.assert_positions(move_to_origin(POINTS, POINTS[1]))
    view.find_elements("#reset").click()
    view.assert_positions(initial_positions)


@pytest.mark.parametrize("radius", [12, 25])
def test_cells_near_the_boundary_are_distinct_when_centered(open_explorer, radius):
    distant_point = np.tanh(radius / 2) * np.array([0.6, -0.8])
    points = move_to_origin(POINTS / 4, -distant_point)
    view = open_explorer(hd.pl.explore(make_adata(points), "kind"))
    view.page.mouse.dblclick(*view.to_pixel(distant_point * 0.99))
    assert hd.geometry.distance(points, view.read_center()).min() < 1e-3
    view.assert_positions(move_to_origin(points, view.read_center()))
    view.drag_mouse([0, 0], [0.3, 0.2])
    view.assert_positions(move_to_origin(points, view.read_center()))


def test_dragging_past_the_boundary_keeps_the_view_valid(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    for _ in range(5):
        view.drag_mouse([-0.98, 0], [1.3, 0])
    assert 20 < hd.geometry.distance([0, 0], view.read_center()) < 32
    view.find_elements("#reset").click()
    view.assert_positions(POINTS)


def test_touch_input_drags_shows_the_tooltip_and_centers(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    session = view.page.context.new_cdp_session(view.page)

    def dispatch_touch(path, timestamp_seconds):
        for k, position in enumerate([*path, None]):
            event_type = "touchEnd" if position is None else "touchMove" if k else "touchStart"
            touch_points = [] if position is None else [dict(zip("xy", view.to_pixel(position), strict=True))]
            session.send(
                "Input.dispatchTouchEvent",
                {"type": event_type, "touchPoints": touch_points, "timestamp": timestamp_seconds},
            )

    now = view.page.evaluate("Date.now() / 1000")
    dispatch_touch([POINTS[0], [0.2, 0.2], [0.1, 0.3]], now)
    translated = move_to_origin(POINTS, view.read_center())
    np.testing.assert_allclose(translated[0], [0.1, 0.3], atol=PIXEL_SIZE)
    dispatch_touch([translated[2]], now + 1)
    assert view.find_elements("#tooltip:visible > div").all_text_contents() == ["cell2", "kind: c"]
    dispatch_touch([translated[2]], now + 1.1)
    view.assert_positions(move_to_origin(POINTS, POINTS[2]))


def test_dragging_neither_uploads_buffers_nor_iterates_over_cells(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    view.page.mouse.move(*view.to_pixel([0, 0]))
    view.page.mouse.down()
    session = view.page.context.new_cdp_session(view.page)
    session.send("Profiler.enable")
    session.send("Profiler.startPreciseCoverage", {"callCount": True})
    view.page.mouse.move(*view.to_pixel([0.5, 0]), steps=3)
    view.wait_until_idle()
    scripts = session.send("Profiler.takePreciseCoverage")["result"]
    called_functions = {f["functionName"] for script in scripts for f in script["functions"] if f["ranges"][0]["count"]}
    assert {"movePointTo", "drawCells"} <= called_functions
    assert not called_functions & {
        "findNearestCell",
        "getCellPoint",
        "computeCellColors",
        "uploadColors",
        "addAttribute",
    }


def test_legend_isolates_groups(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata(), "kind"))
    rows = view.find_elements("#legend button")
    for clicked_row, isolated in [(1, [1]), (3, [1, 3]), (1, [3])]:
        rows.nth(clicked_row).click()
        view.assert_positions(np.where(np.isin(range(4), isolated)[:, None], POINTS, np.nan))
    assert view.read_tooltip(POINTS[0]) == []
    rows.nth(3).click()
    view.assert_positions(POINTS)


def test_color_menu_switches_to_genes_and_signed_values(open_explorer):
    adata = make_adata()
    adata.obs["change"] = [-1, 1e-300, 2, np.inf]
    view = open_explorer(hd.pl.explore(adata, ["kind", "gene", "change"]))
    view.find_elements("#color").select_option("gene")
    view.assert_positions(POINTS[:3], plt.get_cmap("viridis")([0, 0.25, 1.0]))
    view.find_elements("#color").select_option("change")
    view.assert_positions(POINTS[:1], plt.get_cmap("coolwarm")([0.25]))
    assert view.find_elements(".tick-labels span").all_text_contents() == ["-2", "0", "2"]
    assert view.read_tooltip(POINTS[1]) == ["cell1", "kind: b", "gene: 1.25", "change: 1e-300"]
    assert view.read_tooltip(POINTS[3]) == ["cell3", "kind: d", "gene: NA", "change: Infinity"]


def test_fold_changes_are_muted_where_they_are_not_significant(open_explorer):
    rng = np.random.default_rng(0)
    adata = AnnData(obs=pd.DataFrame({"side": ["a", "b"] * 30}, index=[f"cell{k}" for k in range(60)]))
    adata.obsm["X_poincare"] = np.vstack([POINTS, rng.uniform(-0.05, 0.05, (56, 2))])
    adata.obs["sample"] = [f"sample{k % 10}" for k in range(60)]
    hd.tl.local_alignment(adata, "side", replicate="sample", key_added="local")
    adata.obs["local_log2fc"] = [-2.0, -2, 2, 2] + [0] * 56
    adata.obs["local_pvalue_adj"] = [0.01, 0.5, 0.5, 0.01] + [1] * 56
    view = open_explorer(hd.pl.explore(adata, "local_log2fc"))
    view.assert_positions(POINTS[[0, 3]], plt.get_cmap("RdBu_r")([0.0, 1.0]))
    assert view.read_tooltip(POINTS[1]) == ["cell1", "local_log2fc: -2"]


@pytest.mark.parametrize("in_notebook", [False, True])
def test_labels_are_not_parsed_as_html(open_explorer, in_notebook):
    labels = ["</script><b>bold</b>", "<!-- <script>", "$data ${x} &amp; \"'\\", "γδ T\u2028🧬"]
    adata = make_adata(categories=labels)
    adata.obs_names = labels
    adata.obs[labels[0]] = labels
    view = open_explorer(hd.pl.explore(adata, ["kind", labels[0]], title=labels[0]), in_notebook)
    assert view.find_elements(".group-name").all_text_contents() == labels
    assert view.find_elements("#color option").all_text_contents() == ["kind", labels[0]]
    assert view.find_elements("h1").text_content() == labels[0]
    assert view.read_tooltip(POINTS[0]) == [labels[0], f"kind: {labels[0]}", f"{labels[0]}: {labels[0]}"]
    view.assert_positions(POINTS)


def test_mask_excludes_cells_and_their_labels(open_explorer):
    explorer = hd.pl.explore(make_adata(categories=["private", *"bcd"]), ["kind", "gene"], mask=np.arange(4) > 0)
    assert "private" not in explorer.html
    view = open_explorer(explorer)
    view.assert_positions([[np.nan, np.nan], *POINTS[1:]])
    assert view.read_tooltip(POINTS[1]) == ["cell1", "kind: b", "gene: 1.25"]


def test_projection_is_labeled_and_hides_the_center(open_explorer):
    adata = make_adata(np.column_stack([POINTS, [0.1, 0, 0.2, -0.3]]))
    view = open_explorer(hd.pl.explore(adata, "kind", center="cell0"))
    view.assert_positions(hd.pl.poincare(adata, center="cell0", show=False).collections[0].get_offsets())
    assert view.find_elements("#summary").inner_text() == "4 cells, 2-D projection of 3 dimensions"
    assert view.find_elements("#center").is_hidden()


def test_cells_have_the_default_color_and_a_tooltip_without_color_keys(open_explorer):
    view = open_explorer(hd.pl.explore(make_adata()[:1]))
    view.assert_positions(POINTS[:1], ["#4c72b0"])
    assert view.read_tooltip(POINTS[0]) == ["cell0"]


def test_page_of_a_million_cells_is_under_30_mb():
    n_cells = 1_000_000
    rng = np.random.default_rng(0)
    barcodes = np.frombuffer(b"ACGT", np.uint8)[rng.integers(4, size=(n_cells, 16))].view("S16").ravel().astype(str)
    obs = pd.DataFrame({"kind": pd.Categorical(rng.integers(30, size=n_cells)), "score": rng.normal(size=n_cells)})
    adata = AnnData(obs=obs.set_axis([f"{barcode}-{k // 5000}" for k, barcode in enumerate(barcodes)]))
    z = np.tanh(rng.uniform(0, 12, n_cells) / 2) * np.exp(2j * np.pi * rng.random(n_cells))
    adata.obsm["X_poincare"] = np.column_stack([z.real, z.imag])
    assert len(hd.pl.explore(adata, ["kind", "score"]).html.encode()) < 30e6


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"color": "knid"}, KeyError, "neither a column"),
        ({"color": [1]}, TypeError, "color must name"),
        ({"mask": np.zeros(4, bool)}, ValueError, "selects no cells"),
        ({"size": 0}, ValueError, "positive number of pixels"),
        ({"center": [0.1, 0.2, 0.3]}, ValueError, "2 coordinates"),
    ],
)
def test_invalid_arguments_raise_descriptive_errors(arguments, error, message):
    with pytest.raises(error, match=message):
        hd.pl.explore(make_adata(), **arguments)


def test_save_does_not_overwrite_a_non_html_file(tmp_path):
    path = tmp_path / "cells.h5ad"
    path.write_text("data")
    with pytest.raises(ValueError, match=r"must end in \.html"):
        hd.pl.explore(make_adata()).save(path)
    assert path.read_text() == "data"
