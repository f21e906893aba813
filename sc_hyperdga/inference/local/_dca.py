"""Delaunay Component Analysis: how well two groups mix in each dense component of a graph."""

from typing import NamedTuple

import numpy as np

from ...delaunay import Graph
from ...delaunay.coincident import count_site_edges, weight_pairs_across_sites, weight_pairs_in_site
from ._diffusion import Diffusion
from ._scores import compute_local_fractions

_EXPECTED_CELL_COUNT = 13
"""Expected cells of the smaller group in a neighbourhood. Lower values resolve smaller regions, with more noise."""
_MIN_DENSITY_RATIO = 0.36
"""A cell is uncovered if the other group's density is below this fraction of its own group's.

Higher values detect the boundary of an uncovered region, and give more false positives.
"""


class ComponentScores(NamedTuple):
    """Arrays with an entry for each component, in descending order of cell count."""

    n_group: np.ndarray
    n_reference: np.ndarray
    consistency: np.ndarray
    quality: np.ndarray
    n_edges: np.ndarray


def score_components(graph: Graph, component: np.ndarray, n_group: int) -> ComponentScores:
    """Score each component. The first `n_group` cells of `graph` are the evaluated group, the rest the reference."""
    site_sizes = np.bincount(graph.site_of_cell)
    group_counts = np.bincount(graph.site_of_cell[:n_group], minlength=len(site_sizes))
    reference_counts = site_sizes - group_counts
    u, v = graph.edges[component[graph.edges[:, 0]] == component[graph.edges[:, 1]]].T
    heterogeneous_weights = weight_pairs_across_sites(
        group_counts[u] * reference_counts[v] + reference_counts[u] * group_counts[v], site_sizes[u], site_sizes[v]
    )

    def sum_by_component(site_values: np.ndarray) -> np.ndarray:
        return np.bincount(component + 1, site_values)[1:]

    n_edges = sum_by_component(np.bincount(u, minlength=len(site_sizes)) + count_site_edges(site_sizes))
    n_heterogeneous = sum_by_component(
        np.bincount(u, heterogeneous_weights, len(site_sizes))
        + weight_pairs_in_site(group_counts * reference_counts, site_sizes)
    )
    return ComponentScores(
        n_group=sum_by_component(group_counts).astype(int),
        n_reference=sum_by_component(reference_counts).astype(int),
        consistency=1 - np.abs(sum_by_component(reference_counts - group_counts)) / sum_by_component(site_sizes),
        quality=n_heterogeneous / n_edges,
        n_edges=n_edges,
    )


def find_uncovered(diffusion: Diffusion, points: np.ndarray, n_group: int, n_jobs: int | None) -> np.ndarray:
    """Return whether the other group is depleted around each cell. The first `n_group` `points` are one group."""
    group_code = (np.arange(len(points)) >= n_group).astype(int)
    sizes = np.bincount(group_code)
    hops = diffusion.count_hops(points, min(_EXPECTED_CELL_COUNT * len(points) / sizes.min(), len(points) / 2))
    fractions = compute_local_fractions(diffusion, group_code, 1 / sizes[group_code], hops, n_jobs)
    same_group_fraction = fractions[diffusion.node_of_cell, group_code]
    return 1 - same_group_fraction < _MIN_DENSITY_RATIO * same_group_fraction
