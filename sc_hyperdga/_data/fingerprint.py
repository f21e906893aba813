"""Row hashes, which verify that a cell's point and input representation still have the recorded values."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from .._parallel import split_cells
from ..geometry.sites import hash_rows
from .source import read_dense_rows

MATCH, UNVERIFIABLE, MISMATCH = 1, 0, -1

_MAX_STORED_HASHES = 100_000
"""Higher values enlarge `uns`, and verify smaller subsets of a large embedding: 100 cells of a million."""
_MAX_STORED_HASHES_OF_FORMAT_1 = 1_000
_CHECKSUM_BITS = 24
"""The maximum number of bits that a cast of the fingerprint to float32 preserves."""


class Fingerprint(NamedTuple):
    """The columns of an `obsm` entry, which stays aligned with the cells in subsets and `concat`. 0 means unknown."""

    point_checksums: np.ndarray
    source_checksums: np.ndarray
    is_placed: np.ndarray
    """Whether `tl.ingest` computed the cell's point."""
    is_projected: np.ndarray
    """Whether `tl.ingest` computed the cell's row of the input representation."""


def hash_cells(matrix: Any, cells: np.ndarray, dtype: type = np.float32) -> np.ndarray:
    """Hash the rows `cells` of `matrix`, by default in single precision, so that a cast to float32 changes nothing."""
    chunks = split_cells(cells, matrix.shape[1])
    return np.concatenate([hash_rows(read_dense_rows(matrix, chunk, dtype).astype(float, "C")) for chunk in chunks])


def to_checksums(hashes: np.ndarray) -> np.ndarray:
    """Truncate `hashes` to their top `_CHECKSUM_BITS` bits, for a `Fingerprint`."""
    return (hashes >> (64 - _CHECKSUM_BITS)).astype(np.int32)


def select_least_hashes(hashes: np.ndarray) -> np.ndarray:
    """Select the bottom-k sketch that `uns` stores for objects that lack the `Fingerprint`."""
    return np.sort(hashes)[:_MAX_STORED_HASHES]


def match_checksums(matrix: Any, cells: np.ndarray, checksums: np.ndarray) -> np.ndarray:
    """Return `MATCH`, `MISMATCH` or `UNVERIFIABLE` for each of `cells`, given a column of the `Fingerprint`."""
    is_equal = to_checksums(hash_cells(matrix, cells)) == checksums[cells]
    return np.select([checksums[cells] == 0, is_equal], [UNVERIFIABLE, MATCH], MISMATCH)


def match_least_hashes(matrix: Any, cells: np.ndarray, sketches: Iterable[tuple[Any, int]]) -> np.ndarray:
    """Return the same as `match_checksums`, given bottom-k sketches and their stored formats."""
    matches = []
    for sketch, stored_format in sketches:
        hashes = hash_cells(matrix, cells, np.float64 if stored_format == 1 else np.float32)
        is_complete = np.size(sketch) < (_MAX_STORED_HASHES_OF_FORMAT_1 if stored_format == 1 else _MAX_STORED_HASHES)
        is_covered = is_complete | (hashes <= np.max(sketch))
        matches.append(np.select([np.isin(hashes, sketch), is_covered], [MATCH, MISMATCH], UNVERIFIABLE))
    return np.max(matches, axis=0) if matches else np.full(len(cells), UNVERIFIABLE)
