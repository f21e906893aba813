"""An embedding's input representation and graph are used only while they are those that it was computed from."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from factories import sample_blobs, sample_points
from sklearn.neighbors import KNeighborsTransformer

import sc_hyperdga as hd

N_CELLS = 240


def find_neighbors(adata, **options):
    sc.pp.neighbors(adata, **{"transformer": "sklearn", "method": "gauss"} | options)


def make_adata():
    """Two conditions that differ along the last PC, which `obsm["corrected"]` removes, and a random label."""
    rng = np.random.default_rng(0)
    is_treated = np.arange(N_CELLS) % 2 == 1
    corrected = sample_blobs(N_CELLS)
    obs = {"kind": np.where(is_treated, "treated", "control"), "random": rng.choice([*"ab"], N_CELLS)}
    obsm = {"X_pca": corrected + np.outer(is_treated, [0, 0, 0, 0, 3]), "corrected": corrected}
    return ad.AnnData(np.zeros((N_CELLS, 60)), obs=obs, obsm=obsm)


@pytest.fixture
def embedded():
    adata = make_adata()
    find_neighbors(adata)
    hd.tl.poincare(adata)
    return adata


def compute_effect(adata, **options):
    return hd.tl.hyperdga_test(adata, "kind", replicate=None, n_permutations=9, out=True, **options)["effect"][0, 1]


def run_dca(adata):
    return hd.tl.dca(adata, "random", group="a", reference="b", out=True)


def recenter_points(points):
    return hd.geometry.move_to_origin(points, np.array([0.3, 0.1]))


def write_and_read_h5ad(adata, directory):
    adata.write_h5ad(directory / "cells.h5ad")
    return ad.read_h5ad(directory / "cells.h5ad")


def replace_obsm(adata, obsm):
    return ad.AnnData(adata.X, obs=adata.obs, obsm=obsm, obsp=adata.obsp, uns=adata.uns)


SOURCE_PRESERVING_CHANGES = {
    "subset": lambda adata, _: adata[30:].copy(),
    "reordered": lambda adata, _: adata[::-1].copy(),
    "concatenated": lambda adata, _: ad.concat([adata[90:], adata[:90]], uns_merge="same"),
    "float32": lambda adata, _: replace_obsm(adata, {key: adata.obsm[key].astype(np.float32) for key in adata.obsm}),
    "saved": write_and_read_h5ad,
    "without fingerprint": lambda adata, _: replace_obsm(
        adata, {key: adata.obsm[key] for key in ("X_pca", "X_poincare")}
    ),
}


@pytest.mark.parametrize("change", SOURCE_PRESERVING_CHANGES)
def test_source_is_still_found_and_verified_after_a_change_that_preserves_it(embedded, change, tmp_path):
    adata = SOURCE_PRESERVING_CHANGES[change](embedded, tmp_path)
    expected = compute_effect(adata, source="X_pca")
    assert compute_effect(adata) == expected
    adata.obsm["X_pca"] = adata.obsm["X_pca"].copy()
    adata.obsm["X_pca"][7, 0] += 1e-3
    with pytest.raises(ValueError, match=rf"X_pca.*overwritten \(first cell: '{adata.obs_names[7]}'\).*source="):
        compute_effect(adata)
    assert compute_effect(adata, source="X_pca") == pytest.approx(expected, rel=1e-3)


def test_source_with_permuted_rows_is_rejected(embedded):
    embedded.obsm["X_pca"] = embedded.obsm["X_pca"][::-1]
    with pytest.raises(ValueError, match="overwritten"):
        compute_effect(embedded)


def test_only_the_selected_rows_of_the_source_are_verified(embedded):
    is_kept = np.arange(N_CELLS) >= 10
    expected = compute_effect(embedded, mask=is_kept)
    embedded.obsm["X_pca"][~is_kept] = np.nan
    assert compute_effect(embedded, mask=is_kept) == expected


@pytest.mark.parametrize("operation", ["copied", "recentred", "renamed"])
def test_embedding_under_another_key_keeps_its_source_and_graph(embedded, operation):
    expected = compute_effect(embedded)
    points = embedded.obsm.pop("X_poincare") if operation == "renamed" else embedded.obsm["X_poincare"]
    embedded.obsm["X_other"] = recenter_points(points) if operation == "recentred" else points.copy()
    assert compute_effect(embedded, use="X_other") == expected
    hd.tl.local_alignment(embedded, "kind", use="X_other")
    assert embedded.uns["local_alignment_kind"]["params"]["graph"] == "neighbors"


def test_another_tools_embedding_in_the_same_adata_is_its_own_source(embedded):
    embedded.obsm["X_other"] = sample_points(np.random.default_rng(0), N_CELLS)
    assert compute_effect(embedded, use="X_other") == compute_effect(embedded, use="X_other", source="X_other")


def test_embedding_recentered_in_place_requires_a_source(embedded):
    expected = compute_effect(embedded)
    embedded.obsm["X_poincare"] = recenter_points(embedded.obsm["X_poincare"])
    with pytest.raises(ValueError, match=r"unknown.*recentring.*source="):
        compute_effect(embedded)
    assert compute_effect(embedded, source="X_pca") == expected


def test_copy_of_a_replaced_embedding_requires_a_source_and_keeps_its_results(embedded):
    embedded.obsm["X_earlier"] = embedded.obsm["X_poincare"].copy()
    hd.tl.hyperdga(embedded, "kind", use="X_earlier")
    expected = hd.get.pairs(embedded)
    hd.tl.poincare(embedded, rng=1)
    assert hd.get.pairs(embedded).equals(expected)
    with pytest.raises(ValueError, match=r"unknown.*source="):
        compute_effect(embedded, use="X_earlier")


def test_partially_recentered_embedding_is_rejected(embedded):
    embedded.obsm["X_poincare"][:100] = recenter_points(embedded.obsm["X_poincare"][:100])
    with pytest.raises(ValueError, match="only a subset of its cells was transformed"):
        hd.tl.hyperdga(embedded, "kind")


def test_error_mentions_concat_only_if_the_record_is_missing(embedded):
    with pytest.raises(ValueError, match=r"unknown.*concat.*source="):
        compute_effect(ad.concat([embedded[:90], embedded[90:]]))
    embedded.uns["neighbors"]["params"]["use_rep"] = {"rna": "X_pca", "atac": "X_lsi"}
    hd.tl.poincare(embedded)
    embedded.obs["sample"] = np.arange(N_CELLS) % 24
    hd.tl.hyper_baselines(embedded, "sample", metrics="energy")
    samples = hd.get.groups(embedded, "energy")
    hd.tl.poincare(samples)
    for adata in embedded, samples:
        with pytest.raises(ValueError, match=r"no single representation.*source=") as error:
            compute_effect(adata)
        assert "concat" not in str(error.value)


@pytest.mark.parametrize("metric", [None, "euclidean"])
@pytest.mark.parametrize("shift", [0.2, 3])
def test_source_of_precomputed_distances_is_not_inferred(metric, shift):
    adata = make_adata()
    adata.obsm["X_pca"] = adata.obsm["corrected"] + shift * (adata.obs[["kind"]].to_numpy() == "treated")
    find_neighbors(adata, use="obsm.corrected")
    sc.pp.neighbors(adata, distances=adata.obsp["distances"], metric=metric, method="gauss")
    hd.tl.poincare(adata)
    with pytest.raises(ValueError, match="precomputed distances"):
        compute_effect(adata)
    assert run_dca(adata)["params"]["graph"] == "neighbors"


def test_source_that_was_overwritten_before_the_embedding_is_unknown():
    adata = make_adata()
    find_neighbors(adata, use="obsm.X_pca")
    adata.obsm["X_pca"] = adata.obsm["corrected"]
    hd.tl.poincare(adata)
    with pytest.raises(ValueError, match="unknown"):
        compute_effect(adata)


def test_metric_and_number_of_pcs_are_recovered_from_the_lengths():
    adata = make_adata()
    find_neighbors(adata, transformer=KNeighborsTransformer(n_neighbors=14, metric="cosine"))
    hd.tl.poincare(adata)
    assert adata.uns["poincare"]["params"]["metric"] == "cosine"
    adata.obsm["X_pca"] = adata.obsm["corrected"] / np.arange(1, 6)
    find_neighbors(adata, n_pcs=3)
    del adata.uns["neighbors"]["params"]["n_pcs"]
    hd.tl.poincare(adata)
    adata.obsm["leading"] = adata.obsm["X_pca"][:, :3]
    assert compute_effect(adata) == compute_effect(adata, source="leading")


def test_source_key_is_recorded_without_prefix_as_in_the_v2_preset():
    adata = make_adata()
    adata.obsm["pca"] = adata.obsm.pop("X_pca")
    find_neighbors(adata)
    hd.tl.poincare(adata)
    adata.obsm["X_pca"] = adata.obsm["corrected"]
    assert compute_effect(adata) == compute_effect(adata, source="pca")


def split_graph(adata):
    subsets = [adata[adata.obs["random"] == label] for label in "ab"]
    return ad.concat(subsets, pairwise=True, uns_merge="same")[adata.obs_names].copy()


GRAPH_CHANGES = {
    "split by concat": (split_graph, "connected components that overlap"),
    "other source": (lambda adata: find_neighbors(adata, use="obsm.corrected"), "recomputed"),
    "fewer PCs": (lambda adata: find_neighbors(adata, n_pcs=2), "recomputed"),
    "bbknn": (lambda adata: adata.uns["neighbors"]["params"].update(bbknn={}), "recomputed"),
    "matrix only": (
        lambda adata: adata.obsp.update(distances=KNeighborsTransformer().fit_transform(adata.obsm["corrected"])),
        "recomputed",
    ),
    "source and graph": (
        lambda adata: adata.obsm.update(X_pca=adata.obsm["corrected"]) or find_neighbors(adata),
        "overwritten",
    ),
}


@pytest.mark.parametrize("change", GRAPH_CHANGES)
def test_changed_graph_gives_the_result_of_the_delaunay_graph(embedded, change, caplog):
    without_graph = ad.AnnData(obs=embedded.obs[["random"]], obsm={"X_poincare": embedded.obsm["X_poincare"]})
    apply_change, reason = GRAPH_CHANGES[change]
    adata = apply_change(embedded) or embedded
    assert run_dca(adata)["uncovered"].equals(run_dca(without_graph)["uncovered"])
    scores = [hd.tl.local_alignment(data, "random", out=True) for data in (adata, without_graph)]
    assert scores[0].equals(scores[1])
    assert "Using the Delaunay graph" in caplog.text
    assert reason in caplog.text


def test_graph_of_the_same_source_is_used_after_subsetting_and_recomputing(embedded, caplog):
    subset = embedded[::3].copy()
    assert run_dca(subset)["params"]["graph"] == "neighbors"
    find_neighbors(subset, n_neighbors=10)
    assert run_dca(subset)["params"]["graph"] == "neighbors"
    assert "Delaunay" not in caplog.text
