"""The real experiments, prepared with scanpy's standard workflow."""

import warnings
from functools import cache

import anndata as ad
import scanpy as sc
from sklearn.neighbors import kneighbors_graph


def add_neighbor_graph(adata):
    """Store what `sc.pp.neighbors` would, without its compile time."""
    adata.obsp["distances"] = kneighbors_graph(adata.obsm["X_pca"], min(14, adata.n_obs - 1), mode="distance")
    adata.uns["neighbors"] = {"distances_key": "distances", "params": {"use_rep": "X_pca", "n_neighbors": 15}}
    return adata


def load_expression(data_directory, name):
    """Load normalised expression and its PCs. COVID has only fixed coordinates, in `X`."""
    with warnings.catch_warnings(action="ignore"):
        adata = ad.read_h5ad(data_directory / "data" / f"{name}.h5ad")
        if name != "covid":
            sc.pp.normalize_total(adata)
            sc.pp.log1p(adata)
            sc.pp.highly_variable_genes(adata, n_top_genes=2000)
            sc.pp.pca(adata, n_comps=30)
    return adata


@cache
def _prepare_experiment(data_directory, name):
    adata = load_expression(data_directory, name)
    return add_neighbor_graph(ad.AnnData(obs=adata.obs, obsm={"X_pca": adata.obsm.get("X_pca", adata.X)}))


def load_experiment(data_directory, name):
    """Load the labels, the PCs and their neighbour graph."""
    return _prepare_experiment(data_directory, name).copy()
