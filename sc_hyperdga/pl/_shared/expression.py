"""Lookup of gene expression values, by the same rules as in scanpy's plots."""

from typing import Any

import numpy as np
from anndata import AnnData

from ..._arguments import format_suggestions
from ..._data.labels import load_table
from .color_keys import GeneSource


def _list_genes(data: Any, gene_symbols: str | None) -> np.ndarray:
    """List the gene names of `data`, an AnnData or its `raw`. The array is empty if `var` lacks `gene_symbols`."""
    if gene_symbols is None:
        return np.asarray(data.var_names)
    if gene_symbols not in data.var.columns:
        return np.array([], object)
    return load_table(data.var[[gene_symbols]])[gene_symbols].to_numpy(object, na_value=None)


def _get_matrix(data: Any, gene: str, layer: str | None) -> Any:
    layers = [name for name in getattr(data, "layers", None) or [] if name is not None]
    if layer is not None:
        if layer not in layers:
            raise KeyError(f"layer={layer!r} is not in adata.layers. {format_suggestions(layer, layers)}")
        return data.layers[layer]
    if (matrix := data.X) is None:
        hint = f"Choose one of {layers} with layer=" if layers else "Store its values in a column of adata.obs"
        raise ValueError(f"There is no matrix adata.X to read the gene {gene!r} from. {hint}.")
    return matrix


def read_expression(adata: AnnData, gene: str, gene_source: GeneSource) -> np.ndarray:
    """Read the expression of `gene` in each cell from the matrix that `gene_source` selects."""
    layer, use_raw, gene_symbols = gene_source
    raw = getattr(adata, "raw", None)  # a MuData has none
    if use_raw is None:
        use_raw = raw is not None and layer is None
    if use_raw and raw is None:
        raise ValueError("use_raw=True, but adata.raw is not set.")
    if use_raw and layer is not None:
        raise ValueError("use_raw=True and layer= select different matrices. Pass only one of them.")

    data: Any = raw if use_raw else adata
    genes = _list_genes(data, gene_symbols)
    gene_indices = np.flatnonzero(genes == gene)
    if not len(gene_indices):
        if use_raw and gene in _list_genes(adata, gene_symbols):
            raise KeyError(f"The gene {gene!r} is in adata.var, but not in adata.raw. Pass use_raw=False.")
        if gene_symbols is not None and gene_symbols not in data.var.columns:
            raise KeyError(
                f"gene_symbols={gene_symbols!r} is not a column of var. "
                f"{format_suggestions(gene_symbols, data.var.columns)}"
            )
        for column, values in load_table(data.var).items():
            if values.isin([gene]).any():
                raise KeyError(f"{gene!r} is not a gene name, but is in var[{column!r}]. Pass gene_symbols={column!r}.")
        raise KeyError(
            f"{gene!r} is neither a column of adata.obs nor a gene. "
            f"{format_suggestions(gene, [*adata.obs.columns, *genes])}"
        )
    if len(gene_indices) > 1:
        hint = "Run adata.var_names_make_unique() first."
        if gene_symbols is not None:
            hint = f"Choose one of {list(data.var_names[gene_indices])}, without gene_symbols=."
        raise ValueError(f"Multiple genes are named {gene!r}. {hint}")
    return AnnData(_get_matrix(data, gene, layer)[:, gene_indices]).to_memory().to_df().iloc[:, 0].to_numpy()
