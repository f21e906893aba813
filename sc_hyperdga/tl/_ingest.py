from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .._data.accessors import ColumnKey, EmbeddingKey, SourceKey
from .._data.embedding_writer import (
    check_metadata_overwrite,
    hash_matrix,
    is_own_embedding,
    make_fingerprint,
    make_id_column,
    make_identity_entries,
    store_embedding,
)
from .._data.embeddings import find_embedding, read_points
from .._data.entries import Result, get_tool_result, make_result
from .._data.graph_lookup import DEFAULT_GRAPH, get_graph
from .._data.labels import check_annotated, read_column, resolve_column, to_list
from .._data.neighbors import read_neighbors
from .._data.overwrite import Out, check_overwrite, resolve_destination
from .._data.provenance import (
    DEFAULT_EMBEDDING,
    derive_keys,
    get_verified_source,
    read_fingerprint,
    read_ids,
    read_original_record,
    resolve_embedding_id,
)
from .._data.source import Representation
from .._docs import expand_shared_parameters
from .._log import logger
from .._parallel import resolve_n_jobs, split_cells
from .._query import PCA_KEYS, project_query
from ..embedding import Placement, place_cells
from ..embedding.graph_validation import transform_for_metric
from ..geometry import distance

_SUPPORTED_METRICS = ("euclidean", "l2", "sqeuclidean", "cosine", "angular", "correlation")


def _find_source(reference: AnnData, use: str, params: dict[str, Any]) -> Representation:
    source = get_verified_source(reference, use, np.arange(reference.n_obs))
    if source is None and (graph := get_graph(reference, params.get("neighbors_key"))):  # format 1 records no source
        source = read_neighbors(reference, graph).source
    if source is None:
        raise ValueError(
            f"The input representation of reference.obsm[{use!r}] is unknown, as for another tool's embedding. Pass it "
            "as source=: a key of obsm, or 'X'."
        )
    return source


def _check_query_overwrite(
    query: AnnData, key: str, is_explicit: bool, written_columns: list[str], transferred_columns: Iterable[str]
) -> dict[str, Any]:
    """Raise `ValueError` if ingesting would replace user data. Return the parameters of a previous `ingest`."""
    check_metadata_overwrite(query, key, written_columns)
    record = get_tool_result(query.uns, derive_keys(key).record, "poincare")
    previous_params = record["params"] if record and "neighbors_key" not in record["params"] else {}
    is_own = is_own_embedding(query, key, record)
    fingerprint = read_fingerprint(query, derive_keys(key).fingerprint)
    is_ingested = bool(fingerprint.is_placed.all() if fingerprint else previous_params)
    is_replaceable = is_own or key == DEFAULT_EMBEDDING
    check_overwrite(
        query, "obsm", key, is_own=is_own and is_ingested, is_replaceable=is_replaceable, is_explicit=is_explicit
    )
    for column in transferred_columns:
        if column in query.obs.columns and column not in to_list(previous_params.get("transferred", [])):
            raise ValueError(
                f"The query already has adata.obs[{column!r}], which the reference's column would replace. Rename or "
                "delete it first, or omit it from obs=."
            )
    return previous_params


def _make_record(
    params: dict[str, Any], embedding_id: str | None, point_hashes: np.ndarray, reference_points: np.ndarray
) -> Result:
    """Build the `uns` record. `parts` keys the hashes of query and reference by ID, so `concat` can merge records."""
    query_identity = make_identity_entries(point_hashes)
    parts = {
        part["name"]: part["least_hashes"]
        for part in (query_identity, make_identity_entries(hash_matrix(reference_points)))
    }
    return make_result("poincare", params, name=embedding_id, least_hashes=query_identity["least_hashes"], parts=parts)


