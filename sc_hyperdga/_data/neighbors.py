"""Reading a neighbour graph, and validating it against its input representation."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from anndata import AnnData
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from .._log import logger
from ..embedding import Features
from ..embedding.graph_validation import (
    GraphDiagnostics,
    diagnose_graph,
    drop_pruned_edges,
    estimate_component_overlap,
    find_exact_match,
    transform_for_metric,
)
from .graph_lookup import GraphEntry, get_graph
from .provenance import get_verified_source, read_original_record
from .source import Representation, list_candidate_sources, read_dense_rows

_MAX_DENSITY = 0.9
"""A matrix that stores a larger fraction of all pairwise distances was not reduced to nearest neighbours."""
_DEFAULT_NEIGHBOR_COUNT = 15
_ROUNDING_TOLERANCE = 1e-5
"""The maximum amount by which rounding takes a single-precision cosine distance below 0."""

_MIN_CORRELATION = -0.15
"""Similarities correlate about -0.5 with true lengths, and unrelated values 0 ± 0.03."""
_MIN_TRUSTED_CORRELATION = 0.3
"""Above this correlation, the input representation is trusted to determine which cells should be neighbours."""
_MAX_CLOSER_FRACTION = 0.2
"""Almost no cell is closer than a true nearest neighbour, whereas half of all cells are closer than a random one."""
_MIN_EXACT_CORRELATION = 0.95
_MAX_OVERLAP = 0.1
_MAX_OVERLAP_IF_EXACT = 0.005
"""In an exact kNN graph no cell of another component is closer. With another metric or recomputed PCs, a few are."""


class NeighborGraph(NamedTuple):
    """Validated distances in canonical form, their exact `source`, and `features` that at least approximate them."""

    distances: sparse.csr_array
    source: Representation | None
    features: Features | None
    params: dict[str, Any]
    """The graph's parameters, which the record of an embedding stores."""


def _keep_nearest_neighbors(graph: sparse.csr_array, k: int) -> sparse.csr_array:
    """Keep the `k` smallest entries of each row of `graph`."""
    row_entries = []
    for start, end in zip(graph.indptr[:-1], graph.indptr[1:], strict=True):
        lengths = graph.data[start:end]
        nearest = np.argpartition(lengths, k)[:k] if len(lengths) > k else np.arange(len(lengths))
        row_entries.append(start + np.sort(nearest))
    entries = np.concatenate(row_entries)
    indptr = np.cumsum([0, *map(len, row_entries)])
    return sparse.csr_array((graph.data[entries], graph.indices[entries], indptr), graph.shape)


def _drop_self_loops(graph: sparse.csr_array) -> sparse.csr_array:
    coo = graph.tocoo()
    is_edge = coo.row != coo.col
    return sparse.csr_array((coo.data[is_edge].clip(0), (coo.row[is_edge], coo.col[is_edge])), graph.shape)


def _read_distances(adata: AnnData, entry: GraphEntry, hint: str) -> tuple[sparse.csr_array, bool]:
    """Return the distances in canonical form, and whether the stored matrix had its maximum on the diagonal."""
    graph = entry.read_matrix(adata, "distances")
    matrix_key = entry.matrix_keys["distances"]
    if adata.n_obs < 2 or not (np.isfinite(graph.data) & (graph.data > -_ROUNDING_TOLERANCE)).all():
        raise ValueError(f"adata.obsp[{matrix_key!r}] must contain finite distances between two or more cells. {hint}")

    diagonal = graph.diagonal()
    has_max_on_diagonal = diagonal.min() > _ROUNDING_TOLERANCE and diagonal.min() >= graph.data.max()
    if graph.nnz > _MAX_DENSITY * adata.n_obs * (adata.n_obs - 1):
        graph = _keep_nearest_neighbors(graph, entry.params.get("n_neighbors", _DEFAULT_NEIGHBOR_COUNT) - 1)
    return _drop_self_loops(graph), has_max_on_diagonal


class _SourceFit(NamedTuple):
    source: Representation
    features: Features
    diagnostics: GraphDiagnostics


def _find_best_source(adata: AnnData, params: Mapping[str, Any], graph: sparse.csr_array) -> _SourceFit | None:
    fits = []
    for source in list_candidate_sources(adata, params):
        matrix = source.get_matrix(adata)
        if matrix is not None:
            features = transform_for_metric(partial(read_dense_rows, matrix), params.get("metric"))
            fits.append(_SourceFit(source.resolve_key(adata), features, diagnose_graph(graph, features)))
    return max(fits, key=lambda fit: round(fit.diagnostics.correlation, 3), default=None)


