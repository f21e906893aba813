"""Pricing: for each point x, find the points y with the smallest reduced cost d(x, y) - v(y), for any potentials v."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_internal, jit_kernel
from .._parallel import map_in_threads, split_queries
from ..geometry.tree import skip_subtree
from ._weighted_points import MIN_DIVISOR, WeightedPoints, compute_arc_cost, count_regular_points

_LEAF_SIZE = 256
"""Points per leaf. Larger leaves need fewer planes and vectorise better, but are pruned less often."""
_QUERY_CHUNK_SIZE = 4096
"""Queries per kernel call. Smaller chunks balance threads better, but each starts without a tight threshold."""
_MIN_SLOPE_ITERATIONS = 6
"""The minimum number of updates of a plane's slope. Each tightens the bound, but costs two passes over the node."""
_ROUNDING_MARGIN = 1 + 1e-13
"""Relaxes the threshold of the filter, so that rounding cannot exclude a point."""


class MinReducedCosts(NamedTuple):
    """For each point, the points of the other set with the smallest reduced cost: distance minus potential."""

    indices: np.ndarray
    """A row of indices into the other set for each point, in ascending order of reduced cost."""
    min_value: np.ndarray
    """The reduced cost of the first index in each row."""


class _BoundingPlanes(NamedTuple):
    """For each k-d tree node, a plane that bounds its potentials from above, in the tangent space of its anchor point.

    At the tangent vector t of each point, ``v ≤ height + slope · t`` and ``|t| ≤ width`` on each axis.
    """

    anchor: np.ndarray
    height: np.ndarray
    slope: np.ndarray
    width: np.ndarray


class _PricingTree(NamedTuple):
    """The k-d tree of a point set with potentials `v`. Only `v` includes a dummy point."""

    v: np.ndarray
    max_potential: float
    """The maximum potential, which is subtracted in the exponents to keep them in range."""
    planes: _BoundingPlanes
    boxes: np.ndarray
    """For each node, the range on each axis, then the minimum `exp_negative` and the maximum `exp_positive`."""
    axes: np.ndarray
    """The coordinates, with a row for each axis, zero-padded to at least two rows."""
    exp_positive: np.ndarray
    """``exp((v - max_potential) / 2) * sqrt(gap)``."""
    exp_negative: np.ndarray
    """``exp((max_potential - v) / 2) * sqrt(gap)``."""


@jit_inline
def _compute_direction(a: WeightedPoints, i: int, b: WeightedPoints, j: int, out: np.ndarray) -> float:
    """Write the unit tangent vector from point `i` of `a` to point `j` of `b` to `out`, and return their distance."""
    squared_distance = 0.0
    squared_norm = MIN_DIVISOR
    for k in range(len(out)):
        squared_distance += (b.points[j, k] - a.points[i, k]) ** 2
    for k in range(len(out)):
        out[k] = b.points[j, k] - a.points[i, k] - squared_distance * a.inverse_sqrt_gap[i] ** 2 * a.points[i, k]
        squared_norm += out[k] ** 2
    for k in range(len(out)):
        out[k] /= np.sqrt(squared_norm)
    return compute_arc_cost(a, i, b, j)


@jit_inline
def _find_anchor(points: np.ndarray, low: int, high: int, mean: np.ndarray) -> int:
    """Return the index of the point in ``points[low:high]`` nearest to their mean, which is written to `mean`."""
    for k in range(len(mean)):
        mean[k] = 0
        for j in range(low, high):
            mean[k] += points[j, k] / (high - low)
    best_index = low
    min_squared_distance = np.inf
    for j in range(low, high):
        squared_distance = 0.0
        for k in range(len(mean)):
            squared_distance += (points[j, k] - mean[k]) ** 2
        if squared_distance < min_squared_distance:
            best_index = j
            min_squared_distance = squared_distance
    return best_index


