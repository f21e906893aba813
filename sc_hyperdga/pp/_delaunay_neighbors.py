import numpy as np
from anndata import AnnData
from scipy import sparse

from .._data.accessors import EmbeddingKey
from .._data.embeddings import find_embedding, read_points
from .._data.entries import get_tool_result, make_result
from .._data.graph_lookup import DEFAULT_GRAPH, MatrixKind, get_graph, is_graph
from .._data.overwrite import Destination, Out, check_overwrite, resolve_destination
from .._data.provenance import resolve_embedding_id
from .._docs import expand_shared_parameters
from ..delaunay import Graph, build_delaunay_graph

_DEFAULT_KEY = "delaunay"

_MIN_EDGE_LENGTH = 1e-300
"""Keeps the logarithm finite if an edge length rounds to 0."""

_MAX_LOG_RATIO = 3
"""Edges with a higher log length ratio get the connectivity exp(-e³) = 2e-9. Without this limit it would underflow to
0, and disconnect the graph."""


def _compute_connectivities(graph: Graph) -> np.ndarray:
    """Weight each edge of `graph` by its length, relative to the geometric mean of the lengths at its endpoints."""
    log_lengths = np.log(graph.lengths.clip(_MIN_EDGE_LENGTH))
    endpoints = graph.edges.ravel()
    mean_at_site = np.bincount(endpoints, log_lengths.repeat(2)) / np.bincount(endpoints)
    log_ratios = log_lengths - mean_at_site[graph.edges].mean(axis=1)
    return np.exp(-np.exp(log_ratios.clip(None, _MAX_LOG_RATIO)))


def _build_cell_matrices(graph: Graph) -> dict[str, sparse.csr_matrix]:
    """Convert `graph` from sites to cells. A site's first cell gets its edges, and duplicates link to that cell."""
    site_of_cell = graph.site_of_cell
    n_cells = len(site_of_cell)
    first_cells = np.unique(site_of_cell, return_index=True)[1]
    duplicate_cells = np.flatnonzero(first_cells[site_of_cell] != np.arange(n_cells))
    duplicate_edges = np.c_[first_cells[site_of_cell[duplicate_cells]], duplicate_cells]
    cell_edges = np.r_[first_cells[graph.edges], duplicate_edges]
    rows, columns = np.r_[cell_edges, cell_edges[:, ::-1]].T

    def build_symmetric_matrix(values: np.ndarray) -> sparse.csr_matrix:
        return sparse.csr_matrix((np.tile(values, 2), (rows, columns)), (n_cells, n_cells))

    return {
        "distances": build_symmetric_matrix(np.r_[graph.lengths, np.zeros(len(duplicate_edges))]),
        "connectivities": build_symmetric_matrix(np.r_[_compute_connectivities(graph), np.ones(len(duplicate_edges))]),
    }


def _derive_graph_keys(destination: Destination) -> tuple[str, dict[MatrixKind, str]]:
    """Return the keys of `uns` and `obsp` that :func:`scanpy.pp.neighbors` would write for `destination`."""
    key = destination.key or _DEFAULT_KEY
    if key == ("connectivities" if destination.slot else DEFAULT_GRAPH):
        return DEFAULT_GRAPH, {"distances": "distances", "connectivities": "connectivities"}
    return key, {
        "distances": f"{key}_distances",
        "connectivities": key if destination.slot else f"{key}_connectivities",
    }


def _check_graph_overwrite(adata: AnnData, key: str, matrix_keys: dict[MatrixKind, str], is_explicit: bool) -> None:
    """Raise `ValueError` if `key` or `matrix_keys` hold data other than this tool's graph or an explicit target."""
    is_own = get_tool_result(adata.uns, key, "delaunay_neighbors") is not None
    is_replaceable = key == DEFAULT_GRAPH or is_graph(key, adata.uns.get(key))
    check_overwrite(
        adata, "uns", key, is_own=is_own or key == _DEFAULT_KEY, is_replaceable=is_replaceable, is_explicit=is_explicit
    )
    graph = get_graph(adata, key)
    for matrix_key in matrix_keys.values():
        is_listed = matrix_key in graph.matrix_keys.values() if graph else key == DEFAULT_GRAPH
        check_overwrite(
            adata,
            "obsp",
            matrix_key,
            is_own=is_own and is_listed,
            is_replaceable=is_replaceable and is_listed,
            is_explicit=is_explicit,
        )


@expand_shared_parameters
def delaunay_neighbors(
    adata: AnnData,
    *,
    use: EmbeddingKey = "X_poincare",
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> dict[str, sparse.csr_matrix] | None:
    r"""Store the hyperbolic Delaunay graph as :func:`scanpy.pp.neighbors` would, for tools such as Leiden and PAGA.

    An edge of hyperbolic length :math:`d` has the connectivity :math:`\exp(-d / \sqrt{\ell_u \ell_v})`, but at least
    2e-9, where :math:`\ell` is the geometric mean of the edge lengths at each endpoint. Among coincident cells, the
    first has the edges of their site, and the others are linked to it at distance 0.

    Parameters
    ----------
    {adata}
    {use}
    {n_jobs}
    key_added
        Instead of an accessor in `out`: the name that replaces `"delaunay"` in the keys below. `"neighbors"` replaces
        the graph that scanpy reads by default.
    out
        `True` returns the two matrices instead of writing anything. As in scanpy, ``A.obsp["k"]`` or `"obsp.k"` writes
        ``uns["k"]``, ``obsp["k"]`` and ``obsp["k_distances"]``, and `"obsp.connectivities"` replaces the default graph.

    Returns
    -------
    Writes ``uns["delaunay"]``, ``obsp["delaunay_distances"]`` and ``obsp["delaunay_connectivities"]``. Pass
    ``use="obsp.delaunay_connectivities"`` to scanpy's tools.

    Examples
    --------
    >>> adata = hd.datasets.branching(100)
    >>> hd.pp.delaunay_neighbors(adata)
    >>> adata.obsp["delaunay_distances"].shape
    (100, 100)
    """
    destination = resolve_destination(adata, ("obsp",), key_added=key_added, out=out)
    use = find_embedding(adata, use)
    key, matrix_keys = _derive_graph_keys(destination)
    cells = np.arange(adata.n_obs)
    points = read_points(adata, use, cells)
    embedding_id = resolve_embedding_id(adata, use, [cells])
    if not destination.is_returned:
        _check_graph_overwrite(adata, key, matrix_keys, destination.key is not None)
    matrices = _build_cell_matrices(build_delaunay_graph(points, n_jobs))
    if destination.is_returned:
        return matrices
    n_neighbors = 1 + round(matrices["distances"].nnz / adata.n_obs)  # scanpy counts the cell itself
    params = {
        "n_neighbors": n_neighbors,
        "method": "delaunay",
        "metric": "poincare",
        "use_rep": use,
        "map": embedding_id,
    }
    adata.uns[key] = make_result(
        "delaunay_neighbors", params, **{f"{kind}_key": matrix_key for kind, matrix_key in matrix_keys.items()}
    )
    for kind, matrix_key in matrix_keys.items():
        adata.obsp[matrix_key] = matrices[kind]
    return None
