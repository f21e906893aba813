"""Edge counts for many planar pairs: each set is triangulated once, and each pair only in its merge region."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .. import delaunay
from .._compile import jit_internal, jit_kernel
from .._parallel import map_by_size
from ..delaunay import (
    MergeRegion,
    Parts,
    count_contacts,
    count_retained_edges,
    count_sites,
    list_replaced_edges,
    retriangulate_conflicts,
)
from ..delaunay._moments import (
    compute_site_sums,
    sum_squared_degrees,
    sum_squared_weights_in_site,
    sum_squared_weights_on_edge,
)
from ..delaunay.coincident import count_total_site_edges
from ..geometry.sites import find_sites
from ..pairs import Pairs, map_pair_batches

_PAIR_OVERHEAD = 20
"""Fixed cost of a pair, in units of the cost of one cell."""
_MIN_BATCH_COST = 10_000
"""In units of the cost of one cell. Smaller batches balance the load better, but add Python overhead."""


class GraphCounts(NamedTuple):
    """Statistics of each pair's graph. :mod:`~sc_hyperdga.delaunay._moments` defines the two sums."""

    n_edges: np.ndarray
    n_heterogeneous: np.ndarray
    n_sites: np.ndarray
    squared_degree_sum: np.ndarray
    squared_weight_sum: np.ndarray


@jit_internal
def _compute_sum_changes(
    region: MergeRegion, cell_counts: np.ndarray, part_degree: np.ndarray, replaced_edges: np.ndarray
) -> tuple[float, float]:
    """Return the changes in the squared degree and weight sums that result from merging two parts in `region`."""
    degree = np.zeros(len(cell_counts))
    merged_size = np.zeros(len(cell_counts))
    squared_degree_sum = squared_weight_sum = 0.0
    for i in range(len(cell_counts)):  # subtract the terms of the conflict sites in their original parts
        degree[i] = part_degree[region.conflict_sites[i]]
        merged_size[region.alias[i]] += cell_counts[i]
        squared_degree_sum -= sum_squared_degrees(degree[i], float(cell_counts[i]))
        squared_weight_sum -= sum_squared_weights_in_site(float(cell_counts[i]))
    for k in range(len(replaced_edges)):
        i = replaced_edges[k, 0]
        j = replaced_edges[k, 1]
        degree[i] -= 1
        degree[j] -= 1
        squared_weight_sum -= sum_squared_weights_on_edge(float(cell_counts[i]), float(cell_counts[j]))
    for k in range(len(region.edges)):  # add their terms in the union
        i = region.edges[k, 0]
        j = region.edges[k, 1]
        degree[i] += 1
        degree[j] += 1
        squared_weight_sum += sum_squared_weights_on_edge(merged_size[i], merged_size[j])
    for i in range(len(cell_counts)):
        if merged_size[i]:
            squared_degree_sum += sum_squared_degrees(degree[i], merged_size[i])
            squared_weight_sum += sum_squared_weights_in_site(merged_size[i])
    return squared_degree_sum, squared_weight_sum


@jit_kernel
def _count_merged_edges(
    parts: Parts, cell_counts: np.ndarray, part_degree: np.ndarray | None, pairs: np.ndarray, counts: GraphCounts
) -> None:
    """Write to `counts` the edge counts between sites and, if `part_degree` is given, the changes in the sums.

    All heterogeneous edges lie in the merge region.
    """
    flags = np.zeros(len(cell_counts), np.bool_)
    if part_degree is not None:
        position_scratch = np.zeros(len(cell_counts), np.uint32)
    for k in range(len(pairs)):
        a = pairs[k, 0]
        b = pairs[k, 1]
        region = retriangulate_conflicts(parts, a, b)
        n_conflict_sites = len(region.conflict_sites)
        n_sites = count_sites(parts, a, b)
        conflict_cell_counts = np.empty(n_conflict_sites, np.uint32)
        for i in range(n_conflict_sites):
            conflict_cell_counts[i] = cell_counts[region.conflict_sites[i]]
            n_sites -= region.alias[i] != i
        contacts = count_contacts(region.edges, n_conflict_sites, region.alias, region.part, conflict_cell_counts, 2)
        counts.n_sites[k] = n_sites
        counts.n_edges[k] = len(region.edges) + count_retained_edges(parts, a, b, region.conflict_sites, flags)
        counts.n_heterogeneous[k] = contacts[0, 1]
        if part_degree is not None:
            replaced_edges = list_replaced_edges(parts, region.conflict_sites, position_scratch)
            counts.squared_degree_sum[k], counts.squared_weight_sum[k] = _compute_sum_changes(
                region, conflict_cell_counts, part_degree, replaced_edges
            )


def _count_batch(
    parts: Parts, cell_counts: np.ndarray, part_degree: np.ndarray | None, pairs: np.ndarray, n_jobs: int | None
) -> GraphCounts:
    counts = GraphCounts(*np.zeros((len(GraphCounts._fields), len(pairs))))
    _count_merged_edges(parts, cell_counts, part_degree, pairs, counts)
    return counts


def _triangulate_sets(pairs: Pairs, used_sets: np.ndarray, n_jobs: int | None) -> tuple[Parts, np.ndarray]:
    """Triangulate each of `used_sets` as one part. Also return the number of cells at each site."""

    def find_part_sites(part: int, n_jobs: int | None) -> tuple[np.ndarray, np.ndarray]:
        sites, site_of_cell = find_sites(delaunay.pad_to_plane(pairs.get_set_points(used_sets[part])), n_jobs)
        return sites, np.bincount(site_of_cell).astype(np.uint32)

    sites, cell_counts = zip(*map_by_size(find_part_sites, np.diff(pairs.start)[used_sets], n_jobs=n_jobs), strict=True)
    parts = delaunay.triangulate_parts(np.concatenate(sites), np.cumsum([0, *map(len, sites)]), n_jobs)
    return parts, np.concatenate(cell_counts)


def count_by_merging(pairs: Pairs, n_jobs: int | None, *, with_sums: bool = False) -> GraphCounts:
    """Count the edges of each pair's graph. The sums of squares are 0 unless `with_sums` is true."""
    used_sets, part_pairs = np.unique(pairs.sets, return_inverse=True)
    part_pairs = part_pairs.reshape(-1, 2)
    n_a, n_b = pairs.sizes.T
    larger_first = np.where((n_a >= n_b)[:, None], part_pairs, part_pairs[:, ::-1])
    parts, cell_counts = _triangulate_sets(pairs, used_sets, n_jobs)
    part_sums = compute_site_sums(delaunay.list_part_edges(parts), cell_counts) if with_sums else None

    count_batch = partial(_count_batch, parts, cell_counts, None if part_sums is None else part_sums.degree)
    costs = n_a + n_b + _PAIR_OVERHEAD
    counts = map_pair_batches(count_batch, larger_first, costs, _MIN_BATCH_COST, n_jobs=n_jobs, title="HyperDGA")
    counts.n_edges[:] += count_total_site_edges(n_a + n_b, counts.n_sites)
    if part_sums is not None:
        for total, site_terms in (
            (counts.squared_degree_sum, part_sums.squared_degree_sum),
            (counts.squared_weight_sum, part_sums.squared_weight_sum),
        ):
            total += np.add.reduceat(site_terms, parts.start[:-1])[part_pairs].sum(axis=1)
    return counts
