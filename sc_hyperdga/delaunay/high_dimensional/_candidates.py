"""Edge tests of candidate pairs of sites, in any dimension."""

from collections.abc import Sized
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from ..._compile import jit_kernel
from ..._parallel import map_in_threads
from ...geometry import gap
from ._edge_predicate import PADDING_COORDINATE, TILE_SIZE, ConstraintSites, allocate_workspace, is_edge

_PAIR_CHUNK_SIZE = 500
"""Pairs per kernel call. Smaller chunks balance the load among threads better, and larger ones save calls."""

_MATRIX_ENTRIES_PER_TASK = 20_000
"""Entries of the n × n matrix of pairs that one task covers. Smaller tasks keep fewer pairs in memory."""


class PreparedSites(NamedTuple):
    """Distinct points, with the precomputed values that every edge test needs."""

    axes: Sized
    """A tuple whose length is the dimension, which makes the dimension a compile-time constant."""
    sites: np.ndarray
    gaps: np.ndarray

    @classmethod
    def from_sites(cls, sites: np.ndarray) -> Self:
        """Prepare `sites` for edge tests. Kernels are compiled separately for each dimension."""
        return cls((0,) * sites.shape[1], sites, gap(sites))

    def to_constraint_sites(self, indices: np.ndarray) -> ConstraintSites:
        """Tile the sites at `indices` in a fixed random order, so that a short prefix rejects most pairs."""
        permuted_indices = np.random.default_rng(0).permutation(indices).astype(np.uint32)
        d = len(self.axes)
        n_padding = -len(permuted_indices) % TILE_SIZE
        padded = np.pad(self.sites[permuted_indices], ((0, n_padding), (0, 0)), constant_values=PADDING_COORDINATE)
        axis_major = padded.reshape(-1, TILE_SIZE, d).transpose(0, 2, 1)
        return ConstraintSites(permuted_indices, axis_major.reshape(-1, d * TILE_SIZE))


@jit_kernel
def _test_pair_chunk(
    prepared: PreparedSites, constraint_sites: ConstraintSites, pairs: np.ndarray, edge_mask: np.ndarray, start: int
) -> None:
    axes, sites, gaps = prepared
    workspace = allocate_workspace(len(axes), False)
    for i in range(start, min(start + _PAIR_CHUNK_SIZE, len(pairs))):
        a = pairs[i, 0]
        b = pairs[i, 1]
        edge_mask[i] = a != b and is_edge(
            axes, sites, gaps, a, b, constraint_sites, len(constraint_sites.indices), workspace
        )


def are_edges(
    prepared: PreparedSites, constraint_sites: ConstraintSites, pairs: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return a Boolean mask of the `pairs` of site indices that are edges with respect to `constraint_sites`."""
    edge_mask = np.empty(len(pairs), bool)
    test_chunk = partial(
        _test_pair_chunk, prepared, constraint_sites, np.ascontiguousarray(pairs, np.uint32), edge_mask
    )
    map_in_threads(test_chunk, range(0, len(pairs), _PAIR_CHUNK_SIZE), n_jobs=n_jobs)
    return edge_mask


def find_edges_by_all_pairs(
    prepared: PreparedSites, indices: np.ndarray, n_jobs: int | None, title: str | None
) -> np.ndarray:
    """Return the edges of the graph of the sites at the ascending `indices`, by testing all their pairs."""
    constraint_sites = prepared.to_constraint_sites(indices)
    n_tasks = int(np.clip(len(indices) ** 2 // _MATRIX_ENTRIES_PER_TASK, 1, len(indices) / 2 + 1))

    def test_rows(first_row: int) -> np.ndarray:
        rows = indices[first_row::n_tasks]  # strided, since early rows have more pairs
        i, j = np.nonzero(rows[:, None] < indices)
        pairs = np.c_[rows[i], indices[j]].astype(np.uint32)
        return pairs[are_edges(prepared, constraint_sites, pairs, 1)]

    return np.concatenate(map_in_threads(test_rows, range(n_tasks), n_jobs=n_jobs, title=title))
