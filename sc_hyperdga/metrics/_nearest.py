"""The distance from each point to its nearest neighbour in another set."""

from functools import partial

import numpy as np

from .._compile import jit_inline, jit_kernel
from .._parallel import CHUNK_SIZE, map_in_threads, split_queries
from ..geometry.metric import half_chords_to_distances
from ..geometry.tree import LEAF_SIZE, compute_bounding_boxes, count_nodes
from ..transport import WeightedPoints


@jit_kernel
def _fill_augmented_boxes(b: WeightedPoints, boxes: np.ndarray) -> None:
    n, d = b.points.shape
    augmented_points = np.empty((n, d + 1))
    for j in range(n):
        for k in range(d):
            augmented_points[j, k] = b.points[j, k]
        augmented_points[j, d] = b.inverse_sqrt_gap[j] ** 2
    compute_bounding_boxes(augmented_points, boxes)


def build_augmented_boxes(b: WeightedPoints) -> np.ndarray:
    """Return the bounding boxes of the k-d tree of `b`, with ``1 / gap`` as an additional coordinate."""
    boxes = np.empty((count_nodes(len(b.mass)), 2 * b.points.shape[1] + 2))
    _fill_augmented_boxes(b, boxes)
    return boxes


@jit_inline
def _compute_distance_key(a: WeightedPoints, i: int, b: WeightedPoints, j: int) -> float:
    """Return a key that, for fixed `i`, increases with the hyperbolic distance from point `i` to point `j`."""
    squared_distance = 0.0
    for k in range(a.points.shape[1]):
        squared_distance += (a.points[i, k] - b.points[j, k]) ** 2
    return squared_distance * b.inverse_sqrt_gap[j] ** 2


@jit_inline
def _compute_key_lower_bound(a: WeightedPoints, i: int, boxes: np.ndarray, node: int) -> float:
    """Return a lower bound on the keys in `node`, from the nearest point of its box and its minimum ``1 / gap``."""
    squared_distance = 0.0
    d = a.points.shape[1]
    for k in range(d):
        squared_distance += max(boxes[node, k] - a.points[i, k], a.points[i, k] - boxes[node, d + 1 + k], 0.0) ** 2
    return squared_distance * boxes[node, d]


@jit_kernel
def _search_chunk(
    a: WeightedPoints, b: WeightedPoints, boxes: np.ndarray, half_chords: np.ndarray, chunk: tuple[int, int]
) -> None:
    n_leaves = len(boxes) // 2
    nearest = 0
    for i in range(chunk[0], chunk[1]):
        min_key = _compute_distance_key(a, i, b, nearest)
        # Search the leaf of the previous point's nearest neighbour, then the sibling of each node up to the root.
        node = n_leaves + nearest // LEAF_SIZE
        subtree_root = node  # the subtree being traversed
        searched_root = node  # the subtree that is fully searched once that traversal ends
        while True:
            if _compute_key_lower_bound(a, i, boxes, node) < min_key:
                if node < n_leaves:
                    node *= 2
                    continue
                for j in range((node - n_leaves) * LEAF_SIZE, min((node - n_leaves + 1) * LEAF_SIZE, len(b.mass))):
                    key = _compute_distance_key(a, i, b, j)
                    if key < min_key:
                        min_key = key
                        nearest = j
            while node != subtree_root and node & 1:  # ascend from completed right children
                node >>= 1
            if node != subtree_root:
                node += 1
            elif searched_root > 1:
                subtree_root = searched_root ^ 1
                node = subtree_root
                searched_root >>= 1
            else:
                break
        half_chords[i] = np.sqrt(min_key) * a.inverse_sqrt_gap[i]


def compute_nearest_distances(
    a: WeightedPoints, b: WeightedPoints, boxes: np.ndarray, n_jobs: int | None
) -> np.ndarray:
    """Return the distance from each point of `a` to its nearest in `b`. `boxes` is ``build_augmented_boxes(b)``."""
    half_chords = np.empty(len(a.mass))
    chunks = split_queries(len(half_chords), b.points, CHUNK_SIZE)
    map_in_threads(partial(_search_chunk, a, b, boxes, half_chords), chunks, n_jobs=n_jobs)
    return half_chords_to_distances(half_chords)
