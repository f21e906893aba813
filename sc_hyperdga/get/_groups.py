import math
from collections.abc import Hashable
from copy import deepcopy
from typing import cast

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from .._arguments import check_integer
from .._data.accessors import ColumnKey, ResultKey
from .._data.entries import Result, load_value
from .._data.labels import Label, is_annotated, read_column
from .._data.provenance import derive_keys
from .._data.results import QUANTITIES, ResultContainer, find_quantity
from .._log import logger
from ._group_metadata import GroupMembers, find_members, find_varying_group, read_group_metadata
from ._matrix import get_stratum_index

_DISSIMILARITIES = [
    "adjusted",
    "hyperdga",
    "effect",
    *(name for name, quantity in QUANTITIES.items() if quantity.is_distance),
]

_MIN_LENGTH_FRACTION = 0.01
"""The minimum edge length, as a fraction of the median positive value. In a sparse graph, length 0 means no edge."""

_MIN_CONNECTIVITY = 0.01
"""UMAP drops edges below 0.005 times the maximum connectivity, which could disconnect the graph."""

_MIN_DEFAULT_NEIGHBORS = 5
_MAX_DEFAULT_NEIGHBORS = 15
"""scanpy's default. With a few dozen groups it would connect nearly all pairs, and hide the clusters."""

_MAX_LOGGED_NAMES = 5


def _read_symmetric_matrix(result: Result, value: str, stratum: Label | None) -> np.ndarray:
    """Read the matrix `value` of `stratum` for all pairs of groups, symmetrised and with a zero diagonal."""
    if result["params"].get("rest") or set(result["groups"]) - set(result["references"]):
        raise ValueError(
            f"hd.get.groups requires all pairs of groups. Run hd.tl.{result['params']['tool']} without reference=."
        )
    columns = pd.Index(result["references"]).get_indexer(result["groups"])
    values = np.array(result[value][get_stratum_index(result, stratum)][:, columns], float)
    np.fill_diagonal(values, 0)
    return (values + values.T) / 2


