"""Barnes–Hut approximation of the t-SNE repulsion between all cells, in up to 3 dimensions.

Two cells have the affinity q = 1 / (1 + (chord / width)²), where chord = 2 sinh(distance / 2). The chord approximates
short distances and needs no logarithm. The cells of a small node of the k-d tree share one interaction list, which
holds near cells individually and far nodes as their centres of mass. The sums over that list are vectorised.
"""

from typing import NamedTuple

import numpy as np

from .._compile import jit_fastmath, jit_inline, jit_kernel
from ..geometry.tree import LEAF_SIZE, count_nodes, skip_subtree
from ._forces import CELL_CHUNK_SIZE

_GROUP_SIZE = 32
"""Number of cells that share an interaction list. Larger groups need fewer tree traversals, but longer lists."""
_OPENING_ANGLE = 0.3
"""A node is approximated by its centre if its radius is at most this fraction of its distance. Lower values are slower
and more accurate."""
_MIN_SPACING = 0.01
"""Divided by the number of cells, the lower bound on `Tree.spacing`. It applies when most cells coincide."""


class Tree(NamedTuple):
    """The points in k-d order, and the centre of mass, mass and variance of each node."""

    order: np.ndarray
    points: np.ndarray
    centers: np.ndarray
    """As in `points`, the last column is ``1 / gap``."""
    mass: np.ndarray
    variance: np.ndarray

    @property
    def spacing(self) -> float:
        """The median hyperbolic radius of a full leaf."""
        is_leaf = self.mass == min(LEAF_SIZE, len(self.order))
        radii = 2 * np.sqrt(self.variance[is_leaf]) * self.centers[is_leaf, -1]
        return max(float(np.median(radii)), _MIN_SPACING / len(self.order))


class _Sources(NamedTuple):
    """The interaction list of one group, in single precision, with coordinates relative to the group's first cell."""

    offsets: np.ndarray
    inverse_gap: np.ndarray
    mass: np.ndarray
    scratch: np.ndarray


@jit_inline
def _summarize_leaf(tree: Tree, node: int, low: int, high: int) -> None:
    d = tree.points.shape[1] - 1
    tree.mass[node] = max(high - low, 0)
    variance = 0.0
    for k in range(d + 1):
        total = 0.0
        for i in range(low, high):
            total += tree.points[i, k]
        tree.centers[node, k] = total / max(high - low, 1)
    for i in range(low, high):
        for k in range(d):
            variance += (tree.points[i, k] - tree.centers[node, k]) ** 2
    tree.variance[node] = variance / max(high - low, 1)


@jit_inline
def _merge_children(tree: Tree, node: int) -> None:
    d = tree.points.shape[1] - 1
    left = 2 * node
    right = left + 1
    tree.mass[node] = tree.mass[left] + tree.mass[right]
    right_fraction = tree.mass[right] / max(tree.mass[node], 1.0)
    variance = (1 - right_fraction) * tree.variance[left] + right_fraction * tree.variance[right]
    for k in range(d + 1):
        difference = tree.centers[right, k] - tree.centers[left, k]
        tree.centers[node, k] = tree.centers[left, k] + right_fraction * difference
        if k < d:
            variance += right_fraction * (1 - right_fraction) * difference**2
    tree.variance[node] = variance


@jit_kernel
def update_tree(points: np.ndarray, tree: Tree) -> None:
    """Update `tree` from the current `points`. `tree.order` may date from an earlier iteration."""
    for i in range(len(points)):
        for k in range(points.shape[1]):
            tree.points[i, k] = points[tree.order[i], k]
    n_leaves = len(tree.mass) // 2
    for leaf in range(n_leaves):
        _summarize_leaf(tree, n_leaves + leaf, leaf * LEAF_SIZE, min((leaf + 1) * LEAF_SIZE, len(points)))
    for node in range(n_leaves - 1, 0, -1):
        _merge_children(tree, node)


def build_tree(points: np.ndarray, order: np.ndarray) -> Tree:
    """Build the tree of `points` in the k-d order `order`. The last column of `points` is ``1 / gap``."""
    n_nodes = count_nodes(len(order))
    tree = Tree(order, np.empty_like(points), np.zeros((n_nodes, points.shape[1])), *np.zeros((2, n_nodes)))
    update_tree(points, tree)
    return tree


