"""Reading embeddings from `obsm`, whether stored as arrays or as data frames, in memory or lazily."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import format_suggestions
from ..geometry import check_points
from ..geometry._points import read_coordinates
from .accessors import EmbeddingKey, resolve_key
from .entries import make_default_key
from .labels import check_annotated, load_table

_EUCLIDEAN_KEY_PATTERN = re.compile(r"(X_)?(pca|pca_harmony|umap|tsne|diffmap|phate|draw_graph_\w+)")
"""The keys under which scanpy stores Euclidean embeddings."""


def list_key_aliases(key: str) -> list[str]:
    """List the keys of `obsm` that `key` may refer to: scanpy writes them with or without `X_`."""
    return [key, f"X_{key}", key.removeprefix("X_")]


def find_embedding(adata: AnnData, use: EmbeddingKey) -> str:
    """Return the key of `obsm` that `use` refers to. Raise `KeyError` if there is none."""
    check_annotated(adata)
    name = resolve_key(use, "use", "obsm", adata.obsm)
    for key in list_key_aliases(name):
        if key in adata.obsm:
            return key
    raise KeyError(
        f"adata.obsm has no {name!r}. {format_suggestions(name, adata.obsm)} Pass a key as use=, compute a "
        "hyperbolic embedding with hd.tl.poincare, or convert one with hd.pp.to_poincare."
    )


def read_embedding(adata: AnnData, key: str) -> Any:
    """Return ``obsm[key]`` as an array-like, converting a data frame to a float array."""
    values = adata.obsm[key]
    if hasattr(values, "columns"):  # a data frame, which may be lazy
        return load_table(values).to_numpy(float, na_value=np.nan)
    return values


def make_cell_name_getter(adata: AnnData, cells: np.ndarray) -> Callable[[int], str]:
    """Return a function that maps an index into `cells` to the name of that cell."""
    return lambda row: str(adata.obs_names[cells[row]])


def read_points(adata: AnnData, use: EmbeddingKey, cells: np.ndarray) -> np.ndarray:
    """Read the rows `cells` of the embedding `use`, and validate that they are points of the Poincaré ball."""
    key = find_embedding(adata, use)
    name = f"adata.obsm[{key!r}]"
    points = read_coordinates(read_embedding(adata, key), name).take(cells, axis=0)
    points = check_points(points, name=name, row_name=make_cell_name_getter(adata, cells))
    if _EUCLIDEAN_KEY_PATTERN.fullmatch(key) and make_default_key("to_poincare", key) not in adata.uns:
        raise ValueError(
            f"{name} is one of scanpy's Euclidean embeddings, so it is not in the Poincaré ball despite norms < 1. "
            "Compute an embedding with hd.tl.poincare. If this one is hyperbolic, convert it with hd.pp.to_poincare."
        )
    return points
