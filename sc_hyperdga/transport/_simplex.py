"""The network simplex method, on a list of arcs that may grow between calls."""

from typing import NamedTuple

import numpy as np

from .._compile import Index, jit_inline, jit_kernel

_PRICING_CHUNK_SIZE = 64
"""The number of arcs priced for each pivot. Higher values give better pivots, but take longer to select one."""
_ARC_COUNT_PER_CALL = 1 << 24
"""The approximate number of arcs priced in one kernel call. Higher values save calls, but delay Ctrl-C."""
_INFINITE_FLOW = 2**62


class Basis(NamedTuple):
    """A transport plan as a spanning tree. Nodes are the sources, then the sinks, then an artificial root without mass.

    Each node stores the arc to its parent. Only sources have a parent arc with zero flow, which prevents cycling
    (Cunningham's strongly feasible trees). The cost of an arc to the root only sets its subtree's potentials.
    """

    n_sources: int
    parent: np.ndarray
    flow: np.ndarray
    cost: np.ndarray
    size: np.ndarray
    """The number of nodes in each subtree."""
    potential: np.ndarray
    """The potentials at the two endpoints of each tree arc sum to its cost."""


@jit_kernel
def build_basis_tree(
    source: np.ndarray, sink: np.ndarray, flow: np.ndarray, cost: np.ndarray, initial_potential: np.ndarray, m: int
) -> Basis:
    """Build a basis from an acyclic plan with `m` sinks, by repeatedly removing leaves.

    `initial_potential` has a value for each source.
    """
    n = len(initial_potential)
    root = n + m
    parent = np.empty(root + 1, np.uint32)
    size = np.empty(root + 1, np.uint32)
    basis = Basis(n, parent, np.zeros(root + 1, np.int64), np.zeros(root + 1), size, np.zeros(root + 1))
    degree = np.zeros(root, np.int64)
    arc_index_sum = np.zeros(root, np.int64)
    # Once a node has one arc left, the sum of its arc indices is the index of that arc.
    for arc in range(len(flow)):
        for node in source[arc], n + sink[arc]:
            degree[node] += 1
            arc_index_sum[node] += arc
    for node in range(root + 1):
        parent[node] = root
        size[node] = 1
        basis.cost[node] = initial_potential[min(node, n - 1)]
    for node in range(root):
        while degree[node] == 1:
            arc = arc_index_sum[node]
            parent_node = source[arc] + n + sink[arc] - node
            if node < n and degree[parent_node] == 1:  # the last arc of a tree: its source becomes a child of the root
                node, parent_node = parent_node, node
            parent[node] = parent_node
            basis.flow[node] = flow[arc]
            basis.cost[node] = cost[arc]
            size[parent_node] += size[node]
            degree[node] = 0
            degree[parent_node] -= 1
            arc_index_sum[parent_node] -= arc
            node = parent_node
    size[root] = root + 1
    return basis


@jit_inline
def _update_potentials(basis: Basis, stack: np.ndarray) -> None:
    """Recompute the potentials: ascend from each node to an ancestor with a known potential, then fill in the path."""
    parent = basis.parent
    cost = basis.cost
    potential = basis.potential
    for start in range(len(parent) - 1):
        potential[start] = np.inf
    for start in range(len(parent) - 1):
        node = np.uint32(start)
        depth = np.uint32(0)
        while potential[node] == np.inf:
            stack[depth] = node
            node = parent[node]
            depth = np.uint32(depth + 1)
        value = potential[node]
        while depth:
            depth = np.uint32(depth - 1)
            value = cost[stack[depth]] - value
            potential[stack[depth]] = value


@jit_inline
def _evaluate_cycle(basis: Basis, i: Index, j: Index, arc_cost: float) -> tuple[Index, float]:
    """Return the lowest common ancestor of `i` and `j`, and the cost reduction per unit of flow around their cycle."""
    n = basis.n_sources
    cost_reduction = -arc_cost
    u = i
    v = j
    while u != v:
        if basis.size[u] < basis.size[v]:  # the smaller subtree cannot contain the other node
            cost_reduction += basis.cost[u] if u < n else -basis.cost[u]
            u = basis.parent[u]
        else:
            cost_reduction += -basis.cost[v] if v < n else basis.cost[v]
            v = basis.parent[v]
    return u, cost_reduction


