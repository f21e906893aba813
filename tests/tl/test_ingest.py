import anndata as ad
import numpy as np
import pandas as pd
import pytest
import scanpy as sc
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.metrics import roc_auc_score

import sc_hyperdga as hd
from sc_hyperdga._data.provenance import derive_keys, read_provenance
from sc_hyperdga.embedding._search import NeighborIndex


def simulate_cells(n, seed, types=(0, 1, 2)):
    rng = np.random.default_rng(seed)
    kind = rng.choice(types, n)
    rates = np.random.default_rng(9).gamma(1, 2, (4, 60))
    obs = pd.DataFrame({"truth": pd.Categorical(kind.astype(str))}, [f"{seed}-{i}" for i in range(n)])
    return ad.AnnData(np.log1p(rng.poisson(rates[kind])), obs)


def embed_reference(reference, source="X_pca", metric="euclidean", **pca_options):
    if source == "X_pca":
        sc.pp.pca(reference, 8, **pca_options)
    sc.pp.neighbors(reference, use=f"obsm.{source}", metric=metric, transformer="sklearn")
    reference.obs["type"] = reference.obs["truth"]
    hd.tl.poincare(reference, root=0)
    return reference


@pytest.fixture(scope="module")
def atlas():
    return embed_reference(simulate_cells(600, 0))


def test_held_out_cells_mix_with_their_type_and_a_new_type_is_novel(atlas):
    query = simulate_cells(400, 1, (0, 1, 2, 3))
    hd.tl.ingest(query, atlas, obs="type")
    is_new = (query.obs["truth"] == "3").to_numpy()
    assert roc_auc_score(is_new, query.obs["poincare_novelty"]) > 0.99
    query = query[~is_new].copy()
    assert query.obs["poincare_novelty"].median() == pytest.approx(1, abs=0.15)
    nearest = hd.geometry.distance(query.obsm["X_poincare"][:, None], atlas.obsm["X_poincare"]).argmin(axis=1)
    assert list(atlas.obs["truth"].iloc[nearest]) == list(query.obs["truth"]) == list(query.obs["type"])
    combined = ad.concat([atlas, query], label="set")
    hd.tl.hyperdga(combined, "set")
    assert abs(hd.get.pairs(combined)["adjusted"].iloc[0]) < 0.15


def test_position_is_independent_of_other_cells_and_of_gene_order(atlas):
    query = simulate_cells(50, 1)
    points = hd.tl.ingest(query, atlas, out=True)
    np.testing.assert_allclose(hd.tl.ingest(query[7, ::-1], atlas, out=True), points[7:8], atol=1e-9)
    np.testing.assert_allclose(hd.tl.ingest(atlas[:9], atlas, out=True), atlas.obsm["X_poincare"][:9], atol=1e-6)


@pytest.mark.parametrize("case", ["mask", "uncentered", "layer", "subset", "scaled", "both scaled", "sparse"])
def test_scores_equal_those_of_scikit_learn(case):
    reference, query = simulate_cells(300, 0), simulate_cells(40, 1, (1,))
    reference_values, query_values, options = reference.X.copy(), query.X.copy(), {}
    if case == "mask":
        reference.var["highly_variable"] = np.arange(60) < 40
        reference_values, query_values, query = reference_values[:, :40], query_values[:, :40], query[:, :45].copy()
    if case == "uncentered":
        options = {"zero_center": False, "svd_solver": "arpack"}
    if case == "layer":
        options = {"use": "layers.log"}
        for adata in reference, query:
            adata.layers["log"], adata.X = adata.X, np.expm1(adata.X)
    if "scaled" in case:
        sc.pp.scale(reference, max_value=2)
        reference_values, query_values = (
            ((x - reference_values.mean(0)) / reference_values.std(0, ddof=1)).clip(-2, 2)
            for x in (reference_values, query_values)
        )
    if case == "both scaled":
        sc.pp.scale(query)
    if case == "sparse":
        query.X = sparse.csr_matrix(query.X)
    embed_reference(reference, **options)
    model = (TruncatedSVD(8, algorithm="arpack") if case == "uncentered" else PCA(8)).fit(reference_values)
    signs = np.sign((model.transform(reference_values) * reference.obsm["X_pca"]).sum(axis=0))
    hd.tl.ingest(query, reference[reference.obs["truth"] != "0"] if case == "subset" else reference)
    np.testing.assert_allclose(query.obsm["X_pca"], model.transform(query_values) * signs, atol=2e-3)


