"""Writing an embedding to `obsm`, together with its metadata."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from .embeddings import read_embedding
from .entries import Result, get_params, get_tool_result
from .fingerprint import MATCH, MISMATCH, Fingerprint, hash_cells, select_least_hashes, to_checksums
from .overwrite import check_overwrite, check_result_overwrite, has_prefix, list_written_columns
from .provenance import EmbeddingKeys, derive_keys, find_original_keys, match_points, read_fingerprint, read_ids
from .results import store_result


def hash_matrix(matrix: Any) -> np.ndarray:
    """Hash every row of `matrix`."""
    return hash_cells(matrix, np.arange(matrix.shape[0]))


def make_identity_entries(hashes: np.ndarray) -> dict[str, Any]:
    """Return the record entries that identify an embedding by the `hashes` of its points: its ID and its sketch."""
    return {"name": f"map-{hashes.sum() >> 32:08x}", "least_hashes": select_least_hashes(hashes)}


def make_id_column(embedding_id: str, n_cells: int) -> pd.Categorical:
    """Make the column of `obs` that stores the ID of each cell's embedding."""
    return pd.Categorical.from_codes(np.zeros(n_cells, np.int8), pd.Index([embedding_id], dtype=object))


def is_own_embedding(adata: AnnData, key: str, record: Result | None) -> bool:
    """Return whether ``obsm[key]`` contains only points that this package wrote."""
    if key not in adata.obsm:
        return False
    keys = derive_keys(key)
    matches = match_points(adata, keys, record, np.arange(adata.n_obs))
    ids = read_ids(adata, keys)
    has_id = ids.codes >= 0 if ids else np.zeros(adata.n_obs, bool)
    if keys.fingerprint in adata.obsm:
        is_padding = np.isnan(np.asarray(read_embedding(adata, key), float)).all(axis=1)  # of an outer `concat`
        return MISMATCH not in matches and bool((is_padding | has_id | (matches == MATCH)).all())
    if ids and not (record and "least_hashes" in record and ids.names == [record.get("name")]):
        return bool(has_id.all())  # after `concat`, no record covers all cells
    return MATCH in matches and MISMATCH not in matches


def _list_own_columns(adata: AnnData, keys: EmbeddingKeys) -> list[str]:
    """List the columns of `obs` that belong to the current embedding. Without a record, use the derived names."""
    derived_columns = [keys.id, keys.radius, keys.novelty] if read_ids(adata, keys) else []
    return list_written_columns(adata.uns.get(keys.record)) or derived_columns


def check_metadata_overwrite(adata: AnnData, key: str, columns: Iterable[str]) -> None:
    """Raise `ValueError` if the metadata of the embedding `key`, or one of its `columns`, would replace user data."""
    keys = derive_keys(key)
    entry = adata.uns.get(keys.record)
    if not (isinstance(entry, Mapping) and get_params(entry).get("tool") == "poincare"):  # `concat` can drop its format
        check_result_overwrite(adata, keys.record, "poincare")
    check_overwrite(adata, "obsm", keys.fingerprint, is_own=read_fingerprint(adata, keys.fingerprint) is not None)
    own_columns = _list_own_columns(adata, keys)
    for column in keys.id, *columns:
        check_overwrite(adata, "obs", column, is_own=column in own_columns or has_prefix(column, "poincare"))


def make_fingerprint(adata: AnnData, point_hashes: np.ndarray, source_hashes: np.ndarray | None) -> Fingerprint:
    """Make the fingerprint of a new embedding. `is_projected` stays set for unchanged rows of the representation."""
    source_checksums = np.zeros(adata.n_obs, np.int32) if source_hashes is None else to_checksums(source_hashes)
    is_placed, is_projected = np.zeros((2, adata.n_obs), bool)
    for key in adata.obsm:
        if previous := read_fingerprint(adata, derive_keys(key).fingerprint):
            is_projected |= (previous.is_projected > 0) & (previous.source_checksums == source_checksums)
    return Fingerprint(to_checksums(point_hashes), source_checksums, is_placed, is_projected)


def store_embedding(
    adata: AnnData,
    key: str,
    points: np.ndarray,
    record: Result,
    fingerprint: Fingerprint | None = None,
    columns: Mapping[str, Any] | None = None,
) -> None:
    """Write an embedding, and remove the metadata of the one that it replaces."""
    keys = derive_keys(key)
    if read_fingerprint(adata, keys.fingerprint):
        shape = adata.obsm[key].shape if key in adata.obsm else points.shape
        candidates = [other for other in adata.obsm if other != key and adata.obsm[other].shape == shape]
        copy_keys = [other for other in candidates if find_original_keys(adata, other).fingerprint == keys.fingerprint]
        previous_fingerprint = adata.obsm.pop(keys.fingerprint)
        for copy_key in copy_keys:  # otherwise it would be treated as another tool's embedding
            adata.obsm[derive_keys(copy_key).fingerprint] = previous_fingerprint
    adata.obsm[key] = points
    if fingerprint:
        adata.obsm[keys.fingerprint] = np.column_stack(fingerprint).astype(np.int32)
    tool = record["params"]["tool"]
    record_keys = {"poincare": keys.record, "to_poincare": keys.conversion}
    stale_columns = _list_own_columns(adata, keys)
    for other_tool, record_key in record_keys.items():
        if other_tool != tool and get_tool_result(adata.uns, record_key, other_tool):
            del adata.uns[record_key]
    store_result(adata, record_keys[tool], record, columns, stale_columns)