def _resolve_metric(reference: AnnData, params: dict[str, Any]) -> str:
    graph = get_graph(reference, params.get("neighbors_key", DEFAULT_GRAPH))
    metric = params.get("metric") or (graph.params if graph else {}).get("metric", "euclidean")
    if metric in _SUPPORTED_METRICS:
        return metric
    logger.warning(f"Finding neighbours by Euclidean distance, because metric={metric!r} is not supported.")
    return "euclidean"


def _transfer_column(values: pd.Series, placement: Placement) -> Any:
    """Transfer `values` by weighted mean if they are floats, and else by weighted vote. Missing values get weight 0."""
    weights = placement.weights * values.notna().to_numpy()[placement.neighbors]
    if pd.api.types.is_float_dtype(values):
        weight_sums = weights.sum(axis=1)
        weighted_sums = (weights * values.to_numpy(float, na_value=0)[placement.neighbors]).sum(axis=1)
        return weighted_sums / np.where(weight_sums > 0, weight_sums, np.nan)
    codes = pd.factorize(values)[0][placement.neighbors]
    votes = np.column_stack([(weights * (codes == code[:, None])).sum(axis=1) for code in codes.T])
    return values.array.take(placement.neighbors[np.arange(len(votes)), votes.argmax(axis=1)])


