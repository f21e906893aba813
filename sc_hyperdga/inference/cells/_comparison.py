"""The energy, shift and spread subtests and the effect size, with cells as the units."""

import numpy as np

from .._distances import compute_mean_distances, fit_distance_model
from .._effect import Units, compute_block_weight, estimate_effect
from .._metric_points import MetricPoints, compute_whitening_matrix, rank_norms
from .._permutations import PermutationOptions, find_run_slices
from ..model._pvalues import SourceTest
from ._quadratic import BlockPermutations, QuadraticStatistic, compute_diagonal_terms, run_permutation_tests


def _center_blocks(values: np.ndarray, block_slices: list[slice]) -> np.ndarray:
    """Subtract each block's mean from `values`, in place."""
    for block in block_slices:
        values[block] -= values[block.start].copy()  # so that a constant column becomes exactly 0
        values[block] -= values[block].mean(axis=0)
    return values


def compare_cells(
    cells: MetricPoints,
    group_indicator: np.ndarray,
    block_code: np.ndarray,
    permutations: PermutationOptions,
    n_jobs: int | None,
) -> SourceTest:
    """Test in the input representation. `cells` must be sorted by `block_code`, and otherwise in random order."""
    block_slices = find_run_slices(block_code)
    scheme = BlockPermutations(group_indicator, block_slices)
    group_one_hot = np.c_[~group_indicator, group_indicator]
    n_partners = np.empty(group_one_hot.shape)
    distance_sums = np.empty(group_one_hot.shape)
    features = []
    diagonal_terms = []
    for block in block_slices:
        block_cells = cells.take_rows(block)
        model = fit_distance_model(block_cells)
        group_sizes = group_one_hot[block].sum(axis=0)
        n_partners[block] = group_sizes - group_one_hot[block]
        distance_sums[block] = n_partners[block] * compute_mean_distances(
            block_cells, group_indicator[block].astype(int), model, True, n_jobs
        )
        single_block = [slice(0, len(block_cells.points))]
        features.append(_center_blocks(model.features, single_block))
        features[-1] /= np.sqrt(compute_block_weight(*group_sizes))
        diagonal_terms.append(
            compute_diagonal_terms(features[-1], BlockPermutations(group_indicator[block], single_block))
        )

    # The within-block covariance ignores the group labels, so it is invariant under their permutation.
    residuals = _center_blocks(cells.to_vectors().copy(), block_slices)
    whitened = residuals @ compute_whitening_matrix(residuals)
    ranks = _center_blocks(rank_norms(whitened)[:, None], block_slices)
    all_rows = [slice(0, len(group_indicator))]
    statistics = [
        QuadraticStatistic(block_slices, features, np.concatenate(diagonal_terms)),
        QuadraticStatistic(all_rows, [whitened], compute_diagonal_terms(whitened, scheme)),
        QuadraticStatistic(all_rows, [ranks], np.zeros(len(group_indicator))),
    ]
    energy, shift, spread = run_permutation_tests(statistics, scheme, *permutations)
    effect = estimate_effect(
        Units(group_indicator, block_code, np.arange(len(group_indicator)), distance_sums, n_partners)
    )
    return SourceTest(energy, shift, spread, effect)
