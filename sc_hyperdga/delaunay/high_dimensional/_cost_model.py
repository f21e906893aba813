"""Estimates of the cost of a graph, from the mean degree in a sample of its sites.

Costs are approximate microseconds on one core. They depend only on the input, so every machine makes the same choice.
"""

from typing import NamedTuple

MICROSECONDS_PER_MINUTE = 60e6

MAX_COST = 20 * MICROSECONDS_PER_MINUTE
"""The maximum cost of a graph that is built. A higher limit rejects fewer inputs, and allows longer run times."""

MIN_BUDGET = 20e6
"""A graph of at most this cost is always built: the exact result justifies the run time."""

_MAX_EXACT_COST_RATIO = 3
"""The maximum ratio of the cost of an exact result to the cost of sampling."""

_BASE_TEST_COST = 0.3
"""The part of the cost of testing one pair that is independent of the degree."""

_NEIGHBORS_PER_MICROSECOND = 100
"""The cost of a test increases by the degree divided by this value."""

_MAX_CONSTANT_COST_DIMENSION = 10
"""Above this dimension, the cost of a test is proportional to the dimension."""

_INSERTION_TEST_FACTOR = 3
"""Insertion costs ``_INSERTION_TEST_FACTOR * degree**1.5`` tests per site."""

_SAMPLED_EDGE_COUNT = 2500
"""The approximate number of edges that sampling must find."""

_COORDINATES_PER_MICROSECOND = 500
"""The throughput of checking the ball of a sampled edge against all sites."""


class CostEstimate(NamedTuple):
    """The costs of the two algorithms that build a graph, and of estimating its edge counts by sampling."""

    all_pairs: float
    insertion: float
    sampling: float

    def is_within_budget(self, can_sample: bool) -> bool:
        """Return whether to build the full graph. The budget is lower if the caller `can_sample` instead."""
        budget = MAX_COST
        if can_sample:
            budget = min(MAX_COST, max(MIN_BUDGET, _MAX_EXACT_COST_RATIO * self.sampling))
        return min(self.all_pairs, self.insertion) <= budget


def estimate_costs(n: int, d: int, degree: float) -> CostEstimate:
    """Estimate the costs of the graph of `n` sites in `d` dimensions with mean degree `degree`."""
    degree = min(degree, n)
    cost_per_test = (_BASE_TEST_COST + degree / _NEIGHBORS_PER_MICROSECOND) * max(1, d / _MAX_CONSTANT_COST_DIMENSION)
    tests_per_edge = n / degree * 2
    cost_per_sampled_edge = tests_per_edge * cost_per_test + n * d / _COORDINATES_PER_MICROSECOND
    return CostEstimate(
        all_pairs=n * n / 2 * cost_per_test,
        insertion=_INSERTION_TEST_FACTOR * n * degree**1.5 * cost_per_test,
        sampling=_SAMPLED_EDGE_COUNT * cost_per_sampled_edge,
    )


def extrapolate_degree(degree: float, growth_factor: float, n_doublings: int) -> float:
    """Extrapolate `degree` over `n_doublings` of the site count, if the last one multiplied it by `growth_factor`."""
    return degree * growth_factor ** (n_doublings / 2)  # the growth factor decreases with each doubling
