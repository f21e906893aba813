import numpy as np
import pytest
import reference
import scanpy as sc
from factories import make_adata, make_three_groups, sample_points

import sc_hyperdga as hd


def test_matrices_hold_the_delaunay_graph_and_link_coincident_cells_to_the_first():
    points = sample_points(np.random.default_rng(0), 30)
    matrices = hd.pp.delaunay_neighbors(make_adata(points[[*range(30), 4, 4]], kind=np.zeros(32)), out=True)
    edges = np.argwhere(np.triu(matrices["connectivities"].toarray()))
    assert list(map(tuple, edges)) == sorted([*reference.find_edges_by_definition(points), (4, 30), (4, 31)])
    u, v = edges[edges[:, 1] < 30].T
    np.testing.assert_allclose(matrices["distances"].toarray()[v, u], hd.geometry.distance(points[u], points[v]))


def test_leiden_and_paga_run_on_the_graph():
    adata = make_three_groups(300)
    hd.pp.delaunay_neighbors(adata)
    sc.tl.leiden(adata, use="obsp.delaunay_connectivities", flavor="igraph", n_iterations=2)
    assert not set(adata.obs.leiden[:100].mode()) & set(adata.obs.leiden[200:])
    sc.tl.paga(adata, "kind", use="obsp.delaunay_connectivities")
    connectivities = adata.uns["paga"]["connectivities"]
    assert connectivities[0, 1] > connectivities[0, 2]


def test_scanpys_graph_is_overwritten_only_with_an_explicit_key(caplog):
    adata = sc.datasets.pbmc68k_reduced()
    adata.obsm["X_poincare"] = sample_points(np.random.default_rng(0), 700)
    with pytest.raises(ValueError, match="did not write"):
        hd.pp.delaunay_neighbors(adata, key_added="pca")
    hd.pp.delaunay_neighbors(adata)
    assert (adata.obsp["distances"] != adata.obsp["delaunay_distances"]).nnz
    hd.pp.delaunay_neighbors(adata, key_added="neighbors")
    assert not (adata.obsp["distances"] != adata.obsp["delaunay_distances"]).nnz
    assert "Replacing adata.uns['neighbors']" in caplog.text


def test_another_tools_matrices_under_the_default_keys_are_protected():
    adata = hd.datasets.branching(50)
    adata.obsp["delaunay_distances"] = np.eye(50)
    with pytest.raises(ValueError, match=r"obsp\['delaunay_distances'\].*did not write"):
        hd.pp.delaunay_neighbors(adata)
    del adata.obsp["delaunay_distances"]
    adata.uns["delaunay"] = "flattened by a converter"
    hd.pp.delaunay_neighbors(adata)
    assert adata.uns["delaunay"]["distances_key"] == "delaunay_distances"
