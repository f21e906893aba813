"""Provenance: the embedding that each cell belongs to, and the input representation of that embedding."""

import re
from typing import NamedTuple

import numpy as np
from anndata import AnnData

from .embeddings import read_embedding
from .entries import FORMAT, Result, get_tool_name, get_tool_result, make_default_key
from .fingerprint import MATCH, MISMATCH, Fingerprint, match_checksums, match_least_hashes
from .labels import Labels
from .source import Representation, read_dense_rows

DEFAULT_EMBEDDING = "X_poincare"
SOURCE_HINT = "Pass the coordinates to use as source=, such as source='X_pca'."

_SAMPLE_SIZE = 10_000
_MIN_MATCHING_FRACTION = 0.01
"""A smaller fraction of matching cells is attributed to collisions of checksums."""
_ISOMETRY_TOLERANCE = 0.01
_ID_PATTERN = re.compile(r"map-[0-9a-f]{8}")


class EmbeddingKeys(NamedTuple):
    """The keys of an embedding in `obsm`, and of its metadata."""

    points: str
    fingerprint: str
    record: str
    conversion: str
    """The record of `pp.to_poincare`."""
    id: str
    radius: str
    novelty: str


def derive_keys(key: str) -> EmbeddingKeys:
    """Derive the keys of the embedding ``obsm[key]``."""
    stem = key.removeprefix("X_")
    return EmbeddingKeys(
        points=key,
        fingerprint=f"{stem}_fingerprint",
        record=stem if key == DEFAULT_EMBEDDING else key,
        conversion=make_default_key("to_poincare", key),
        id=f"{stem}_map",
        radius=f"{stem}_radius",
        novelty=f"{stem}_novelty",
    )


def read_fingerprint(adata: AnnData, key: str) -> Fingerprint | None:
    """Read the fingerprint ``obsm[key]``, if it exists. An outer `concat` pads it with NaN."""
    if key not in adata.obsm or adata.obsm[key].shape[1:] != (len(Fingerprint._fields),):
        return None
    return Fingerprint(*np.nan_to_num(np.asarray(read_embedding(adata, key))).T)


def read_ids(adata: AnnData, keys: EmbeddingKeys) -> Labels | None:
    """Read the embedding ID of each cell, if `obs` has that column."""
    if keys.id not in adata.obs.columns or adata.obs[keys.id].dtype.kind in "iufb":
        return None
    labels = Labels(adata, keys.id)
    return labels if all(map(_ID_PATTERN.fullmatch, labels.names)) else None


def match_points(adata: AnnData, keys: EmbeddingKeys, record: Result | None, cells: np.ndarray) -> np.ndarray:
    """Compare the points of `cells` with their fingerprint, or else with the sketches in `record`."""
    points = read_embedding(adata, keys.points)
    if fingerprint := read_fingerprint(adata, keys.fingerprint):
        return match_checksums(points, cells, fingerprint.point_checksums)
    sketches = []
    if record and "least_hashes" in record:  # `concat` drops it if the records differ
        part_sketches = record.get("parts", {}).values()
        sketches = [(record["least_hashes"], record["format"]), *((sketch, FORMAT) for sketch in part_sketches)]
    return match_least_hashes(points, cells, sketches)


