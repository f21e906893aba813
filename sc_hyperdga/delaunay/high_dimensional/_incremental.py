"""The graph in three or more dimensions, built on random samples of doubling size whose degrees predict its cost."""

import numpy as np

from ._candidates import PreparedSites, find_edges_by_all_pairs
from ._cost_model import MAX_COST, MICROSECONDS_PER_MINUTE, MIN_BUDGET, CostEstimate, estimate_costs, extrapolate_degree
from ._insertion import insert_sites

_PROGRESS_TITLE = "Finding edges"

_MAX_DIRECT_SITE_COUNT = 400
"""Up to this site count, testing all pairs is too fast to justify a cost estimate."""

_MAX_INITIAL_SAMPLE_SIZE = 64
"""A larger initial sample saves rounds, but all its pairs are tested."""

_COARSE_ESTIMATE_SAMPLE_SIZE = 200
"""A larger sample may reject a graph, or select a cheap all-pairs run. Higher values decide later but more reliably."""

_RELIABLE_ESTIMATE_SAMPLE_SIZE = 800
"""A larger sample may also select an expensive all-pairs run, for which a wrong choice costs more."""

_MIN_ALL_PAIRS_SPEEDUP = 2
"""A round tests all its pairs, and so discards the current graph, only if the estimated speedup exceeds this factor."""


class GraphTooLargeError(ValueError):
    """The estimated cost of the full graph exceeds the budget."""


def _list_sample_sizes(n: int) -> list[int]:
    """List sizes that double from at most `_MAX_INITIAL_SAMPLE_SIZE` up to `n`."""
    sizes = [n]
    while sizes[-1] > _MAX_INITIAL_SAMPLE_SIZE:
        sizes.append(sizes[-1] // 2)
    return sizes[::-1]


def _make_too_large_error(n: int, d: int, degree: float) -> GraphTooLargeError:
    return GraphTooLargeError(
        f"The full Delaunay graph of {n:,} points in {d} dimensions, with a mean degree above {degree:,.0f}, exceeds "
        f"the limit of about {MAX_COST / MICROSECONDS_PER_MINUTE:.0f} core-minutes. Select fewer cells with mask=, or "
        "embed in fewer dimensions. hd.tl.hyperdga(method='sampled') and hd.tl.hyper_baselines do not need the full "
        "graph."
    )


def _should_test_all_pairs(total_cost: CostEstimate, sample_size: int) -> bool:
    """Return whether testing all pairs is cheaper in `total_cost`, and `sample_size` is large enough to decide."""
    can_decide = sample_size > _RELIABLE_ESTIMATE_SAMPLE_SIZE or total_cost.all_pairs < MIN_BUDGET
    return can_decide and total_cost.all_pairs < total_cost.insertion


def find_high_dimensional_edges(sites: np.ndarray, n_jobs: int | None, can_sample: bool) -> np.ndarray:
    """Return the edges (u < v) of `sites`, which are distinct points in k-d order.

    Raise `GraphTooLargeError` if the estimated cost exceeds `MAX_COST` or, with `can_sample`, far exceeds that of
    sampling.
    """
    n, d = sites.shape
    prepared = PreparedSites.from_sites(sites)
    if n <= _MAX_DIRECT_SITE_COUNT:
        return find_edges_by_all_pairs(prepared, np.arange(n), n_jobs, _PROGRESS_TITLE)

    order = np.random.default_rng(0).permutation(n)
    size, *later_sizes = _list_sample_sizes(n)
    edges = find_edges_by_all_pairs(prepared, np.sort(order[:size]), n_jobs, None)
    previous_degree = np.inf  # so that the first round assumes a growth factor of 1
    for round_index, next_size in enumerate(later_sizes):
        degree = 2 * len(edges) / size
        growth_factor = max(1, degree / previous_degree)
        if size > _COARSE_ESTIMATE_SAMPLE_SIZE:
            total_cost = estimate_costs(n, d, extrapolate_degree(degree, growth_factor, len(later_sizes) - round_index))
            if not total_cost.is_within_budget(can_sample):
                raise _make_too_large_error(n, d, degree)
            if _should_test_all_pairs(total_cost, size):
                return find_edges_by_all_pairs(prepared, np.arange(n), n_jobs, _PROGRESS_TITLE)

        round_cost = estimate_costs(next_size, d, degree * growth_factor)
        if _MIN_ALL_PAIRS_SPEEDUP * round_cost.all_pairs < round_cost.insertion:
            edges = find_edges_by_all_pairs(prepared, np.sort(order[:next_size]), n_jobs, _PROGRESS_TITLE)
        else:
            edges = insert_sites(prepared, edges, order[:size], order[size:next_size], n_jobs, _PROGRESS_TITLE)
        size = next_size
        previous_degree = degree
    return edges