@jit_inline
def _find_leaving_arc(basis: Basis, i: Index, j: Index, apex: Index) -> tuple[Index, int, bool]:
    """Return the node whose parent arc first reaches zero flow, its flow, and whether it is on the path from `i`.

    Ties go to the last such arc around the cycle from `apex`, which keeps the tree strongly feasible.
    """
    n = basis.n_sources
    amount = _INFINITE_FLOW
    leaving_node = i
    is_on_path_from_i = True
    node = i
    while node != apex:
        if (node < n) & (basis.flow[node] < amount):  # `&` saves a branch in this hot loop
            amount = basis.flow[node]
            leaving_node = node
        node = basis.parent[node]
    node = j
    while node != apex:
        if (node >= n) & (basis.flow[node] <= amount):
            amount = basis.flow[node]
            leaving_node = node
            is_on_path_from_i = False
        node = basis.parent[node]
    return leaving_node, amount, is_on_path_from_i


@jit_inline
def _push_flow(basis: Basis, node: Index, apex: Index, amount: int, size_change: int) -> None:
    """Push `amount` of flow from `node` up to `apex`, and add `size_change` to the size of each subtree on the path."""
    while node != apex:
        basis.flow[node] += amount if node < basis.n_sources else -amount
        basis.size[node] += size_change
        node = basis.parent[node]


@jit_inline
def _try_pivot(basis: Basis, i: Index, j: Index, arc_cost: float, tolerance: float) -> bool:
    """Pivot the arc from `i` to `j` into the tree if its cycle saves more than `tolerance`. Return whether it did."""
    apex, cost_reduction = _evaluate_cycle(basis, i, j, arc_cost)
    if cost_reduction <= tolerance:
        return False
    leaving_node, amount, is_on_path_from_i = _find_leaving_arc(basis, i, j, apex)

    # The subtree under the leaving arc contains the endpoint `child` of the entering arc, and is attached to `parent`.
    if is_on_path_from_i:
        child = i
        parent = j
        signed_amount = amount
    else:
        child = j
        parent = i
        signed_amount = -amount
    subtree_size = np.int64(basis.size[leaving_node])
    _push_flow(basis, parent, apex, signed_amount, subtree_size)
    _push_flow(basis, basis.parent[leaving_node], apex, -signed_amount, -subtree_size)

    # Reverse the path from the entering arc to the leaving arc: each node takes the arc of its predecessor.
    flow = amount
    cost = arc_cost
    size = subtree_size
    while parent != leaving_node:
        basis.flow[child], flow = flow, basis.flow[child]
        basis.cost[child], cost = cost, basis.cost[child]
        flow -= signed_amount if child < basis.n_sources else -signed_amount
        old_size = basis.size[child]
        old_parent = basis.parent[child]
        basis.size[child] = size
        basis.parent[child] = parent
        size = subtree_size - old_size
        parent = child
        child = old_parent
    return True


@jit_kernel
def run_pivots(basis: Basis, endpoints: np.ndarray, costs: np.ndarray, tolerance: float) -> bool:
    """Improve `basis` with the arcs given by `endpoints` and `costs`. Return whether it is optimal for those arcs.

    Potentials are updated once per sweep, not at each pivot. They only select candidate arcs, each of which is then
    verified on its cycle.
    """
    stack = np.empty(len(basis.parent), np.uint32)
    potential = basis.potential
    for _ in range(1 + _ARC_COUNT_PER_CALL // (len(costs) + len(stack))):
        _update_potentials(basis, stack)
        n_pivots = 0
        for start in range(0, len(costs), _PRICING_CHUNK_SIZE):
            best_arc = np.uint64(0)
            min_reduced_cost = -2 * tolerance
            for arc in range(np.uint64(start), np.uint64(min(start + _PRICING_CHUNK_SIZE, len(costs)))):
                reduced_cost = costs[arc] - potential[endpoints[arc, 0]] - potential[endpoints[arc, 1]]
                if reduced_cost < min_reduced_cost:
                    best_arc = np.uint64(arc)
                    min_reduced_cost = reduced_cost
            if min_reduced_cost < -2 * tolerance:
                n_pivots += _try_pivot(
                    basis, endpoints[best_arc, 0], endpoints[best_arc, 1], costs[best_arc], tolerance
                )
        if n_pivots == 0:
            return True
    return False