@jit_inline
def _fit_slope(tangent: np.ndarray, residual: np.ndarray, low: int, high: int, slope: np.ndarray) -> None:
    """Fit `slope` by least-squares coordinate descent, updating `residual`. Any slope gives a valid bound."""
    for iteration in range(max(len(slope), _MIN_SLOPE_ITERATIONS)):
        k = iteration % len(slope)
        dot_product = 0.0
        squared_norm = MIN_DIVISOR
        for j in range(low, high):
            dot_product += residual[j] * tangent[j, k]
            squared_norm += tangent[j, k] ** 2
        step = min(max(dot_product / squared_norm, -1.0), 1.0)  # optimal potentials are 1-Lipschitz
        slope[k] += step
        for j in range(low, high):
            residual[j] -= step * tangent[j, k]


@jit_internal
def _fit_planes(b: WeightedPoints, v: np.ndarray, m: int, n_leaves: int) -> _BoundingPlanes:
    """Fit a plane to each node except the root, over the first `m` points of `b`."""
    d = b.points.shape[1]
    n_nodes = 2 * n_leaves
    planes = _BoundingPlanes(
        np.zeros(n_nodes, np.int64), np.zeros(n_nodes), np.zeros((n_nodes, d)), np.zeros((n_nodes, d))
    )
    tangent = np.empty((m, d))
    residual = np.empty(m)
    node_size = n_leaves * _LEAF_SIZE
    for node in range(2, n_nodes):
        if node & (node - 1) == 0:  # a power of two begins the next level
            node_size //= 2
        low = node * node_size - n_leaves * _LEAF_SIZE
        high = min(low + node_size, m)
        planes.height[node] = -np.inf
        if low >= high:
            continue
        anchor = _find_anchor(b.points, low, high, tangent[0])
        planes.anchor[node] = anchor
        for j in range(low, high):
            distance = _compute_direction(b, anchor, b, j, tangent[j])
            residual[j] = v[j] - v[anchor]
            for k in range(d):
                tangent[j, k] *= distance
                planes.width[node, k] = max(planes.width[node, k], abs(tangent[j, k]))
        _fit_slope(tangent, residual, low, high, planes.slope[node])
        for j in range(low, high):
            planes.height[node] = max(planes.height[node], v[anchor] + residual[j])
    return planes


@jit_internal
def _compute_boxes(axes: np.ndarray, exp_positive: np.ndarray, exp_negative: np.ndarray, n_leaves: int) -> np.ndarray:
    """Compute the bounding box of each node, from the leaves up."""
    d, m = axes.shape
    boxes = np.empty((2 * n_leaves, d + 1, 2))
    for node in range(2 * n_leaves - 1, 0, -1):
        for k in range(d + 1):
            minimum = np.inf
            maximum = -np.inf
            if node < n_leaves:
                minimum = min(boxes[2 * node, k, 0], boxes[2 * node + 1, k, 0])
                maximum = max(boxes[2 * node, k, 1], boxes[2 * node + 1, k, 1])
            else:
                for j in range((node - n_leaves) * _LEAF_SIZE, min((node - n_leaves + 1) * _LEAF_SIZE, m)):
                    minimum = min(minimum, axes[k, j] if k < d else exp_negative[j])
                    maximum = max(maximum, axes[k, j] if k < d else exp_positive[j])
            boxes[node, k, 0] = minimum
            boxes[node, k, 1] = maximum
    return boxes


@jit_kernel
def _build_pricing_tree(b: WeightedPoints, v: np.ndarray) -> _PricingTree:
    m = count_regular_points(b)
    d = b.points.shape[1]
    n_leaves = 1
    while n_leaves * _LEAF_SIZE < m:
        n_leaves *= 2
    max_potential = -np.inf
    for j in range(m):
        max_potential = max(max_potential, v[j])
    axes = np.zeros((max(d, 2), m))
    exp_positive = np.empty(m)
    exp_negative = np.empty(m)
    for j in range(m):
        for k in range(d):
            axes[k, j] = b.points[j, k]
        exponential = np.exp((v[j] - max_potential) / 2)
        exp_positive[j] = exponential / b.inverse_sqrt_gap[j]
        exp_negative[j] = 1 / (exponential * b.inverse_sqrt_gap[j])
    boxes = _compute_boxes(axes[:d], exp_positive, exp_negative, n_leaves)
    return _PricingTree(v, max_potential, _fit_planes(b, v, m, n_leaves), boxes, axes, exp_positive, exp_negative)


