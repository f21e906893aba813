"""Neighbour graphs in other tools' formats give the canonical embedding, or an error that names the fix."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from factories import make_adata_with_graph, sample_blobs
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.neighbors import kneighbors_graph

import sc_hyperdga as hd
from sc_hyperdga._data.graph_lookup import get_graph
from sc_hyperdga._data.neighbors import read_neighbors
from sc_hyperdga.embedding.graph_validation import _center_ranks

DISTANCES_KEY = "neighbors_distances"


def read_default_graph(adata):
    return read_neighbors(adata, get_graph(adata, "neighbors"))


def compute_embedding(adata):
    return hd.tl.poincare(adata, out=True)


def make_snn_graph(features):
    adjacency = kneighbors_graph(features, 20, include_self=True)
    similarities = adjacency @ adjacency.T
    similarities.data /= 40 - similarities.data
    return similarities.multiply(similarities > 1 / 15).tocsr()


@pytest.mark.parametrize("has_source", [True, False])
def test_similarities_are_rejected(has_source):
    adata = ad.AnnData(np.zeros((300, 60)), obsp={"distances": make_snn_graph(sample_blobs())})
    adata.uns["neighbors"] = {"params": {"method": np.array(["snn"]), "n_neighbors": np.array([20.0])}}
    if has_source:
        adata.obsm["X_pca"] = sample_blobs()
        adata.obsp["distances"].setdiag(0)
    with pytest.raises(ValueError, match=r"similarities.*del adata.uns\['neighbors'\].*sc.pp.neighbors"):
        compute_embedding(adata)


@pytest.mark.parametrize("sizes", [(300, 300), (2000, 60)])
def test_concatenated_per_condition_graphs_are_rejected(sizes):
    samples = [make_adata_with_graph(features) for features in np.split(sample_blobs(sum(sizes)), sizes[:1])]
    with pytest.raises(ValueError, match=r"connected components that overlap in adata.X.*all cells together"):
        compute_embedding(ad.concat(samples, pairwise=True, uns_merge="same", index_unique="-"))


def test_graph_of_other_cells_is_rejected():
    adata = make_adata_with_graph(sample_blobs())
    adata.obsm["X_scvi"] = adata.X[::-1]
    adata.uns["neighbors"]["params"]["use_rep"] = "X_scvi"
    with pytest.raises(ValueError, match=r"not close in their use_rep, adata.obsm\['X_scvi'\]"):
        compute_embedding(adata)


def test_edges_set_to_zero_are_dropped_except_between_duplicates():
    adata = make_adata_with_graph(sample_blobs()[[*range(300), 7]])
    graph = adata.obsp[DISTANCES_KEY]
    is_long = graph.data > np.quantile(graph.data, 0.8)
    rows = np.repeat(range(301), 14)
    pruned_graph = sparse.csr_matrix((graph.data[~is_long], (rows[~is_long], graph.indices[~is_long])), graph.shape)
    graph.data[is_long] = 0
    assert 300 in read_default_graph(adata).distances[[7]].indices
    points = compute_embedding(adata)
    adata.obsp[DISTANCES_KEY] = pruned_graph
    np.testing.assert_array_equal(points, compute_embedding(adata))


@pytest.mark.parametrize("spread", [1, 50])
@pytest.mark.parametrize(
    "convert", [lambda g: g.sorted_indices(), lambda g: g.tocsc(), lambda g: g.toarray(), lambda g: g + sparse.eye(300)]
)
def test_embedding_is_independent_of_the_matrix_format(convert, spread):
    adata = make_adata_with_graph(sample_blobs(spread=spread))
    expected = compute_embedding(adata)
    adata.obsp[DISTANCES_KEY] = convert(adata.obsp[DISTANCES_KEY])
    np.testing.assert_array_equal(compute_embedding(adata), expected)


def test_subsetting_genes_after_the_graph_changes_neither_embedding_nor_source():
    adata = ad.AnnData(np.random.default_rng(0).normal(size=(300, 80)), obsm={"X_pca": sample_blobs(spread=50)})
    adata.obsp["distances"] = kneighbors_graph(adata.obsm["X_pca"][:, :4], 14, mode="distance")
    adata.uns["neighbors"] = {"params": {"n_pcs": np.array([4.0])}}
    subset = adata[:, :10].copy()
    hd.tl.poincare(subset)
    np.testing.assert_array_equal(subset.obsm["X_poincare"], compute_embedding(adata))
    assert (subset.uns["poincare"]["params"]["source"], subset.uns["poincare"]["params"]["n_pcs"]) == ("X_pca", 4)


def test_dense_distance_matrix_is_reduced_to_nearest_neighbors():
    adata = make_adata_with_graph(sample_blobs())
    expected = read_default_graph(adata).distances
    adata.obsp[DISTANCES_KEY] = cdist(adata.X, adata.X)
    np.testing.assert_allclose(read_default_graph(adata).distances.toarray(), expected.toarray())


@pytest.mark.parametrize("spread", [1, 50])
def test_multimodal_graph_is_accepted_only_if_connected(spread):
    adata = make_adata_with_graph(sample_blobs(spread=spread))
    adata.uns["neighbors"]["params"] = {"use_rep": {"rna": -1, "atac": "X_lsi"}, "n_pcs": {"rna": -1, "atac": 30}}
    if spread == 1:
        np.testing.assert_array_equal(
            compute_embedding(adata), compute_embedding(make_adata_with_graph(sample_blobs()))
        )
    else:
        with pytest.raises(KeyError, match=r"disconnected.*more neighbours"):
            compute_embedding(adata)


def test_connectivities_without_distances_are_rejected():
    adata = make_adata_with_graph(sample_blobs())
    adata.obsp["connectivities"] = adata.obsp.pop(DISTANCES_KEY)
    with pytest.raises(KeyError, match=r"distances .* are missing"):
        compute_embedding(adata)


def make_batch_balanced_graph(features, batch):
    """Return a graph with three neighbours in each batch, as bbknn computes it."""
    distances = cdist(features, features)
    graph = sparse.lil_matrix(distances.shape)
    for batch_code in np.unique(batch):
        nearest = np.where(batch == batch_code, distances, np.inf).argsort(axis=1)[:, :3]
        graph[np.arange(len(batch))[:, None], nearest] = np.take_along_axis(distances, nearest, 1)
    return graph.tocsr()


@pytest.mark.parametrize("spread", [1, 30])
@pytest.mark.parametrize("kind", ["cosine", "correlation", "manhattan", "chebyshev", "balanced", "subset"])
def test_valid_graphs_are_accepted_and_their_source_is_identified(kind, spread):
    features, batch = sample_blobs(900, spread), np.arange(900) // 300
    adata = make_adata_with_graph(features + 4 * batch[:, None] * (kind == "balanced"))
    if kind == "subset":
        adata = adata[np.random.default_rng(0).random(900) < 0.2].copy()
    elif kind == "balanced":
        adata.obsp[DISTANCES_KEY] = make_batch_balanced_graph(adata.X, batch)
    else:
        adata.obsp[DISTANCES_KEY] = kneighbors_graph(features, 14, mode="distance", metric=kind)
        adata.uns["neighbors"]["params"]["metric"] = kind
    assert read_default_graph(adata).source.key == "X"


def test_centered_ranks_equal_those_of_pandas():
    rng = np.random.default_rng(0)
    row_indices, values = rng.integers(20, size=200), rng.integers(6, size=200) / 7
    ranks = pd.Series(values).groupby(row_indices).rank()
    np.testing.assert_allclose(
        _center_ranks(row_indices, values), ranks - ranks.groupby(row_indices).transform("mean"), atol=1e-9
    )