@jit_inline
def _append_source(
    sources: _Sources, n_sources: int, rows: np.ndarray, row: int, mass: float, origin: np.ndarray
) -> None:
    d = len(sources.offsets)
    for k in range(d):
        sources.offsets[k, n_sources] = rows[row, k] - origin[k]
    sources.inverse_gap[n_sources] = rows[row, d]
    sources.mass[n_sources] = mass


@jit_inline
def _list_sources(tree: Tree, low: int, high: int, box: np.ndarray, sources: _Sources) -> int:
    d = len(sources.offsets)
    for k in range(d):
        box[0, k] = box[1, k] = tree.points[low, k]
        for i in range(low, high):
            box[0, k] = min(box[0, k], tree.points[i, k])
            box[1, k] = max(box[1, k], tree.points[i, k])
    origin = tree.points[low]
    n_leaves = len(tree.mass) // 2
    node = 1
    n_sources = 0
    while True:
        squared_distance = 0.0
        for k in range(d):
            squared_distance += max(box[0, k] - tree.centers[node, k], tree.centers[node, k] - box[1, k], 0.0) ** 2
        if tree.variance[node] <= _OPENING_ANGLE**2 * squared_distance:
            _append_source(sources, n_sources, tree.centers, node, tree.mass[node], origin)
            n_sources += 1
        elif node < n_leaves:
            node *= 2
            continue
        else:
            leaf_start = (node - n_leaves) * LEAF_SIZE
            for i in range(leaf_start, min(leaf_start + LEAF_SIZE, len(tree.points))):
                _append_source(sources, n_sources, tree.points, i, 1.0, origin)
                n_sources += 1
        node = skip_subtree(node)
        if node == 1:
            return n_sources


@jit_fastmath
def _compute_cell_repulsion(
    sources: _Sources, n_sources: int, point: np.ndarray, origin: np.ndarray, width: float, repulsion: np.ndarray
) -> None:
    """Write to `repulsion` Σ q² · (the vector away from each source), then Σ q, including the self-affinity of 1."""
    d = len(sources.offsets)
    one = np.float32(1)
    inverse_gap = sources.inverse_gap[:n_sources]
    mass = sources.mass[:n_sources]
    weight = sources.scratch[:n_sources]
    for m in range(len(weight)):
        weight[m] = 0
    for k in range(d):
        x = np.float32(point[k] - origin[k])
        offsets = sources.offsets[k]
        for m in range(len(weight)):
            weight[m] += (x - offsets[m]) * (x - offsets[m])
    scale = np.float32(4 * point[d] / width**2)
    affinity = radial_term = np.float32(0)
    for m in range(len(weight)):
        squared_distance = weight[m]
        q = one / (one + scale * squared_distance * inverse_gap[m])
        affinity += mass[m] * q
        weight[m] = mass[m] * q * q * inverse_gap[m]
        radial_term += weight[m] * squared_distance
    for k in range(d):
        x = np.float32(point[k] - origin[k])
        offsets = sources.offsets[k]
        linear_term = np.float32(0)
        for m in range(len(weight)):
            linear_term += weight[m] * (x - offsets[m])
        repulsion[k] = 2 * (linear_term + radial_term * point[d] * point[k])
    repulsion[d] = affinity


@jit_kernel
def compute_repulsion(tree: Tree, width: float, repulsion: np.ndarray, start: int) -> None:
    """Fill the rows of `repulsion` for the chunk of cells that begins at `start` in k-d order.

    Each row holds the repulsive force, then the sum of affinities.
    """
    n = len(tree.points)
    d = tree.points.shape[1] - 1
    buffer = np.empty((d + 3, n + len(tree.mass)), np.float32)  # only the pages written to use memory
    sources = _Sources(buffer[:d], buffer[d], buffer[d + 1], buffer[d + 2])
    box = np.empty((2, d))
    for low in range(start, min(start + CELL_CHUNK_SIZE, n), _GROUP_SIZE):
        high = min(low + _GROUP_SIZE, n)
        n_sources = _list_sources(tree, low, high, box, sources)
        for i in range(low, high):
            _compute_cell_repulsion(
                sources, n_sources, tree.points[i], tree.points[low], width, repulsion[tree.order[i]]
            )
