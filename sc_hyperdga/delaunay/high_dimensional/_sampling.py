"""Monte Carlo estimates of edge counts, from exact edge tests of random pairs of sites."""

import itertools
from typing import NamedTuple

import numpy as np

from ..._parallel import track_progress
from ...geometry.sites import find_sites
from ..coincident import count_site_edges, weight_pairs_in_site
from ._candidates import PreparedSites, are_edges

MIN_SITES = 10
"""Below this site count there are so few pairs that the edges are counted exactly."""

_TARGET_SCORE_ERROR = 0.01
"""The target standard error of the score. Halving it takes four times as many tests."""

_TARGET_ADJUSTED_ERROR = 0.03
"""The target standard error of the adjusted score, which requires more tests if one group is small."""

_MIN_SAMPLED_EDGE_COUNT = 200
"""Edges to find before the standard error is used. Higher values make it more reliable, and sparse graphs slower."""

_INITIAL_ROUND_SIZE = 500
_MIN_ROUND_SIZE = 100
_MAX_ROUND_SIZE = 200_000
"""Pairs of each type per round. Larger rounds save calls, but use more memory and may test more pairs than needed."""

_MAX_ROUND_GROWTH_FACTOR = 3
"""The maximum ratio of a round's size to all previous rounds, since early rates predict the required tests poorly."""

_OVERSAMPLING_FACTOR = 1.05
"""Multiplies the predicted number of required tests. It costs a few extra tests, and may save a round."""


class Estimate(NamedTuple):
    """The estimated edge counts of one partition of the cells into two groups."""

    n_edges: float
    n_heterogeneous: float
    standard_error: float
    """The standard error of ``n_heterogeneous / n_edges``."""


class _Partition(NamedTuple):
    """The quantities of a partition into two groups that need no edge test."""

    group_fractions: np.ndarray
    """Entry (g, u) is the fraction of the cells of site u that are in group g."""
    pair_weights: np.ndarray
    """The total weight of the heterogeneous and of the homogeneous pairs of sites. `edge_counts` has the same order."""
    n_edges_in_sites: float
    n_heterogeneous_in_sites: float

    def estimate_counts(self, edge_counts: np.ndarray, n_tested: int) -> tuple[float, float]:
        """Estimate the total and heterogeneous edge counts, from `edge_counts` among `n_tested` pairs of each type."""
        n_edges = self.pair_weights @ edge_counts / n_tested + self.n_edges_in_sites
        n_heterogeneous = self.pair_weights[0] * edge_counts[0] / n_tested + self.n_heterogeneous_in_sites
        return n_edges, n_heterogeneous

    def estimate_ratio(self, edge_counts: np.ndarray, n_tested: int) -> tuple[float, float]:
        """Return the heterogeneous fraction of the edges, and its standard error by the delta method."""
        # Pseudocounts of two edges and two non-edges (Agresti and Coull) avoid too low an error at small counts.
        rates = (edge_counts + 2) / (n_tested + 4)
        n_edges, n_heterogeneous = self.estimate_counts(rates, 1)
        ratio = n_heterogeneous / n_edges
        sensitivities = self.pair_weights * [1 - ratio, ratio]
        variance = np.square(sensitivities) @ (rates * (1 - rates)) / n_tested
        return ratio, np.sqrt(variance) / n_edges


def _summarize_partition(site_of_cell: np.ndarray, group_indicator: np.ndarray) -> _Partition:
    site_sizes = np.bincount(site_of_cell)
    n_first = np.bincount(site_of_cell, group_indicator)
    n_second = site_sizes - n_first
    # Sorted, so that the result is independent of the order of the groups.
    group_fractions = np.array(sorted([n_first / site_sizes, n_second / site_sizes], key=np.ndarray.tobytes))
    group_weights = group_fractions.sum(axis=1)
    return _Partition(
        group_fractions=group_fractions,
        pair_weights=np.array([group_weights.prod(), np.square(group_weights).sum() / 2]),
        n_edges_in_sites=count_site_edges(site_sizes).sum(),
        n_heterogeneous_in_sites=weight_pairs_in_site(n_first * n_second, site_sizes).sum(),
    )


class Sampler:
    """An estimator of the edge counts of any partition of `points` into two groups."""

    def __init__(self, points: np.ndarray, n_jobs: int | None) -> None:
        sites, self._site_of_cell = find_sites(points, n_jobs)
        self.prepared = PreparedSites.from_sites(sites)
        self._n_jobs = n_jobs
        self._constraint_sites = self.prepared.to_constraint_sites(np.arange(len(sites)))

    def _count_sampled_edges(self, fractions: np.ndarray, n_pairs: int, rng: np.random.Generator) -> np.ndarray:
        """Count the edges among `n_pairs` random heterogeneous pairs, and among `n_pairs` homogeneous pairs.

        Site u is drawn for group g with probability proportional to ``fractions[g, u]``.
        """
        group_weights = fractions.sum(axis=1)
        n_first = rng.binomial(n_pairs, group_weights[0] ** 2 / np.square(group_weights).sum())
        n_second = n_pairs - n_first
        # The first `n_pairs` draws of each group are paired across the groups, and the rest within their group.
        first_sites = rng.choice(fractions.shape[1], n_pairs + 2 * n_first, p=fractions[0] / fractions[0].sum())
        second_sites = rng.choice(fractions.shape[1], n_pairs + 2 * n_second, p=fractions[1] / fractions[1].sum())
        heterogeneous = np.c_[first_sites[:n_pairs], second_sites[:n_pairs]]
        homogeneous = np.r_[first_sites[n_pairs:], second_sites[n_pairs:]].reshape(-1, 2)
        edge_mask = are_edges(
            self.prepared, self._constraint_sites, np.vstack([heterogeneous, homogeneous]), self._n_jobs
        )
        return edge_mask.reshape(2, -1).sum(axis=1)

    def estimate_counts(self, group_indicator: np.ndarray, rng: np.random.Generator) -> Estimate:
        """Estimate the edge counts for a Boolean `group_indicator`, in rounds until the target error is reached."""
        partition = _summarize_partition(self._site_of_cell, group_indicator)
        null_ratio = 2 * group_indicator.sum() * (~group_indicator).sum() / len(group_indicator) ** 2

        edge_counts = np.zeros(2)
        n_tested = 0
        round_size = _INITIAL_ROUND_SIZE
        for _ in track_progress(itertools.count(), None, "Sampling"):
            edge_counts += self._count_sampled_edges(partition.group_fractions, round_size, rng)
            n_tested += round_size
            ratio, standard_error = partition.estimate_ratio(edge_counts, n_tested)
            target_error = min(_TARGET_SCORE_ERROR, _TARGET_ADJUSTED_ERROR * max(null_ratio, ratio))
            # The predicted number of required tests, as a multiple of `n_tested`.
            required_factor = max(
                (standard_error / target_error) ** 2, _MIN_SAMPLED_EDGE_COUNT / (edge_counts.sum() + 1)
            )
            if required_factor <= 1:
                break
            n_remaining = (_OVERSAMPLING_FACTOR * required_factor - 1) * n_tested
            round_size = int(
                np.clip(n_remaining, _MIN_ROUND_SIZE, min(_MAX_ROUND_GROWTH_FACTOR * n_tested, _MAX_ROUND_SIZE))
            )
        n_edges, n_heterogeneous = partition.estimate_counts(edge_counts, n_tested)
        return Estimate(n_edges, n_heterogeneous, standard_error)
