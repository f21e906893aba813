"""Batch insertion of sites into a sparse graph, in any dimension.

A new site *conflicts* with the old sites whose Voronoi cells it shrinks. These are connected in the old graph. After
the insertion, an old site can be adjacent only to its old neighbours and the new sites that conflict with it, and a
new site only to the old sites it conflicts with and the new sites that conflict with those.

A false-positive conflict costs only time, but a false negative loses edges. So both searches continue wherever
rounding error makes a test inconclusive.
"""

from collections.abc import Callable, Sized
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from ..._compile import Index, jit_inline, jit_internal, jit_kernel
from ..._parallel import map_in_threads
from ._candidates import PreparedSites
from ._edge_predicate import TILE_SIZE, ConstraintSites, allocate_workspace, fill_tiles, is_edge

_TIE_TOLERANCE = 1e-9
"""A site within about this angle of the bisector of two others is treated as equidistant. It is well above `MARGIN`."""

_SITE_CHUNK_SIZE = 250
"""Smaller chunks balance the load among threads better, but each allocates scratch arrays."""

_MAX_CHUNK_COUNT = 64
"""More chunks would use more threads, and allocate more scratch arrays."""


def build_adjacency(edges: np.ndarray, n_sites: int) -> sparse.csr_array:
    """Build the symmetric Boolean adjacency matrix of `edges`."""
    endpoints = edges.astype(np.int32)
    directed = sparse.csr_array((np.ones(len(endpoints), bool), (endpoints[:, 0], endpoints[:, 1])), (n_sites, n_sites))
    return directed + directed.T


class _AdjacencyLists(NamedTuple):
    """A graph in CSR format: the list of site u is ``indices[indptr[u]:indptr[u + 1]]``."""

    indptr: np.ndarray
    indices: np.ndarray

    @classmethod
    def from_edges(cls, edges: np.ndarray, n_sites: int) -> Self:
        matrix = build_adjacency(edges, n_sites)
        return cls(matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32))


@jit_internal
def _ensure_capacity(edges: np.ndarray, capacity: int) -> np.ndarray:
    """Return `edges`, copied to a larger array if it has fewer than `capacity` rows."""
    if capacity <= len(edges):
        return edges
    resized = np.empty((2 * capacity, 2), np.uint32)
    for i in range(len(edges)):
        resized[i, 0] = edges[i, 0]
        resized[i, 1] = edges[i, 1]
    return resized


@jit_inline
def _append_unvisited(
    lists: _AdjacencyLists, u: Index, visited: np.ndarray, mark: Index, out: np.ndarray, count: int
) -> int:
    """Append to ``out[:count]`` each v in the list of `u` with ``visited[v] != mark``, and mark it.

    Return the new value of `count`.
    """
    for i in range(lists.indptr[u], lists.indptr[u + 1]):
        v = lists.indices[i]
        # Branchless hot loop: a visited site is written too, and then overwritten.
        out[np.uint64(count)] = v
        count += visited[v] != mark
        visited[v] = mark
    return count


@jit_inline
def _compare_distances(
    axes: Sized, sites: np.ndarray, gaps: np.ndarray, x: Index, u: Index, v: Index
) -> tuple[float, float]:
    """Return |x - u|² gap(v) - |x - v|² gap(u), and the magnitude of its terms.

    The difference is positive if `u` is farther from `x` than `v` is. If `u` and `v` nearly coincide, so do the terms,
    and a form with the factor u - v has less cancellation.
    """
    sq_distance_u = sq_distance_v = sq_distance_uv = sq_distance_difference = sq_norm_difference = 0.0
    for k in range(len(axes)):
        u_minus_x = sites[u, k] - sites[x, k]
        v_minus_x = sites[v, k] - sites[x, k]
        u_minus_v = sites[u, k] - sites[v, k]
        sq_distance_u += u_minus_x**2
        sq_distance_v += v_minus_x**2
        sq_distance_uv += u_minus_v**2
        sq_distance_difference += u_minus_v * (u_minus_x + v_minus_x)
        sq_norm_difference += u_minus_v * (sites[u, k] + sites[v, k])
    direct_magnitude = sq_distance_u * gaps[v] + sq_distance_v * gaps[u]
    factored_magnitude = (
        2 * np.sqrt(sq_distance_uv) * (np.sqrt(max(sq_distance_u, sq_distance_v)) * gaps[v] + sq_distance_v)
    )
    if direct_magnitude < factored_magnitude:
        return sq_distance_u * gaps[v] - sq_distance_v * gaps[u], direct_magnitude
    return sq_distance_difference * gaps[v] + sq_norm_difference * sq_distance_v, factored_magnitude


@jit_inline
def _find_nearest_site(
    prepared: PreparedSites,
    old_graph: _AdjacencyLists,
    x: Index,
    nearest: Index,
    visited: np.ndarray,
    queue: np.ndarray,
) -> Index:
    """Return the old site nearest to `x`, by a greedy walk in `old_graph` that starts at `nearest`.

    Tied sites are expanded too, since the edges of a thin Voronoi cell may be missing.
    """
    axes, sites, gaps = prepared
    queue[0] = nearest
    visited[nearest] = x + 1
    head = 0
    tail = 1
    while head < tail:
        current = queue[head]
        head += 1
        for i in range(old_graph.indptr[current], old_graph.indptr[current + 1]):
            u = old_graph.indices[i]
            if visited[u] == x + 1:
                continue
            difference, magnitude = _compare_distances(axes, sites, gaps, x, u, nearest)
            if difference < -_TIE_TOLERANCE * magnitude:
                nearest = u
                head = tail
            if difference <= _TIE_TOLERANCE * magnitude:
                visited[u] = x + 1
                queue[tail] = u
                tail += 1
    for i in range(tail):
        visited[queue[i]] = 0
    return nearest


