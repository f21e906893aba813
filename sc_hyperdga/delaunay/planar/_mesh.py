"""The Euclidean Delaunay triangulation of points in the unit disk, by Bowyer–Watson insertion."""

from typing import NamedTuple

import numpy as np

from ..._compile import Index, jit_inline, jit_kernel
from ._predicates import compute_incircle, compute_orientation

_SUPER_TRIANGLE_SCALE = 2.0**16
"""The super-triangle must enclose the disk. A larger one makes more predicates fall back to exact arithmetic."""

FIRST_TRIANGLE = 4
"""The first triangle after triangle 0, which is the outer face."""

EMPTY_MESH = np.array([[0, 6], [2, 5], [1, 4], [0, 0], [0, 2], [1, 1], [2, 0], [0, 0]], np.uint32)
"""The super-triangle as a *packed* mesh, with the columns `origin` and `twin`. That of n points has 8 (n + 1) rows."""

_TRIANGLE_MASK = 0xFFFF_FFFC
"""Maps a half-edge to its triangle. Without the JIT, NumPy rejects the equivalent `~3` as an operand of a uint32."""


class Mesh(NamedTuple):
    """A Delaunay triangulation of n points and the three vertices of a super-triangle, far outside the disk.

    No circle inside the disk contains one of those vertices, so they change no hyperbolic edge. They avoid special
    cases at the convex hull.

    A triangle's index t is a multiple of 4, and its counterclockwise half-edges are t, t + 1 and t + 2. Triangle 0 is
    the outer face. It is clockwise, so the incircle test is negative for every point.
    """

    points: np.ndarray
    """Complex coordinates. The last three are the vertices of the super-triangle."""
    origin: np.ndarray
    """The start vertex of each half-edge. ``origin[t + 3]`` repeats ``origin[t]``, so e ends at ``origin[e + 1]``."""
    twin: np.ndarray
    """The opposite half-edge, in the adjacent triangle."""
    alias: np.ndarray
    """For each point, the mesh vertex with its coordinates: the point itself, unless it is a duplicate."""
    has_ties: bool
    """Whether two adjacent triangles may have the same circumcircle."""


@jit_inline
def get_next_half_edge(edge: int) -> Index:
    """Return the half-edge after `edge` in its triangle."""
    # Maps 0, 1, 2 to 1, 2, 0 without a branch, since every hot loop calls it.
    return np.uint32(edge + 1 - 3 * ((edge >> 1) & 1))


@jit_inline
def get_previous_half_edge(edge: int) -> Index:
    """Return the half-edge before `edge` in its triangle, which starts at the apex."""
    # The literal is a lookup table with two bits per entry, which maps 0, 1, 2 to 2, 0, 1 without a branch.
    return np.uint32((edge & _TRIANGLE_MASK) | ((0b01_00_10 >> 2 * (edge & 3)) & 3))


@jit_inline
def _locate_point(points: np.ndarray, origin: np.ndarray, twin: np.ndarray, p: complex, edge: np.uint32) -> Index:
    """Return a triangle that contains `p`, by a visibility walk from the half-edge `edge`."""
    if compute_orientation(points[origin[edge]], points[origin[edge + 1]], p) < 0:
        edge = twin[edge]
    while True:
        right = get_next_half_edge(edge)
        left = get_previous_half_edge(edge)
        apex = points[origin[left]]
        if compute_orientation(points[origin[right]], apex, p) < 0:
            edge = twin[right]
        elif compute_orientation(apex, points[origin[edge]], p) < 0:
            edge = twin[left]
        else:
            return np.uint32(edge & _TRIANGLE_MASK)


@jit_inline
def _find_cavity(
    points: np.ndarray,
    origin: np.ndarray,
    twin: np.ndarray,
    p: complex,
    queue: np.ndarray,
    cavity: np.ndarray,
    boundary: np.ndarray,
) -> tuple[Index, bool]:
    """Extend `cavity` from its first triangle to all whose circumcircle contains `p`, and write its `boundary`.

    Return the number of boundary half-edges, and whether `p` is on the circumcircle of a triangle adjacent to the
    cavity, which is the only way for a tie to arise.

    The dual graph of the cavity is a tree, so no triangle is visited twice. Each iteration writes both outcomes and
    advances one counter, since a branch here would be unpredictable.
    """
    for k in range(3):
        queue[k] = twin[cavity[0] + k]
    n_triangles = np.uint32(1)
    n_boundary = np.uint32(0)
    has_ties = False
    while n_boundary < n_triangles + 2:  # a tree of k triangles has k + 2 boundary edges
        edge = queue[np.uint32(n_triangles + n_boundary - 1)]
        right = get_next_half_edge(edge)
        left = get_previous_half_edge(edge)
        incircle = compute_incircle(points[origin[edge]], points[origin[right]], points[origin[left]], p)
        is_inside = incircle > 0
        has_ties |= incircle == 0
        queue[2 * n_triangles + 1] = twin[right]
        queue[2 * n_triangles + 2] = twin[left]
        cavity[n_triangles] = edge & _TRIANGLE_MASK
        boundary[n_boundary] = edge
        n_triangles = np.uint32(n_triangles + is_inside)
        n_boundary = np.uint32(n_boundary + 1 - is_inside)
    return n_boundary, has_ties


