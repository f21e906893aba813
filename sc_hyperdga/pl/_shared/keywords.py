"""Validation and subsetting of the keywords passed to scanpy, which receives only the drawn cells."""

from inspect import signature
from typing import Any

import numpy as np
from anndata import AnnData
from matplotlib.cbook import normalize_kwargs
from matplotlib.collections import PathCollection
from matplotlib.colors import is_color_like
from scipy import sparse

from ..._arguments import format_suggestions
from ..._data.accessors import GraphKey
from ..._data.graph_lookup import find_graph
from ..._data.labels import is_misaligned, read_mask
from .scanpy_adapter import import_scanpy_plots

_FIXED_PROJECTION_HINT = "The plot always shows the disk, or a projection onto it. Omit this keyword."
_UNSUPPORTED_KEYWORDS = {
    "basis": "Choose the embedding with use=.",
    "components": _FIXED_PROJECTION_HINT,
    "dimensions": _FIXED_PROJECTION_HINT,
    "projection": _FIXED_PROJECTION_HINT,
    "arrows": "Velocities are not projected onto the disk. Omit this keyword.",
    "scale_factor": "Set the marker area with size=.",
    "c": "Use color=, or na_color= for one colour.",
    "facecolor": "Use color=, or na_color= for one colour.",
}
_PER_CELL_KEYWORDS = "size", "alpha", "linewidth", "edgecolor"


def _is_single_value(value: Any) -> bool:
    return is_color_like(value) or not np.iterable(value) or isinstance(value, str)


def _check_keywords(keywords: dict[str, Any]) -> None:
    parameters = signature(import_scanpy_plots().embedding).parameters
    for name, value in keywords.items():
        if name not in parameters and name not in _UNSUPPORTED_KEYWORDS and not hasattr(PathCollection, f"set_{name}"):
            raise TypeError(f"Neither scanpy nor matplotlib takes {name}=. {format_suggestions(name, parameters)}")
        is_default = name in parameters and isinstance(value, str | bool | None) and value == parameters[name].default
        if name in _UNSUPPORTED_KEYWORDS and not is_default:
            raise TypeError(f"hd.pl.poincare does not take {name}=. {_UNSUPPORTED_KEYWORDS[name]}")
        if name in ("edges_width", "edges_color") and not _is_single_value(value):
            raise ValueError(f"{name} must be one value for all edges.")


def _subset_cell_values(adata: AnnData, cells: np.ndarray, name: str, values: Any) -> np.ndarray:
    if len(values) != adata.n_obs:
        raise ValueError(f"{name} must be one value, or one for each of {adata.n_obs:,} cells, not {len(values):,}.")
    if is_misaligned(adata, values):
        raise ValueError(f"{name} is a Series whose index is not adata.obs_names. Align it: .loc[adata.obs_names].")
    return np.asarray(values)[cells]


def prepare_scanpy_keywords(
    adata: AnnData, cells: np.ndarray, is_colored: bool, user_keywords: dict[str, Any]
) -> dict[str, Any]:
    """Validate `user_keywords`, and subset those that have one value per cell to `cells`."""
    keywords = normalize_kwargs(user_keywords, PathCollection)
    if "s" in keywords:
        keywords["size"] = keywords.pop("s")
    _check_keywords(keywords)

    # scanpy sorts the cells by colour value, and reorders `size` but no other per-cell keyword.
    is_sorted = is_colored and keywords.get("sort_order", True)
    for name in _PER_CELL_KEYWORDS:
        value: Any = keywords.get(name)
        if np.ndim(value) == 0 or (name == "edgecolor" and is_color_like(value)):
            continue
        keywords[name] = _subset_cell_values(adata, cells, name, value)
        if is_sorted and name != "size":
            raise ValueError(
                f"{name} has one value per cell, which scanpy does not sort with the cells. Pass sort_order=False."
            )

    if keywords.get("mask_obs") is not None:
        try:
            keywords["mask_obs"] = read_mask(adata, keywords["mask_obs"])[cells]
        except (TypeError, ValueError) as error:
            raise type(error)(f"mask_obs= is read as a mask, and {error}") from None
    return keywords


def read_edges(adata: AnnData, cells: np.ndarray, neighbors_key: GraphKey | None) -> sparse.csr_matrix:
    """Return the neighbour graph among `cells` as an upper triangular matrix, so that each edge occurs once."""
    try:
        graph = find_graph(adata, neighbors_key, "neighbors_key").read_matrix(adata, "connectivities")
    except KeyError as error:
        raise KeyError(f"edges=True needs the connectivities of a neighbour graph. {error.args[0]}") from None
    subgraph = sparse.csr_matrix(graph)[cells][:, cells]
    return sparse.triu(subgraph + subgraph.T, k=1, format="csr")
