"""Pruning of the Euclidean triangulation to the hyperbolic graph."""

import numpy as np

from ..._compile import jit_inline, jit_kernel
from ._mesh import FIRST_TRIANGLE, Mesh, get_next_half_edge, get_previous_half_edge
from ._predicates import compute_incircle, find_blocking_vertex


@jit_inline
def _mark_pruned_edges(mesh: Mesh, gaps: np.ndarray, is_pruned: np.ndarray) -> None:
    """Set `is_pruned` for half-edges that an apex blocks, and those whose two triangles have the same circumcircle."""
    points = mesh.points
    origin = mesh.origin
    twin = mesh.twin
    n = len(gaps)
    for t in range(FIRST_TRIANGLE, len(origin), 4):
        a = origin[t]
        b = origin[t + 1]
        c = origin[t + 2]
        if (a < n) & (b < n) & (c < n):  # no vertex belongs to the super-triangle
            apex = find_blocking_vertex(points[a], points[b], points[c], gaps[a], gaps[b], gaps[c])
            if apex >= 0:
                blocked_edge = get_next_half_edge(np.uint32(t + apex))
                is_pruned[blocked_edge] = 1
                is_pruned[twin[blocked_edge]] = 1
            if mesh.has_ties:
                for edge in range(t, t + 3):
                    if origin[edge] < origin[edge + 1]:  # `prune_edges` lists only this half-edge of the two
                        twin_apex = points[origin[get_previous_half_edge(twin[edge])]]
                        is_pruned[edge] |= compute_incircle(points[a], points[b], points[c], twin_apex) == 0


@jit_kernel
def prune_edges(mesh: Mesh, gaps: np.ndarray) -> np.ndarray:
    """List the edges (u < v) of `mesh` that have an empty circle inside the unit disk.

    The circles through u and v form a one-parameter family. Those that exclude one apex, those that exclude the other,
    and those inside the disk are three intervals, which have a common point if they intersect pairwise.
    """
    origin = mesh.origin
    n = len(gaps)
    is_pruned = np.zeros(len(origin), np.uint8)
    _mark_pruned_edges(mesh, gaps, is_pruned)

    edges = np.empty((3 * n + 1, 2), np.uint32)
    n_edges = np.uint32(0)
    for t in range(FIRST_TRIANGLE, len(origin), 4):
        for k in range(3):
            half_edge = np.uint32(t + k)
            u = origin[half_edge]
            v = origin[half_edge + 1]
            # Branchless hot loop: write every edge, advance only if it is valid.
            edges[n_edges, 0] = u
            edges[n_edges, 1] = v
            is_valid = (u < v) & (v < n) & (is_pruned[half_edge] == 0)
            n_edges = np.uint32(n_edges + is_valid)
    return edges[:n_edges]