def read_neighbors(adata: AnnData, entry: GraphEntry) -> NeighborGraph:
    """Read the graph of `entry`, and validate it against its input representation on a sample of the cells."""
    location = f"adata.obsp[{entry.matrix_keys['distances']!r}]"
    hint = f"Run `del adata.uns[{entry.key!r}], {location}`, and then sc.pp.neighbors on all cells together."
    params = entry.params
    graph, has_max_on_diagonal = _read_distances(adata, entry, hint)

    fit = _find_best_source(adata, params, graph)
    correlation = fit.diagnostics.correlation if fit else 0
    if correlation < _MIN_CORRELATION or (has_max_on_diagonal and correlation < _MIN_TRUSTED_CORRELATION):
        raise ValueError(
            f"{location} contains similarities, as files converted from Seurat do, and not distances: its values are "
            f"largest for the closest cells. {hint}"
        )
    if fit and fit.diagnostics.closer_fraction > _MAX_CLOSER_FRACTION:
        if fit.source.key != "X" and "use_rep" in params:
            raise ValueError(f"Neighbours in {location} are not close in their use_rep, {fit.source}. {hint}")
        fit = None  # the representation was inferred without `use_rep`, or the genes have changed

    graph = (
        drop_pruned_edges(graph, fit.features, fit.diagnostics.median_edge_length) if fit else graph.multiply(graph > 0)
    )
    n_components, component = connected_components(graph, directed=False)
    if n_components > 1 and fit is None:
        required = " or ".join(repr(source.layer or source.key) for source in list_candidate_sources(adata, params))
        raise KeyError(
            f"The neighbour graph is disconnected, and connecting it requires {required or 'the one representation'} "
            f"from which it was computed. Restore that, or recompute the graph with use= or more neighbours. {hint}"
        )
    graph_params: dict[str, Any] = {"batch_balanced": "bbknn" in params or "neighbors_within_batch" in params}
    if fit is None:
        return NeighborGraph(graph, None, None, graph_params)
    max_overlap = _MAX_OVERLAP_IF_EXACT if correlation > _MIN_EXACT_CORRELATION else _MAX_OVERLAP
    if (
        n_components > 1
        and correlation > _MIN_TRUSTED_CORRELATION
        and estimate_component_overlap(graph, component, fit.features) > max_overlap
    ):
        raise ValueError(
            f"{location} has {n_components:,} connected components that overlap in {fit.source}, as when per-sample "
            f"graphs are concatenated. An embedding would separate these components. {hint}"
        )
    match = find_exact_match(graph, partial(read_dense_rows, fit.source.get_matrix(adata)), params.get("metric"))
    if match is None or (match.n_columns and fit.source.key == "X"):
        return NeighborGraph(graph, None, fit.features, graph_params)
    source = fit.source._replace(n_pcs=match.n_columns or fit.source.n_pcs)
    metric = match.metric if isinstance(match.metric, str) else None
    return NeighborGraph(graph, source, fit.features, graph_params | source.params | {"metric": metric})


def get_verified_graph(adata: AnnData, use: str, cells: np.ndarray) -> sparse.csr_array | None:
    """Return the adjacency matrix of the graph that ``obsm[use]`` embeds, or `None` if it is missing or changed."""
    record = read_original_record(adata, use)
    params = record["params"]
    entry = get_graph(adata, params.get("neighbors_key"))
    if entry is None:
        return None
    try:
        graph = read_neighbors(adata, entry)
        source = get_verified_source(adata, use, cells) if "source_hashes" in record else None
    except (KeyError, ValueError) as error:
        reason = error.args[0].split(". ")[0]
    else:
        # Earlier releases record no `source_hashes`, and no `batch_balanced` without a `source`.
        is_verifiable = source is not None or ("source" not in params and "batch_balanced" in params)
        expected = source and source.resolve_key(adata), params.get("batch_balanced")
        if not is_verifiable or (graph.source, graph.params["batch_balanced"]) == expected:
            return graph.distances > 0  # an explicit 0 connects duplicates, which have the same neighbours anyway
        reason = "It was recomputed from another representation, or with another method"
    logger.warning(
        f"Using the Delaunay graph, because the neighbour graph may not be that of adata.obsm[{use!r}]. {reason}."
    )
    return None
