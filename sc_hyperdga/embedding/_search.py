"""Nearest-neighbour search with an inverted file index. The result for a query is independent of the other queries."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compile import jit_inline, jit_kernel
from .._parallel import map_in_threads
from ._sampling import sample_cells

_LIST_SIZE = 1000
"""Approximate number of nearby reference cells per inverted list, chosen to fit the cache of one core."""
_PROBED_LIST_COUNT = 32
"""Probing more lists improves recall and takes longer. A reference with at most this many lists is searched exactly."""
_TRAINING_CELLS_PER_LIST = 30
_KMEANS_ITERATION_COUNT = 3
_QUERY_CHUNK_SIZE = 4096
_TILE_SIZE = 128
"""Number of cells per vectorised distance computation. More would not fit the L1 cache."""


class SearchResult(NamedTuple):
    """The neighbours of each query, one row per query, in ascending order of distance."""

    cells: np.ndarray
    squared_distances: np.ndarray


@jit_inline
def _compute_tile_distances(tile: np.ndarray, query: np.ndarray, squared_distances: np.ndarray) -> None:
    """Write the squared distances from `query` to the columns of `tile`. Unrolling by 4 axes saves 3 of 4 writes."""
    for column in range(_TILE_SIZE):
        squared_distances[column] = 0
    for axis in range(0, len(query), 4):
        query_0 = query[axis]
        query_1 = query[axis + 1]
        query_2 = query[axis + 2]
        query_3 = query[axis + 3]
        for column in range(_TILE_SIZE):
            a = tile[axis, column] - query_0
            b = tile[axis + 1, column] - query_1
            c = tile[axis + 2, column] - query_2
            d = tile[axis + 3, column] - query_3
            squared_distances[column] += (a * a + b * b) + (c * c + d * d)


@jit_inline
def _insert_neighbor(result: SearchResult, row: int, cell: int, squared_distance: float) -> None:
    cells, squared_distances = result
    position = cells.shape[1] - 1
    while position > 0 and squared_distances[row, position - 1] > squared_distance:
        squared_distances[row, position] = squared_distances[row, position - 1]
        cells[row, position] = cells[row, position - 1]
        position -= 1
    squared_distances[row, position] = squared_distance
    cells[row, position] = cell


@jit_kernel
def _scan_list(
    points: np.ndarray, members: np.ndarray, queries: np.ndarray, rows: np.ndarray, result: SearchResult
) -> None:
    """Update `result` for ``queries[rows]`` with the candidate neighbours ``points[members]``."""
    n_axes = points.shape[1]
    query = np.zeros((n_axes + 3) // 4 * 4, np.float32)
    tile = np.zeros((len(query), _TILE_SIZE), np.float32)
    squared_distances = np.zeros(_TILE_SIZE, np.float32)
    for start in range(0, len(members), _TILE_SIZE):
        size = min(_TILE_SIZE, len(members) - start)
        for column in range(size):
            for axis in range(n_axes):
                tile[axis, column] = points[members[start + column], axis]
        for row in rows:
            for axis in range(n_axes):
                query[axis] = queries[row, axis]
            _compute_tile_distances(tile, query, squared_distances)
            threshold = result.squared_distances[row, -1]
            for column in range(size):
                if squared_distances[column] < threshold:
                    _insert_neighbor(result, row, members[start + column], squared_distances[column])
                    threshold = result.squared_distances[row, -1]


def _build_inverted_lists(list_indices: np.ndarray, n_lists: int) -> list[np.ndarray]:
    """Return, for each of the `n_lists` lists, the rows of `list_indices` that contain its index."""
    order = np.argsort(list_indices, axis=None, kind="stable")
    ends = np.cumsum(np.bincount(list_indices.ravel(), minlength=n_lists))
    return np.split(order // list_indices.shape[1], ends[:-1])


class NeighborIndex:
    """An index of Euclidean points in single precision. Large inputs are partitioned into lists by k-means."""

    def __init__(self, points: np.ndarray, n_jobs: int | None, *, is_exact: bool = False) -> None:
        self.points = points
        self._n_jobs = n_jobs
        self._centers: NeighborIndex | None = None
        n_lists = -(-len(points) // _LIST_SIZE)
        if is_exact or n_lists <= _PROBED_LIST_COUNT:
            self._lists = np.array_split(np.arange(len(points)), n_lists)
        else:
            self._centers = self._train_centers(n_lists)
            self._lists = _build_inverted_lists(self._centers.search(points, 1).cells, n_lists)

    def _train_centers(self, n_lists: int) -> NeighborIndex:
        sample = self.points[sample_cells(len(self.points), n_lists * _TRAINING_CELLS_PER_LIST)]
        centers = NeighborIndex(sample[:n_lists].copy(), self._n_jobs, is_exact=True)
        for _ in range(_KMEANS_ITERATION_COUNT):
            assignment = centers.search(sample, 1).cells[:, 0]
            weights = 1 / np.bincount(assignment)[assignment]
            averaging = sparse.csr_array(
                (weights, (assignment, np.arange(len(assignment)))), (n_lists, len(assignment))
            )
            centers.points[assignment] = (averaging @ sample)[assignment]
        occupied = np.unique(centers.search(sample, 1).cells)
        return NeighborIndex(centers.points[occupied], self._n_jobs, is_exact=True)

    def _search_chunk(self, queries: np.ndarray, n_neighbors: int) -> SearchResult:
        result = SearchResult(
            np.zeros((len(queries), n_neighbors), np.int64), np.full((len(queries), n_neighbors), np.inf, np.float32)
        )
        if self._centers is None:
            query_rows_by_list = [np.arange(len(queries))] * len(self._lists)
        else:
            n_probed = min(_PROBED_LIST_COUNT, len(self._centers.points))
            query_rows_by_list = _build_inverted_lists(
                self._centers._search_chunk(queries, n_probed).cells, len(self._lists)
            )
        for members, rows in zip(self._lists, query_rows_by_list, strict=True):
            if len(rows):
                _scan_list(self.points, members, queries, rows, result)
        return result

    def search(self, queries: np.ndarray, n_neighbors: int) -> SearchResult:
        """Find the `n_neighbors` nearest points of each query. `n_neighbors` must not exceed `_PROBED_LIST_COUNT`."""
        chunks = np.array_split(queries, 1 + len(queries) // _QUERY_CHUNK_SIZE)
        results = map_in_threads(
            lambda chunk: self._search_chunk(chunk, n_neighbors), chunks, n_jobs=self._n_jobs, title="Neighbour search"
        )
        return SearchResult(*map(np.concatenate, zip(*results, strict=True)))
