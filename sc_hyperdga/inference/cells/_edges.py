"""The lower-tailed permutation test of the heterogeneous edge count, with cells as the units."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy.special import gammaln, ndtr

from ..._compile import jit_kernel
from ..._parallel import map_in_threads
from ...delaunay import Graph, build_delaunay_graph
from ...delaunay._moments import compute_site_sums
from ...delaunay.coincident import count_site_edges, weight_pairs_across_sites, weight_pairs_in_site
from ...metrics._hyperdga import count_graph_edges
from ...metrics._merging import GraphCounts, count_by_merging
from ...pairs import Pairs, PooledSets, map_pooled_sets, update_record
from .._permutations import PermutationOptions, find_run_slices
from ..model._pvalues import ROUNDING_TOLERANCE
from ._quadratic import BlockPermutations

# Two cases skip the permutations: the normal approximation, and extreme z-scores. benchmarks/significance.py checks
# both against permutations.
_MAX_DEGREE_MOMENT_RATIO = 1.25
"""Bound on mean(degree²) / mean(degree)² in a near-regular graph: the coefficient of variation is below 0.5."""
_MAX_SKEWNESS = 0.1
"""At this skewness the normal approximation underestimates p = 0.001 by a half."""
_NORMAL_MIN_GROUP_SIZE = 50
_NORMAL_MIN_SITE_COUNT = 500
_EXTREME_ZSCORE_IF_NEAR_REGULAR = 8
"""None of a million permutations reached this z-score on a near-regular graph."""
_EXTREME_ZSCORE = 25
"""None of a million permutations reached this z-score on any benchmarked graph."""
_EXTREME_MIN_EDGE_DEFICIT = 20
"""With a smaller deficit of heterogeneous edges, a large z-score only indicates a variance near 0."""
_EXTREME_MIN_GROUP_SIZE = 10
_EXTREME_PERMUTATION_LIMIT = 100_000

_PILOT_PERMUTATION_COUNT = 999
_EARLY_STOP_PVALUE = 0.15
"""The test stops after the pilot run above this p-value. Lower values save time, and leave more p-values imprecise."""
_DRAW_CHUNK_SIZE = 1 << 21


class EdgeTest(NamedTuple):
    """The result of the edge subtest for each pair."""

    zscore: np.ndarray
    pvalue: np.ndarray
    min_pvalue: np.ndarray
    """The minimum attainable p-value."""


UNTESTED_EDGES = EdgeTest(*np.full(3, np.nan))


def _compute_null_moments(n: np.ndarray, m: np.ndarray, counts: GraphCounts) -> tuple[np.ndarray, np.ndarray]:
    """Return the exact null mean and variance of the heterogeneous edge count, for groups of `n` and `m` cells."""
    n_cells = n + m
    p_one_edge = n * m / (n_cells * (n_cells - 1))  # half the probability that an edge is heterogeneous
    p_two_edges = p_one_edge * (n - 1) * (m - 1) / np.maximum((n_cells - 2) * (n_cells - 3), 1)
    adjacent_pairs = counts.squared_degree_sum - 2 * counts.squared_weight_sum
    disjoint_pairs = counts.n_edges**2 - counts.squared_weight_sum - adjacent_pairs
    mean = 2 * counts.n_edges * p_one_edge
    variance = (
        2 * counts.squared_weight_sum * p_one_edge
        + adjacent_pairs * p_one_edge
        + 4 * disjoint_pairs * p_two_edges
        - mean**2
    )
    return mean, np.where(variance > 1e-12 * mean**2, variance, 0)


def _is_near_regular(n: np.ndarray, m: np.ndarray, counts: GraphCounts, variance: np.ndarray) -> np.ndarray:
    """Return whether the heterogeneous edge count of each planar graph is a sum of many small terms."""
    has_similar_degrees = counts.squared_degree_sum * (n + m) < _MAX_DEGREE_MOMENT_RATIO * (2 * counts.n_edges) ** 2
    has_few_duplicates = 2 * counts.n_sites > n + m
    # With almost constant degrees, the few edges within the smaller group determine the count: it has a Poisson tail.
    fraction = n / (n + m)
    third_moment = 8 * counts.n_edges * (fraction * (1 - fraction) * (1 - 2 * fraction)) ** 2
    return has_similar_degrees & has_few_duplicates & (third_moment < _MAX_SKEWNESS * variance**1.5)


def _compute_min_pvalue(n: np.ndarray, m: np.ndarray) -> np.ndarray:
    """Return the probability of one partition into `n` and `m` cells, doubled for its complement if ``n == m``."""
    return (1 + (n == m)) * np.exp(gammaln(n + 1) + gammaln(m + 1) - gammaln(n + m + 1))


def _is_extreme(z: Any, edge_deficit: Any, min_group_size: Any, is_near_regular: Any, n_permutations: int) -> Any:
    """Return whether none of `n_permutations` permutations is expected to reach `z`. Accepts scalars or arrays."""
    exceeds_threshold = (is_near_regular & (z >= _EXTREME_ZSCORE_IF_NEAR_REGULAR)) | (
        (z >= _EXTREME_ZSCORE) & (edge_deficit >= _EXTREME_MIN_EDGE_DEFICIT)
    )
    return (
        exceeds_threshold & (min_group_size >= _EXTREME_MIN_GROUP_SIZE) & (n_permutations < _EXTREME_PERMUTATION_LIMIT)
    )


def _run_analytic_test(sizes: np.ndarray, counts: GraphCounts, is_planar: bool, n_permutations: int) -> EdgeTest:
    """Test each pair from its null moments. The p-value is NaN for pairs that need permutations."""
    n, m = sizes.T.astype(float)
    mean, variance = _compute_null_moments(n, m, counts)
    edge_deficit = mean - counts.n_heterogeneous
    is_constant = variance == 0
    z = np.divide(edge_deficit, np.sqrt(variance), out=np.zeros(len(mean)), where=~is_constant)

    min_group_size = np.minimum(n, m)
    is_near_regular = is_planar & _is_near_regular(n, m, counts, variance)
    is_normal = (
        is_near_regular & (min_group_size >= _NORMAL_MIN_GROUP_SIZE) & (counts.n_sites >= _NORMAL_MIN_SITE_COUNT)
    )
    is_extreme = _is_extreme(z, edge_deficit, min_group_size, is_near_regular, n_permutations)

    exact_minimum = _compute_min_pvalue(n, m)
    min_pvalue = np.select(
        [is_constant, is_normal], [1, exact_minimum], exact_minimum.clip(1 / (n_permutations + 1), 1)
    )
    pvalue = np.select([is_constant, is_normal, is_extreme], [1, ndtr(-z), min_pvalue], np.nan)
    return EdgeTest(z, np.maximum(pvalue, min_pvalue), min_pvalue)


class _SwapRanges(NamedTuple):
    """Step i of a partial Fisher–Yates shuffle swaps index ``start[i]`` with one of the ``length[i]`` from it on."""

    start: np.ndarray
    length: np.ndarray


@jit_kernel
def _count_edges_of_draws(
    indptr: np.ndarray,
    neighbors: np.ndarray,
    site_sizes: np.ndarray,
    site_of_cell: np.ndarray,
    ranges: _SwapRanges,
    draws: np.ndarray,
) -> np.ndarray:
    """Count the heterogeneous edges of one random group for each row of `draws`. Permutes `site_of_cell` in place."""
    selected_fraction = np.zeros(len(site_sizes))  # of each site's cells
    counts = np.zeros(len(draws))
    for row in range(len(draws)):
        total = 0.0
        for i in range(draws.shape[1]):
            index = ranges.start[i]
            swap_index = index + np.uint64(draws[row, i] * ranges.length[i])
            site_of_cell[index], site_of_cell[swap_index] = site_of_cell[swap_index], site_of_cell[index]
            u = site_of_cell[index]
            selected_degree = weight_pairs_in_site(selected_fraction[u] * site_sizes[u], 1.0)
            for k in range(indptr[u], indptr[u + 1]):
                selected_degree += selected_fraction[neighbors[k]]
            degree = indptr[u + 1] - indptr[u] + 2 * count_site_edges(site_sizes[u])
            cell_fraction = weight_pairs_across_sites(1.0, site_sizes[u], 1.0)  # the degrees above are per site
            total += (degree - 2 * selected_degree) * cell_fraction
            selected_fraction[u] += cell_fraction
        counts[row] = total
        for i in range(draws.shape[1]):
            selected_fraction[site_of_cell[ranges.start[i]]] = 0
    return counts


def count_permuted_edges(
    graph: Graph,
    n_selected: int | np.ndarray,
    n_permutations: int,
    seed: int,
    n_jobs: int | None,
    block_code: np.ndarray | None = None,
) -> np.ndarray:
    """Count the heterogeneous edges of `n_permutations` random groups, with `n_selected` cells from each block.

    The time per permutation is linear in `n_selected`, not in the size of `graph`.
    """
    adjacency = graph.adjacency
    block_code = np.zeros(len(graph.site_of_cell), int) if block_code is None else block_code
    site_of_cell = graph.site_of_cell[np.lexsort((graph.site_of_cell, block_code))]
    graph_arrays = (
        adjacency.indptr.astype(np.uint64),
        adjacency.indices.astype(np.uint32),
        np.bincount(site_of_cell).astype(float),
    )
    block_slices = find_run_slices(block_code)
    counts = np.atleast_1d(n_selected)
    starts = np.concatenate([block.start + np.arange(count) for block, count in zip(block_slices, counts, strict=True)])
    ranges = _SwapRanges(
        starts.astype(np.uint64), (np.repeat([block.stop for block in block_slices], counts) - starts).astype(float)
    )
    chunk_size = 1 + _DRAW_CHUNK_SIZE // len(starts)

    def process_chunk(offset: int) -> np.ndarray:
        draws = np.random.default_rng([seed, offset]).random((min(chunk_size, n_permutations - offset), len(starts)))
        return _count_edges_of_draws(*graph_arrays, site_of_cell.copy(), ranges, draws)

    return np.concatenate(
        map_in_threads(process_chunk, range(0, n_permutations, chunk_size), n_jobs=n_jobs, title="Permuting")
    )


def _compute_pvalue(null_counts: np.ndarray, observed: float, n_edges: float) -> float:
    return (np.count_nonzero(null_counts <= observed + ROUNDING_TOLERANCE * n_edges) + 1) / (len(null_counts) + 1)


def compare_cell_edges_in_blocks(
    points: np.ndarray,
    group_indicator: np.ndarray,
    block_code: np.ndarray,
    permutations: PermutationOptions,
    n_jobs: int | None,
) -> EdgeTest:
    """Test one pair by permuting labels within blocks. `block_code` must be sorted. A pilot run gives the z-score."""
    group_indicator = group_indicator if 2 * group_indicator.sum() <= len(group_indicator) else ~group_indicator
    graph = build_delaunay_graph(points, n_jobs)
    sorted_graph = graph._replace(site_of_cell=graph.site_of_cell[np.argsort(group_indicator, kind="stable")])
    counts = count_graph_edges(sorted_graph, np.bincount(group_indicator))
    observed = counts.n_heterogeneous[0]
    block_slices = find_run_slices(block_code)
    sample_null_counts = partial(
        count_permuted_edges,
        graph,
        np.array([group_indicator[block].sum() for block in block_slices]),
        seed=permutations.seed,
        n_jobs=n_jobs,
        block_code=block_code,
    )
    pilot_counts = sample_null_counts(_PILOT_PERMUTATION_COUNT)
    edge_deficit = pilot_counts.mean() - observed
    z = edge_deficit / pilot_counts.std() if pilot_counts.std() > ROUNDING_TOLERANCE * counts.n_edges[0] else 0.0
    min_pvalue = max(
        BlockPermutations(group_indicator, block_slices).compute_min_pvalue(is_symmetric_per_block=False),
        1 / (permutations.max_count + 1),
    )
    pvalue = _compute_pvalue(pilot_counts[: permutations.max_count], observed, counts.n_edges[0])
    if _is_extreme(z, edge_deficit, group_indicator.sum(), False, permutations.max_count):
        pvalue = min_pvalue
    elif pvalue <= _EARLY_STOP_PVALUE and permutations.max_count > _PILOT_PERMUTATION_COUNT:
        pvalue = _compute_pvalue(sample_null_counts(permutations.max_count), observed, counts.n_edges[0])
    return EdgeTest(*np.array([z, max(pvalue, min_pvalue), min_pvalue]))


def _compare_pooled_edges(pool: PooledSets, n_jobs: int | None, *, n_permutations: int, seed: int) -> EdgeTest:
    graph = build_delaunay_graph(pool.points, n_jobs)
    edges = count_graph_edges(graph, pool.sizes).select_pairs(pool.target_indices)
    sums = compute_site_sums(graph.edges, np.bincount(graph.site_of_cell).astype(np.uint32))
    counts = GraphCounts(
        edges.n_edges,
        edges.n_heterogeneous,
        np.array(len(graph.sites)),
        sums.squared_degree_sum.sum(),
        sums.squared_weight_sum.sum(),
    )
    result = _run_analytic_test(np.c_[edges.n_a, edges.n_b], counts, graph.sites.shape[1] == 2, n_permutations)
    for k in np.flatnonzero(np.isnan(result.pvalue)):
        for count in sorted({min(_PILOT_PERMUTATION_COUNT, n_permutations), n_permutations}):
            null_counts = count_permuted_edges(graph, min(edges.n_a[k], edges.n_b[k]), count, seed, n_jobs)
            pvalue = _compute_pvalue(null_counts, edges.n_heterogeneous[k], edges.n_edges[k])
            if pvalue > _EARLY_STOP_PVALUE:
                break
        result.pvalue[k] = max(pvalue, result.min_pvalue[k])
    return result


def compare_cell_edges(pairs: Pairs, permutations: PermutationOptions, n_jobs: int | None) -> EdgeTest:
    """Test each of `pairs`. If `pairs.can_merge`, build a separate graph only for those that need permutations."""
    n_permutations, seed = permutations
    compare_sets = partial(_compare_pooled_edges, n_permutations=n_permutations, seed=seed)
    if not pairs.can_merge:
        return map_pooled_sets(compare_sets, pairs, n_jobs=n_jobs, title="Testing")
    result = _run_analytic_test(pairs.sizes, count_by_merging(pairs, n_jobs, with_sums=True), True, n_permutations)
    is_pending = np.isnan(result.pvalue)
    if not is_pending.any():
        return result
    pending_pairs = pairs._replace(sets=pairs.sets[is_pending])
    return update_record(
        result, is_pending, map_pooled_sets(compare_sets, pending_pairs, n_jobs=n_jobs, title="Testing")
    )
