"""An implicit k-d tree: an order of the points, and a bounding box for each node.

In k-d order, every aligned run of ``2**h`` points is a node, whose halves are separated by a plane. So the tree
needs no pointers. Nodes are indexed as in a heap: the root is 1, the children of `k` are ``2k`` and ``2k + 1``, and
the second half of the indices are the leaves, each with `LEAF_SIZE` points.
"""

from functools import partial

import numpy as np

from .._compile import Index, jit_inline, jit_internal, jit_kernel
from .._parallel import CHUNK_SIZE, map_in_threads

LEAF_SIZE = 8
"""Larger leaves need fewer boxes, but make a search visit more points."""
_MIN_SPLIT_SIZE = 4
"""The size of the smallest node that is split, so that pairs of consecutive points are close even within a leaf."""
_WIDTH_SAMPLE_SIZE = 16
"""The sample size for estimating a node's widest axis. Higher values are more accurate, but cost more reads."""


@jit_inline
def _partition_keys(keys: np.ndarray, order: np.ndarray, low: int, high: int, pivot: float) -> Index:
    """Move the keys below `pivot` to the front of ``keys[low:high]``, without branching, and return their end index."""
    end = np.uint64(low)
    for i in range(np.uint64(low), np.uint64(high)):
        key = keys[i]
        index = order[i]
        keys[i] = keys[end]
        order[i] = order[end]
        keys[end] = key
        order[end] = index
        end += np.uint64(key < pivot)
    return np.int64(end)


@jit_inline
def _quickselect_keys(keys: np.ndarray, order: np.ndarray, low: int, high: int, split: int) -> None:
    """Reorder `keys` and `order` from `low` to `high`, so that no key before `split` exceeds a key from `split` on."""
    while low < split < high:
        a = keys[low]
        b = keys[(low + high) >> 1]
        c = keys[high - 1]
        pivot = max(min(a, b), min(max(a, b), c))  # the median of the three
        end = _partition_keys(keys, order, low, high, pivot)
        if end == low:  # the pivot is the minimum: partition off all keys equal to it
            end = _partition_keys(keys, order, low, high, np.nextafter(pivot, np.inf))
            if end > split:
                break
        if end <= split:
            low = end
        else:
            high = end


@jit_inline
def _estimate_widest_axis(points: np.ndarray, order: np.ndarray, low: int, high: int) -> int:
    """Estimate the widest axis of the points ``order[low:high]`` from at most `_WIDTH_SAMPLE_SIZE` of them."""
    best_axis = 0
    best_width = -1.0
    for axis in range(points.shape[1]):
        minimum = np.inf
        maximum = -np.inf
        for i in range(low, high, 1 + (high - low - 1) // _WIDTH_SAMPLE_SIZE):
            x = points[order[np.uint64(i)], axis]
            minimum = min(minimum, x)
            maximum = max(maximum, x)
        if maximum - minimum > best_width:
            best_axis = axis
            best_width = maximum - minimum
    return best_axis


@jit_kernel
def _split_node(points: np.ndarray, order: np.ndarray, size: int, min_size: int, start: int) -> None:
    """Split the node of `size` points at `start`, and its descendants down to those of size `min_size`."""
    order = order[start : start + size]
    keys = np.empty(len(order))
    while size >= min_size:
        for low in range(0, len(order) - size // 2, size):
            high = min(low + size, len(order))
            axis = _estimate_widest_axis(points, order, low, high)
            for i in range(np.uint64(low), np.uint64(high)):
                keys[i] = points[order[i], np.uint64(axis)]
            _quickselect_keys(keys, order, low, high, low + size // 2)
        size //= 2


def compute_kd_order(points: np.ndarray, n_jobs: int | None = 1) -> np.ndarray:
    """Return the permutation that puts `points` in k-d order."""
    order = np.arange(len(points), dtype=np.uint32)
    size = 1 << (len(points) - 1).bit_length()
    if size <= CHUNK_SIZE:
        _split_node(points, order, size, _MIN_SPLIT_SIZE, 0)
        return order
    for _ in range(2):  # split into quarters, which threads can order independently
        map_in_threads(partial(_split_node, points, order, size, size), range(0, len(points), size), n_jobs=n_jobs)
        size //= 2

    def order_quarter(start: int) -> None:  # on a copy, to improve the memory locality of smaller nodes
        rows = order[start : start + size]
        rows[:] = rows.take(compute_kd_order(points.take(rows, axis=0)))

    map_in_threads(order_quarter, range(0, len(points), size), n_jobs=n_jobs)
    return order


def count_nodes(n_points: int) -> int:
    """Return the length of an array with an element for each node of a tree of `n_points` points."""
    return 2 << ((int(n_points) - 1) // LEAF_SIZE).bit_length()


@jit_internal
def compute_bounding_boxes(items: np.ndarray, boxes: np.ndarray) -> None:
    """Set ``boxes[node]`` to the lower and then the upper corner of the node's `items`, which are points or boxes."""
    n = len(items)
    d = boxes.shape[1] // 2
    upper_offset = items.shape[1] - d  # the first column of an item's upper corner: 0 for points
    n_leaves = len(boxes) // 2
    for node in range(len(boxes) - 1, 0, -1):
        for k in range(d):
            minimum = np.inf
            maximum = -np.inf
            if node < n_leaves:
                minimum = min(boxes[2 * node, k], boxes[2 * node + 1, k])
                maximum = max(boxes[2 * node, d + k], boxes[2 * node + 1, d + k])
            else:
                for i in range((node - n_leaves) * LEAF_SIZE, min((node - n_leaves + 1) * LEAF_SIZE, n)):
                    minimum = min(minimum, items[i, k])
                    maximum = max(maximum, items[i, upper_offset + k])
            boxes[node, k] = minimum
            boxes[node, d + k] = maximum


@jit_inline
def skip_subtree(node: int) -> int:
    """Return the next node of a depth-first traversal that skips the subtree of `node`, or 1 at its end."""
    node += 1
    while node & 1 == 0:
        node >>= 1
    return node
