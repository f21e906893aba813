from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from factories import make_adata

import sc_hyperdga as hd
from sc_hyperdga._data.fingerprint import hash_cells, to_checksums


def make_off_diagonal_matrix(value):
    return np.array([[np.nan, value], [value, np.nan]])


def test_a_result_of_format_1_joins_a_new_one():
    adata = make_adata(np.array([[-0.5, 0], [-0.25, 0], [0.25, 0], [0.5, 0]]), kind=[*"aabb"])
    names, digests = np.array(["a", "b"], object), np.array([3231913427617510204, 6663314966673585839], np.uint64)
    values = {"hyperdga": 2 / 3, "adjusted": np.nan, "n_edges": 3, "n_heterogeneous": 1, "standard_error": 0}
    adata.uns["hyperdga_kind"] = {
        **{name: make_off_diagonal_matrix(value) for name, value in values.items()},
        **{"groups": names, "references": names, "digests": digests, "reference_digests": digests},
        **{"n_a": np.full((2, 2), 2), "n_b": np.full((2, 2), 2), "format": 1},
        "params": {"tool": "hyperdga", "groupby": "kind", "use": "X_poincare", "rest": False, "min_cells": 10},
    }
    hd.tl.hyper_baselines(adata, "kind")
    row = hd.get.pairs(adata).iloc[0]
    np.testing.assert_equal(row[list(values)].to_dict(), values)
    np.testing.assert_allclose(row.wasserstein, np.log(5))


@pytest.fixture
def format_1():
    """A simulation of 120 cells on which release 0.1.0 ran every tool."""
    return ad.read_h5ad(Path(__file__).with_name("written_by_0.1.0.h5ad"))


def test_a_file_of_the_first_release_opens_joins_and_plots(format_1):
    stored = format_1.uns["hyperdga_test_condition"]["pvalue"][0, 1]
    hd.tl.hyperdga(format_1, "condition")
    assert hd.get.pairs(format_1, "condition").pvalue[0] == stored
    heatmap = hd.pl.heatmap(format_1, significance=0.05, show=False)
    assert heatmap.images[-1].get_array()[0, 1] == format_1.uns["hyperdga_condition"]["adjusted"][0, 1]
    (igse,) = (entry for key, entry in format_1.uns.items() if key.startswith("igse"))
    ellipse_centers = hd.pl.igse(format_1, show=False).collections[0].get_offsets()
    np.testing.assert_array_equal(np.sort(ellipse_centers, axis=0), np.sort(igse["means"], axis=0))
    components, scores = hd.pl.poincare(format_1, ["dca_condition", "local_alignment_condition"], show=False)
    assert {text.get_text() for text in components.get_legend().get_texts()} == {*format_1.obs["dca_condition"]}
    expected_scores = np.sort(format_1.obs["local_alignment_condition"])
    np.testing.assert_array_equal(np.sort(scores.collections[0].get_array()), expected_scores)


def test_replacing_an_embedding_of_the_first_release_makes_its_results_stale(format_1):
    hd.tl.poincare(format_1, rng=1)
    assert "poincare_radius" not in format_1.obs
    with pytest.raises(ValueError, match="has since been replaced"):
        hd.get.pairs(format_1, "condition")


@pytest.fixture
def format_2():
    """A simulation of 120 cells on which release 0.2.0 ran its tools."""
    return ad.read_h5ad(Path(__file__).with_name("written_by_0.2.0.h5ad"))


def test_a_file_without_a_fingerprint_keeps_its_source_and_graph(format_2):
    stored = format_2.copy()
    hd.tl.hyperdga_test(format_2, "condition", replicate="donor")
    hd.tl.local_alignment(format_2, "condition")
    pd.testing.assert_frame_equal(hd.get.pairs(format_2, "condition"), hd.get.pairs(stored, "condition"))
    pd.testing.assert_frame_equal(format_2.obs, stored.obs, atol=1e-5)
    assert list(hd.get.groups(format_2, "energy").obs["donor"]) == [f"donor{index}" for index in range(1, 7)]


def test_a_file_without_a_fingerprint_keeps_its_graph_after_the_source_is_deleted(format_2):
    expected = format_2.obs["local_alignment_condition"].copy()
    del format_2.obsm["X_pca"]
    hd.tl.local_alignment(format_2, "condition")
    np.testing.assert_allclose(format_2.obs["local_alignment_condition"], expected, atol=1e-5)


def test_an_embedding_without_a_fingerprint_accepts_a_query_and_can_be_replaced(format_2):
    query = ad.AnnData(format_2.X[:40] + 0.01, obs=format_2.obs[["condition", "donor"]][:40], var=format_2.var)
    hd.tl.ingest(query, format_2)
    joined = ad.concat([format_2, query], uns_merge="first", index_unique="-")
    result = hd.tl.hyperdga_test(joined[:120], "condition", replicate="donor", out=True)
    assert result["effect"][0, 1] == pytest.approx(format_2.uns["hyperdga_test_condition"]["effect"][0, 1])
    hd.tl.poincare(format_2, rng=1)
    assert "poincare_radius" not in format_2.obs
    with pytest.raises(ValueError, match="has since been replaced"):
        hd.get.pairs(format_2, "condition")


def test_stored_hashes_never_change():
    adata = make_adata(np.array([[-0.5, 0], [-0.25, 0], [0.25, 0], [0.5, 0]]), kind=[*"aabb"])
    assert hd.tl.hyperdga(adata, "kind", out=True)["params"]["label_digest"] == "3aeeb3316d134931"
    assert to_checksums(hash_cells(adata.obsm["X_poincare"], np.arange(2))).tolist() == [11550280, 8166343]
