"""Partitioning work into chunks. No partition depends on `n_jobs`."""

import numpy as np

CHUNK_SIZE = 1 << 15
"""The number of points in a chunk, which fits a core's cache. Larger inputs are split and processed in parallel."""

MAX_BATCHES = 4096
"""More batches balance the load better, and cost more memory and messages."""

_COORDINATE_CHUNK_SIZE = 1 << 29
"""The coordinates that a chunk of queries may compare. Higher values save calls, and delay Ctrl-C."""

_VALUE_CHUNK_SIZE = 1 << 22

_MAX_TREE_DIMENSIONS = 3
"""Up to this dimension a k-d tree visits few points for a query, so a large chunk of queries returns quickly."""


def split_rows(values: np.ndarray) -> list[np.ndarray]:
    """Split `values` into views of at most `CHUNK_SIZE` rows, so that temporary arrays stay small."""
    return [values[start : start + CHUNK_SIZE] for start in range(0, len(values), CHUNK_SIZE)]


def split_cells(cells: np.ndarray, n_columns: int) -> list[np.ndarray]:
    """Split `cells` into chunks whose dense rows of `n_columns` values fit in memory."""
    return np.array_split(cells, min(len(cells), len(cells) * n_columns // _VALUE_CHUNK_SIZE) or 1)


def split_queries(n_queries: int, points: np.ndarray, max_size: int) -> list[tuple[int, int]]:
    """Split `n_queries` into ranges of at most `max_size`, or smaller ones if a query may visit all of `points`."""
    size = max_size
    if points.shape[1] > _MAX_TREE_DIMENSIONS:
        size = min(max_size, 1 + _COORDINATE_CHUNK_SIZE // points.size)
    return [(start, min(start + size, n_queries)) for start in range(0, n_queries, size)]


def split_by_cost(costs: np.ndarray, min_batch_cost: float) -> list[np.ndarray]:
    """Partition the indices of `costs` into at most `MAX_BATCHES` batches of similar total cost.

    Indices come in descending order of cost. `min_batch_cost` is the lower bound on the target cost of a batch.
    """
    order = np.argsort(-costs, kind="stable")
    preceding_costs = np.cumsum(costs[order]) - costs[order]
    batch_cost = max(min_batch_cost, costs.sum() / MAX_BATCHES)
    batch_of_item = preceding_costs // batch_cost
    return np.split(order, np.flatnonzero(np.diff(batch_of_item)) + 1)