def test_a_cosine_graph_ignores_the_length_of_a_latent_vector():
    reference, query = simulate_cells(200, 0), simulate_cells(20, 1)
    reference.obsm["latent"] = reference.X[:, :20]
    embed_reference(reference, "latent", "cosine")
    with pytest.raises(KeyError, match="reference's model"):
        hd.tl.ingest(query, reference)
    query.obsm["latent"] = 8 * reference.X[:20, :20]
    hd.tl.ingest(query, reference)
    np.testing.assert_allclose(query.obsm["X_poincare"], reference.obsm["X_poincare"][:20], atol=1e-6)


def test_invalid_input_is_rejected_and_nothing_is_written(atlas):
    counts, labeled, with_nan, corrected, without_loadings = (
        simulate_cells(30, 1),
        simulate_cells(30, 1),
        simulate_cells(30, 1),
        atlas.copy(),
        atlas.copy(),
    )
    counts.X = np.expm1(counts.X)
    labeled.obs["type"] = "mine"
    with_nan.X[3, 3] = np.nan
    corrected.obsm["X_pca"][::2] += 1
    changed = atlas.copy()
    changed.X[::2] *= 2
    del without_loadings.varm["PCs"]
    for query, reference, message in [
        (counts, atlas, "integer counts"),
        (labeled, atlas, "query already has"),
        (with_nan, atlas, "NaN"),
        (simulate_cells(30, 1)[:, :20].copy(), atlas, "lacks 40"),
        (simulate_cells(30, 1), corrected, "has since been overwritten"),
        (simulate_cells(30, 1), changed, "does not reproduce"),
        (simulate_cells(30, 1), without_loadings, "lacks the loadings"),
    ]:
        with pytest.raises((ValueError, KeyError), match=message):
            hd.tl.ingest(query, reference, obs="type")
        assert not query.obsm
        assert not query.uns


def test_only_previous_ingest_output_is_overwritten_by_default(atlas, tmp_path, caplog):
    query = embed_reference(simulate_cells(100, 1))
    del query.obs["type"]
    with pytest.raises(ValueError, match=r"pass out='obsm.X_poincare'"):
        hd.tl.ingest(query, atlas)
    hd.tl.ingest(query, atlas, obs="type", key_added="X_poincare")
    assert "Replacing adata.obsm['X_pca']" in caplog.text
    query.write_h5ad(tmp_path / "query.h5ad")
    loaded = ad.read_h5ad(tmp_path / "query.h5ad")
    hd.tl.ingest(loaded, atlas, obs="type")
    np.testing.assert_array_equal(loaded.obsm["X_poincare"], query.obsm["X_poincare"])


@pytest.mark.parametrize("merge", [None, "same", "first"])
@pytest.mark.parametrize("order", [1, -1])
def test_a_query_can_be_concatenated_with_its_reference(atlas, merge, order):
    query = simulate_cells(100, 1)
    hd.tl.ingest(query, atlas, obs="type")
    combined = ad.concat([atlas, query][::order], label="set", uns_merge=merge)
    hd.tl.hyperdga(combined, "set")
    for subset in combined, combined[combined.obs["set"] == "0"], combined[combined.obs["set"] == "1"]:
        provenance = read_provenance(subset, derive_keys("X_poincare"))
        assert provenance.ids == [atlas.uns["poincare"]["name"]]
        assert merge is None or provenance.record["params"]["source"] == "X_pca"
    sc.pp.neighbors(combined, use="obsm.X_pca", transformer="sklearn")
    hd.tl.poincare(combined)
    assert "type" in combined.obs


@pytest.mark.parametrize("merge", [None, "same", "first"])
@pytest.mark.parametrize("join", ["inner", "outer"])
def test_a_reference_saved_by_the_first_release_accepts_a_query(request, merge, join):
    reference = ad.read_h5ad(request.config.rootpath / "tests/get/written_by_0.1.0.h5ad")
    query = ad.AnnData(reference.X[:40] + 0.01, var=reference.var)
    hd.tl.ingest(query, reference, obs="cell_type")
    assert "poincare_map" not in reference.obs
    assert list(query.obs["cell_type"]) == list(reference.obs["cell_type"][:40])
    combined = ad.concat([reference, query], label="set", uns_merge=merge, join=join)
    hd.tl.hyperdga(combined, "set")
    assert len(hd.get.pairs(combined, "set")) == 1


@pytest.mark.parametrize(("n", "min_accuracy"), [(3000, 1), (60_000, 0.99)])
def test_search_finds_the_true_neighbors(n, min_accuracy):
    points = np.random.default_rng(0).standard_normal((n + 100, 8), np.float32)
    neighbors = NeighborIndex(points[100:], 2).search(points[:100], 15).cells
    assert np.mean(neighbors == cdist(points[:100], points[100:]).argsort(axis=1)[:, :15]) >= min_accuracy
