import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from embedding_quality import compute_manifold_distances, compute_purity, compute_quality, compute_recall
from experiments import load_experiment
from factories import make_adata_with_graph, sample_blobs

import sc_hyperdga as hd


@pytest.mark.parametrize(("name", "min_quality"), [("myeloid", (0.82, 0.954)), ("olsson", (0.667, 0.916))])
def test_quality_on_published_data_meets_the_minimum(reference_data, name, min_quality):
    features = np.load(reference_data / "data" / f"features_{name}.npz")["features"]
    adata, manifold_distances = make_adata_with_graph(features), compute_manifold_distances(features)
    quality = np.mean(
        [compute_quality(manifold_distances, hd.tl.poincare(adata, rng=seed, out=True)) for seed in range(5)], axis=0
    )
    assert (quality >= min_quality).all()


def test_real_clusters_stay_distinct_and_stable_between_seeds():
    adata, tables = sc.datasets.pbmc68k_reduced(), []
    labels, umap = adata.obs["bulk_labels"].to_numpy(), adata.obsm["X_umap"] * 1e-5
    for seed in range(2):
        hd.tl.poincare(adata, rng=seed)
        assert compute_purity(adata.obsm["X_poincare"], labels) > compute_purity(umap, labels) - 0.01
        for tool in hd.tl.hyperdga, hd.tl.hyper_baselines:
            tool(adata, "bulk_labels")
        tables.append(hd.get.pairs(adata))
    assert tables[0].wasserstein.corr(tables[1].wasserstein, "spearman") > 0.95
    assert 0 < (tables[0].adjusted - tables[1].adjusted).abs().median() < 0.03


DEGENERATE_INPUTS = {
    "disconnected": sample_blobs(spread=50),
    "many components": sample_blobs(2000, 50, 100),
    "duplicated": np.repeat(sample_blobs(20), 30, axis=0),
    "all equal": np.ones((40, 3)),
    "outlier": np.vstack([sample_blobs(), np.full(5, 1e9)]),
    "small scale": sample_blobs() * 1e-30,
    "ten cells": sample_blobs(10),
    "two cells": sample_blobs(2),
}


@pytest.mark.parametrize("d", [1, 2, 3, 10])
@pytest.mark.parametrize("name", DEGENERATE_INPUTS)
def test_degenerate_graphs_give_points_of_bounded_radius(name, d):
    points = hd.tl.poincare(make_adata_with_graph(DEGENERATE_INPUTS[name]), n_components=d, out=True)
    assert points.shape == (len(DEGENERATE_INPUTS[name]), d)
    assert 0 < hd.geometry.distance(points, np.zeros(d)).max() < 20


def test_connected_components_are_joined_in_their_true_order():
    line = np.random.default_rng(0).normal(size=(200, 2)) + np.array([0, 90, 30, 60]).repeat(50)[:, None]
    points = hd.tl.poincare(make_adata_with_graph(line), out=True)
    assert hd.geometry.distance(points[0], points[50::50]).argsort().tolist() == [1, 2, 0]
    assert compute_purity(points, np.arange(200) // 50) == 1


def test_result_depends_on_the_seed_and_not_on_n_jobs():
    adata = make_adata_with_graph(sample_blobs(2500), key="other")
    serial, parallel, reseeded = (
        hd.tl.poincare(adata, neighbors_key="other", rng=seed, n_jobs=n_jobs, out=True)
        for seed, n_jobs in ((0, 1), (0, 3), (1, 3))
    )
    np.testing.assert_array_equal(serial, parallel)
    assert not np.array_equal(serial, reseeded)


@pytest.mark.parametrize("root", [7, "7", ("is_seven", True)])
def test_the_root_moves_to_the_origin_by_an_isometry(root):
    adata = make_adata_with_graph(sample_blobs(100))
    adata.obs["is_seven"] = np.arange(100) == 7
    unrooted = hd.tl.poincare(adata, out=True)
    hd.tl.poincare(adata, root=root)
    np.testing.assert_array_equal(adata.obsm["X_poincare"][7], 0)
    np.testing.assert_allclose(adata.obs["poincare_radius"], hd.geometry.distance(unrooted, unrooted[7]), atol=1e-9)
    hd.tl.poincare(adata)
    assert "poincare_radius" not in adata.obs


def test_only_the_tools_embedding_is_overwritten_even_after_subsetting(tmp_path):
    adata = make_adata_with_graph(sample_blobs(100))
    hd.tl.poincare(adata, root=0, key_added="X_map")
    adata.write_h5ad(tmp_path / "embedded.h5ad")
    adata = ad.read_h5ad(tmp_path / "embedded.h5ad")[10:].copy()
    hd.tl.poincare(adata, root=0, key_added="X_map")
    assert adata.obs["map_radius"].iloc[0] == 0
    adata.obsm["X_map"] = adata.obsm["X_map"] / 2
    with pytest.raises(ValueError, match="did not write"):
        hd.tl.poincare(adata, key_added="X_map")


def test_a_missing_graph_root_or_representation_raises_key_error():
    with pytest.raises(KeyError, match=r"sc\.pp\.neighbors"):
        hd.tl.poincare(ad.AnnData(sample_blobs()))
    adata = make_adata_with_graph(sample_blobs(spread=50))
    with pytest.raises(KeyError, match=r"root=\(column, group\)"):
        hd.tl.poincare(adata, root="stem")
    adata.uns["neighbors"]["params"]["use_rep"] = "X_scvi"
    with pytest.raises(KeyError, match="disconnected, and connecting it requires 'X_scvi'"):
        hd.tl.poincare(adata)


@pytest.mark.parametrize(("name", "tsne_recall", "min_global_quality"), [("worm", 0.57, 0.79), ("kang", 0.42, 0.875)])
def test_real_embeddings_match_the_recall_of_tsne_and_preserve_global_structure(
    reference_data, name, tsne_recall, min_global_quality
):
    adata = load_experiment(reference_data, name)
    points = hd.tl.poincare(adata, out=True)
    assert compute_recall(adata.obsm["X_pca"], points) > 0.95 * tsne_recall
    assert compute_quality(compute_manifold_distances(adata.obsm["X_pca"]), points)[1] > min_global_quality


def test_recall_is_high_for_planar_data_and_increases_with_n_components_for_blobs():
    planar_points = np.random.default_rng(0).uniform(size=(600, 2))
    assert compute_recall(planar_points, hd.tl.poincare(make_adata_with_graph(planar_points), out=True)) > 0.8
    recall_2d, recall_3d = (
        compute_recall(sample_blobs(), hd.tl.poincare(make_adata_with_graph(sample_blobs()), n_components=d, out=True))
        for d in (2, 3)
    )
    assert 0.5 < recall_2d < recall_3d


def test_a_root_that_is_spread_over_branches_puts_the_origin_among_its_cells():
    rng = np.random.default_rng(0)
    branch, position = np.arange(900) % 3, rng.uniform(0, 10, 900)
    adata = make_adata_with_graph(np.eye(3)[branch] * position[:, None] + rng.normal(0, 0.1, (900, 3)))
    adata.obs["is_root"] = (position > 8) | (position == position.min())  # the three tips, and an outlier at the centre
    hd.tl.poincare(adata, root=("is_root", True))
    assert (position[np.argsort(adata.obs["poincare_radius"].to_numpy())[:10]] > 7).all()
