"""The sums that give the exact variance of the heterogeneous edge count under label permutation on a fixed graph.

The count is a sum of weights over the pairs of cells with different labels. Its variance needs two sums besides that of
the weights: `squared_weight_sum` over these pairs, and `squared_degree_sum` over the cells' weighted degrees.
"""

from typing import NamedTuple

import numpy as np

from .._compile import jit_inline, jit_kernel
from .coincident import count_site_edges, weight_pairs_across_sites, weight_pairs_in_site


class SiteSums(NamedTuple):
    """The degree of each site, and its contributions to the two sums."""

    degree: np.ndarray
    squared_degree_sum: np.ndarray
    squared_weight_sum: np.ndarray


@jit_inline
def sum_squared_degrees(degree: float, size: float) -> float:
    """Sum the squared weighted degrees of the `size` cells at a site that has `degree` neighbours."""
    return (degree + 2 * count_site_edges(size)) ** 2 / size


@jit_inline
def sum_squared_weights_in_site(size: float) -> float:
    """Sum the squared weights of all pairs of the `size` cells at a site."""
    return count_site_edges(size) * weight_pairs_in_site(1.0, size)


@jit_inline
def sum_squared_weights_on_edge(size: float, other_size: float) -> float:
    """Sum the squared weights of all pairs of cells across two adjacent sites with `size` and `other_size` cells."""
    return weight_pairs_across_sites(1.0, size, other_size)


@jit_kernel
def compute_site_sums(edges: np.ndarray, site_sizes: np.ndarray) -> SiteSums:
    """Compute the sums of the graph with `edges`, in which site u has ``site_sizes[u]`` cells."""
    sums = SiteSums(np.zeros(len(site_sizes)), np.zeros(len(site_sizes)), np.zeros(len(site_sizes)))
    for k in range(len(edges)):
        u = edges[k, 0]
        v = edges[k, 1]
        sums.degree[u] += 1
        sums.degree[v] += 1
        sums.squared_weight_sum[u] += sum_squared_weights_on_edge(float(site_sizes[u]), float(site_sizes[v]))
    for u in range(len(site_sizes)):
        sums.squared_degree_sum[u] = sum_squared_degrees(sums.degree[u], float(site_sizes[u]))
        sums.squared_weight_sum[u] += sum_squared_weights_in_site(float(site_sizes[u]))
    return sums