@jit_kernel
def _find_conflicts(
    prepared: PreparedSites, old_graph: _AdjacencyLists, new_sites: np.ndarray, visited: np.ndarray, tiles: np.ndarray
) -> np.ndarray:
    """List the conflicts (old site, new site) of `new_sites`, by breadth-first search from the nearest old site.

    ``visited[u] == x + 1`` marks u as visited in the search for x, so that no marks need clearing between searches.
    """
    axes, sites, gaps = prepared
    workspace = allocate_workspace(len(axes), True)
    queue = np.empty(len(sites) + 1, np.uint32)
    nearest = old_graph.indices[0]
    conflicts = np.empty((0, 2), np.uint32)
    n_conflicts = 0
    for x in new_sites:
        nearest = _find_nearest_site(prepared, old_graph, x, nearest, visited, queue)
        queue[0] = nearest
        visited[nearest] = x + 1
        head = 0
        tail = 1
        while head < tail:
            u = queue[head]
            head += 1
            neighbors = ConstraintSites(old_graph.indices[old_graph.indptr[u] : old_graph.indptr[u + 1]], tiles)
            fill_tiles(axes, sites, neighbors, len(neighbors.indices))
            is_nearest = head == 1  # its Voronoi cell contains x, so it always conflicts
            if is_nearest or is_edge(axes, sites, gaps, u, x, neighbors, len(neighbors.indices), workspace):
                conflicts = _ensure_capacity(conflicts, n_conflicts + 1)
                conflicts[n_conflicts, 0] = u
                conflicts[n_conflicts, 1] = x
                n_conflicts += 1
                tail = _append_unvisited(old_graph, u, visited, x + 1, queue, tail)
    return conflicts[:n_conflicts]


@jit_kernel
def _find_edges(
    prepared: PreparedSites,
    old_graph: _AdjacencyLists,
    conflicts: _AdjacencyLists,
    chunk: np.ndarray,
    visited: np.ndarray,
    tiles: np.ndarray,
) -> np.ndarray:
    """List the edges of a `chunk` of old and new sites. A site's candidate neighbours are its only constraint sites."""
    axes, sites, gaps = prepared
    workspace = allocate_workspace(len(axes), False)
    candidates = ConstraintSites(np.empty(len(sites) + 1, np.uint32), tiles)
    edges = np.empty((0, 2), np.uint32)
    n_edges = 0
    for u in chunk:
        visited[u] = u + 1
        n_old = _append_unvisited(old_graph, u, visited, u + 1, candidates.indices, 0)
        is_old = n_old > 0  # the old graph is connected
        n_candidates = _append_unvisited(conflicts, u, visited, u + 1, candidates.indices, n_old)
        first_tested = 0
        if not is_old:
            # The candidates so far are the old sites that conflict with u. Those pairs are tested from the old site.
            first_tested = n_candidates
            for i in range(first_tested):
                n_candidates = _append_unvisited(
                    conflicts, candidates.indices[i], visited, u + 1, candidates.indices, n_candidates
                )
        fill_tiles(axes, sites, candidates, n_candidates)
        edges = _ensure_capacity(edges, n_edges + n_candidates)
        for i in range(first_tested, n_candidates):
            v = candidates.indices[i]
            is_conflict = is_old and i >= n_old
            # A pair of two old sites, or of two new sites, is tested from the lower index.
            if (u < v or is_conflict) and is_edge(axes, sites, gaps, u, v, candidates, n_candidates, workspace):
                edges[n_edges, 0] = min(u, v)
                edges[n_edges, 1] = max(u, v)
                n_edges += 1
    return edges[:n_edges]


def insert_sites(
    prepared: PreparedSites,
    edges: np.ndarray,
    old_sites: np.ndarray,
    new_sites: np.ndarray,
    n_jobs: int | None,
    title: str | None,
) -> np.ndarray:
    """Return the edges of the union of `old_sites` and `new_sites`, given the `edges` of two or more `old_sites`."""
    n, d = prepared.sites.shape

    def map_chunks(kernel: Callable[..., np.ndarray], indices: np.ndarray, *lists: _AdjacencyLists) -> np.ndarray:
        def process_chunk(chunk: np.ndarray) -> np.ndarray:
            # Only the few pages of these scratch arrays that are written use physical memory.
            visited = np.zeros(n, np.uint32)
            tiles = np.zeros((n // TILE_SIZE + 1, d * TILE_SIZE))
            return kernel(prepared, *lists, chunk, visited, tiles)

        n_chunks = min(1 + len(indices) // _SITE_CHUNK_SIZE, _MAX_CHUNK_COUNT)
        chunks = np.array_split(np.sort(indices).astype(np.uint32), n_chunks)
        return np.concatenate(map_in_threads(process_chunk, chunks, n_jobs=n_jobs, title=title))

    old_graph = _AdjacencyLists.from_edges(edges, n)
    conflicts = _AdjacencyLists.from_edges(map_chunks(_find_conflicts, new_sites, old_graph), n)
    return map_chunks(_find_edges, np.r_[old_sites, new_sites], old_graph, conflicts)
