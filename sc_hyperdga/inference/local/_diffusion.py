"""Diffusion of cell weights over a graph, to estimate each group's density around each cell."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np
from numpy.polynomial.chebyshev import chebpow, chebtrim
from scipy import sparse

from ..._parallel import map_in_threads, track_progress
from ...delaunay import Graph
from ...geometry.sites import hash_rows

MAX_HOPS = 1_000
_MIN_DEGREE = 6
"""A cell with fewer selected neighbours also gets its Delaunay edges. This is about the mean Delaunay degree."""
_PROBE_COUNT = 15
_MAX_SAMPLED_CELL_COUNT = 20_000
"""More probe vectors or sampled cells estimate the neighbourhood size more precisely, and take longer."""
_COLUMN_CHUNK_SIZE = 16
_CONVERGENCE_TOLERANCE = 1e-3
"""If no value has a larger relative change, the connected components are smaller than the requested neighbourhood."""
_MAX_DIRECT_HOPS = 40
"""Up to this number of hops, each is one matrix product. Above it, a Chebyshev series is faster."""
_MIN_CHEBYSHEV_COEFFICIENT = 1e-7
"""Smaller coefficients are below single precision."""
_MAX_HOP_GROWTH_FACTOR = 4
"""Per iteration of `count_hops`. Higher values save iterations, and interpolate over a wider interval."""


class Diffusion(NamedTuple):
    """A random walk. At each hop, a node divides its weight equally among itself and its neighbours."""

    transition_matrix: sparse.csr_array
    node_of_cell: np.ndarray

    @classmethod
    def from_adjacency(cls, adjacency: sparse.csr_array, node_of_cell: np.ndarray) -> Self:
        """Build the column-stochastic transition matrix of `adjacency`, which must be symmetric."""
        matrix = (adjacency + sparse.eye_array(adjacency.shape[0], dtype=bool)).tocsr().astype(np.float32)
        matrix.data = (1 / np.diff(matrix.indptr).astype(np.float32))[matrix.indices]
        return cls(matrix, node_of_cell)

    @classmethod
    def from_neighbors(cls, build_graph: Callable[[], Graph], neighbors: sparse.csr_array | None) -> Self:
        """Use `neighbors`, or the Delaunay graph if it is `None`. `build_graph` is called only if needed."""
        if neighbors is None:
            graph = build_graph()
            return cls.from_adjacency(graph.adjacency, graph.site_of_cell)
        adjacency = neighbors + neighbors.T
        has_low_degree = np.diff(adjacency.indptr) < _MIN_DEGREE
        if has_low_degree.any():
            adjacency = adjacency + _build_incident_edges(build_graph(), has_low_degree)
        return cls.from_adjacency(adjacency, np.arange(adjacency.shape[0]))

    def _apply_hops(self, values: np.ndarray, hops: int) -> np.ndarray:
        """Multiply `values` by `transition_matrix` to the power `hops`. Its Chebyshev series has ~5 √hops terms."""
        if hops <= _MAX_DIRECT_HOPS:
            for _ in track_progress(range(hops), hops, "Diffusing"):
                values = self.transition_matrix @ values
            return values
        coefficients = chebtrim(chebpow([0, 1], hops, maxpower=MAX_HOPS), _MIN_CHEBYSHEV_COEFFICIENT).astype(np.float32)
        doubled_matrix = 2 * self.transition_matrix
        previous_term = self.transition_matrix @ values  # the term of degree -1, which equals that of degree 1
        total = coefficients[0] * values
        for coefficient in track_progress(coefficients[1:], len(coefficients) - 1, "Diffusing"):
            next_term = doubled_matrix @ values
            next_term -= previous_term
            previous_term = values
            values = next_term
            if coefficient:
                total += coefficient * values
        return total

    def diffuse_weights(self, column: np.ndarray, weights: np.ndarray, hops: int, n_jobs: int | None) -> np.ndarray:
        """Return the nodes × columns matrix after `hops` hops. Cell i starts with ``weights[i]`` in ``column[i]``."""
        shape = self.transition_matrix.shape[0], column.max() + 1
        initial = sparse.csc_array((weights, (self.node_of_cell, column)), shape, np.float32)
        diffused = np.empty(shape, np.float32)

        def diffuse_chunk(start: int) -> None:
            chunk = slice(start, start + _COLUMN_CHUNK_SIZE)
            diffused[:, chunk] = self._apply_hops(initial[:, chunk].toarray(order="C"), hops).clip(0)

        map_in_threads(diffuse_chunk, range(0, shape[1], _COLUMN_CHUNK_SIZE), n_jobs=n_jobs, title="Diffusing")
        return diffused

    def count_hops(self, points: np.ndarray, n_cells: float) -> int:
        """Return the number of hops after which the median effective neighbourhood size is `n_cells`.

        The size m is estimated from the variance 1 / m of a mean of random signs. The signs are hashes of `points`, so
        the result is independent of the order of the cells.
        """
        n_nodes = self.transition_matrix.shape[0]
        node_sizes = np.bincount(self.node_of_cell).astype(np.float32)
        hashes = np.empty(n_nodes, np.uint64)
        hashes[self.node_of_cell] = hash_rows(points)
        bits = (hashes[:, None] >> np.arange(_PROBE_COUNT, dtype=np.uint64) & 1).astype(np.float32)
        values = np.c_[node_sizes, (2 * bits - 1) * np.sqrt(node_sizes)[:, None]]
        sampled_nodes = self.node_of_cell[
            np.argsort(hashes[self.node_of_cell])[:: 1 + len(points) // _MAX_SAMPLED_CELL_COUNT]
        ]

        def compute_size_ratio(sample: np.ndarray) -> float:
            """Return `n_cells` divided by the median effective neighbourhood size in `sample`."""
            return float(np.median(np.square(sample[:, 1:] / sample[:, :1]).mean(axis=1)) * n_cells)

        hops = 0
        sample = values[sampled_nodes]
        ratio = compute_size_ratio(sample)
        while ratio > 1 and hops < MAX_HOPS:
            next_hops = hops + 1
            if hops >= _MAX_DIRECT_HOPS:  # in two dimensions, the neighbourhood size is proportional to `hops`
                next_hops = min(math.ceil(hops * min(ratio, _MAX_HOP_GROWTH_FACTOR)), MAX_HOPS)
            values = self._apply_hops(values, next_hops - hops)
            next_sample = values[sampled_nodes]
            if np.allclose(next_sample[:, 1], sample[:, 1], rtol=_CONVERGENCE_TOLERANCE, atol=0):
                return hops
            next_ratio = compute_size_ratio(next_sample)
            if next_ratio <= 1 and next_hops > hops + 1:
                return math.ceil(hops * (next_hops / hops) ** math.log(ratio, ratio / next_ratio))
            hops = next_hops
            sample = next_sample
            ratio = next_ratio
        return hops


def _build_incident_edges(graph: Graph, mask: np.ndarray) -> sparse.csr_array:
    """Return an adjacency matrix that joins each cell in `mask` to one cell of its site and of each adjacent site."""
    n_cells = len(mask)
    cell_of_site = np.unique(graph.site_of_cell, return_index=True)[1]
    cells = np.flatnonzero(mask)
    cell_to_site = (
        (graph.adjacency + sparse.eye_array(len(graph.sites), dtype=bool)).tocsr()[graph.site_of_cell[cells]].tocoo()
    )
    directed = sparse.csr_array(
        (cell_to_site.data, (cells[cell_to_site.row], cell_of_site[cell_to_site.col])), (n_cells, n_cells)
    )
    return directed + directed.T


def extract_subgraph(neighbors: sparse.csr_array | None, cells: np.ndarray) -> sparse.csr_array | None:
    """Return the subgraph of `neighbors` induced by `cells`, in the order of `cells`."""
    return None if neighbors is None else neighbors[cells][:, cells]