def _sample_cells(adata: AnnData) -> np.ndarray:
    return np.arange(0, adata.n_obs, 1 + adata.n_obs // _SAMPLE_SIZE)


def _is_replaced(matches: np.ndarray) -> bool:
    return bool((matches == MATCH).sum() < _MIN_MATCHING_FRACTION * (matches == MISMATCH).sum())


class Provenance(NamedTuple):
    """The metadata of an embedding. It is empty for an embedding that another tool wrote."""

    ids: list[str]
    codes: np.ndarray
    """Each cell's index in `ids`, or -1."""
    record: Result | None
    """The record of `tl.poincare` or `tl.ingest`, if it describes the current points."""

    def list_ids(self, cells: np.ndarray | slice) -> list[str]:
        """List the IDs that occur among `cells`."""
        counts = np.bincount(self.codes[cells] + 1, minlength=len(self.ids) + 1)[1:]
        return sorted(name for name, count in zip(self.ids, counts, strict=True) if count)


def read_provenance(adata: AnnData, keys: EmbeddingKeys) -> Provenance:
    """Read the metadata of an embedding, and discard it if the points were replaced."""
    record = get_tool_result(adata.uns, keys.record, "poincare")
    metadata = record or get_tool_result(adata.uns, keys.conversion, "to_poincare")
    is_replaced = _is_replaced(match_points(adata, keys, metadata, _sample_cells(adata)))
    if labels := read_ids(adata, keys):
        provenance = Provenance(labels.names, labels.codes.astype(np.int32), None if is_replaced else record)
        # Without a fingerprint, the record that `concat` kept may be that of other cells.
        is_described = keys.fingerprint in adata.obsm or provenance.list_ids(np.s_[:]) == [(metadata or {}).get("name")]
        if not (is_replaced and is_described):
            return provenance
    ids = [metadata["name"]] if metadata and "name" in metadata and not is_replaced else []
    return Provenance(ids, np.broadcast_to(len(ids) - 1, adata.n_obs), None if is_replaced else record)


def _has_metadata(adata: AnnData, keys: EmbeddingKeys) -> bool:
    is_recorded = get_tool_name(adata.uns.get(keys.record)) == "poincare"
    return is_recorded or keys.fingerprint in adata.obsm or read_ids(adata, keys) is not None


def _is_isometric(adata: AnnData, key: str, other_key: str) -> bool:
    """Return whether two entries of `obsm` agree in most hyperbolic distances between consecutive leading cells."""
    if other_key not in adata.obsm or adata.obsm[key].shape != adata.obsm[other_key].shape:
        return False
    cells = np.arange(min(adata.n_obs, _SAMPLE_SIZE))
    points = np.stack([read_dense_rows(read_embedding(adata, name), cells) for name in (key, other_key)])
    gaps = 1 - np.square(points).sum(axis=2)
    with np.errstate(all="ignore"):  # the entries are not validated
        invariants = np.square(np.diff(points, axis=1)).sum(axis=2) / (gaps[:, 1:] * gaps[:, :-1])
    return 2 * np.isclose(invariants[0], invariants[1], rtol=_ISOMETRY_TOLERANCE, atol=0).sum() > len(cells)


def find_original_keys(adata: AnnData, key: str) -> EmbeddingKeys:
    """Find the embedding of which ``obsm[key]`` is a copy or an isometric image. The default is `key` itself."""
    own_keys = derive_keys(key)
    if _has_metadata(adata, own_keys):
        return own_keys
    for keys in map(derive_keys, [*adata.obsm, *adata.uns]):  # renaming in `obsm` leaves the record in `uns`
        if _has_metadata(adata, keys):
            renamed_keys = keys._replace(points=key)
            record = get_tool_result(adata.uns, keys.record, "poincare")
            matches = match_points(adata, renamed_keys, record, _sample_cells(adata))
            if MATCH in matches and not _is_replaced(matches):
                return renamed_keys
            if _is_isometric(adata, key, keys.points):
                return keys
    return own_keys


def resolve_embedding_id(adata: AnnData, key: str, strata: list[np.ndarray]) -> str | None:
    """Return the embedding IDs to store in a result. Raise `ValueError` if one of `strata` mixes coordinate frames."""
    keys = find_original_keys(adata, key)
    provenance = read_provenance(adata, keys)
    if not provenance.ids:
        return None
    cells = np.concatenate(strata)
    frames = provenance.codes.copy()
    frames[cells[match_points(adata, keys, None, cells) == MISMATCH]] = -1
    if any(len(stratum) and np.ptp(frames[stratum]) for stratum in strata):
        raise ValueError(
            f"adata.obsm[{key!r}] concatenates separately computed embeddings (see adata.obs[{keys.id!r}]), or only "
            "a subset of its cells was transformed, so its distances are invalid. Add new cells to one embedding with "
            "hd.tl.ingest, or embed all cells together: sc.pp.neighbors, then hd.tl.poincare."
        )
    return (" ".join(provenance.list_ids(cells)) or None) if keys == derive_keys(key) else None


def check_not_stale(adata: AnnData, key: str, result: Result) -> None:
    """Raise `ValueError` if the embedding of the result ``uns[key]`` has since been replaced."""
    params = result["params"]
    use = params.get("use")
    if use not in adata.obsm or not adata.n_obs:
        return
    recorded_ids = params.get("map", "").split()
    provenance = read_provenance(adata, derive_keys(use))
    still_lacks_id = not recorded_ids and (provenance.codes < 0).any()
    if not still_lacks_id and {*recorded_ids}.isdisjoint(provenance.list_ids(np.s_[:])):
        raise ValueError(
            f"adata.uns[{key!r}] was computed on an earlier adata.obsm[{use!r}], which has since been replaced. "
            f"Run hd.tl.{params['tool']}(adata, {params.get('groupby')!r}, ...) again."
        )


def read_original_record(adata: AnnData, key: str) -> Result:
    """Read the record of ``obsm[key]``, or of its original. If there is none, `params` is empty."""
    return read_provenance(adata, find_original_keys(adata, key)).record or {"params": {}}


def get_verified_source(adata: AnnData, key: str, cells: np.ndarray) -> Representation | None:
    """Return the input representation of ``obsm[key]``, or `None` for an embedding of another tool or of format 1.

    Raise `ValueError` if it is unknown or its rows `cells` were overwritten, and `KeyError` if it was deleted.
    """
    keys = find_original_keys(adata, key)
    if not _has_metadata(adata, keys):
        return None
    record = read_provenance(adata, keys).record
    source = Representation.from_params(record["params"]) if record else None
    if record is None or source is None:
        if record and record["format"] == 1:
            return None
        if record:
            reason = "its graph matches no single representation, as for precomputed distances, WNN or hd.get.groups"
        elif keys.record in adata.uns:
            reason = f"its points are not those that adata.uns[{keys.record!r}] records, as after recentring"
        else:
            reason = "its record in adata.uns is missing, as after concat without uns_merge='same'"
        raise ValueError(f"The input representation of adata.obsm[{key!r}] is unknown: {reason}. {SOURCE_HINT}")

    matrix = source.get_matrix(adata)
    prefix = f"adata.obsm[{key!r}] was computed from {source}"
    if matrix is None:
        raise KeyError(f"{prefix}, which does not exist. Restore it. {SOURCE_HINT}")
    if fingerprint := read_fingerprint(adata, keys.fingerprint):
        matches = match_checksums(matrix, cells, fingerprint.source_checksums)
    else:
        sketches = [(record["source_hashes"], FORMAT)] if "source_hashes" in record else []
        matches = match_least_hashes(matrix, cells, sketches)
    if MISMATCH in matches:
        raise ValueError(
            f"{prefix}, which has since been overwritten (first cell: {adata.obs_names[cells[matches.argmin()]]!r}). "
            "Run sc.pp.neighbors and hd.tl.poincare again, or pass coordinates that were computed on all cells "
            "together as source=."
        )
    return source