@jit_inline
def _compute_lower_bound(
    a: WeightedPoints, i: int, b: WeightedPoints, planes: _BoundingPlanes, node: int, direction: np.ndarray
) -> float:
    """Return a lower bound on the reduced costs from point `i` of `a` to the points of `node`.

    Distance is convex, so it lies above its tangent plane at the anchor.
    """
    bound = _compute_direction(b, planes.anchor[node], a, i, direction) - planes.height[node]
    for k in range(len(direction)):
        bound -= abs(direction[k] + planes.slope[node, k]) * planes.width[node, k]
    return bound


@jit_inline
def _is_box_pruned(
    a: WeightedPoints, i: int, boxes: np.ndarray, node: int, scale_positive: float, scale_negative: float
) -> bool:
    """Return whether no point in the bounding box of `node` can pass :func:`_filter_leaf`.

    This test stays tight at the boundary, where a node is too wide for a plane.
    """
    d = a.points.shape[1]
    max_distance = max(scale_positive * boxes[node, d, 1] - scale_negative * boxes[node, d, 0], 0.0)
    squared_distance = 0.0
    for k in range(d):
        x = a.points[i, k]
        squared_distance += max(boxes[node, k, 0] - x, x - boxes[node, k, 1], 0.0) ** 2
    return squared_distance > max_distance**2


@jit_inline
def _insert_candidate(j: int, value: float, indices: np.ndarray, values: np.ndarray) -> None:
    """Insert `j` and `value` into `indices` and `values`, which keep the smallest values in ascending order."""
    position = len(indices) - 1
    if value < values[position]:
        while position and values[position - 1] > value:
            indices[position] = indices[position - 1]
            values[position] = values[position - 1]
            position -= 1
        indices[position] = j
        values[position] = value


@jit_inline
def _filter_leaf(
    a: WeightedPoints,
    i: int,
    tree: _PricingTree,
    low: int,
    scale_positive: float,
    scale_negative: float,
    slack: np.ndarray,
) -> bool:
    """Make `slack` negative for points whose reduced cost must exceed the threshold. Return whether any other remains.

    ``d < threshold + v`` is tested as ``sinh(d / 2) < sinh((threshold + v) / 2)``, which needs only products, and
    vectorises. `scale_positive` and `scale_negative` are ``exp(±(threshold + max_potential) / 2) * sqrt(gap) / 2``.
    `slack` has an element for each point of the leaf that starts at `low`.
    """
    exp_positive = tree.exp_positive[low:]
    exp_negative = tree.exp_negative[low:]
    d = a.points.shape[1]
    x = a.points[i, 0]
    y = a.points[i, 1] if d > 1 else 0.0
    xs = tree.axes[0, low:]
    ys = tree.axes[1, low:]
    n_candidates = 0
    for j in range(len(slack)):  # the first two axes take one pass
        slack[j] = (
            max(scale_positive * exp_positive[j] - scale_negative * exp_negative[j], 0.0) ** 2
            - (x - xs[j]) ** 2
            - (y - ys[j]) ** 2
        )
        n_candidates += not slack[j] < 0  # branchless, so that it vectorises; NaN is a candidate
    for k in range(2, d):
        x = a.points[i, k]
        xs = tree.axes[k, low:]
        n_candidates = 0
        for j in range(len(slack)):
            slack[j] -= (x - xs[j]) ** 2
            n_candidates += not slack[j] < 0
    return n_candidates > 0


class _Workspace(NamedTuple):
    """Scratch arrays for the query of one point."""

    values: np.ndarray
    """The smallest reduced costs so far, in ascending order. The last is the *threshold* for a new candidate."""
    last_query: np.ndarray
    """For each point of `b`, 1 + the index of the last point of `a` that had it as an initial candidate."""
    direction: np.ndarray
    slack: np.ndarray


