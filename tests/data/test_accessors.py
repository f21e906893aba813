"""An accessor, its string and the plain key give the same result."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from anndata.acc import A

import sc_hyperdga as hd

ACCESSOR_FORMS = {
    "accessor": lambda slot, key: getattr(A, slot)[key],
    "string": lambda slot, key: f"{slot}.{key}",
}


@pytest.fixture(params=ACCESSOR_FORMS)
def make_key(request):
    """A function that returns the accessor, or its string form, for a key of a slot."""
    return ACCESSOR_FORMS[request.param]


def get_plain_key(slot, key):
    return key


@pytest.fixture
def adata():
    cells = hd.datasets.branching(280, n_genes=12)
    cells.obsm["X_tree"] = cells.obsm.pop("X_poincare")
    cells.layers["log"] = np.log1p(cells.X)
    cells.obsm["X_pca"] = sc.pp.pca(cells.layers["log"], 5)
    cells.obs["is_kept"] = np.arange(280) % 9 > 0
    cells.obs["batch"] = cells.obs["donor"].cat.codes % 2
    cells.var["symbol"] = cells.var_names.str.upper()
    return cells


def add_graph(adata, **options):
    sc.pp.neighbors(adata, use="obsm.X_pca", transformer="sklearn", method="gauss", **options)


def list_obs_arguments(make_key, *names):
    columns = {"within": "cell_type", "replicate": "donor", "block": "batch", "mask": "is_kept"}
    return {name: make_key("obs", columns[name]) for name in (*names, "mask")} | {"use": make_key("obsm", "X_tree")}


TOOLS = {
    "hyperdga": lambda make_key: list_obs_arguments(make_key, "within"),
    "hyper_baselines": lambda make_key: list_obs_arguments(make_key, "within"),
    "hyperdga_test": lambda make_key: (
        list_obs_arguments(make_key, "replicate", "block") | {"source": make_key("obsm", "X_pca")}
    ),
    "local_alignment": lambda make_key: list_obs_arguments(make_key, "within", "replicate", "block"),
    "dca": lambda make_key: list_obs_arguments(make_key) | {"group": "treated", "reference": "control"},
    "igse": list_obs_arguments,
}


@pytest.mark.parametrize("tool", TOOLS)
def test_tools_store_the_same_keys_and_values(adata, make_key, tool):
    expected = adata.copy()
    getattr(hd.tl, tool)(expected, "condition", **TOOLS[tool](get_plain_key))
    getattr(hd.tl, tool)(adata, make_key("obs", "condition"), **TOOLS[tool](make_key))
    assert list(adata.uns) == [f"{tool}_condition"]
    np.testing.assert_equal(dict(adata.uns), dict(expected.uns))
    pd.testing.assert_frame_equal(adata.obs, expected.obs)


@pytest.mark.parametrize("tool", TOOLS)
def test_out_names_the_key_as_key_added_does(adata, make_key, tool):
    expected = adata.copy()
    arguments = TOOLS[tool](get_plain_key)
    getattr(hd.tl, tool)(expected, "condition", key_added="result", **arguments)
    slot = "obs" if tool in ("local_alignment", "dca") else "uns"
    assert getattr(hd.tl, tool)(adata, "condition", out=make_key(slot, "result"), **arguments) is None
    assert list(adata.uns) == ["result"]
    np.testing.assert_equal(dict(adata.uns), dict(expected.uns))
    pd.testing.assert_frame_equal(adata.obs, expected.obs)


def test_embeddings_are_written_to_out(adata, make_key):
    add_graph(adata)
    expected = hd.tl.poincare(adata, root=("cell_type", "stem"), out=True)
    hd.tl.poincare(adata, root=(make_key("obs", "cell_type"), "stem"), out=make_key("obsm", "first"))
    np.testing.assert_array_equal(adata.obsm["first"], expected)
    assert "first_radius" in adata.obs
    hd.pp.to_poincare(
        adata, make_key("obsm", "first"), model="poincare", curvature=0.25, out=make_key("obsm", "second")
    )
    np.testing.assert_allclose(adata.obsm["second"], expected / 2)
    query = ad.AnnData(layers={"log": adata.layers["log"][:30]}, var=adata.var)
    options = {"use": make_key("obsm", "first"), "source": make_key("layers", "log"), "out": make_key("obsm", "third")}
    hd.tl.ingest(query, adata, obs=[make_key("obs", "cell_type")], **options)
    np.testing.assert_allclose(query.obsm["third"], expected[:30], atol=1e-5)
    assert query.obs["cell_type"].tolist() == adata.obs["cell_type"][:30].tolist()


def test_out_suggested_by_the_error_replaces_another_tools_default_embedding(adata):
    add_graph(adata)
    adata.obsm["X_poincare"] = adata.obsm["X_tree"]
    with pytest.raises(ValueError, match=r"pass out='obsm\.X_poincare'") as error:
        hd.tl.poincare(adata)
    assert "key_added" not in str(error.value)
    hd.tl.poincare(adata, out="obsm.X_poincare")
    assert not np.array_equal(adata.obsm["X_poincare"], adata.obsm["X_tree"])


@pytest.mark.parametrize(("slot", "key"), [("obsp", "other"), ("obsp", "other_distances"), ("uns", "other")])
def test_use_names_the_graph_by_either_matrix(adata, make_key, slot, key):
    add_graph(adata, n_neighbors=5, out="obsp.other")
    add_graph(adata)
    hd.tl.poincare(adata, use=make_key(slot, key))
    np.testing.assert_array_equal(adata.obsm["X_poincare"], hd.tl.poincare(adata, neighbors_key="other", out=True))
    assert adata.uns["poincare"]["params"]["neighbors_key"] == "other"
    default = hd.tl.poincare(adata, use=make_key("obsp", "connectivities"), out=True)
    np.testing.assert_array_equal(default, hd.tl.poincare(adata, out=True))
    assert not np.array_equal(default, adata.obsm["X_poincare"])


def test_missing_graph_lists_the_alternatives(adata):
    add_graph(adata, out="obsp.other")
    with pytest.raises(KeyError, match=r"no neighbour graph 'neighbors'.*\['obsp.other'\] as use="):
        hd.tl.poincare(adata)


@pytest.mark.parametrize("key", ["graph", "connectivities"])
def test_delaunay_graph_is_written_to_the_same_keys_as_scanpys_graph(adata, make_key, key):
    expected = adata.copy()
    add_graph(expected, **({} if key == "connectivities" else {"out": f"obsp.{key}"}))
    hd.pp.delaunay_neighbors(adata, use="tree", out=make_key("obsp", key))
    assert (set(adata.uns), set(adata.obsp)) == (set(expected.uns), set(expected.obsp))
    assert (adata.obsp[key] != hd.pp.delaunay_neighbors(adata, use="tree", out=True)["connectivities"]).nnz == 0


def test_rerun_of_the_delaunay_graph_protects_a_matrix_that_it_did_not_write(adata):
    hd.pp.delaunay_neighbors(adata, use="tree", key_added="graph")
    adata.obsp["graph"] = np.eye(280)
    with pytest.raises(ValueError, match=r"obsp\['graph'\].*did not write"):
        hd.pp.delaunay_neighbors(adata, use="tree", out="obsp.graph")


@pytest.mark.parametrize(("source", "layer"), [(A.X, None), (A.layers["log"], "log"), ("layers.log", "log")])
def test_source_may_be_x_or_a_layer(adata, source, layer):
    adata.obsm["copy"] = adata.layers[layer] if layer else adata.X
    result, expected = (
        hd.tl.hyperdga_test(adata, "condition", replicate="donor", use="tree", source=value, out=True)
        for value in (source, "copy")
    )
    np.testing.assert_array_equal(result["effect"], expected["effect"])
    assert (result["params"]["source"], result["params"].get("layer")) == ("X", layer)


def test_getters_and_plots_accept_accessors(adata, make_key):
    hd.tl.hyperdga(adata, "cell_type", use="tree")
    hd.tl.hyperdga(adata, "sample", use="tree")
    expected = hd.get.matrix(adata, "adjusted", groupby="sample")
    assert hd.get.matrix(adata, "adjusted", groupby=make_key("obs", "sample")).equals(expected)
    assert hd.get.matrix(adata, "adjusted", key=make_key("uns", "hyperdga_sample")).equals(expected)
    assert hd.get.pairs(adata, keys=make_key("uns", "hyperdga_sample")).equals(hd.get.pairs(adata, "sample"))

    def render_pixels(ax):
        ax.figure.canvas.draw()
        return np.asarray(ax.figure.canvas.buffer_rgba())

    adata.uns["condition_colors"] = ["red", "blue"]
    plots = [
        lambda make_key: hd.pl.heatmap(
            adata, groupby=make_key("obs", "sample"), colors=make_key("obs", "condition"), show=False
        ),
        lambda make_key: hd.pl.delaunay_graph(
            adata, make_key("obs", "condition"), show=False, **list_obs_arguments(make_key)
        ),
        lambda make_key: hd.pl.poincare(
            adata, make_key("obs", "condition"), show=False, **list_obs_arguments(make_key)
        ),
    ]
    for plot in plots:
        np.testing.assert_array_equal(render_pixels(plot(make_key)), render_pixels(plot(get_plain_key)))


@pytest.mark.parametrize(
    ("color", "options", "layer"),
    [
        (A.X[:, "gene3"], {}, None),
        ("X[:,gene3]", {}, None),
        ("gene3", {"layer": A.X}, None),
        (A.layers["log"][:, "gene3"], {}, "log"),
        ("GENE3", {"layer": "layers.log", "gene_symbols": A.var["symbol"]}, "log"),
    ],
)
def test_gene_is_read_from_the_named_matrix(adata, color, options, layer):
    adata.raw = ad.AnnData(-adata.X, var=adata.var)
    ax = hd.pl.poincare(adata, color, use="tree", sort_order=False, show=False, **options)
    np.testing.assert_array_equal(ax.collections[0].get_array(), (adata.layers[layer] if layer else adata.X)[:, 3])
    expected = hd.pl.explore(
        adata, ax.get_title(), use="tree", layer=layer, use_raw=False, gene_symbols=options.get("gene_symbols")
    )
    assert hd.pl.explore(adata, color, use="tree", **options).html == expected.html


def test_existing_key_is_never_parsed(adata):
    adata.obs["obs.condition"] = adata.obs["donor"]
    result = hd.tl.hyperdga(adata, "obs.condition", use="tree", out=True)
    assert list(result["groups"]) == list(adata.obs["donor"].cat.categories)


def test_source_that_release_0_2_0_stored_with_its_prefix_is_found(adata):
    add_graph(adata)
    hd.tl.poincare(adata)
    adata.uns["poincare"]["params"]["source"] = "obsm.X_pca"
    assert hd.tl.hyperdga_test(adata, "condition", replicate="donor", out=True)["params"]["source"] == "X_pca"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"groupby": A.var["symbol"]}, r"key of adata.obs.*not A.var\['symbol'\]"),
        ({"groupby": A.obs.index}, r"key of adata.obs.*not A.obs.index"),
        ({"use": A.obsm["X_tree"][0]}, "use must be a key of adata.obsm"),
        ({"use": "varm.X_tree"}, "use must be a key of adata.obsm"),
        ({"mask": "var.is_kept"}, "mask must be a key of adata.obs"),
        ({"out": "obsm.result"}, "out must be a key of adata.uns"),
        ({"out": A.uns["nested"]["result"]}, "out must be a key of adata.uns"),
        ({"out": "uns.result", "key_added": "other"}, "both name a destination"),
    ],
)
def test_accessor_of_another_slot_is_rejected(adata, options, message):
    with pytest.raises(TypeError, match=message):
        hd.tl.hyperdga(adata, **{"groupby": "condition", "use": "tree"} | options)
    assert not adata.uns


@pytest.mark.parametrize("out", ["X_v1.a", "obsm.X_v1.a"])
def test_error_for_an_unparsed_out_gives_an_accessor_that_works(adata, out):
    with pytest.raises(TypeError, match=r"Pass out=A\.obsm\['X_v1\.a'\]"):
        hd.pp.to_poincare(adata, "X_tree", model="poincare", out=out)
    hd.pp.to_poincare(adata, "X_tree", model="poincare", out=A.obsm["X_v1.a"])
    np.testing.assert_array_equal(adata.obsm["X_v1.a"], adata.obsm["X_tree"])