def _select_complete_groups(values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return a mask of the groups among which all `values` are finite.

    Repeatedly drop the group with the most non-finite values. Ties drop the group with the lowest of `sizes`.
    """
    is_missing = ~np.isfinite(values)
    n_missing = is_missing.sum(axis=1)
    is_retained = np.ones(len(values), bool)
    while n_missing[is_retained].any():
        dropped_index = np.lexsort((-sizes, n_missing, is_retained))[-1]
        is_retained[dropped_index] = False
        n_missing -= is_missing[dropped_index]
    return is_retained


def _build_neighbor_graph(values: np.ndarray, n_neighbors: int) -> dict[str, sparse.csr_matrix]:
    """Link each group to its `n_neighbors - 1` nearest, and add the minimum spanning tree to connect the graph."""
    positive_values = values[values > 0]
    lengths = values.clip(_MIN_LENGTH_FRACTION * np.median(positive_values) if positive_values.size else 1)
    order = np.where(np.eye(len(values), dtype=bool), np.inf, values).argsort(axis=1, kind="stable")
    is_edge = np.zeros(values.shape, bool)
    np.put_along_axis(is_edge, order[:, : n_neighbors - 1], True, axis=1)
    bandwidths = (lengths * is_edge).max(axis=1)

    is_tree_edge = minimum_spanning_tree(sparse.csr_array(np.triu(lengths, 1))).toarray() > 0
    is_edge |= (is_tree_edge | is_tree_edge.T) & ~is_edge.T
    weights = np.exp(-(lengths**2) / np.outer(bandwidths, bandwidths)).clip(_MIN_CONNECTIVITY)
    return {
        "distances": sparse.csr_matrix(lengths * is_edge),
        "connectivities": sparse.csr_matrix(weights * (is_edge | is_edge.T)),
    }


def _list_metadata_columns(members: GroupMembers) -> list[str]:
    """List the columns that are constant within each group, except embedding IDs, which apply only to the cells."""
    adata = members.adata
    embedding_id_columns = {derive_keys(key).id for key in adata.obsm}
    names = pd.Index(adata.obs.columns).drop_duplicates(keep=False)
    columns = [name for name in names if isinstance(name, str) and name not in embedding_id_columns]
    hashable_columns = [name for name in columns if _has_hashable_values(read_column(adata, name))]
    return [name for name in hashable_columns if find_varying_group(members, name) is None]


def _has_hashable_values(values: pd.Series) -> bool:
    return values.dtype != object or all(isinstance(value, Hashable) for value in values)


def _copy_group_metadata(members: GroupMembers, target: AnnData) -> None:
    """Copy the group metadata of `members` to ``target.obs``, and its colours to ``target.uns``."""
    for column in _list_metadata_columns(members):
        target.obs[column] = read_group_metadata(members, column).array
        if (colors_key := f"{column}_colors") in members.adata.uns:
            target.uns[colors_key] = deepcopy(load_value(members.adata.uns[colors_key]))


def groups(
    adata: ResultContainer,
    value: str,
    *,
    groupby: ColumnKey | None = None,
    key: ResultKey | None = None,
    stratum: Label | None = None,
    n_neighbors: int | None = None,
) -> AnnData:
    """Get an AnnData with a row for each group, such as each patient, and a stored matrix as its neighbour graph.

    :func:`~sc_hyperdga.tl.poincare`, :func:`scanpy.tl.umap` and :func:`scanpy.tl.leiden` run on it directly.

    Each group is linked to its nearest neighbours, and a minimum spanning tree keeps the graph connected. No edge is
    shorter than 1% of the median positive value, since estimates for similar groups can be negative. The group with the
    most NaN values is dropped repeatedly, until no value is missing. Dropped groups are logged.

    Raises `ValueError` if cells were relabelled or removed since the result was stored. Rerun its tool in that case.

    Parameters
    ----------
    adata, groupby, key, stratum
        The result, as for :func:`~sc_hyperdga.get.matrix`. It must hold all pairs of its groups.
    value
        A distance such as `"energy"` or `"wasserstein"`, or else `"effect"`, `"adjusted"` or `"hyperdga"`. The two
        directions of the KL divergence are averaged.
    n_neighbors
        The size of a neighbourhood, including the group itself. By default, the square root of the number of groups,
        clipped to between 5 and 15.

    Returns
    -------
    An AnnData without genes. Its `obs` has `n_cells`, and each column that is constant within every group. Its `obsp`
    has the graph's `distances` and `connectivities`, and the full matrix under the key `value`.

    Examples
    --------
    >>> adata = hd.datasets.branching()
    >>> hd.tl.hyper_baselines(adata, "cell_type", metrics="energy")
    >>> types = hd.get.groups(adata, "energy")
    >>> hd.tl.poincare(types)
    >>> types.obsm["X_poincare"].shape
    (7, 2)
    """
    if value in {*QUANTITIES, "n_a", "n_b"} - {*_DISSIMILARITIES}:
        raise ValueError(f"value={value!r} is not a dissimilarity between groups. Choose one of {_DISSIMILARITIES}.")
    if n_neighbors is not None:
        check_integer("n_neighbors", n_neighbors, 2)
    result = find_quantity(adata, value, groupby, key)
    values = _read_symmetric_matrix(result, value, stratum)
    sizes = np.asarray(result["n_a"][get_stratum_index(result, stratum)][:, 0], int)
    all_names = np.array(result["groups"], object)

    is_retained = _select_complete_groups(values, sizes)
    if is_retained.sum() < 2:
        raise ValueError(f"{value!r} is NaN for all pairs. Choose another value, or compare larger groups.")
    if not is_retained.all():
        dropped_names = all_names[~is_retained].tolist()
        logger.warning(
            f"Dropped {len(dropped_names):,} of {len(is_retained):,} groups, for which {value!r} is NaN: "
            f"{', '.join(map(repr, dropped_names[:_MAX_LOGGED_NAMES]))}"
            f"{', …' if len(dropped_names) > _MAX_LOGGED_NAMES else '.'}"
        )
    names = all_names[is_retained].tolist()
    values = values[np.ix_(is_retained, is_retained)]
    if n_neighbors is None:
        n_neighbors = min(max(math.isqrt(len(names)), _MIN_DEFAULT_NEIGHBORS), _MAX_DEFAULT_NEIGHBORS)
    n_neighbors = min(n_neighbors, len(names))

    group_adata = AnnData(
        obs=pd.DataFrame(index=names), obsp={**_build_neighbor_graph(values, n_neighbors), value: values}
    )
    column = result["params"].get("groupby")
    if is_annotated(adata) and column in cast(AnnData, adata).obs.columns:
        _copy_group_metadata(find_members(adata, result, column, names, stratum), group_adata)
    group_adata.obs["n_cells"] = sizes[is_retained]
    group_adata.uns["neighbors"] = {
        "distances_key": "distances",
        "connectivities_key": "connectivities",
        "params": {"n_neighbors": n_neighbors, "method": "gauss", "metric": "precomputed", "use_rep": "X"},
    }
    return group_adata
