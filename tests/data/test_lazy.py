"""A file that is read lazily gives the results of the object in memory."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from experiments import add_neighbor_graph

import sc_hyperdga as hd


def read_lazily(adata, path):
    adata.write_h5ad(path) if path.suffix == ".h5ad" else adata.write_zarr(path)
    return ad.experimental.read_lazy(path)


def run_tools(adata):
    hd.tl.poincare(adata)
    hd.tl.hyperdga(adata, "condition", within="cell_type")
    hd.tl.hyperdga_test(adata, "condition", within="cell_type", replicate="donor")
    hd.tl.hyper_baselines(adata, "donor", metrics="energy")
    hd.tl.local_alignment(adata, "condition")
    hd.tl.dca(adata, "condition", group=adata.uns["treatment"], reference="rest")
    hd.tl.igse(adata, "cell_type", n_augment=0)


@pytest.fixture(scope="module", params=["simulated", "kang"])
def reference_and_query(request):
    """A reference on which every tool ran, and a query."""
    if request.param == "kang":
        adata = ad.read_h5ad(request.getfixturevalue("reference_data") / "data" / "kang.h5ad")
    else:
        adata = hd.datasets.branching(400)
        adata.obsm.clear()
    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    reference, query = adata[::2].copy(), adata[1::2].copy()
    query.obs = query.obs.rename(columns={"cell_type": "published_type"})
    sc.pp.highly_variable_genes(reference, n_top_genes=min(2000, adata.n_vars))
    sc.pp.pca(reference, 30)
    add_neighbor_graph(reference)
    reference.obsp["connectivities"] = reference.obsp["distances"]
    reference.uns["treatment"] = reference.obs["condition"].cat.categories[1]
    reference.uns["condition_colors"] = np.array(["#ff0000", "#0000ff"], object)
    reference.var["symbol"] = pd.array([None, *("s" + reference.var_names[1:])], "string")
    hd.tl.poincare(reference, root=0)
    run_tools(reference)
    hd.tl.poincare(reference, root=0, key_added="X_rooted")
    return reference, query


@pytest.mark.parametrize("suffix", ["h5ad", "zarr"])
def test_tables_and_plots_of_a_lazy_file_equal_those_in_memory(reference_and_query, tmp_path, suffix):
    expected = reference_and_query[0]
    lazy = read_lazily(expected, tmp_path / f"cells.{suffix}")
    pd.testing.assert_frame_equal(hd.get.pairs(lazy, "condition"), hd.get.pairs(expected, "condition"))
    pd.testing.assert_frame_equal(hd.get.groups(lazy, "energy").obs, hd.get.groups(expected, "energy").obs)
    keys = ["condition", "local_alignment_condition_log2fc", expected.var["symbol"].iloc[1]]
    options = {"edges": True, "gene_symbols": "symbol", "show": False}
    for panel, expected_panel in zip(
        *(hd.pl.poincare(data, keys, **options) for data in (lazy, expected)), strict=True
    ):
        panel.figure.canvas.draw()
        expected_panel.figure.canvas.draw()
        np.testing.assert_array_equal(
            panel.collections[0].get_facecolor(), expected_panel.collections[0].get_facecolor()
        )
    for plot in hd.pl.effects, hd.pl.igse, lambda data, show: hd.pl.heatmap(data, groupby="condition", show=show):
        texts = [[text.get_text() for text in plot(data, show=False).get_yticklabels()] for data in (lazy, expected)]
        assert texts[0] == texts[1]


def test_rerunning_tools_on_a_lazy_file_reproduces_the_results(reference_and_query, tmp_path):
    expected = reference_and_query[0]
    lazy = read_lazily(expected, tmp_path / "cells.h5ad")
    run_tools(lazy)
    hd.tl.poincare(lazy, key_added="X_rooted")
    assert "rooted_radius" not in lazy.obs.columns
    pd.testing.assert_frame_equal(hd.get.pairs(lazy, "condition"), hd.get.pairs(expected, "condition"))
    assert lazy.uns["dca_condition"]["params"]["graph"] == "neighbors"
    np.testing.assert_array_equal(lazy.obs["local_alignment_condition"], expected.obs["local_alignment_condition"])


def test_ingest_of_lazy_files_equals_ingest_in_memory(reference_and_query, tmp_path):
    reference, expected = reference_and_query[0], reference_and_query[1].copy()
    lazy = read_lazily(expected, tmp_path / "query.h5ad")
    hd.tl.ingest(lazy, read_lazily(reference, tmp_path / "reference.h5ad"), obs="cell_type")
    hd.tl.ingest(expected, reference, obs="cell_type")
    np.testing.assert_array_equal(lazy.obsm["X_poincare"], expected.obsm["X_poincare"])
    assert np.asarray(lazy.obs["cell_type"]).tolist() == expected.obs["cell_type"].tolist()
    assert (expected.obs["cell_type"].astype(str) == expected.obs["published_type"].astype(str)).mean() > 0.7
