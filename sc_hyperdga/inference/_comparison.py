"""The four subtests of each pair: edges in the embedding, and energy, shift and spread in the input representation."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._parallel import limit_blas_threads
from ..geometry.sites import hash_rows
from ..pairs import Pairs, PooledSets, concatenate_records, map_pooled_sets
from ._effect import UNDEFINED_EFFECT
from ._metric_points import MetricPoints
from ._permutations import CellDesign, PermutationOptions, Samples, mask_informative_blocks
from .cells._comparison import compare_cells
from .cells._edges import UNTESTED_EDGES, EdgeTest, compare_cell_edges, compare_cell_edges_in_blocks
from .model._pvalues import UNTESTED, SourceTest
from .samples._comparison import compare_edges, compare_samples


class Experiment(NamedTuple):
    """The input representation and the experimental design of the points of a `Pairs`."""

    source: np.ndarray | None
    """Euclidean coordinates, or `None` to use the hyperbolic embedding."""
    cells: CellDesign
    has_replicates: bool
    has_blocks: bool


class Comparison(NamedTuple):
    """The test results and sample counts of each pair."""

    edges: EdgeTest
    source: SourceTest
    n_samples_a: np.ndarray | float
    n_samples_b: np.ndarray | float


def _compare_groups(
    pool: PooledSets,
    group_indicator: np.ndarray,
    experiment: Experiment,
    permutations: PermutationOptions,
    n_jobs: int | None,
) -> Comparison:
    design = CellDesign(*(column[pool.rows] for column in experiment.cells))
    n_samples = [float(len(np.unique(design.replicate[mask]))) for mask in (group_indicator, ~group_indicator)]
    rows = np.flatnonzero(mask_informative_blocks(group_indicator, design.block_code))
    if not len(rows):
        return Comparison(UNTESTED_EDGES, SourceTest(UNTESTED, UNTESTED, UNTESTED, UNDEFINED_EFFECT), *n_samples)

    # Sorting by hash gives a pseudorandom order that is independent of the input order of the cells and of the groups.
    coordinates = pool.points if experiment.source is None else experiment.source[pool.rows].astype(float)
    hashes = hash_rows(coordinates)[rows]
    if hashes[group_indicator[rows]].sum() > hashes[~group_indicator[rows]].sum():
        group_indicator = ~group_indicator
    order = rows[np.lexsort((design.replicate[rows], group_indicator[rows], hashes, design.block_code[rows]))]
    group_indicator = group_indicator[order]
    design = CellDesign(*(column[order] for column in design))
    source = MetricPoints.from_coordinates(coordinates[order], is_hyperbolic=experiment.source is None)
    del coordinates

    if experiment.has_replicates:
        samples = Samples(group_indicator, design)
        edges = compare_edges(pool.points[order], samples, permutations, n_jobs)
        return Comparison(edges, compare_samples(source, samples, permutations, n_jobs), *n_samples)
    edges = UNTESTED_EDGES
    if experiment.has_blocks:
        edges = compare_cell_edges_in_blocks(
            pool.points[order], group_indicator, design.block_code, permutations, n_jobs
        )
    return Comparison(
        edges, compare_cells(source, group_indicator, design.block_code, permutations, n_jobs), *n_samples
    )


def _compare_pooled_sets(
    pool: PooledSets, n_jobs: int | None, *, experiment: Experiment, permutations: PermutationOptions
) -> Comparison:
    return concatenate_records(
        [
            _compare_groups(pool, pool.get_membership_mask(k), experiment, permutations, n_jobs)
            for k in pool.target_indices
        ]
    )


def compare_pairs(
    pairs: Pairs, experiment: Experiment, permutations: PermutationOptions, n_jobs: int | None
) -> Comparison:
    """Run the four subtests and estimate the effect for each of `pairs`."""
    compare_sets = partial(_compare_pooled_sets, experiment=experiment, permutations=permutations)
    if experiment.has_replicates or experiment.has_blocks:
        with limit_blas_threads():
            return map_pooled_sets(compare_sets, pairs, n_jobs=n_jobs, title="Testing")
    edges = compare_cell_edges(pairs, permutations, n_jobs)  # most pairs need no separate Delaunay graph
    with limit_blas_threads():
        return map_pooled_sets(compare_sets, pairs, n_jobs=n_jobs, title="Testing")._replace(edges=edges)
