"""Search for the sites whose edges may change when another point set is inserted.

A site keeps all its edges, and gains none, if no new point is in or on the circumcircle of an incident triangle. Its
*conflict box* bounds those circumcircles, and is stored as left, bottom, right, top. A *conflict site* has a site of
the other set in its conflict box.
"""

from typing import NamedTuple

import numpy as np

from ..._compile import Index, jit_inline, jit_kernel
from ...geometry.tree import LEAF_SIZE, skip_subtree
from ._mesh import FIRST_TRIANGLE, Mesh
from ._predicates import compute_squared_norm

_MIN_RELATIVE_AREA = 1e-9
"""A more degenerate triangle gets an unbounded box. Any other has a circumcentre accurate to 1e-5 of the radius."""

_MIN_AREA = 1e-150
"""A smaller triangle also gets an unbounded box, since its products may underflow."""

_RADIUS_MARGIN = 1.0001
"""Covers the error that `_MIN_RELATIVE_AREA` allows. A wider margin gives more false-positive conflict sites."""

_PROBE_COUNT = 12
"""More probes estimate the fraction of conflict sites better, but cost more searches for every pair of parts."""

_Box = tuple[float, float, float, float]


class IndexedSites(NamedTuple):
    """Consecutive sites in k-d order from index `start`, with bounding-box trees of the points and conflict boxes."""

    start: int
    points: np.ndarray
    tree: np.ndarray
    conflict_boxes: np.ndarray
    conflict_tree: np.ndarray


@jit_inline
def _bound_circumcircle(a: complex, b: complex, c: complex) -> _Box:
    """Return a bounding box of the circle through `a`, `b` and `c`, with a margin for rounding error."""
    u = b - a
    v = c - a
    uu = compute_squared_norm(u)
    vv = compute_squared_norm(v)
    area = u.real * v.imag - u.imag * v.real
    if area <= _MIN_RELATIVE_AREA * (uu + vv) + _MIN_AREA:
        return -np.inf, -np.inf, np.inf, np.inf
    # The circumcentre, relative to `a`.
    x = (v.imag * uu - u.imag * vv) * (0.5 / area)
    y = (u.real * vv - v.real * uu) * (0.5 / area)
    radius = np.sqrt(x * x + y * y) * _RADIUS_MARGIN
    return a.real + (x - radius), a.imag + (y - radius), a.real + (x + radius), a.imag + (y + radius)


@jit_kernel
def compute_conflict_boxes(mesh: Mesh) -> np.ndarray:
    """Return the conflict box of each site of `mesh`."""
    points = mesh.points
    origin = mesh.origin
    boxes = np.empty((len(points), 4))
    for i in range(len(points)):
        boxes[i, 0] = np.inf
        boxes[i, 1] = np.inf
        boxes[i, 2] = -np.inf
        boxes[i, 3] = -np.inf
    for t in range(FIRST_TRIANGLE, len(origin), 4):
        a = origin[t]
        b = origin[t + 1]
        c = origin[t + 2]
        left, bottom, right, top = _bound_circumcircle(points[a], points[b], points[c])
        for i in a, b, c:
            boxes[i, 0] = min(boxes[i, 0], left)
            boxes[i, 1] = min(boxes[i, 1], bottom)
            boxes[i, 2] = max(boxes[i, 2], right)
            boxes[i, 3] = max(boxes[i, 3], top)
    return boxes[:-3]  # without the vertices of the super-triangle


@jit_inline
def read_box(boxes: np.ndarray, i: int) -> _Box:
    """Return row `i` of `boxes` as left, bottom, right, top."""
    row = np.uint64(i)  # an unsigned index needs no wraparound check
    return boxes[row, 0], boxes[row, 1], boxes[row, 2], boxes[row, 3]


@jit_inline
def _contains_site(box: _Box, sites: np.ndarray, i: int) -> bool:
    left, bottom, right, top = box
    x = sites[np.uint64(i), 0]
    y = sites[np.uint64(i), 1]
    return (left <= x) & (x <= right) & (bottom <= y) & (y <= top)  # `&` keeps the hot loops branchless


@jit_inline
def _has_overlap(box: _Box, other_box: _Box) -> bool:
    left, bottom, right, top = box
    other_left, other_bottom, other_right, other_top = other_box
    return (left <= other_right) & (other_left <= right) & (bottom <= other_top) & (other_bottom <= top)


@jit_inline
def _find_site_in_box(box: _Box, sites: np.ndarray, tree: np.ndarray, hint: int) -> int:
    """Return the index of a site in `box`, or -1 if there is none. The site `hint` is tested first."""
    if _contains_site(box, sites, hint):
        return hint
    node = 1
    n_leaves = len(tree) // 2
    while True:
        if _has_overlap(box, read_box(tree, node)):
            if node < n_leaves:
                node *= 2
                continue
            index = -1
            start = (node - n_leaves) * LEAF_SIZE
            for i in range(start, min(start + LEAF_SIZE, len(sites))):
                index = i if _contains_site(box, sites, i) else index  # branchless hot loop: no early exit
            if index >= 0:
                return index
        node = skip_subtree(node)
        if node == 1:  # the traversal has returned to the root
            return -1


@jit_inline
def estimate_conflict_count(part: IndexedSites, other_part: IndexedSites) -> float:
    """Estimate the number of sites of `part` that conflict with `other_part`, from `_PROBE_COUNT` of them."""
    n = len(part.points)
    n_conflicts = 0
    for k in range(_PROBE_COUNT):
        probe = (2 * k + 1) * n // (2 * _PROBE_COUNT)  # the midpoint of the k-th of equal index ranges
        if _find_site_in_box(read_box(part.conflict_boxes, probe), other_part.points, other_part.tree, 0) >= 0:
            n_conflicts += 1
    return n * n_conflicts / _PROBE_COUNT


@jit_inline
def list_conflict_sites(part: IndexedSites, other_part: IndexedSites, out: np.ndarray) -> int:
    """Write to `out` the indices of the sites of `part` that conflict with `other_part`, and return their count."""
    hint: Index = 0  # the last site found, which is likely to be in the next box too
    node = 1
    n_leaves = len(part.tree) // 2
    n_conflicts = 0
    while True:
        witness = _find_site_in_box(read_box(part.conflict_tree, node), other_part.points, other_part.tree, hint)
        if witness >= 0:
            hint = witness
            if node < n_leaves:
                node *= 2
                continue
            start = (node - n_leaves) * LEAF_SIZE
            for i in range(start, min(start + LEAF_SIZE, len(part.points))):
                witness = _find_site_in_box(read_box(part.conflict_boxes, i), other_part.points, other_part.tree, hint)
                if witness >= 0:
                    hint = witness
                    out[n_conflicts] = i
                    n_conflicts += 1
        node = skip_subtree(node)
        if node == 1:  # the traversal has returned to the root
            return n_conflicts
