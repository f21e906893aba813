"""Batched construction of the graphs of many small point sets."""

import numpy as np

from .._compile import jit_kernel
from ..geometry import gap
from ._graph import Graph, build_delaunay_graph, pad_to_plane
from .planar._mesh import EMPTY_MESH, extend_mesh
from .planar._prune import prune_edges

_MAX_UNSORTED_SIZE = 128
"""A 2-D block of at most this size triangulates quickly in any order. A larger one is sorted into k-d order first."""


@jit_kernel
def _triangulate_small_blocks(
    points: np.ndarray,
    gaps: np.ndarray,
    offsets: np.ndarray,
    empty_mesh: np.ndarray,
    alias: np.ndarray,
    edges: np.ndarray,
) -> int:
    n_edges = 0
    for block in range(len(offsets) - 1):
        start = offsets[block]
        stop = offsets[block + 1]
        mesh = extend_mesh(points[start:stop], empty_mesh, False)
        for i in range(stop - start):
            alias[start + i] = start + mesh.alias[i]
        block_edges = prune_edges(mesh, gaps[start:stop])
        for k in range(len(block_edges)):
            edges[n_edges, 0] = start + block_edges[k, 0]
            edges[n_edges, 1] = start + block_edges[k, 1]
            n_edges += 1
    return n_edges


def _build_small_block_graphs(points: np.ndarray, sizes: np.ndarray) -> Graph:
    alias = np.empty(len(points), np.uint32)
    edges = np.empty((3 * len(points), 2), np.uint32)
    n_edges = _triangulate_small_blocks(points, gap(points), np.r_[0, sizes.cumsum()], EMPTY_MESH, alias, edges)
    is_site = alias == np.arange(len(points))
    site_index = is_site.cumsum() - 1
    return Graph(points[is_site], site_index[alias], site_index[edges[:n_edges]])


def build_block_graphs(points: np.ndarray, sizes: np.ndarray) -> Graph:
    """Return the disjoint union of the graphs of consecutive blocks of validated `points`, with lengths `sizes`."""
    points = pad_to_plane(points)
    offsets = np.r_[0, sizes.cumsum()]
    is_unbatchable = (sizes > _MAX_UNSORTED_SIZE) | (points.shape[1] > 2)
    n_unbatched = np.flatnonzero(is_unbatchable).max(initial=-1) + 1
    graphs = [build_delaunay_graph(points[offsets[k] : offsets[k + 1]]) for k in range(n_unbatched)]
    if n_unbatched < len(sizes):
        graphs.append(_build_small_block_graphs(points[offsets[n_unbatched] :], sizes[n_unbatched:]))
    site_offsets = np.cumsum([0, *(len(graph.sites) for graph in graphs[:-1])])
    return Graph(
        sites=np.concatenate([graph.sites for graph in graphs]),
        site_of_cell=np.concatenate([graph.site_of_cell + k for graph, k in zip(graphs, site_offsets, strict=True)]),
        edges=np.concatenate([graph.edges + k for graph, k in zip(graphs, site_offsets, strict=True)]),
    )
