from typing import Any

import numpy as np
from anndata import AnnData

from .._arguments import Seed, check_integer, get_storable_seed
from .._data.accessors import GraphKey
from .._data.cell_reference import CellReference, find_referenced_cells
from .._data.embedding_writer import (
    check_metadata_overwrite,
    hash_matrix,
    is_own_embedding,
    make_fingerprint,
    make_id_column,
    make_identity_entries,
    store_embedding,
)
from .._data.entries import get_tool_result, make_result
from .._data.fingerprint import select_least_hashes
from .._data.graph_lookup import find_graph
from .._data.labels import format_label
from .._data.neighbors import read_neighbors
from .._data.overwrite import Out, check_overwrite, resolve_destination
from .._data.provenance import DEFAULT_EMBEDDING, derive_keys
from .._docs import expand_shared_parameters
from .._parallel import resolve_n_jobs
from ..embedding import embed_graph
from ..geometry import distance, move_to_origin
from ..geometry._points import MAX_DIMENSIONS
from ..geometry._space import find_central_point


@expand_shared_parameters
def poincare(
    adata: AnnData,
    *,
    n_components: int = 2,
    root: CellReference | None = None,
    use: GraphKey | None = None,
    neighbors_key: str | None = None,
    rng: Seed = 0,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> np.ndarray | None:
    r"""Embed the neighbour graph in the Poincaré ball. Run it after :func:`scanpy.pp.neighbors`, as you would UMAP.

    Hyperbolic distances are fitted to :math:`g^{1.33}`, where :math:`g` is the length of the shortest path in the
    graph. Then t-SNE iterations move each cell towards its neighbours, while a weak spring anchors it to that layout.
    :doc:`/embedding` describes the method and credits its sources.

    Separately computed embeddings have unrelated coordinate frames, so jointly embed all cells that you will compare,
    or add them with :func:`ingest`. Each embedding is scaled to its data: distances are not comparable between
    embeddings.

    Parameters
    ----------
    {adata}
    n_components
        The dimension of the ball.
    root
        The cell to move to the origin: its name or index, or `(column, group)` for a central cell of that group. By
        default, the centroid of all cells.
    use
        The neighbour graph, named by either of its matrices as in scanpy, such as ``A.obsp["k"]`` or `"obsp.k"`. By
        default, the graph that :func:`scanpy.pp.neighbors` writes under its default keys.
    neighbors_key
        Instead of `use`: the graph's key of `uns`.
    {rng}
    {n_jobs}
    {key_added}
    {out: embedding}

    Returns
    -------
    Writes ``obsm["X_poincare"]``, its :ref:`fingerprint <provenance>` in ``obsm["poincare_fingerprint"]``, its ID in
    ``obs["poincare_map"]``, the parameters in ``uns["poincare"]`` and, with `root`, each cell's distance from the root
    in ``obs["poincare_radius"]``, a pseudotime. With ``out="obsm.X_tree"`` these are ``obsm["X_tree"]``,
    ``obsm["tree_fingerprint"]``, ``obs["tree_map"]``, ``uns["X_tree"]`` and ``obs["tree_radius"]``. Results from a
    previous embedding under the same key become stale, and must be recomputed.

    Examples
    --------
    >>> import scanpy as sc
    >>> adata = sc.datasets.pbmc68k_reduced()
    >>> hd.tl.poincare(adata, root=("bulk_labels", "CD34+"))
    >>> adata.obs.groupby("bulk_labels", observed=True)["poincare_radius"].mean().idxmin()
    'CD34+'
    """
    check_integer("n_components", n_components, 1, MAX_DIMENSIONS)
    resolve_n_jobs(n_jobs)
    destination = resolve_destination(adata, ("obsm",), key_added=key_added, out=out)
    if use is not None and neighbors_key is not None:
        raise TypeError(f"use={use!r} and neighbors_key={neighbors_key!r} both name a graph. Omit neighbors_key.")
    graph_entry = find_graph(adata, use or neighbors_key or None, "use")
    params: dict[str, Any] = {
        "n_components": n_components,
        "neighbors_key": graph_entry.key,
        "rng": get_storable_seed(rng),
    }
    key = destination.key or DEFAULT_EMBEDDING
    keys = derive_keys(key)
    root_cells = None if root is None else find_referenced_cells(adata, root, "root")
    graph = read_neighbors(adata, graph_entry)
    if not destination.is_returned:
        check_metadata_overwrite(adata, key, [] if root is None else [keys.radius])
        is_own = is_own_embedding(adata, key, get_tool_result(adata.uns, keys.record, "poincare"))
        check_overwrite(
            adata,
            "obsm",
            key,
            is_own=is_own,
            is_replaceable=key == DEFAULT_EMBEDDING,
            is_explicit=destination.key is not None,
        )

    points = embed_graph(graph.distances, graph.features, n_components, rng, n_jobs)
    if root_cells is not None:
        points = move_to_origin(points, find_central_point(points[root_cells]))
        root_labels = root if isinstance(root, tuple | list) else adata.obs_names[root_cells]
        params["root"] = ": ".join(map(format_label, root_labels))
    if destination.is_returned:
        return points

    point_hashes = hash_matrix(points)
    record = make_result("poincare", params | graph.params, **make_identity_entries(point_hashes))
    source_hashes = None
    if graph.source:
        source_hashes = hash_matrix(graph.source.get_matrix(adata))
        record["source_hashes"] = select_least_hashes(source_hashes)
    columns = {keys.id: make_id_column(record["name"], adata.n_obs)}
    if root is not None:
        columns[keys.radius] = distance(points, np.zeros(n_components))
    store_embedding(adata, key, points, record, make_fingerprint(adata, point_hashes, source_hashes), columns)
    return None
