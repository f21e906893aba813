"""The hyperbolic Delaunay graph of a set of cells."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from .._parallel import CHUNK_SIZE
from ..geometry import distance
from ..geometry.sites import find_sites
from .high_dimensional._incremental import find_high_dimensional_edges
from .high_dimensional._insertion import build_adjacency
from .planar._merge import build_planar_graph
from .planar._mesh import triangulate_sites


class Graph(NamedTuple):
    """Two sites are adjacent if a hyperbolic ball has both on its boundary and all other sites strictly outside."""

    sites: np.ndarray
    """The distinct points, in an order that does not depend on the order of the cells."""
    site_of_cell: np.ndarray
    edges: np.ndarray
    """Pairs of site indices (u, v) with u < v."""

    @property
    def adjacency(self) -> sparse.csr_array:
        """The symmetric Boolean adjacency matrix of the sites."""
        return build_adjacency(self.edges, len(self.sites))

    @property
    def lengths(self) -> np.ndarray:
        """The hyperbolic length of each edge."""
        lengths = np.empty(len(self.edges))
        for start in range(0, len(self.edges), CHUNK_SIZE):
            chunk = slice(start, start + CHUNK_SIZE)
            u_points, v_points = self.sites.take(self.edges[chunk].T, axis=0)
            lengths[chunk] = distance(u_points, v_points)
        return lengths


def pad_to_plane(points: np.ndarray) -> np.ndarray:
    """Append a coordinate of 0 to 1-D `points`. Return `points` of any other dimension unchanged."""
    return np.c_[points, np.zeros(len(points))] if points.shape[1] == 1 else points


def build_delaunay_graph(points: np.ndarray, n_jobs: int | None = None, *, can_sample: bool = False) -> Graph:
    """Build the graph of validated `points`.

    Raise `GraphTooLargeError` if the estimated cost exceeds the budget. `can_sample` means that the caller can fall
    back to sampling, which lowers the budget.
    """
    sites, site_of_cell = find_sites(pad_to_plane(points), n_jobs)
    is_planar = sites.shape[1] == 2
    edges = (
        build_planar_graph(sites, n_jobs).edges if is_planar else find_high_dimensional_edges(sites, n_jobs, can_sample)
    )
    return Graph(sites, site_of_cell, edges)


def list_euclidean_edges(sites: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the edges of 2-D `sites` before pruning, and the apexes of each edge's two triangles (-1 if absent)."""
    mesh = triangulate_sites(sites)
    origin = np.where(mesh.origin < len(sites), mesh.origin.astype(np.int64), -1)  # -1 on the super-triangle
    half_edges = np.flatnonzero(np.arange(len(origin)) % 4 < 3)  # a triangle's fourth row is not a half-edge
    is_listed = (origin[half_edges] >= 0) & (origin[half_edges] < origin[half_edges + 1])
    half_edges = half_edges[is_listed]
    edges = np.c_[origin[half_edges], origin[half_edges + 1]]

    twin_pairs = np.c_[half_edges, mesh.twin[half_edges]]
    index_in_triangle = twin_pairs % 4
    triangle = twin_pairs - index_in_triangle
    apexes = origin[triangle + (index_in_triangle + 2) % 3]
    return edges, apexes
