"""Multiscale transport: each level starts from the plan of the coarser level, and computes its own dual bound."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._parallel import CHUNK_SIZE, track_progress
from ._pricing import find_min_reduced_costs
from ._simplex import Basis, build_basis_tree, run_pivots
from ._weighted_points import WeightedPoints, coarsen_points, compute_arc_costs

_MAX_DENSE_ARC_COUNT = 1 << 13
"""A level with at most this number of arcs uses all of them, which saves iterations but lengthens each sweep."""
_NEW_ARC_COUNT = 4
"""The number of arcs that pricing adds per point and iteration. Higher values save iterations, but slow the search."""
_SIBLING_MASKS = np.arange(1, 4)[:, None]
"""XOR masks that map the index of a point to the other three of its smallest k-d tree node."""
_RANDOM_MOVE_LOG2_RANGE = (2, 9)
"""A random move of an arc's endpoint stays within a k-d tree node of about 2**2 to 2**9 points.

Longer moves improve the plan more, but succeed less often.
"""
_FIRST_RANDOM_MOVE_ITERATION = 3
"""Most levels converge before this iteration, and random moves would only slow them. Higher values delay the others."""
_RETAINED_ARC_COUNT = 12
"""Arcs retained per point of the larger set. Higher values avoid finding arcs again, but lengthen each sweep."""
_SPLITS_PER_LEVEL = 3
"""The number of doublings of a set per level. Higher values save levels, but start each from a worse plan."""
_COARSE_RTOL = 1e-5
"""The minimum relative tolerance of a small coarse level, whose plan only initialises the next level."""
_SMALL_LEVEL_ARC_COUNT = 1 << 23
"""Up to this number of arcs, iterations are so fast that a better initial plan does not save time."""
_ROUNDING_RTOL = 1e-11
"""Differences below this fraction of the maximum cost are treated as rounding error."""
_PIVOT_TOLERANCE_FRACTION = 1 / 8
"""A pivot must save this fraction of the absolute tolerance: small enough that the duality gap can still close."""
_MAX_ITERATIONS = 2_000
"""A level that needs more iterations raises `RuntimeError`, so that the solver always terminates."""


class CostBounds(NamedTuple):
    """Bounds on the optimal mean cost."""

    upper: float
    """The cost of a feasible plan."""
    lower: float
    """The dual bound: no plan costs less."""


class _Plan(NamedTuple):
    """The arcs with positive flow. They form no cycle."""

    source: np.ndarray
    sink: np.ndarray
    flow: np.ndarray

    @property
    def reversed(self) -> _Plan:
        return _Plan(self.sink, self.source, self.flow)


def _sort_unique(values: np.ndarray) -> np.ndarray:
    values.sort()
    return values[np.append(True, values[1:] != values[:-1])]


def _build_northwest_plan(sink: np.ndarray, flow: np.ndarray, mass: np.ndarray) -> _Plan:
    """Assign the demands `flow` of `sink` to sources with the supplies `mass`, by the north-west corner rule."""
    flow = flow.cumsum()
    mass = mass.cumsum()
    # Both cumulative sums partition the same interval. Each segment between consecutive breakpoints is an arc.
    breakpoints = _sort_unique(np.concatenate([[0], flow, mass]))
    return _Plan(
        mass.searchsorted(breakpoints[1:]), sink[flow.searchsorted(breakpoints[1:])], breakpoints[1:] - breakpoints[:-1]
    )


def _split_sources(plan: _Plan, fine: WeightedPoints, last_indices: np.ndarray, sinks: WeightedPoints) -> _Plan:
    """Distribute the arcs of each coarse source between its two points in `fine`, at minimum cost."""
    first_indices = np.append(0, last_indices[:-1] + 1)
    first_costs = compute_arc_costs(fine, first_indices[plan.source], sinks, plan.sink)
    last_costs = compute_arc_costs(fine, last_indices[plan.source], sinks, plan.sink)
    order = np.lexsort((first_costs - last_costs, plan.source))
    return _build_northwest_plan(plan.sink[order], plan.flow[order], fine.mass)


def _extract_plan(basis: Basis) -> _Plan:
    nodes = np.flatnonzero(basis.flow)
    parents = basis.parent[nodes].astype(np.int64)
    return _Plan(np.minimum(nodes, parents), np.maximum(nodes, parents) - basis.n_sources, basis.flow[nodes])


def _sample_random_masks(n_arcs: int, seed: int) -> np.ndarray:
    """Draw an XOR mask for each of `n_arcs` arcs, uniformly over the k-d tree levels in `_RANDOM_MOVE_LOG2_RANGE`.

    Where points are far apart, as at the boundary, pricing selects the same few endpoints for most points, and an
    iteration improves the plan little. Random moves diversify the candidate arcs.
    """
    return np.exp2(np.random.default_rng(seed).uniform(*_RANDOM_MOVE_LOG2_RANGE, n_arcs)).astype(np.int64)


def _generate_neighbor_arcs(plan: _Plan, n: int, m: int, masks: np.ndarray) -> Iterator[np.ndarray]:
    """Yield the arcs of `plan` with one endpoint index XORed with `masks`. Arc (i, j) has the ID ``i * m + j``."""
    yield (np.minimum(plan.source ^ masks, n - 1) * m + plan.sink).ravel()
    yield (plan.source * m + np.minimum(plan.sink ^ masks, m - 1)).ravel()


def _optimize_basis(
    basis: Basis, a: WeightedPoints, b: WeightedPoints, arcs: np.ndarray, tolerance: float
) -> np.ndarray:
    """Optimise `basis` over `arcs`, in place, and return the arcs to retain: those with the smallest reduced costs."""
    n = len(a.mass)
    n_retained = _RETAINED_ARC_COUNT * max(len(a.mass), len(b.mass))
    source, sink = np.divmod(arcs, len(b.mass))
    endpoints = np.empty((len(arcs), 2), np.uint32)
    costs = compute_arc_costs(a, source, b, sink)
    endpoints[:, 0] = source
    endpoints[:, 1] = n + sink
    while not run_pivots(basis, endpoints, costs, tolerance):
        pass
    if len(arcs) <= max(n_retained, _MAX_DENSE_ARC_COUNT):
        return arcs
    reduced_costs = costs - basis.potential[source] - basis.potential[n + sink]
    return arcs[np.argpartition(reduced_costs, n_retained)[:n_retained]]


class _Solution(NamedTuple):
    plan: _Plan
    potential: np.ndarray
    """The potentials of the sources."""
    cost: float
    lower_bound: float


def _solve_level(
    a: WeightedPoints,
    b: WeightedPoints,
    plan: _Plan,
    initial_potential: np.ndarray | None,
    rtol: float,
    atol: float,
    n_jobs: int | None,
) -> _Solution:
    """Improve `plan` until the duality gap is at most ``max(rtol * cost, atol)``.

    `initial_potential` estimates the potentials of the sinks. If it is `None`, all arcs are candidates.
    """
    n = len(a.mass)
    m = len(b.mass)
    total_mass = a.mass.sum()
    costs = compute_arc_costs(a, plan.source, b, plan.sink)
    lower_bound = 0.0
    if initial_potential is None:
        basis = build_basis_tree(*plan, costs, np.zeros(n), m)
        arcs = np.arange(n * m)
    else:
        basis = None
        arcs = np.arange(0)
        v = initial_potential
    for iteration in range(_MAX_ITERATIONS):
        if basis is not None:
            arcs = _optimize_basis(basis, a, b, arcs, atol * _PIVOT_TOLERANCE_FRACTION)
            plan = _extract_plan(basis)
            v = basis.potential[n:-1]
            costs = compute_arc_costs(a, plan.source, b, plan.sink)
        # For any v, the pair of u = min(d - v) and v is dual feasible, so it bounds the cost from below.
        sinks, u = find_min_reduced_costs(a, b, v, _NEW_ARC_COUNT, n_jobs)
        cost = (costs * plan.flow).sum() / total_mass
        dual_objective = ((u * a.mass).sum() + (v * b.mass).sum()) / total_mass
        lower_bound = max(lower_bound, dual_objective)
        if cost - lower_bound <= max(rtol * cost, atol):
            return _Solution(plan, u, cost, min(lower_bound, cost))
        candidate_arcs = [
            arcs,
            (sinks + m * np.arange(n)[:, None]).ravel(),
            *_generate_neighbor_arcs(plan, n, m, _SIBLING_MASKS),
        ]
        if basis is None:  # the first iteration of a level also prices from the sinks
            basis = build_basis_tree(*plan, costs, u, m)
            sources = find_min_reduced_costs(b, a, u, _NEW_ARC_COUNT, n_jobs).indices
            candidate_arcs.append((sources * m + np.arange(m)[:, None]).ravel())
        if iteration >= _FIRST_RANDOM_MOVE_ITERATION:
            candidate_arcs.extend(
                _generate_neighbor_arcs(plan, n, m, _sample_random_masks(len(plan.flow), seed=iteration))
            )
        arcs = _sort_unique(np.concatenate(candidate_arcs))
    raise RuntimeError(
        f"The transport solver did not converge: the cost is between {lower_bound} and {cost}. Increase rtol."
    )


def _compute_max_cost_from_first_point(a: WeightedPoints, b: WeightedPoints) -> float:
    return compute_arc_costs(a, np.zeros(len(b.mass), np.int64), b, np.arange(len(b.mass))).max()


class _Split(NamedTuple):
    """The data needed to undo one coarsening step."""

    is_source: bool
    fine: WeightedPoints
    last_indices: np.ndarray
    """For each coarse point, the index of its last point in `fine`."""


def _make_levels(a: WeightedPoints, b: WeightedPoints) -> tuple[WeightedPoints, WeightedPoints, list[list[_Split]]]:
    """Halve the larger set until at most `_MAX_DENSE_ARC_COUNT` arcs remain.

    Return the coarse sets, and the splits of each level from coarse to fine.
    """
    splits = []
    while len(a.mass) * len(b.mass) > _MAX_DENSE_ARC_COUNT:
        is_source = len(a.mass) >= len(b.mass)
        fine = a if is_source else b
        coarse, last_indices = coarsen_points(fine)
        splits.append(_Split(is_source, fine, last_indices))
        if is_source:
            a = coarse
        else:
            b = coarse
    levels = [splits[k : k + _SPLITS_PER_LEVEL][::-1] for k in range(0, len(splits), _SPLITS_PER_LEVEL)]
    return a, b, levels[::-1]


def _compute_coarse_rtol(a: WeightedPoints, b: WeightedPoints) -> float:
    """Return the relative tolerance of a coarse level.

    It is tighter for a large level, which would otherwise leave many iterations to the far more expensive next one.
    """
    n_arcs = len(a.mass) * len(b.mass)
    return _COARSE_RTOL * min(1, _SMALL_LEVEL_ARC_COUNT / n_arcs) ** 2


def solve_transport(a: WeightedPoints, b: WeightedPoints, rtol: float, n_jobs: int | None = 1) -> CostBounds:
    """Return the mean cost of a plan that transports `a` to `b`, and a lower bound on the optimal mean cost.

    They differ by at most ``max(rtol * cost, 1e-11 * maximum distance)``. Only `b` may have a dummy point.
    """
    atol = _ROUNDING_RTOL * max(_compute_max_cost_from_first_point(a, b), _compute_max_cost_from_first_point(b, a))
    title = "Transport" if len(a.mass) + len(b.mass) > CHUNK_SIZE else None
    a, b, levels = _make_levels(a, b)
    plan = _build_northwest_plan(np.arange(len(b.mass)), b.mass, a.mass)
    solution = _solve_level(a, b, plan, None, 0, atol, n_jobs)
    for level in track_progress(levels, len(levels), title):
        plan = solution.plan
        coarse = a
        for is_source, fine, last_indices in level:
            if is_source:
                a = fine
                plan = _split_sources(plan, fine, last_indices, b)
            else:
                b = fine
                plan = _split_sources(plan.reversed, fine, last_indices, a).reversed
        initial_potential = find_min_reduced_costs(b, coarse, solution.potential, 1, n_jobs).min_value
        level_rtol = rtol if level is levels[-1] else max(rtol, _compute_coarse_rtol(a, b))
        solution = _solve_level(a, b, plan, initial_potential, level_rtol, atol, n_jobs)
    return CostBounds(float(solution.cost), float(solution.lower_bound))
