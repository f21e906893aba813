"""Weights of the attraction between each cell and its neighbours."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._compile import jit_kernel

_RANK_DECAY_EXPONENT = 0.35
"""Decay of an edge's weight with its rank by length. Higher values preserve the nearest neighbours at the expense of
the others."""
_NORMALIZATION_EXPONENT = 0.6
"""At 1, all cells have the same total weight. At 0, cells in tight neighbourhoods keep their higher total."""
_RANK_OFFSET = 4
"""The t-SNE affinity of an edge is 1 / (offset + rank). Lower values preserve the nearest neighbours; higher values
improve label purity."""
_CUTOFF_RANK = 14
"""The affinity decays to 0 around this rank. Edges of higher rank are mostly reverse edges, added by symmetrisation."""
_CUTOFF_EXPONENT = 8


class Neighbors(NamedTuple):
    """A weighted graph in CSR format: cell i is attracted to ``cell[start[i]:start[i + 1]]``."""

    start: np.ndarray
    cell: np.ndarray
    weight: np.ndarray


@jit_kernel
def _write_jaccard(neighbors: Neighbors) -> None:
    start, cell, weight = neighbors
    mark = np.zeros(len(start), np.int64)  # i + 1 for cell i and its neighbours
    for i in range(len(start) - 1):
        mark[i] = i + 1
        for k in range(start[i], start[i + 1]):
            mark[cell[k]] = i + 1
        for k in range(start[i], start[i + 1]):
            j = cell[k]
            intersection_size = 1
            for edge in range(start[j], start[j + 1]):
                intersection_size += mark[cell[edge]] == i + 1
            union_size = start[i + 1] - start[i] + start[j + 1] - start[j] + 2 - intersection_size
            weight[k] = intersection_size / union_size


def rank_edges(graph: sparse.csr_array) -> np.ndarray:
    """Return the rank by length of each edge within its row of `graph`, from 0 for the shortest."""
    edge_rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    length_order = np.argsort(edge_rows + graph.data / (2 * graph.data.max()), kind="stable")
    ranks = np.empty(graph.nnz, np.float32)
    ranks[length_order] = np.arange(graph.nnz) - graph.indptr[edge_rows]
    return ranks


def compute_symmetric_affinities(graph: sparse.csr_array, ranks: np.ndarray) -> Neighbors:
    """Weight each edge by its `ranks` at both endpoints. The weights of a cell sum to 1 on average."""
    directed_weights = 1 / (_RANK_OFFSET + ranks) / (1 + (ranks.astype(float) / _CUTOFF_RANK) ** _CUTOFF_EXPONENT)
    directed = sparse.csr_array((directed_weights, graph.indices, graph.indptr), graph.shape)
    symmetric = (directed + directed.T).tocsr()
    weights = symmetric.data * (graph.shape[0] / symmetric.data.sum())
    return Neighbors(symmetric.indptr.astype(np.int64), symmetric.indices.astype(np.uint32), weights.astype(np.float32))


def compute_attraction_weights(graph: sparse.csr_array, ranks: np.ndarray) -> Neighbors:
    """Weight each edge by its entry of `ranks` and by the Jaccard index of its endpoints' neighbourhoods."""
    edge_rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
    neighbors = Neighbors(graph.indptr.astype(np.int64), graph.indices.astype(np.uint32), np.empty(graph.nnz, "f4"))
    _write_jaccard(neighbors)
    neighbors.weight[:] *= (ranks + 1) ** -_RANK_DECAY_EXPONENT
    row_sums = np.bincount(edge_rows, neighbors.weight)
    neighbors.weight[:] /= (row_sums**_NORMALIZATION_EXPONENT * row_sums.mean() ** (1 - _NORMALIZATION_EXPONENT))[
        edge_rows
    ]
    return neighbors