@jit_inline
def _initialize_candidates(
    a: WeightedPoints,
    i: int,
    b: WeightedPoints,
    v: np.ndarray,
    indices: np.ndarray,
    chunk_start: int,
    workspace: _Workspace,
) -> None:
    """Initialise the threshold of point `i` from the results of the nearby point ``i - 1``, and any dummy point."""
    count = len(workspace.values)
    n_regular = count_regular_points(b)
    n_dummy = len(v) - n_regular
    for k in range(count):
        workspace.values[k] = np.inf
    for k in range(count + n_dummy):
        if k == count:
            j = n_regular
        elif i == chunk_start:  # the first point of a chunk has no predecessor
            j = k
        else:
            j = indices[i - 1, k]
        if workspace.last_query[j] <= i:
            workspace.last_query[j] = i + 1
            _insert_candidate(j, compute_arc_cost(a, i, b, j) - v[j], indices[i], workspace.values)


@jit_inline
def _traverse_tree(
    a: WeightedPoints, i: int, b: WeightedPoints, tree: _PricingTree, indices: np.ndarray, workspace: _Workspace
) -> None:
    """Evaluate for point `i` each point of `b` that the boxes, the planes and the leaf filter do not prune.

    Initial candidates are skipped, as they are already evaluated.
    """
    n_regular = len(tree.exp_positive)
    n_leaves = len(tree.planes.anchor) // 2
    is_dummy = a.inverse_sqrt_gap[i] == 0
    node = 1
    threshold = np.nan
    scale_positive = 0.0
    scale_negative = 0.0
    while True:
        if threshold != workspace.values[-1]:  # the exponential is too expensive to repeat at every node
            threshold = workspace.values[-1]
            exponential = np.exp((threshold + tree.max_potential) / 2) * _ROUNDING_MARGIN
            scale_positive = exponential / (2 * a.inverse_sqrt_gap[i])
            scale_negative = 1 / (2 * exponential * a.inverse_sqrt_gap[i])
        if node == 1 or is_dummy:  # the root has no plane, and the bounds do not apply to a dummy point
            should_visit = True
        elif _is_box_pruned(a, i, tree.boxes, node, scale_positive, scale_negative):
            should_visit = False
        else:
            should_visit = _compute_lower_bound(a, i, b, tree.planes, node, workspace.direction) < threshold
        if should_visit:
            if node < n_leaves:
                node *= 2
                continue
            low = min((node - n_leaves) * _LEAF_SIZE, n_regular)
            high = min(low + _LEAF_SIZE, n_regular)
            if _filter_leaf(a, i, tree, low, scale_positive, scale_negative, workspace.slack[: high - low]):
                for j in range(low, high):
                    if not workspace.slack[j - low] < 0 and workspace.last_query[j] <= i:
                        _insert_candidate(j, compute_arc_cost(a, i, b, j) - tree.v[j], indices, workspace.values)
        node = skip_subtree(node)
        if node == 1:
            break


@jit_kernel
def _search_chunk(
    a: WeightedPoints, b: WeightedPoints, tree: _PricingTree, result: MinReducedCosts, chunk: tuple[int, int]
) -> None:
    """Fill in `result` for the points of `a` in the index range `chunk`."""
    start, end = chunk
    count = result.indices.shape[1]
    workspace = _Workspace(
        np.empty(count), np.zeros(len(tree.v), np.int64), np.empty(a.points.shape[1]), np.empty(_LEAF_SIZE)
    )
    for i in range(start, end):
        _initialize_candidates(a, i, b, tree.v, result.indices, start, workspace)
        _traverse_tree(a, i, b, tree, result.indices[i], workspace)
        result.min_value[i] = workspace.values[0]


def find_min_reduced_costs(
    a: WeightedPoints, b: WeightedPoints, v: np.ndarray, count: int, n_jobs: int | None
) -> MinReducedCosts:
    """For each point of `a`, find the `count` points of `b` with the smallest distance minus potential `v`."""
    n = len(a.mass)
    result = MinReducedCosts(np.empty((n, min(count, len(v))), np.int64), np.empty(n))
    search_chunk = partial(_search_chunk, a, b, _build_pricing_tree(b, v), result)
    map_in_threads(search_chunk, split_queries(n, b.points, _QUERY_CHUNK_SIZE), n_jobs=n_jobs)
    return result