@jit_inline
def _retriangulate_cavity(
    origin: np.ndarray,
    twin: np.ndarray,
    incident_triangle: np.ndarray,
    point: int,
    triangles: np.ndarray,
    boundary: np.ndarray,
    n_boundary: int,
) -> None:
    """Connect `point` to each half-edge of `boundary`. The new triangles are stored at the indices `triangles`."""
    for k in range(n_boundary):
        t = triangles[k]
        edge = boundary[k]
        start_vertex = origin[edge + 1]
        origin[t] = start_vertex
        origin[t + 1] = origin[edge]
        origin[t + 2] = point
        origin[t + 3] = start_vertex
        twin[t] = edge
        twin[edge] = t
        incident_triangle[start_vertex] = t
    # Around `point`, the neighbour of triangle t is the one whose boundary edge starts where that of t ends.
    for k in range(n_boundary):
        t = triangles[k]
        neighbor = incident_triangle[origin[t + 1]]
        twin[t + 1] = neighbor + 2
        twin[neighbor + 2] = t + 1


@jit_inline
def _write_vertices(sites: np.ndarray, points: np.ndarray) -> None:
    """Write `sites`, and then the vertices of the super-triangle, to `points` as complex numbers."""
    n = len(sites)
    for i in range(n):
        points[i] = complex(sites[i, 0], sites[i, 1])
    points[n] = complex(-_SUPER_TRIANGLE_SCALE, -_SUPER_TRIANGLE_SCALE)
    points[n + 1] = complex(_SUPER_TRIANGLE_SCALE, -_SUPER_TRIANGLE_SCALE)
    points[n + 2] = complex(0, _SUPER_TRIANGLE_SCALE)


@jit_inline
def _unpack_mesh(packed_mesh: np.ndarray, n_old: int, n_new: int, origin: np.ndarray, twin: np.ndarray) -> None:
    """Copy `packed_mesh`, of `n_old` points, to `origin` and `twin`. Add `n_new` to the super-triangle's indices."""
    for edge in range(len(packed_mesh)):
        vertex = np.int64(packed_mesh[edge, 0])
        origin[edge] = vertex + n_new if vertex >= n_old else vertex
        twin[edge] = packed_mesh[edge, 1]


@jit_kernel
def extend_mesh(sites: np.ndarray, base_mesh: np.ndarray, has_ties: bool) -> Mesh:
    """Triangulate 2-D `sites`, given the packed `base_mesh` of a prefix of them and its flag `has_ties`.

    It is fast if the remaining sites consist of runs in k-d order. Each round halves the stride through them. So the
    mesh is refined uniformly, and the point location of a new site starts from its sibling in the k-d tree.
    """
    n = len(sites)
    n_rows = len(base_mesh)  # the rows of the mesh that are in use
    n_old = n_rows // 8 - 1  # the points of `base_mesh`, and so the index of the first new point
    points = np.empty(n + 3, np.complex128)
    _write_vertices(sites, points)
    origin = np.empty(8 * n + 8, np.uint32)
    twin = np.empty(8 * n + 8, np.uint32)
    _unpack_mesh(base_mesh, n_old, n - n_old, origin, twin)
    alias = np.empty(n, np.uint32)
    for i in range(n):
        alias[i] = i

    incident_triangle = np.empty(n + 3, np.uint32)  # one for each new point
    # Scratch arrays for a cavity, which in the worst case is the entire mesh.
    queue = np.empty(4 * n + 8, np.uint32)
    cavity = np.empty(2 * n + 8, np.uint32)
    boundary = np.empty(2 * n + 8, np.uint32)

    point = n_old
    stride = 1
    while stride < n - n_old:
        stride *= 2
    for _ in range(n_old, n):
        p = points[point]
        start_triangle = incident_triangle[point - stride] if point > n_old else np.uint32(FIRST_TRIANGLE)
        t = _locate_point(points, origin, twin, p, start_triangle)
        incident_triangle[point] = t
        cavity[0] = t
        for k in range(3):
            if points[origin[t + k]] == p:
                alias[point] = origin[t + k]
        if alias[point] == point:
            n_boundary, is_cocircular = _find_cavity(points, origin, twin, p, queue, cavity, boundary)
            # The new triangles reuse the rows of the cavity's triangles, and two more are appended.
            cavity[n_boundary - 2] = n_rows
            cavity[n_boundary - 1] = n_rows + 4
            n_rows += 8
            has_ties |= is_cocircular
            _retriangulate_cavity(origin, twin, incident_triangle, point, cavity, boundary, n_boundary)
        point += 2 * stride
        if point >= n:  # end of the round
            stride //= 2
            point = n_old + stride
    return Mesh(points, origin[:n_rows], twin[:n_rows], alias, has_ties)


def triangulate_sites(sites: np.ndarray) -> Mesh:
    """Triangulate 2-D `sites`, starting from the empty mesh."""
    return extend_mesh(sites, EMPTY_MESH, False)