@expand_shared_parameters
def ingest(
    adata: AnnData,
    reference: AnnData,
    *,
    obs: ColumnKey | Iterable[ColumnKey] | None = None,
    use: EmbeddingKey = DEFAULT_EMBEDDING,
    source: SourceKey | None = None,
    n_jobs: int | None = None,
    key_added: str | None = None,
    out: Out = False,
) -> np.ndarray | None:
    """Place new cells in the fixed embedding of a reference, and transfer the reference's annotations.

    Each query cell is projected into the input representation of the embedding, and placed among the reference cells
    that are nearest in that representation. Its position is independent of the other query cells. Batch effects are not
    corrected. See :doc:`/ingest`.

    Parameters
    ----------
    adata
        The query: the cells to place. Its normalisation total and log transform are converted to the reference's if
        they can be inferred from the values. A query that still does not match raises `ValueError`.
    reference
        The cells that :func:`~sc_hyperdga.tl.poincare` embedded.
    obs
        Columns of ``reference.obs`` to transfer. Floating-point columns get the weighted mean of the neighbours, and
        other columns their weighted vote.
    use
        Key of ``reference.obsm`` that holds the embedding.
    source
        The representation for the neighbour search: a key of ``reference.obsm``, `"X"`, or an accessor such as
        ``A.layers["log"]``. By default, the input representation of the embedding.
    {n_jobs}
    {key_added}
    {out: embedding}

    Returns
    -------
    Writes to the query ``obsm["X_poincare"]``, ``obsm["poincare_fingerprint"]``, ``uns["poincare"]``, the columns in
    `obs`, the reference's embedding ID in ``obs["poincare_map"]``, ``obs["poincare_radius"]`` if the embedding has a
    root, and ``obs["poincare_novelty"]``. Novelty is the mean distance to the 15 nearest reference cells, divided by
    the mean of that quantity over those cells: about 1 for a cell that resembles the reference. If `source` is a PCA,
    the query's ``obsm["X_pca"]`` is set to its scores on the reference's axes. Keys are derived from `use` or `out`, as
    in :func:`~sc_hyperdga.tl.poincare`.

    Examples
    --------
    >>> import scanpy as sc
    >>> cells = hd.datasets.branching(600)
    >>> sc.pp.log1p(cells)
    >>> atlas, query = cells[::2].copy(), cells[1::2].copy()
    >>> del query.obs["cell_type"]
    >>> query.obsm.clear()
    >>> sc.pp.pca(atlas, 10)
    >>> sc.pp.neighbors(atlas, use="obsm.X_pca")
    >>> hd.tl.poincare(atlas, out="obsm.X_poincare")
    >>> hd.tl.ingest(query, atlas, obs="cell_type")
    >>> query.obsm["X_poincare"].shape
    (300, 2)
    """
    resolve_n_jobs(n_jobs)
    destination = resolve_destination(adata, ("obsm",), key_added=key_added, out=out)
    check_annotated(reference)
    if adata is reference or not adata.n_obs or reference.n_obs < 2:
        raise ValueError(
            "adata must have at least 1 cell, and reference must be a different AnnData with at least 2 cells."
        )
    use = find_embedding(reference, use)
    reference_cells = np.arange(reference.n_obs)
    reference_points = read_points(reference, use, reference_cells)
    embedding_id = resolve_embedding_id(reference, use, [reference_cells])
    reference_params = read_original_record(reference, use)["params"]
    representation = (
        _find_source(reference, use, reference_params)
        if source is None
        else Representation.from_argument(reference, source)
    )
    representation = representation.resolve_key(reference)
    metric = _resolve_metric(reference, reference_params)
    obs_columns = [resolve_column(reference, column, "obs") for column in to_list(() if obs is None else obs)]
    annotations = {column: read_column(reference, column) for column in obs_columns}

    key = destination.key or use
    keys = derive_keys(key)
    written_columns = [keys.novelty, *[keys.radius] * ("root" in reference_params)]
    if reserved_columns := {keys.id, *written_columns} & {*annotations}:
        raise ValueError(
            f"obs= includes {min(reserved_columns)!r}, which is reserved for the embedding. Omit that column."
        )
    previous_params = {}
    if not destination.is_returned:
        previous_params = _check_query_overwrite(adata, key, destination.key is not None, written_columns, annotations)
    projection = project_query(adata, reference, representation)
    is_replaceable = (
        destination.is_returned or representation.key in PCA_KEYS or representation.key == previous_params.get("source")
    )
    if projection.scores and representation.key in adata.obsm and not is_replaceable:
        raise ValueError(
            f"The query's adata.obsm[{representation.key!r}] is not on the axes of the reference's PCA, as after a "
            "separate PCA of the query. Delete it, and hd.tl.ingest projects the query with the reference's loadings."
        )

    reference_features = transform_for_metric(projection.reference, metric)
    placement = place_cells(
        reference_points, reference_features, transform_for_metric(projection.query, metric), adata.n_obs, n_jobs
    )
    if destination.is_returned:
        return placement.points

    columns: dict[str, Any] = {keys.novelty: placement.novelty}
    # If the reference has no ID column, `concat` could leave only the query's cells with an ID.
    if embedding_id and read_ids(reference, derive_keys(use)):
        columns[keys.id] = make_id_column(embedding_id, adata.n_obs)
    if "root" in reference_params:
        columns[keys.radius] = distance(placement.points, np.zeros(reference_points.shape[1]))
    transferred = {column: _transfer_column(values, placement) for column, values in annotations.items()}
    params = {
        "n_components": reference_points.shape[1],
        "root": reference_params.get("root"),
        "metric": metric,
        **representation.params,
    }
    params["transferred"] = sorted({*transferred, *to_list(previous_params.get("transferred", []))}) or None
    point_hashes = hash_matrix(placement.points)
    chunks = split_cells(np.arange(adata.n_obs), representation.get_matrix(reference).shape[1])
    source_hashes = np.concatenate([hash_matrix(projection.query(chunk)) for chunk in chunks])
    fingerprint = make_fingerprint(adata, point_hashes, source_hashes)
    fingerprint.is_placed[:] = 1
    fingerprint.is_projected[:] |= bool(projection.scores)

    store_embedding(
        adata,
        key,
        placement.points,
        _make_record(params, embedding_id, point_hashes, reference_points),
        fingerprint,
        columns,
    )
    for column, values in transferred.items():
        adata.obs[column] = values
    for obsm_key, scores in projection.scores.items():
        if obsm_key in adata.obsm:
            logger.warning(f"Replacing adata.obsm[{obsm_key!r}] with scores on the reference's PCs.")
        adata.obsm[obsm_key] = scores
    return None
