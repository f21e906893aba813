"""Selection, validation and dimensionality reduction of the input representation."""

import anndata as ad
import numpy as np
import pytest
from experiments import add_neighbor_graph
from factories import make_adata, sample_blobs, sample_points
from inference_cases import DESIGNS, DenseSamples, assert_effect_matches, compare_groups, simulate_experiment
from scipy import sparse

import sc_hyperdga as hd


@pytest.fixture
def embedded_adata():
    adata = ad.AnnData(obsm={"X_pca": sample_blobs(150)})
    adata.obs["kind"] = np.repeat(["a", "b"], 75)
    hd.tl.poincare(add_neighbor_graph(adata))
    return adata


def test_default_source_is_the_input_representation_of_the_neighbor_graph(embedded_adata, caplog):
    result = compare_groups(embedded_adata, source=None)
    assert "X_pca" in caplog.text
    assert "uncorrected" not in caplog.text
    assert result.equals(compare_groups(embedded_adata, source="X_pca"))
    del embedded_adata.obsm["X_pca"]
    with pytest.raises(KeyError, match="source="):
        compare_groups(embedded_adata, source=None)


def test_default_source_of_an_external_embedding_is_the_embedding(caplog):
    adata = simulate_experiment(DESIGNS["paired"])
    result = compare_groups(adata, source=None)
    assert "X_poincare" in caplog.text
    assert result.equals(compare_groups(adata, source="X_poincare"))


def test_source_of_a_bbknn_embedding_is_logged_as_uncorrected(embedded_adata, caplog):
    embedded_adata.uns["neighbors"]["params"]["bbknn"] = {"trim": 60, "computation": "annoy", "batch_key": "kind"}
    hd.tl.poincare(embedded_adata)
    compare_groups(embedded_adata, source=None)
    assert "uncorrected" in caplog.text


def test_missing_or_nonfinite_source_is_rejected():
    adata = simulate_experiment(DESIGNS["paired"])
    with pytest.raises(KeyError, match="X_pca"):
        compare_groups(adata, source="X_pcb")
    adata.obsm["X_pca"][3, 1] = np.nan
    with pytest.raises(ValueError, match="cell3"):
        compare_groups(adata)


@pytest.mark.parametrize("n_columns", [128, 129])
def test_over_128_columns_are_reduced_to_50_pcs(n_columns):
    reference_adata = simulate_experiment({"a": range(40), "b": range(40, 80)}, single_cells=True)
    wide = np.random.default_rng(0).normal(size=(80, n_columns))
    left_vectors, singular_values, _ = np.linalg.svd(wide - wide.mean(axis=0), full_matrices=False)
    reference_adata.obsm["X_pca"] = wide if n_columns == 128 else (left_vectors * singular_values)[:, :50]
    adata = ad.AnnData(wide, obs=reference_adata.obs, obsm={"X_poincare": reference_adata.obsm["X_poincare"]})
    assert_effect_matches(compare_groups(adata, source="X"), DenseSamples(reference_adata, "X_pca"))


@pytest.mark.parametrize("replicate", [None, "donor"])
@pytest.mark.parametrize("rank", [0, 1])
@pytest.mark.parametrize(("convert", "offset"), [(np.asarray, 0), (np.asarray, 3), (sparse.csr_array, 0)])
def test_result_is_invariant_under_constant_columns_in_a_wide_source(replicate, rank, convert, offset):
    rng = np.random.default_rng(0)
    adata = make_adata(sample_points(rng, 120), kind=np.arange(120) % 2, donor=np.arange(120) // 20)
    narrow = rank * rng.normal(size=(120, 1)) + offset
    adata.obsm.update(narrow=narrow, wide=convert(np.c_[narrow, np.full((120, 200), offset)]))
    expected, result = (
        hd.get.pairs(hd.tl.hyperdga_test(adata, "kind", replicate=replicate, source=source, out=True)).iloc[0]
        for source in ("narrow", "wide")
    )
    assert result["effect"] == pytest.approx(expected["effect"], abs=1e-6)
    assert result["pvalue_energy"] == pytest.approx(expected["pvalue_energy"], abs=0.15)
